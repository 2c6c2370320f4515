"""From a model as its own library holds it, to our encoder with the same weights."""

from dataclasses import replace

import torch

from encoder.checkpoints.adapters import merged_weights
from encoder.checkpoints.checkpoint import Checkpoint, Placement
from encoder.checkpoints.classes import is_a
from encoder.checkpoints.configs import classes_of, judge
from encoder.checkpoints.families.family import Family, Json
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.heads import load_head, offered_head, unused_head
from encoder.checkpoints.original import Original
from encoder.checkpoints.picture_conversion import convert_pictures
from encoder.checkpoints.rotations import rotations_of
from encoder.checkpoints.sentence_steps import with_sentence_model
from encoder.checkpoints.weights import Weights, fill_body
from encoder.errors import refuse
from encoder.model.assembly import checkpoint_network
from encoder.model.config import CheckpointConfig, PictureConfig


def convert(original: Original, place: Placement) -> Checkpoint:
    """The result shares its tensors with the original. It is still on the CPU, in full precision, and unproved."""
    loaded = original.loaded
    family, config, body = judge(original.name, loaded.config, place)
    check_layer_count(loaded.model, family, body)
    weights = Weights(merged_weights(loaded.model), family, loaded.made_up, loaded.left_over)
    if isinstance(family, PictureFamily) and isinstance(body, PictureConfig):
        checkpoint = convert_pictures(original, weights, family, config, body, place)
    else:
        checkpoint = convert_text(original, weights, family, config, body)
    if original.sentence_model is not None:
        checkpoint = with_sentence_model(checkpoint, original.sentence_model, weights)
    return replace(
        checkpoint,
        unused_head=original.outer_head or unused_head(weights),
        no_embedding=original.no_embedding or checkpoint.no_embedding,
    )


def check_layer_count(model: torch.nn.Module, family: Family, body: CheckpointConfig) -> None:
    """People shorten a model in memory by slicing its list of layers, and forget its config."""
    layers = family.layer.removesuffix(".{n}")
    for name, part in model.named_modules():
        if family.spelling(name) == layers and isinstance(part, torch.nn.ModuleList) and len(part) != body.layers:
            raise refuse("layer_count", found=len(part), stated=body.layers)


def convert_text(
    original: Original, weights: Weights, family: Family, config: Json, body: CheckpointConfig
) -> Checkpoint:
    if body.positions == "rotary":
        body = replace(body, rotations=rotations_of(family.library_encoder(original.loaded.model), body.layers))
    with torch.device("meta"):  # shapes only: the original supplies the numbers
        network = checkpoint_network(body)
    fill_body(network, weights, family)
    tokenizer = original.read_tokenizer(config)
    if is_a(original.loaded.peft_model, "peft", "PeftModelForQuestionAnswering"):
        tokenizer.has_segments = False  # this wrapper drops them, so the adapter was trained without
    checkpoint = Checkpoint(original.name, body, network, tokenizer)
    if keys := offered_head(weights, family.heads(config), classes_of(config)):
        network.head, task = load_head(keys, weights, network, config, body)
        pooling = keys.pooling if keys.kind == "classifier" else None
        if pooling == "last":
            checkpoint = replace(checkpoint, config=replace(body, skipped_token=config.get("pad_token_id")))
        return replace(
            checkpoint, task=task, pooling=pooling, head_pooling=keys.pooling, pools_logits=keys.pools_logits
        )
    return checkpoint
