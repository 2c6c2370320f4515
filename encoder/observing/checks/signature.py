"""What a module's `forward` takes: how many inputs, and where its mask goes."""

import inspect
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from torch import Tensor, nn

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Signature:
    inputs: int  # 1 for `x`, 3 for `query, key, value`
    mask: Parameter | None = None
    other_masks: tuple[str, ...] = ()
    required: tuple[str, ...] = ()  # further arguments without a default, which are given None

    def call(self, module: nn.Module, x: Tensor, mask: Tensor | None) -> Any:
        args: list[Tensor | None] = [x] * self.inputs
        keywords: dict[str, Tensor | None] = dict.fromkeys(self.required)
        if self.mask and (mask is not None or self.mask.default is Parameter.empty):
            if self.mask.kind is Parameter.POSITIONAL_ONLY:
                args.append(mask)
            else:
                keywords[self.mask.name] = mask
        return module(*args, **keywords)

    def describe(self) -> str:
        return ", ".join(["x"] * self.inputs + ([f"{self.mask.name}=…"] if self.mask else []))


def possible_signatures(module: nn.Module) -> list[Signature]:
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # not written in Python
        parameters = []
    named = [each for each in parameters if each.kind in (*POSITIONAL, Parameter.KEYWORD_ONLY)]
    positional = [each for each in named if each.kind in POSITIONAL]
    if not positional:
        return [Signature(1), Signature(3)]
    masks = [each for each in named[1:] if "mask" in each.name.lower()]
    if masks:
        return [with_mask(named, masks[0], tuple(each.name for each in masks[1:]))]
    # No name says "mask", so it is what follows `x`, or `query, key, value`.
    required = sum(each.default is Parameter.empty for each in positional)
    place = 3 if required >= 3 or (required == 1 and len(positional) == 4) else 1
    if place < len(named) and (named[place].default is None or named[place].default is Parameter.empty):
        return [with_mask(named, named[place]), *([Signature(2)] if required == 2 else [])]
    return [Signature(max(required, 1))]


def with_mask(parameters: list[Parameter], mask: Parameter, other_masks: tuple[str, ...] = ()) -> Signature:
    required = [each for each in parameters[1:] if each.default is Parameter.empty and each is not mask]
    inputs = [each for each in required if each.kind in POSITIONAL and parameters.index(each) < parameters.index(mask)]
    return Signature(1 + len(inputs), mask, other_masks, tuple(each.name for each in required if each not in inputs))
