"""How near two values are, and which of several designs comes nearest to what a module computed."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor

Design = TypeVar("Design")
FITS = 1e-2  # a design that is further off than this explains nothing
EXACT = 1e-12  # and one that is as near as this cannot be bettered


def distance(ours: Tensor | None, theirs: Tensor | None, least: float = 1e-6) -> float:
    """The largest distance between two matching vectors, as a share of the length of theirs, or of `least`."""
    if ours is None or theirs is None or ours.numel() != theirs.numel():
        return torch.inf
    theirs = theirs.reshape(ours.shape)
    shares = (ours - theirs).norm(dim=-1) / theirs.norm(dim=-1).clamp(min=least)
    return float(shares.nan_to_num(torch.inf, torch.inf).max())


def best_fit(designs: Iterable[Design], error: Callable[[Design], float]) -> Design:
    """The design with the least error. If none fits it is the first, and the proof will name the stage."""
    tried = []
    for design in designs:
        tried.append((design, error(design)))
        if tried[-1][1] < EXACT:
            break
    best, least = min(tried, key=lambda each: each[1])
    return best if least < FITS else tried[0][0]
