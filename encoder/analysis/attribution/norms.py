"""With its deviation held fixed, a norm is linear. Several methods follow a token's part through it in that way."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from encoder.model.layers import EncoderLayer
from encoder.model.norms import NormalizationLayer
from encoder.runs.plan import Plan


@dataclass(frozen=True)
class NormPlace:
    name: str  # of the norm's result
    sources: tuple[str, ...]  # the named values whose sum it is given
    norm: nn.Module


def encoder_layer(plan: Plan, layer: int) -> EncoderLayer:
    return cast(EncoderLayer, plan.checkpoint.network.encoder.encoder_layers[layer])


def declared_norms(plan: Plan) -> list[NormPlace]:
    """Every norm that the run passes through, as the model's parts declare them."""
    last_output = (f"layers.{plan.layers - 1}.output",)  # what the final norm reads, however many layers run
    return [
        NormPlace(
            name, last_output if name == "output" else value.sources, plan.checkpoint.network.get_submodule(value.norm)
        )
        for name, value in plan.named_values.items()
        if value.norm
    ]


def norms_of_the_stack(plan: Plan) -> list[NormPlace]:
    return [place for place in declared_norms(plan) if not place.name.startswith("embeddings.")]


def gain_and_deviation(norm: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """In float32 at least, since the squares could overflow float16."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    if isinstance(norm, NormalizationLayer):
        return norm.gain.to(x), x.std(-1, keepdim=True) + norm.eps
    assert isinstance(norm, nn.LayerNorm | nn.RMSNorm)
    return norm.weight.to(x), (centred(norm, x).square().mean(-1, keepdim=True) + (norm.eps or 0)).sqrt()


def centred(norm: nn.Module, x: Tensor) -> Tensor:
    return x if isinstance(norm, nn.RMSNorm) else x - x.mean(-1, keepdim=True)


def linear_norm(norm: nn.Module, x: Tensor, whole: Tensor) -> Tensor:
    """The norm of `x`, without its bias, and with the deviation of `whole` as a constant."""
    gain, deviation = gain_and_deviation(norm, whole.detach())
    return (centred(norm, x) * (gain / deviation)).to(x.dtype)
