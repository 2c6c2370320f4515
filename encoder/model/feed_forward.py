"""The part of a layer that works on each token alone."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from encoder.model.dropout import Dropout
from encoder.model.hooks import hook
from encoder.model.linear import Linear

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_tanh": partial(nn.GELU, approximate="tanh"),
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class FeedForwardLayer(nn.Module):
    """Up to d_ff neurons, an activation, and back down. With a gate, a second projection scales each neuron."""

    def __init__(
        self,
        d_model: int,
        d_ff: int,
        dropout: float = 0.1,
        *,
        activation: nn.Module | None = None,
        gate: nn.Module | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.up, self.down = Linear(d_model, d_ff, bias), Linear(d_ff, d_model, bias)
        self.activation, self.gate = activation or nn.ReLU(), gate
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        neurons = self.activation(hook("up", self.up(x)))  # [batch, token, d_ff]
        if self.gate:
            neurons = neurons * hook("gate", self.gate(x))
        neurons = hook("activations", neurons)
        return hook("output", self.down(self.dropout(neurons)))  # [batch, token, d]
