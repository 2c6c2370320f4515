"""One head of a text that is too long to draw cell by cell."""

from itertools import pairwise

import torch
from torch import Tensor

from encoder.runs.trace import Trace

CELLS = 128  # across the pooled head


def bin_edges(tokens: int) -> list[int]:
    cells = min(CELLS, tokens)
    return [cell * tokens // cells for cell in range(cells + 1)]


def pooled_head(trace: Trace, layer: int, head: int) -> Tensor:
    """[bin, bin]: the largest weight from one run of tokens to another. Only one run's rows exist at a time."""
    edges = bin_edges(len(trace.text))
    rows = torch.stack([trace.attention_rows(layer, head, slice(*ends)).amax(0) for ends in pairwise(edges)])
    return torch.stack([rows[:, start:end].amax(1) for start, end in pairwise(edges)], dim=1)
