"""Shortcuts for a network that nobody will change. They alter its speed alone, and `thaw` takes them away."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from encoder.model.linear import Linear

REUSED_BYTES = 30_000_000
INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}  # by their size in bytes
Edits = dict[str, int]  # a checksum for each part of a network that is no longer as it was loaded


def freeze(network: nn.Module) -> None:
    network.eval().requires_grad_(False)
    for part in network.modules():
        # Torch finds `self.query` only after the usual search has failed, which costs a short run a twentieth.
        vars(part).update(part.named_children())
        if isinstance(part, Linear):
            part.pack()
    # Once glibc has freed a block this large, it keeps smaller ones for the next run, which spares their page faults.
    torch.empty(REUSED_BYTES, dtype=torch.uint8, device="cpu")


def thaw(network: nn.Module) -> None:
    """For a network that others may edit: an edit through `weight.data` leaves no sign that a copy is old."""
    for part in network.modules():
        for name, _ in part.named_children():
            vars(part).pop(name, None)
        if isinstance(part, Linear):
            part.packed = None


class Watch:
    """Notices edits of a thawed network, so that an older trace does not mix old numbers with new weights."""

    def __init__(self) -> None:
        self.loaded: Edits | None = None  # nothing is summed until someone may edit
        self.parts: list[type] = []

    @property
    def is_on(self) -> bool:
        return self.loaded is not None

    def start(self, network: nn.Module) -> None:
        if self.loaded is None:
            self.parts = parts_of(network)
            self.loaded = {name: checksum(part) for name, part in network.named_children()}

    def edits(self, network: nn.Module, only: Collection[str] | None = None) -> Edits:
        if self.loaded is None:
            return {}
        now = {name: checksum(part) for name, part in network.named_children() if only is None or name in only}
        return {name: value for name, value in now.items() if value != self.loaded.get(name)}

    def has_other_parts(self, network: nn.Module) -> bool:
        """Whether a module was replaced or set to training. Somebody else's attention could not take a fused mask."""
        return self.is_on and (self.parts != parts_of(network) or any(part.training for part in network.modules()))


def parts_of(network: nn.Module) -> list[type]:
    return [type(part) for part in network.modules()]


def checksum(part: nn.Module) -> int:
    return hash((*map(id, part.modules()), *map(summed_bits, part.parameters())))


def summed_bits(weight: Tensor) -> bytes:
    """Each row's sum and the whole first row, so that a swap of rows or of columns shows. Integers add exactly."""
    bits = weight.detach().view(INTEGERS[weight.element_size()]).reshape(len(weight), -1)
    return torch.cat([bits.sum(1, dtype=bits.dtype), bits[0]]).cpu().numpy().tobytes()
