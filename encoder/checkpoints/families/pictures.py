"""What the families of picture models share. All are pre-norm, with a final norm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from encoder.checkpoints.families.family import Family, HeadKeys, Json, activation, require
from encoder.errors import refuse, whole_number
from encoder.model.config import PictureConfig

Grid = tuple[int, int]
Take = Callable[[str], Tensor]  # one of the checkpoint's tensors, by its key
# Weights that are stored in another form than ours are rewritten under these keys.
BODY = {
    "embeddings.projection": "ours.projection",
    "embeddings.leading": "ours.leading",
    "embeddings.positions": "ours.positions",
}


@dataclass(frozen=True, kw_only=True)
class PictureFamily(Family):
    read_config: Callable[[Json], PictureConfig]
    rewritten: Callable[[Take, PictureConfig], dict[str, Tensor]]  # the weights under `ours.`, and any that it scales
    text_tower: Family | None = None


def classifier(pooling: str) -> HeadKeys:
    return HeadKeys("classifier", "classifier", pooling=pooling, loaded_by="AutoModelForImageClassification")


def read_sizes(config: Json, leading: Sequence[str], **more: Any) -> PictureConfig:
    """With the grid that the model was trained on, which the processor may then change."""
    require(config, num_channels=3)
    patch = whole_number("patch_size", config["patch_size"], 1, 128)
    sides = config["image_size"] if isinstance(config["image_size"], list | tuple) else 2 * [config["image_size"]]
    rows, columns = (whole_number("image_size", side, patch, 4_096) // patch for side in sides)
    usual: dict[str, Any] = {"d_ff": config.get("intermediate_size"), "activation": activation(config, "hidden_act")}
    return PictureConfig(
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        d_model=config["hidden_size"],
        eps=config["layer_norm_eps"],
        patch=patch,
        leading=tuple(leading),
        grid=(rows, columns),
        **usual | more,
    )


def projection(take: Take, module: str, has_bias: bool = True) -> dict[str, Tensor]:
    """A convolution whose stride is its size is a linear layer on the flattened patches."""
    weight = take(f"{module}.weight").flatten(1)
    bias = take(f"{module}.bias") if has_bias else weight.new_zeros(len(weight))
    return {"ours.projection.weight": weight, "ours.projection.bias": bias}


def zero_biases(take: Take, config: PictureConfig, layer: str) -> dict[str, Tensor]:
    """For a model whose queries, keys and values have no biases, though its output has."""
    modules = [f"{layer.format(n=n)}.attention.{part}_proj" for n in range(config.layers) for part in "qkv"]
    return {f"{each}.bias": take(f"{each}.weight").new_zeros(config.d_model) for each in modules if not config.qkv_bias}


def stretched(table: Tensor, config: PictureConfig) -> Tensor:
    """[token, d]: the table of positions, for a processor that makes pictures of another size than it was made for."""
    leading = len(config.leading)
    return torch.cat([table[:leading], on_another_grid(table[leading:], config.grid)]) if config.trained_grid else table


def on_another_grid(table: Tensor, grid: Grid, antialias: bool = False) -> Tensor:
    """[patch, d]: a square table of positions, stretched as a picture would be."""
    side = round(len(table) ** 0.5)
    if side * side != len(table):
        raise refuse("processor_size")
    if grid == (side, side):
        return table
    planes = table.float().T.unflatten(1, (side, side))[None]
    return interpolate(planes, grid, mode="bicubic", antialias=antialias)[0].flatten(1).T.to(table.dtype)
