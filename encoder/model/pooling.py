"""From a vector for each token to one for the whole text, and how alike two of those are."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}
# From two [..., d] to [...]. A distance is negated, so that a higher number always means more alike.
SIMILARITIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cosine": lambda first, second: torch.cosine_similarity(first, second, dim=-1),
    "dot": lambda first, second: (first * second).sum(-1),
    "euclidean": lambda first, second: -torch.linalg.vector_norm(first - second, dim=-1),
    "manhattan": lambda first, second: -(first - second).abs().sum(-1),
}


def all_similarities(measure: str, first: Tensor, second: Tensor) -> Tensor:
    """From [m, d] and [n, d] to [m, n], with no [m, n, d] in between."""
    if measure in ("euclidean", "manhattan"):
        return -torch.cdist(first, second, p=2 if measure == "euclidean" else 1)
    if measure == "cosine":
        first, second = nn.functional.normalize(first), nn.functional.normalize(second)
    return first @ second.T


def pool(x: Tensor, counted: Tensor, how: str) -> Tensor:
    """[batch, token, d] to [batch, d], over the tokens that are `counted`. `first+mean` joins two end to end."""
    if "+" in how:
        return torch.cat([pool(x, counted, each) for each in how.split("+")], dim=-1)
    if how == "second":  # DeiT's distillation token
        return x[:, 1]
    if how.startswith("mean_from:"):  # a picture's patches, without the tokens before them
        start = int(how.partition(":")[2])
        return pool(x[:, start:], counted[:, start:], "mean")
    if how in ("first", "last"):
        place = (counted.int() if how == "first" else numbered(counted)).argmax(1)
        return x[torch.arange(len(x), device=x.device), place]
    if how == "max":
        return x.masked_fill(~counted[..., None], -torch.inf).amax(1)
    precise = torch.promote_types(x.dtype, torch.float32)  # a sum over many tokens could overflow float16
    kept = x.masked_fill(~counted[..., None], 0)
    if how == "weighted_mean":  # the n-th token counts n times
        weights = numbered(counted)[..., None].to(precise)
        return ((kept * weights).sum(1) / weights.sum(1)).to(x.dtype)
    count = counted.sum(1, keepdim=True)
    divisor = count.to(precise).sqrt() if how == "root_mean" else count
    return (kept.sum(1, dtype=precise) / divisor).to(x.dtype)


def numbered(counted: Tensor) -> Tensor:
    """Each token's place, from 1, or 0 where it is not counted."""
    return torch.arange(1, counted.size(1) + 1, device=counted.device) * counted


class UnitLength(nn.Module):
    """So that the product of two embeddings is their cosine."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=-1)


class FirstUnits(nn.Module):
    """Some models are trained so that the start of an embedding is an embedding too."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, x: Tensor) -> Tensor:
        return x[..., : self.count]
