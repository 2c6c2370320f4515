"""A linear layer with a faster path for frozen weights on a CPU. No other part knows about it."""

from typing import Any

import torch
from torch import Tensor, nn


class PackedProduct(torch.autograd.Function):
    """oneDNN's operator is private, and has no gradient of its own."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: "Linear") -> Tensor:
        context.weight = layer.weight
        return torch.ops.mkldnn._linear_pointwise(x, layer._packed, layer.bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.weight, None


class Linear(nn.Linear):
    """`x @ weight.T + bias`."""

    _packed: Tensor | None = None
    _packed_from: tuple[int, int] | None = None

    def forward(self, x: Tensor) -> Tensor:
        # An edited or moved weight outdates its packed copy, and one that is being trained needs its own gradient.
        if self._packed is None or self._packed_from != self._stamp() or self._learning():
            return super().forward(x)
        return PackedProduct.apply(x, self)

    def pack(self) -> None:
        """Lay the weight out once as oneDNN reads it, which a plain product does anew on every call."""
        supported = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        if supported and self.weight.is_cpu and self.weight.dtype == torch.float32:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), None)
            self._packed_from = self._stamp()

    def _learning(self) -> bool:
        return self.weight.requires_grad or (self.bias is not None and self.bias.requires_grad)

    def _stamp(self) -> tuple[int, int]:
        return self.weight.data_ptr(), self.weight._version

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_packed": None}  # a packed tensor cannot be copied
