"""The two groups of a concept's examples: their means, and how well those tell held-out examples apart."""

import torch
from torch import Tensor

from encoder.studies.concept.concept import Vectors

FOLDS = 5
FEWEST_TO_HOLD_OUT = 5  # in each group
MOST_HELD_OUT = 500  # of each group; later examples count only in the means, so memory does not grow with a table


class Group:
    """Examples go to the folds in turn, so an example and the counter-example typed beside it are held out together."""

    def __init__(self, depths: int, width: int) -> None:
        self.sums = torch.zeros(FOLDS, depths, width, dtype=torch.float64)
        self.counts = torch.zeros(FOLDS, 1, 1)
        self.kept: list[Tensor] = []

    def __len__(self) -> int:
        return int(self.counts.sum())

    def add(self, vector: Tensor) -> None:
        """`vector` is [depth, d]."""
        fold = len(self) % FOLDS
        self.sums[fold] += vector
        self.counts[fold] += 1
        if len(self.kept) < MOST_HELD_OUT:
            self.kept.append(vector)

    def mean(self, without_fold: int | None = None) -> Tensor:
        folds = [fold for fold in range(FOLDS) if fold != without_fold]
        return self.sums[folds].sum(0) / self.counts[folds].sum()

    def held_out(self, fold: int) -> Tensor:
        """[depth, example, d]."""
        return torch.stack(self.kept[fold::FOLDS], dim=1)


def between(first: Group, second: Group, without_fold: int | None = None) -> Vectors:
    one, other = first.mean(without_fold), second.mean(without_fold)
    return Vectors((one - other).float(), ((one + other) / 2).float())


def held_out_accuracy(first: Group, second: Group) -> Tensor | None:
    """[depth]: each fold is scored by the direction of the others. A score of exactly 0 counts as half right."""
    if min(len(first), len(second)) < FEWEST_TO_HOLD_OUT:
        return None
    folds = [between(first, second, fold) for fold in range(FOLDS)]
    first_side, second_side = (
        torch.cat([others.scores(group.held_out(fold)) for fold, others in enumerate(folds)], dim=1).sign().mean(1)
        for group in (first, second)
    )
    return 0.5 + (first_side - second_side) / 4
