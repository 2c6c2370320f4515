"""Normalisation, and the residual connection around each sublayer."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from encoder.model.dropout import Dropout
from encoder.model.hooks import Part


class NormalizationLayer(nn.Module):
    """The tutorial's norm. Unlike nn.LayerNorm, its deviation is the unbiased one, and eps is outside the root."""

    def __init__(self, embedding_dim: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(embedding_dim))
        self.bias = nn.Parameter(torch.zeros(embedding_dim))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + self.eps) + self.bias


class SublayerConnectionWithNormalization(Part):
    """Pre-norm: the sublayer reads a normalised copy of the stream, and its output is added to the stream."""

    def __init__(self, embedding_dim: int, dropout: float = 0.1, *, norm: nn.Module | None = None) -> None:
        super().__init__()
        self.norm = norm or NormalizationLayer(embedding_dim)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        meaning = "norm_skipped" if isinstance(self.norm, nn.Identity) else "norm_pre"
        normalised = self.hook_norm("norm", self.norm, x, "token unit", meaning)
        return self.hook("residual", x + self.dropout(sublayer(normalised)), "token unit")


class PostNormConnection(SublayerConnectionWithNormalization):
    """Post-norm, as in BERT: the sum itself is normalised."""

    def forward(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        total = self.hook("residual", x + self.dropout(sublayer(x)), "token unit")
        return self.hook_norm("norm", self.norm, total, "token unit", "norm_post")
