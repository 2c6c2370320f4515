"""From a picture model as its own library holds it, to our encoder with the same weights."""

from collections import Counter
from dataclasses import replace

import torch
from torch import nn

from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size
from encoder.checkpoints.configs import classes_of
from encoder.checkpoints.families.family import Family, HeadKeys, Json, Slice
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.heads import labelled_task, offered_head
from encoder.checkpoints.original import Original
from encoder.checkpoints.processor import PictureProcessor
from encoder.checkpoints.sentences import SentenceSettings
from encoder.checkpoints.weights import Weights, fill_body
from encoder.model.assembly import checkpoint_network
from encoder.model.config import PictureConfig, Task
from encoder.model.feed_forward import ACTIVATIONS
from encoder.model.network import Head, Network
from encoder.model.patches import AttentionPooling, CosineScale

TEXT_TOWER = "#text"  # after a model's name
GEMMAS_END = "<eos>"
PROBE = {"probe": "ours.probe", "output": "head.attention.out_proj", "norm": "head.layernorm"}
PROBE |= {"up": "head.mlp.fc1", "down": "head.mlp.fc2"}


def convert_pictures(
    original: Original, weights: Weights, family: PictureFamily, config: Json, trained: PictureConfig, place: Placement
) -> Checkpoint:
    processor = PictureProcessor(original.read_processor(config), trained.patch, trained.leading, place.limits)
    is_stretched = processor.grey.grid != trained.grid and not trained.stretches_positions
    body = replace(trained, grid=processor.grey.grid, trained_grid=trained.grid if is_stretched else None)
    weights.add(family.rewritten(weights.take, body))
    with torch.device("meta"):
        network = checkpoint_network(body)
    fill_body(network, weights, family)
    pooling = "first" if body.leading else "mean"
    checkpoint = Checkpoint(original.name, body, network, None, pooling=pooling, processor=processor)
    keys = offered_head(weights, family.heads(config), classes_of(config))
    if keys is None:
        return checkpoint
    if keys.kind == "classifier":
        return with_classifier(checkpoint, weights, keys, config)
    assert family.text_tower
    return with_prompts(checkpoint, weights, text_tower(original, weights, family.text_tower, config, place))


def with_classifier(checkpoint: Checkpoint, weights: Weights, keys: HeadKeys, config: Json) -> Checkpoint:
    """Two classifiers whose logits are averaged become one, which reads both of their inputs."""
    outputs = [weights.linear(module) for module in (keys.output, keys.second_output) if module]
    weight = torch.cat([each.weight for each in outputs], dim=-1) / len(outputs)
    bias = sum(weight.new_zeros(len(weight)) if each.bias is None else each.bias for each in outputs) / len(outputs)
    weights.add({"ours.output.weight": weight, "ours.output.bias": torch.as_tensor(bias)})
    checkpoint.network.head = Head(weights.linear("ours.output"))
    task = labelled_task(keys, config, len(weight))
    return replace(checkpoint, task=replace(task, labels=told_apart(task.labels)), head_pooling=keys.pooling)


def told_apart(labels: tuple[str, ...]) -> tuple[str, ...]:
    """ImageNet has two classes called `crane`."""
    counts = Counter(labels)
    return tuple(f"{label} ({index})" if counts[label] > 1 else label for index, label in enumerate(labels))


def text_tower(original: Original, weights: Weights, family: Family, config: Json, place: Placement) -> Checkpoint:
    """A text model like any other, whose embedding is its last token's, projected."""
    body = family.read_config(config)
    check_size(original.name, body, place.dtype, place.limits)
    tokenizer = original.read_tokenizer({"model_type": config["model_type"], "vocab_size": body.vocab_size})
    tokenizer.max_length = body.max_tokens
    if GEMMAS_END in tokenizer.added.values():  # SigLIP 2 was trained on lower case, which its tokenizer does not give
        tokenizer.lower_case = True
    keys = [key for key in weights.tensors if key.startswith(("text_model.", "text_projection."))]
    weights.unused -= set(keys)
    own = Weights({key: weights.tensors[key] for key in keys}, family, weights.made_up)
    with torch.device("meta"):
        network = checkpoint_network(body)
    fill_body(network, own, family)
    network.after_pooling = own.linear("head" if own.has("head") else "text_projection")
    sentences = SentenceSettings(is_cut=True)
    return Checkpoint(original.name + TEXT_TOWER, body, network, tokenizer, pooling="last", sentences=sentences)


def with_prompts(checkpoint: Checkpoint, weights: Weights, tower: Checkpoint) -> Checkpoint:
    """SigLIP has a bias and a probe, and judges each prompt by itself. CLIP chooses among them."""
    network, body = checkpoint.network, checkpoint.config
    assert isinstance(body, PictureConfig)
    has_bias = not body.leading
    if "logit_bias" in weights.made_up:
        raise weights.made_up["logit_bias"]
    weights.unused -= {"logit_scale", "logit_bias"}
    network.cosine_scale = CosineScale(
        float(weights.tensors["logit_scale"]), float(weights.tensors.get("logit_bias", 0))
    )
    if body.leading:
        network.after_pooling = weights.linear("visual_projection")
    else:
        add_probe(network, weights, body)
    return replace(checkpoint, task=Task("zero-shot", independent=has_bias), text_tower=tower)


def add_probe(network: Network, weights: Weights, body: PictureConfig) -> None:
    def their_key(ours: str) -> str | Slice:
        part, leaf = ours.split(".")
        if part in PROBE:
            return f"{PROBE[part]}.{leaf}"
        return Slice(f"head.attention.in_proj_{leaf}", ("query", "key", "value").index(part), of=3)

    weights.add({"ours.probe.weight": weights.take("head.probe")[0]})
    with torch.device("meta"):
        probe: nn.Module = AttentionPooling(
            body.heads, body.d_model, body.d_ff, ACTIVATIONS[body.activation](), body.eps
        )
    weights.fill(probe, their_key)
    network.probe = probe  # type: ignore[assignment]
