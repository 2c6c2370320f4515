"""Each token asks a question (q), finds the tokens that match it (k), and takes a blend of their values (v)."""

import math

from torch import Tensor, nn

from encoder.errors import refuse
from encoder.model.dropout import Dropout
from encoder.model.hooks import hook
from encoder.model.linear import Linear
from encoder.model.masks import block, offsets


class LocalWindow(nn.Module):
    """Narrows a mask to `reach` tokens each way."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.reach = reach

    def forward(self, scores: Tensor, mask: Tensor | None) -> Tensor:
        near = offsets(scores.size(-1), scores.device).abs() <= self.reach
        return near if mask is None else near & (mask != 0)


class MultiHeadedAttention(nn.Module):
    """A mask is [query, key], [head, query, key] or [batch, head, query, key]; 0 blocks."""

    def __init__(
        self,
        heads: int,
        d_model: int,
        dropout: float = 0.1,
        *,
        bias: bool = True,
        rotary: nn.Module | None = None,
        score_bias: nn.Module | None = None,
        window: LocalWindow | None = None,
    ) -> None:
        super().__init__()
        if d_model % heads:
            raise refuse("divisible", d_model=d_model, heads=heads)
        self.heads, self.d_head = heads, d_model // heads
        self.query, self.key, self.value, self.output = (Linear(d_model, d_model, bias) for _ in range(4))
        self.rotary, self.score_bias, self.window = rotary, score_bias, window
        self.dropout = Dropout(dropout)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        q = hook("q", self.split_heads(self.query(query)))  # [batch, head, token, d_head]
        k = hook("k", self.split_heads(self.key(key)))
        v = hook("v", self.split_heads(self.value(value)))
        scores = self.score(q, k)  # [batch, head, query, key]
        masked = hook("masked", block(scores, self.window(scores, mask) if self.window else mask))
        weights = hook("weights", masked.softmax(-1))
        mixed = hook("mixed", self.dropout(weights) @ v)  # [batch, head, token, d_head]
        return hook("output", self.output(self.merge_heads(mixed)))  # [batch, token, d]

    def score(self, q: Tensor, k: Tensor) -> Tensor:
        if self.rotary:
            q = hook("q_rotated", self.rotary(q))
            k = hook("k_rotated", self.rotary(k))
        scores = (q / math.sqrt(self.d_head)) @ k.mT
        if self.score_bias:
            scores = scores + hook("bias", self.score_bias(q.size(-2)))
        return hook("scores", scores)

    def split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, self.d_head)).transpose(-3, -2)

    def merge_heads(self, x: Tensor) -> Tensor:
        return x.transpose(-3, -2).flatten(-2)
