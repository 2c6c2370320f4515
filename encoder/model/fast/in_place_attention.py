"""Attention for a layer whose weights are kept, while nobody reads or edits the steps that lead to them.

The scores are written where the weights are to be kept, and become the weights there. The plain way makes three
[query, key] squares and copies the last, which on a long text takes longer than the products do.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.model.fast.packing import has_quicker_product, quicker_product
from encoder.model.fast.reuse import once_per_pass
from encoder.model.masks import nearby

QUERIES_AT_ONCE = 64  # in a local layer
LONG_TEXT = 384  # tokens, from which a CPU gains more by the two ways below than their many small calls cost


@dataclass(frozen=True)
class MaskInPlace:
    """Given to a layer in place of a tensor, for a batch of one text."""

    mask: Tensor | None
    weights: Tensor  # [head, query, key], to be filled

    def attend(self, q: Tensor, k: Tensor, v: Tensor, scale: float, reach: int | None) -> Tensor:
        """All are [1, head, token, d_head], as is the result. `reach` is the layer's own window, if it has one."""
        q, k, v, tokens = q[0] / scale, k[0], v[0], q.size(-2)
        ceiling = None if reach is None or reach >= tokens - 1 else window_ceiling(tokens, reach, q.dtype, q.device)
        if tokens >= LONG_TEXT and q.device.type == "cpu" and self.mask is None:
            if ceiling is not None and reach is not None:
                return self.along_the_diagonal(q, k, v, ceiling, reach)[None]
            if has_quicker_product(q.dtype):
                return self.head_by_head(q, k, v)[None]
        square = torch.bmm(q, k.mT, out=self.weights)
        if ceiling is not None:
            square.clamp_(max=ceiling)
        if self.mask is not None:
            square[None].masked_fill_(~self.mask, torch.finfo(q.dtype).min)
        return torch.bmm(torch.softmax(square, -1, out=square), v)[None]

    def along_the_diagonal(self, q: Tensor, k: Tensor, v: Tensor, ceiling: Tensor, reach: int) -> Tensor:
        """Each block of queries meets only the keys within its reach. All other weights are zero."""
        self.weights.zero_()
        blends = []
        for first in range(0, q.size(-2), QUERIES_AT_ONCE):
            queries = slice(first, first + QUERIES_AT_ONCE)
            keys = slice(max(0, first - reach), queries.stop + reach)
            weights = (q[:, queries] @ k[:, keys].mT).clamp_(max=ceiling[queries, keys]).softmax(-1)
            self.weights[:, queries, keys] = weights
            blends.append((weights @ v[:, keys]).transpose(0, 1))
        return torch.cat(blends).transpose(0, 1)  # in memory the tokens come first, as merging the heads needs

    def head_by_head(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The quicker product takes one pair of matrices at a time."""
        blends = []
        for queries, keys, values, weights in zip(*(x.contiguous() for x in (q, k, v)), self.weights, strict=True):
            torch.softmax(quicker_product(queries, keys.T), -1, out=weights)
            blends.append(quicker_product(weights, values))
        return torch.stack(blends, 1).transpose(0, 1)


@once_per_pass
def window_ceiling(tokens: int, reach: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[query, key]: the highest score that a local layer allows. Clamping is several times quicker than masking."""
    lowest = torch.full((tokens, tokens), torch.finfo(dtype).min, dtype=dtype, device=device)
    return lowest.masked_fill_(nearby(tokens, reach, device), torch.inf)
