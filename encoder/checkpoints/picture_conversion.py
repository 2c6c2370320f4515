"""From a picture model as its makers store it, to our own encoder with the same numbers."""

from collections import Counter
from dataclasses import replace

import torch
from torch import nn

from encoder.checkpoints import adapters
from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size, make_ready
from encoder.checkpoints.families.family import Family, HeadKeys, Json, Slice
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.heads import labelled_task, unused_head
from encoder.checkpoints.processor import PictureProcessor
from encoder.checkpoints.sentences import SentenceSettings
from encoder.checkpoints.source import Source
from encoder.checkpoints.weights import Weights, fill_body
from encoder.errors import refuse
from encoder.model.assembly import checkpoint_network
from encoder.model.config import PictureConfig, Task
from encoder.model.feed_forward import ACTIVATIONS
from encoder.model.linear import Linear
from encoder.model.network import Head, Network
from encoder.model.patches import AttentionPooling, CosineScale

TEXT_TOWER = "#text"  # after a model's name
PROBE = {"probe": "ours.probe", "output": "head.attention.out_proj", "norm": "head.layernorm"}
PROBE |= {"up": "head.mlp.fc1", "down": "head.mlp.fc2"}


def convert_pictures(
    source: Source, family: PictureFamily, config: Json, trained: PictureConfig, place: Placement
) -> Checkpoint:
    processor = PictureProcessor(source.read_processor(config), trained.patch, trained.leading, place.limits)
    if processor.grey.grid != trained.grid and not trained.stretches_positions:
        raise refuse("processor_size")
    body = replace(trained, grid=processor.grey.grid)
    weights = Weights(source.read_tensors(), family)
    if source.adapter:
        weights.add(Weights(source.adapter.whole, family).tensors)
        for change in source.adapter.changes:
            adapters.merge(weights, change)
    try:
        weights.add(family.rewritten(weights.take, body))
    except (RuntimeError, IndexError) as error:
        raise refuse("file_damaged", file="model.safetensors", cause=repr(error)[:200]) from error
    with torch.device("meta"):
        network = checkpoint_network(body)
    fill_body(network, weights, family)
    checkpoint = Checkpoint(source.name, body, network, None, pooling="first", limits=place.limits, processor=processor)
    if not body.leading:
        checkpoint = replace(checkpoint, pooling="mean")
    if classifier := with_classifier(checkpoint, weights, family, config):
        checkpoint = classifier
    elif family.text_tower and "logit_scale" in weights.tensors:
        checkpoint = with_prompts(checkpoint, weights, text_tower(source, weights, family.text_tower, config, place))
    make_ready(network, place.device, place.dtype)
    return replace(checkpoint, unused_head=source.outer_head or unused_head(weights))


def with_classifier(checkpoint: Checkpoint, weights: Weights, family: PictureFamily, config: Json) -> Checkpoint | None:
    body = checkpoint.config
    assert isinstance(body, PictureConfig)
    keys = next((each for each in family.classifiers(body) if all(map(weights.has, each.outputs))), None)
    if keys is None:
        return None
    count = len(keys.outputs)
    weight = torch.cat([weights.take(f"{each}.weight") for each in keys.outputs], dim=-1) / count
    bias = torch.stack([weights.take(f"{each}.bias") for each in keys.outputs]).mean(0)
    weights.add({"ours.output.weight": weight, "ours.output.bias": bias})
    checkpoint.network.head = Head(linear(weights, "ours.output", body.d_model * len(keys.pooling.split("+"))))
    task = labelled_task(HeadKeys("classifier", ""), config, len(weight))
    return replace(checkpoint, task=replace(task, labels=told_apart(task.labels)), head_pooling=keys.pooling)


def told_apart(labels: tuple[str, ...]) -> tuple[str, ...]:
    """ImageNet has two classes called `crane`."""
    counts = Counter(labels)
    return tuple(f"{label} ({index})" if counts[label] > 1 else label for index, label in enumerate(labels))


def linear(weights: Weights, module: str, inputs: int) -> Linear:
    layer = Linear(inputs, len(weights.peek(f"{module}.weight")), f"{module}.bias" in weights.tensors, device="meta")
    weights.fill(layer, lambda leaf: f"{module}.{leaf}")
    return layer


def text_tower(source: Source, weights: Weights, family: Family, config: Json, place: Placement) -> Checkpoint:
    """A text model like any other, whose embedding is its last token's, projected."""
    body = family.read_config(config)
    check_size(source.name, body, place.dtype, place.limits)
    tokenizer = source.read_tokenizer({"model_type": config["model_type"], "vocab_size": body.vocab_size})
    tokenizer.max_length = body.max_tokens
    keys = [key for key in weights.tensors if key.startswith(("text_model.", "text_projection."))]
    weights.unused -= set(keys)
    own = Weights({key: weights.tensors[key] for key in keys}, family)
    with torch.device("meta"):
        network = checkpoint_network(body)
    fill_body(network, own, family)
    network.after_pooling = linear(own, "head" if own.has("head") else "text_projection", body.d_model)
    ready = make_ready(network, place.device, place.dtype)
    sentences = SentenceSettings(is_cut=True)
    return Checkpoint(
        source.name + TEXT_TOWER, body, ready, tokenizer, pooling="last", limits=place.limits, sentences=sentences
    )


def with_prompts(checkpoint: Checkpoint, weights: Weights, tower: Checkpoint) -> Checkpoint:
    """SigLIP has a bias and a probe, and judges each prompt by itself. CLIP chooses among them."""
    network, body = checkpoint.network, checkpoint.config
    assert isinstance(body, PictureConfig)
    has_bias = "logit_bias" in weights.tensors
    weights.unused -= {"logit_scale", "logit_bias"}
    network.cosine_scale = CosineScale(
        float(weights.tensors["logit_scale"]), float(weights.tensors.get("logit_bias", 0))
    )
    if body.leading:
        network.after_pooling = linear(weights, "visual_projection", body.d_model)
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
