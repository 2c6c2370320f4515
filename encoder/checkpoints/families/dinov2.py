"""DINOv2, with or without registers: tokens that are no part of the picture, in which it can keep what it likes."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from encoder.checkpoints.families import vit
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.families.pictures import (
    BODY,
    PictureFamily,
    Take,
    classifier,
    on_another_grid,
    projection,
    read_sizes,
    zero_biases,
)
from encoder.errors import InputError, whole_number
from encoder.model.config import PictureConfig

LAYER = "encoder.layer.{n}"
# The oldest version of `transformers` that we support has the first of each pair of names.
OLDER_NAMES = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
    "mlp.weights_out": "mlp.fc2",
}


def read_config(config: Json) -> PictureConfig:
    registers = whole_number("num_register_tokens", config.get("num_register_tokens", 0), 0, 256)
    leading = ["[CLS]", *(f"[REG{index}]" for index in range(registers))]
    width = int(config["hidden_size"] * config["mlp_ratio"])
    swiglu = {"d_ff": (int(width * 2 / 3) + 7) // 8 * 8, "activation": "silu", "gated": True}
    feed_forward = swiglu if config["use_swiglu_ffn"] else {"d_ff": width}
    return read_sizes(config, leading, qkv_bias=config["qkv_bias"], stretches_positions=True, **feed_forward)


def rewritten(antialias: bool, take: Take, config: PictureConfig) -> dict[str, Tensor]:
    """Its positions are for a larger picture than its processor makes, so they are shrunk. Registers have none."""
    tokens = [take("embeddings.cls_token")[0], *(take("embeddings.register_tokens") if config.leading[1:] else ())]
    table = take("embeddings.position_embeddings")[0]
    no_positions = table.new_zeros(len(config.leading) - 1, config.d_model)
    tensors = {
        "ours.leading.weight": torch.cat(tokens),
        "ours.positions.weight": torch.cat(
            [table[:1], no_positions, on_another_grid(table[1:], config.grid, antialias)]
        ),
    }
    for layer in (LAYER.format(n=n) for n in range(config.layers)):
        tensors |= with_layer_scale(take, layer) | (split_swiglu(take, f"{layer}.mlp") if config.gated else {})
    return tensors | projection(take, "embeddings.patch_embeddings.projection") | zero_biases(take, config, LAYER)


def with_layer_scale(take: Take, layer: str) -> dict[str, Tensor]:
    """Each branch's learned scale goes into its last weights, so that its `output` is what the stream gets."""
    scaled = {}
    for branch, module in ((1, "attention.o_proj"), (2, "mlp.fc2")):
        scale = take(f"{layer}.layer_scale{branch}.lambda1").float()
        scaled[f"{layer}.{module}.weight"] = scale[:, None] * take(f"{layer}.{module}.weight")
        scaled[f"{layer}.{module}.bias"] = scale * take(f"{layer}.{module}.bias")
    return scaled


def split_swiglu(take: Take, module: str) -> dict[str, Tensor]:
    """Older versions of `transformers` hold the two projections as one, and newer ones have them apart."""
    try:
        halves = {leaf: take(f"{module}.weights_in.{leaf}").chunk(2) for leaf in ("weight", "bias")}
    except InputError:
        return {}
    return {
        f"{module}.{part}.{leaf}": both[at]
        for leaf, both in halves.items()
        for at, part in enumerate(("fc1", "up_proj"))
    }


FAMILY = PictureFamily(
    prefix="dinov2.",
    read_config=read_config,
    body=BODY | {"encoder.norm_layer": "layernorm"},
    layer=LAYER,
    in_layer=vit.ATTENTION
    | {"sublayers.0.norm": "norm1", "sublayers.1.norm": "norm2"}
    | {"feed_forward.up": "mlp.fc1", "feed_forward.gate": "mlp.up_proj", "feed_forward.down": "mlp.fc2"},
    respelt=OLDER_NAMES | {"mlp.gate_proj": "mlp.fc1", "mlp.down_proj": "mlp.fc2"},
    heads=lambda config: [classifier(f"first+mean_from:{1 + config.get('num_register_tokens', 0)}")],
    spare=("embeddings.mask_token",),
    rewritten=partial(rewritten, False),
)
WITH_REGISTERS = replace(FAMILY, prefix="dinov2_with_registers.", rewritten=partial(rewritten, True))
