"""AttnLRP's three rules. Each leaves a value as it is, and changes only the gradient that flows back from it.

1. A norm's deviation counts as a constant.
2. An activation counts as its input times a constant.
3. A product of two activations gives half to each.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from encoder.analysis.attribution.norms import NormPlace, declared_norms, linear_norm
from encoder.runs.edits import Edit, Priority, reader
from encoder.runs.plan import Plan

# Halving at the queries and the keys is halving their product, and leaves the scores to fused attention.
GRADIENT_FACTORS = {"attention.q": 0.5, "attention.k": 0.5, "attention.mixed": 0.5}
# A bias may read them too, and is no such product. So there the scores are halved, and the bias gets its half back.
FACTORS_WITH_A_BIAS = {"attention.scores": 0.5, "attention.bias": 2.0, "attention.mixed": 0.5}


class WithGradientOf(torch.autograd.Function):
    """The first tensor's numbers, with the gradient that the second would have."""

    @staticmethod
    def forward(context: Any, value: Tensor, stand_in: Tensor) -> Tensor:
        return value.view_as(value)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    return WithGradientOf.apply(value.detach(), stand_in)


class AsIfTimes(torch.autograd.Function):
    """The first tensor's numbers, with the gradient that the sum of each input times its constant would have.

    It is `with_gradient_of` that sum, but spares computing it.
    """

    @staticmethod
    def forward(context: Any, value: Tensor, constants: list[Tensor | float], *inputs: Tensor) -> Tensor:
        context.constants = constants
        return value.view_as(value)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * constant for constant in context.constants)


def ratio(value: Tensor, x: Tensor) -> Tensor:
    """The constant by which `x` becomes `value`. Where `x` is zero it has nothing to pass on."""
    return (value.detach() / x.detach()).nan_to_num_(0, 0, 0)


def rule_edits(plan: Plan, of_products: bool = True) -> list[Edit]:
    """For one pass. A rule needs the inputs of its step, so those are noted as they go by."""
    noted: dict[str, Tensor] = {}
    places = declared_norms(plan)
    needed = [name for place in places for name in place.sources]

    def through_norm(place: NormPlace, value: Tensor) -> Tensor:
        first, *others = (noted.pop(name) for name in place.sources)
        x = sum(others, first)
        return with_gradient_of(linear_norm(place.norm, x, x), value)

    def through_neurons(inputs: list[str], value: Tensor) -> Tensor:
        """With a gate there are two inputs, and each gets half."""
        xs = list(map(noted.pop, inputs))
        share = value.detach() / 2 if len(xs) == 2 else value
        return AsIfTimes.apply(value.detach(), [ratio(share, x) for x in xs], *xs)

    def through_product(factor: float, value: Tensor) -> Tensor:
        return AsIfTimes.apply(value.detach(), [factor], value)

    rules: dict[str, Callable[[Tensor], Tensor]] = {place.name: partial(through_norm, place) for place in places}
    factors = FACTORS_WITH_A_BIAS if "layers.0.attention.bias" in plan.named_values else GRADIENT_FACTORS
    for layer in range(plan.layers):
        inputs = neuron_inputs(plan, layer)
        needed += inputs
        rules[f"layers.{layer}.feed_forward.activations"] = partial(through_neurons, inputs)
        rules |= {f"layers.{layer}.{name}": partial(through_product, by) for name, by in factors.items() if of_products}
    notes = [reader(name, partial(noted.__setitem__, name)) for name in needed]
    return [*notes, *(Edit(name, rule, Priority.RULE) for name, rule in rules.items())]


def neuron_inputs(plan: Plan, layer: int) -> list[str]:
    names = (f"layers.{layer}.feed_forward.{part}" for part in ("up", "gate"))
    return [name for name in names if name in plan.named_values]


class RulesAfterTheEncoder(TorchFunctionMode):
    """A head, the pooling and a metric name no values, so there the rules follow torch's own functions."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        value = function(*arguments, **keywords)
        if not torch.is_grad_enabled():  # such as a prompt's pass through the text tower
            return value
        if function in (functional.gelu, functional.silu, torch.tanh) and arguments:
            return with_gradient_of(arguments[0] * ratio(value, arguments[0]), value)
        if function in LINEAR_FORMS:
            return with_gradient_of(LINEAR_FORMS[function](*arguments, **keywords), value)
        return value


def linear_blend(q: Tensor, k: Tensor, v: Tensor, *more: Any, **keywords: Any) -> Tensor:
    return functional.scaled_dot_product_attention(q.detach(), k.detach(), v, *more, **keywords)


def linear_layer_norm(x: Tensor, shape: Any, weight: Tensor | None = None, eps: float = 1e-5, **_: Any) -> Tensor:
    deviation = (x.detach().var(-1, correction=0, keepdim=True) + eps).sqrt()
    return (x - x.mean(-1, keepdim=True)) / deviation * (1 if weight is None else weight)


def linear_unit_length(x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, **_: Any) -> Tensor:
    return x / x.detach().norm(p, dim, keepdim=True).clamp(min=eps)


def linear_cosine(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    first, second = torch.broadcast_tensors(x1, x2)
    return (linear_unit_length(first, 2, dim, eps) * linear_unit_length(second, 2, dim, eps)).sum(dim)


LINEAR_FORMS: dict[object, Callable[..., Tensor]] = {
    functional.layer_norm: linear_layer_norm,
    functional.scaled_dot_product_attention: linear_blend,
    functional.normalize: linear_unit_length,
    torch.cosine_similarity: linear_cosine,
}
