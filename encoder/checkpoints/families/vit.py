"""ViT, and DeiT, which adds a distillation token."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from encoder.checkpoints.families.family import Json, require
from encoder.checkpoints.families.pictures import (
    BODY,
    ClassKeys,
    PictureFamily,
    Take,
    projection,
    read_sizes,
    zero_biases,
)
from encoder.model.config import PictureConfig

LAYER = "layers.{n}"
TOKENS = {"[CLS]": "embeddings.cls_token", "[DIST]": "embeddings.distillation_token"}


def read_config(leading: tuple[str, ...], config: Json) -> PictureConfig:
    require(config, head_dim=config["hidden_size"] // config["num_attention_heads"])
    return read_sizes(config, leading, qkv_bias=config["qkv_bias"])


def rewritten(take: Take, config: PictureConfig) -> dict[str, Tensor]:
    tables = {
        "ours.leading.weight": torch.cat([take(TOKENS[name])[0] for name in config.leading]),
        "ours.positions.weight": take("embeddings.position_embeddings")[0],
    }
    return tables | projection(take, "embeddings.patch_embeddings.projection") | zero_biases(take, config, LAYER)


ATTENTION = {
    "self_attention.query": "attention.q_proj",
    "self_attention.key": "attention.k_proj",
    "self_attention.value": "attention.v_proj",
    "self_attention.output": "attention.o_proj",
}
# `transformers` renames the weights as it loads them, so a file has the first spelling, and an object the second.
IN_FILES = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
}
VIT = PictureFamily(
    prefix="vit.",
    read_config=partial(read_config, ("[CLS]",)),
    body=BODY | {"encoder.norm_layer": "layernorm"},
    layer=LAYER,
    in_layer=ATTENTION
    | {"sublayers.0.norm": "layernorm_before", "sublayers.1.norm": "layernorm_after"}
    | {"feed_forward.up": "mlp.fc1", "feed_forward.down": "mlp.fc2"},
    respelt=IN_FILES | {"encoder.layer.": "layers.", "intermediate.dense": "mlp.fc1", "output.dense": "mlp.fc2"},
    heads=lambda _: (),
    spare=("embeddings.mask_token",),
    rewritten=rewritten,
    classifiers=lambda _: [ClassKeys(("classifier",), "first")],
)
DEIT = replace(
    VIT,
    prefix="deit.",
    read_config=partial(read_config, ("[CLS]", "[DIST]")),
    classifiers=lambda _: [
        ClassKeys(("classifier",), "first"),
        ClassKeys(("cls_classifier", "distillation_classifier"), "first+second"),
    ],
)
