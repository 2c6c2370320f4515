"""Which heads behave alike, by the Jensen-Shannon distance between their attention."""

import torch
from torch import Tensor

from encoder.analysis.one_trace.heads import x_log_x

CHUNK_NUMBERS = 2**19


def divergence_sums(rows: Tensor) -> Tensor:
    """The Jensen-Shannon divergence of distributions [head, query, key], in nats and summed over the queries.

    Only the upper triangle of the [head, head] result is meant.
    """
    flat = rows.float().flatten(1)
    own = x_log_x(flat).sum(1)
    sums = flat.new_zeros(len(flat), len(flat))
    step = max(1, min(36, CHUNK_NUMBERS // flat.numel()))
    for first in range(0, len(flat), step):
        mixture = (flat[first : first + step, None] + flat[None, first:]).mul_(0.5)
        sums[first : first + step, first:] = -x_log_x(mixture).sum(-1)
    return (sums + (own[:, None] + own[None, :]) / 2).triu(1)


def cluster(distances: Tensor, count: int) -> list[int]:
    """A group from 0 for each head, by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import, and rarely needed
    from scipy.spatial.distance import squareform

    if len(distances) < 2:
        return [0]
    tree = linkage(squareform(distances.numpy(), checks=False), method="average")
    return (fcluster(tree, count, criterion="maxclust") - 1).tolist()


def flatten_to_plane(distances: Tensor) -> Tensor:
    """[head, 2]: points whose distances resemble the given ones (classical scaling)."""
    squares = distances.double().square()
    centred = squares - squares.mean(0) - squares.mean(1, keepdim=True) + squares.mean()
    values, vectors = torch.linalg.eigh(-centred / 2)
    points = (vectors * values.clamp(min=0).sqrt()).flip(1).float()
    return torch.cat([points, torch.zeros_like(points)], dim=1)[:, :2]
