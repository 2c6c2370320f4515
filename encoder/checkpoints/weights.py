"""Fills a network with a checkpoint's weights. A weight that is missing or misshapen is an error that names it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from torch import Tensor, nn

from encoder.checkpoints.families.family import Family, Slice
from encoder.errors import InputError, refuse
from encoder.model.linear import Linear
from encoder.model.network import Network

HARMLESS = re.compile(
    r"position_ids|token_type_ids|seq_relationship|sop_classifier|^pooler\.|\.decoder\.|_projector\.|^mask_predictions"
    r"|inv_freq"
)


def is_finite(tensor: Tensor) -> bool:
    """A NaN or an infinity spoils the sum, which is quick to take. Only a sum that overflows needs a closer look."""
    return bool(tensor.sum().isfinite() or tensor.isfinite().all())


class Weights:
    """A model's tensors, by their names without the family's prefix. It remembers which were taken.

    `made_up` are those that the library filled with random numbers, each with the refusal for whoever asks for it.
    `left_over` are those in the file that the library did not load.
    """

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        family: Family | None = None,
        made_up: Mapping[str, InputError] | None = None,
        left_over: Collection[str] = (),
    ) -> None:
        spelling = family.spelling if family else str
        self.made_up = {spelling(key): refusal for key, refusal in (made_up or {}).items()}
        self.tensors = {spelling(key): tensor for key, tensor in tensors.items() if spelling(key) not in self.made_up}
        self.unused = {*self.tensors, *map(spelling, left_over)}

    def has(self, module: str | None) -> bool:
        return f"{module}.weight" in self.tensors or f"{module}.bias" in self.tensors

    def add(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors |= tensors
        self.unused |= tensors.keys()

    def peek(self, key: str, shape: Sequence[int] | None = None) -> Tensor:
        if key not in self.tensors:
            raise self.made_up.get(key) or refuse("weight_missing", key=key)
        tensor = self.tensors[key]
        if not tensor.is_floating_point():
            raise refuse("weight_quantised", key=key, dtype=str(tensor.dtype).removeprefix("torch."))
        if not tensor.dim() or (shape is not None and list(tensor.shape) != list(shape)):
            raise refuse("weight_shape", key=key, found=list(tensor.shape), expected=list(shape or ()))
        return tensor

    def take(self, key: str, shape: Sequence[int] | None = None) -> Tensor:
        self.unused.discard(key)
        return self.peek(key, shape)

    def fill(self, module: nn.Module, their_key: Callable[[str], str | Slice]) -> None:
        for name, empty in list(module.named_parameters()):
            owner, _, leaf = name.rpartition(".")
            key = their_key(name)
            block = key if isinstance(key, Slice) else Slice(key, 0, of=1)
            whole = self.take(block.module, [len(empty) * block.of, *empty.shape[1:]])
            tensor = whole.chunk(block.of)[block.index].contiguous()
            if not is_finite(tensor):
                raise refuse("weight_not_finite", key=block.module)
            setattr(module.get_submodule(owner), leaf, nn.Parameter(tensor, requires_grad=False))

    def linear(self, module: str) -> Linear:
        outputs, inputs = self.peek(f"{module}.weight").shape
        has_bias = f"{module}.bias" in self.tensors or f"{module}.bias" in self.made_up
        layer = Linear(inputs, outputs, has_bias, device="meta")
        self.fill(layer, lambda leaf: f"{module}.{leaf}")
        return layer


def fill_body(network: Network, weights: Weights, family: Family) -> None:
    def their_key(ours: str) -> str | Slice:
        module, _, leaf = ours.rpartition(".")
        in_layer = re.fullmatch(r"encoder\.encoder_layers\.(\d+)\.(.+)", module)
        if not in_layer or in_layer[2] in family.body:
            return f"{family.body[in_layer[2] if in_layer else module]}.{leaf}"
        layer = family.layer.format(n=in_layer[1])
        theirs = family.in_layer[in_layer[2]]
        if isinstance(theirs, Slice):
            return replace(theirs, module=f"{layer}.{theirs.module}.{leaf}")
        return f"{layer}.{theirs}.{leaf}"

    weights.fill(network, their_key)
    for part in network.modules():
        if family.stores_gain_less_one and isinstance(part, nn.RMSNorm):
            part.weight = nn.Parameter(1 + part.weight, requires_grad=False)
    weights.unused = {key for key in weights.unused if not key.startswith(family.spare)}
    if extra := sorted(key for key in weights.unused if key.startswith(family.body_parts) and not HARMLESS.search(key)):
        raise refuse("weight_extra", key=extra[0])
