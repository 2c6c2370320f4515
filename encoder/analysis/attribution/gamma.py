"""LRP with the gamma rule (Montavon et al. 2019), and the attention weights held constant.

In a picture, large contributions of both signs cancel, and the plain rule shares out mostly that noise. Under the gamma
rule, a contribution with the sign of its sum weighs 1 + γ before a linear layer shares out its relevance.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from encoder.analysis.attribution.norms import encoder_layer
from encoder.analysis.attribution.rules import rule_edits
from encoder.model.fast.packing import packed
from encoder.model.linear import Linear
from encoder.runs.edits import Edit, Priority, reader
from encoder.runs.plan import Plan

GAMMA_OF_PIXELS = 0.25
GAMMA = 0.05


class GammaRule(torch.autograd.Function):
    """The layer's output `z`, with a gradient such that gradient times input is the rule's relevance.

    A contribution x·w counts as (1 + γ/2) x·w + (γ/2) sign(z) |x·w|, which takes two more products.
    """

    @staticmethod
    def forward(context: Any, z: Tensor, x: Tensor, layer: Linear, gamma: float) -> Tensor:
        context.parts = z.detach(), x.detach(), layer, gamma
        return z.view_as(z)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, None, None]:
        z, x, layer, gamma = context.parts
        sizes: Any = Linear(1, 1, device="meta")
        sizes.weight = torch.nn.Parameter(layer.weight.abs(), False)
        sizes.bias = None if layer.bias is None else torch.nn.Parameter(layer.bias.abs(), False)
        sizes.packed = packed(sizes.weight) if layer.packed else None
        total = torch.add((1 + gamma / 2) * z.abs(), sizes(x.abs()), alpha=gamma / 2).clamp_(
            min=torch.finfo(z.dtype).tiny
        )
        share = gradient * z / total  # of the sizes; with the sign of z once more, of the contributions themselves
        plain = sent_back(layer, share * z.sign())
        return (
            None,
            torch.addcmul(plain.mul_(1 + gamma / 2), x.sign(), sent_back(sizes, share), value=gamma / 2),
            None,
            None,
        )


def sent_back(layer: Linear, gradient: Tensor) -> Tensor:
    return layer.packed.sends_back(gradient) if layer.packed else gradient @ layer.weight


def gamma_edits(plan: Plan) -> list[Edit]:
    """AttnLRP's rules for norms and activations stay. All the relevance of a head's blend goes to its values."""
    noted: dict[str, Tensor] = {}
    rules: dict[str, Callable[[Tensor], Tensor]] = {}
    sources = set()

    def add(name: str, source: str, layer: Any, gamma: float = GAMMA) -> None:
        def through(value: Tensor) -> Tensor:
            x = noted[source]
            sharers = plan.checkpoint.config.heads_per_key
            z = value[:, ::sharers] if value.dim() == 4 else value  # the layer made each shared value once
            z, x = (each.transpose(1, 2).flatten(2) if each.dim() == 4 else each for each in (z, x))  # join heads
            z = GammaRule.apply(z.detach(), x, layer, gamma)
            if value.dim() == 3:
                return z
            return z.unflatten(2, (-1, value.size(-1))).transpose(1, 2).repeat_interleave(sharers, dim=1)

        if name in plan.named_values and source in plan.named_values:
            rules[name] = through
            sources.add(source)

    add(
        "embeddings.tokens",
        "embeddings.pixels",
        getattr(plan.checkpoint.network.embeddings, "projection", None),
        GAMMA_OF_PIXELS,
    )
    is_pre_norm = plan.checkpoint.config.norm == "pre"
    for index in range(plan.layers):
        layer, here = cast(Any, encoder_layer(plan, index)), f"layers.{index}."
        attended, fed = ("attention.norm", "feed_forward.norm") if is_pre_norm else ("input", "attention.norm")
        add(f"{here}attention.v", here + attended, layer.self_attention.value)
        add(f"{here}attention.output", f"{here}attention.mixed", layer.self_attention.output)
        add(f"{here}feed_forward.up", here + fed, layer.feed_forward.up)
        add(f"{here}feed_forward.gate", here + fed, layer.feed_forward.gate)
        add(f"{here}feed_forward.output", f"{here}feed_forward.activations", layer.feed_forward.down)
        rules |= dict.fromkeys([f"{here}attention.q", f"{here}attention.k"], Tensor.detach)
    notes = [reader(name, partial(noted.__setitem__, name)) for name in sources]
    return [
        *rule_edits(plan, of_products=False),
        *notes,
        *(Edit(name, rule, Priority.RULE) for name, rule in rules.items()),
    ]
