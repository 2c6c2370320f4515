"""From a vector for each token to one for the whole text."""

import torch
from torch import Tensor, nn


def pool(x: Tensor, counted: Tensor, how: str) -> Tensor:
    """[batch, token, d] to [batch, d], over the tokens that are `counted`. `first+mean` joins two end to end."""
    if "+" in how:
        return torch.cat([pool(x, counted, each) for each in how.split("+")], dim=-1)
    count = counted.sum(1, keepdim=True)
    if how == "first":
        return x[:, 0]
    if how == "last":
        return x[list(range(len(x))), count[:, 0] - 1]
    if how == "max":
        return x.masked_fill(~counted[..., None], -torch.inf).amax(1)
    precise = torch.promote_types(x.dtype, torch.float32)  # a sum over many tokens could overflow float16
    kept = x.masked_fill(~counted[..., None], 0)
    if how == "weighted_mean":  # the n-th token counts n times
        weights = (counted.cumsum(1) * counted)[..., None].to(precise)
        return ((kept * weights).sum(1) / weights.sum(1)).to(x.dtype)
    divisor = count.to(precise).sqrt() if how == "root_mean" else count
    return (kept.sum(1, dtype=precise) / divisor).to(x.dtype)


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
