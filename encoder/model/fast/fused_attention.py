"""Attention for a layer whose scores and weights nobody reads, so that no [query, key] square is ever built.

Torch's fused kernel computes softmax(q kᵀ / scale) v a tile at a time. Under a mask it is given a block of queries at a
time, with only the keys that those may see, so a local layer's work grows with the text and not with its square.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from encoder.model.masks import NamedMask

QUERIES_AT_ONCE = 128


@dataclass(frozen=True)
class FusedMask:
    """Given to a layer in place of a tensor. A mask of None stands for every token."""

    named: NamedMask
    sentences: Tensor  # [row, token]
    visible: Tensor | None  # booleans [row, token]: the keys that are neither masked padding nor filler
    own: Tensor | None  # booleans [row, token]: the tokens that are not filler

    def attend(self, q: Tensor, k: Tensor, v: Tensor, scale: float, reach: int | None) -> Tensor:
        """All are [row, head, token, d_head], as is the result. `reach` is the layer's own window, if it has one."""
        tokens = q.size(-2)
        named = self.named.within(reach)
        if min(named.before, named.after) >= tokens - 1 and not named.own_sentence:
            visible = None if self.visible is None else self.visible[:, None, None, :]
            return scaled_dot_product_attention(q, k, v, visible, scale=1 / scale)
        blocks = []
        uniform = self.uniform_blend(v)
        keys_in, values_in = slicer(k), slicer(v)
        for first, block in zip(range(0, tokens, QUERIES_AT_ONCE), q.split(QUERIES_AT_ONCE, -2), strict=True):
            queries = slice(first, min(first + QUERIES_AT_ONCE, tokens))
            keys = slice(max(0, first - max(named.before, 0)), queries.stop + max(named.after, 0))
            allowed = named.allows(self.sentences[:, None], queries, keys)  # [row or none, 1 or none, query, key]
            if self.visible is not None:
                allowed = allowed & self.visible[:, None, None, keys]
            blocked = ~allowed.any(-1, keepdim=True)  # the kernel must be given some key for every query
            mixed = scaled_dot_product_attention(
                block, keys_in(keys), values_in(keys), allowed | blocked, scale=1 / scale
            )
            blocks.append(torch.where(blocked, uniform, mixed))
        return torch.cat(blocks, dim=-2)

    def uniform_blend(self, v: Tensor) -> Tensor:
        """[row, head, 1, d_head]: what a query gets if every key is blocked, as it then attends to all equally."""
        if self.own is None:
            return v.mean(-2, keepdim=True)
        return (self.own / self.own.sum(-1, keepdim=True, dtype=v.dtype))[:, None, None, :] @ v


def slicer(x: Tensor) -> Callable[[slice], Tensor]:
    """Gives some of the tokens. A plain slice's gradient is as long as the whole text, so it is cut from blocks."""
    if not x.requires_grad:
        return lambda tokens: x[..., tokens, :]
    blocks = x.split(QUERIES_AT_ONCE, -2)

    def from_blocks(tokens: slice) -> Tensor:
        first, start = divmod(tokens.start, QUERIES_AT_ONCE)
        joined = torch.cat(blocks[first : (tokens.stop - 1) // QUERIES_AT_ONCE + 1], -2)
        return joined[..., start : start + tokens.stop - tokens.start, :]

    return from_blocks
