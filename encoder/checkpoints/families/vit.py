"""ViT, and DeiT, which adds a distillation token."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from encoder.checkpoints.families.family import HeadKeys, Json, require
from encoder.checkpoints.families.pictures import (
    BODY,
    PictureFamily,
    Take,
    classifier,
    projection,
    read_sizes,
    stretched,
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
        "ours.positions.weight": stretched(take("embeddings.position_embeddings")[0], config),
    }
    return tables | projection(take, "embeddings.patch_embeddings.projection") | zero_biases(take, config, LAYER)


ATTENTION = {
    "self_attention.query": "attention.q_proj",
    "self_attention.key": "attention.k_proj",
    "self_attention.value": "attention.v_proj",
    "self_attention.output": "attention.o_proj",
}
VIT = PictureFamily(
    prefix="vit.",
    read_config=partial(read_config, ("[CLS]",)),
    body=BODY | {"encoder.norm_layer": "layernorm"},
    layer=LAYER,
    in_layer=ATTENTION
    | {"sublayers.0.norm": "layernorm_before", "sublayers.1.norm": "layernorm_after"}
    | {"feed_forward.up": "mlp.fc1", "feed_forward.down": "mlp.fc2"},
    heads=lambda _: [classifier("first")],
    spare=("embeddings.mask_token",),
    rewritten=rewritten,
)
WITH_TEACHER = HeadKeys(
    "classifier",
    "cls_classifier",
    second_output="distillation_classifier",
    pooling="first+second",
    loaded_by="DeiTForImageClassificationWithTeacher",
)
DEIT = replace(
    VIT,
    prefix="deit.",
    read_config=partial(read_config, ("[CLS]", "[DIST]")),
    heads=lambda _: [classifier("first"), WITH_TEACHER],
)
