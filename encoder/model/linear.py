"""A linear layer with a faster path for frozen weights on a CPU. No other part knows about it."""

from typing import Any

import torch
from torch import Tensor, nn

HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


class Linear(nn.Linear):
    """`x @ weight.T + bias`."""

    _packed: Tensor | None = None
    _packed_from: tuple[int, int] | None = None

    def forward(self, x: Tensor) -> Tensor:
        # oneDNN's operator is private and has no gradient.
        if torch.is_grad_enabled() or self.weight.requires_grad or not self._suits_onednn():
            return super().forward(x)
        packed = self._packed  # read once, since another thread may unpack it
        if packed is None or self._packed_from != self._stamp():  # an edited or moved weight outdates its copy
            packed = self.weight
        return torch.ops.mkldnn._linear_pointwise(x, packed, self.bias, "none", [], "")

    def pack(self) -> None:
        """Lay the weight out once as oneDNN reads it, which is otherwise done anew on every call."""
        if self._suits_onednn():
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), None)
            self._packed_from = self._stamp()

    def _suits_onednn(self) -> bool:
        return HAS_ONEDNN and self.weight.is_cpu and self.weight.dtype == torch.float32

    def unpack(self) -> None:
        """For a weight that others may edit: an edit through `weight.data` leaves no sign that the copy is old."""
        self._packed = None

    def _stamp(self) -> tuple[int, int]:
        return self.weight.data_ptr(), self.weight._version

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_packed": None}  # a packed tensor cannot be copied
