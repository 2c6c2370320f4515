"""What `blame` keeps of a training table, so that the table is run once for many questions."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.nn.functional import normalize

from encoder.data.examples import Example
from encoder.runs.batch import Batch
from encoder.studies.common.gradients import Backward
from encoder.studies.common.setup import Setup


@dataclass(frozen=True)
class Block:
    """Some rows' gradients with respect to the word table, each of length 1.

    Only the entries of a row's own tokens are not zero, so only those are kept.
    """

    examples: Tensor  # [row]: each row's index among the examples
    rows: Tensor  # [entry]: the row that it belongs to
    ids: Tensor  # [entry]: its token, rising within each row
    vectors: Tensor  # [entry, e]
    means: Tensor  # [row, d]: of the last states, each of length 1

    @classmethod
    def of(cls, examples: Sequence[int], batch: Batch, found: Backward) -> "Block":
        """A batch's block. Special tokens are left out: every row has them, and they would make all rows alike."""
        ordinary = ~batch.special.cpu()
        size = batch.checkpoint.config.vocab_size
        places = (torch.arange(len(batch))[:, None] * size + batch.ids.cpu())[ordinary]
        entries, entry_of = places.unique(return_inverse=True)
        vectors = torch.zeros(len(entries), found.gradient.size(-1)).index_add_(0, entry_of, found.gradient[ordinary])
        rows = entries // size
        lengths = torch.zeros(len(batch)).index_add_(0, rows, vectors.square().sum(1)).sqrt().clamp(min=1e-30)
        unit_vectors = (vectors / lengths[rows, None]).half()
        return cls(torch.tensor(examples), rows, entries % size, unit_vectors, normalize(found.means).half())

    def cosines(self, asked: "Block") -> tuple[Tensor, Tensor]:
        """[row] each: with the one row of `asked`, of the gradients and of the mean states."""
        shared = torch.isin(self.ids, asked.ids)
        theirs = asked.vectors[torch.searchsorted(asked.ids, self.ids[shared])]
        products = (self.vectors[shared].float() * theirs.float()).sum(1)
        by_gradient = torch.zeros(len(self.examples)).index_add_(0, self.rows[shared], products)
        return by_gradient, self.means.float() @ asked.means[0].float()

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values())


@dataclass(frozen=True, eq=False)
class TrainingIndex:
    """A training table's gradients and states. It holds numbers, and none of the table's text."""

    blocks: list[Block]
    counts: dict[str, Any]  # how many rows were measured, cut or too long

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)


class TrainingIndexes:
    """One model's indexes. Each lives as long as a result that was made from it, and the last until the next."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[Hashable, TrainingIndex] = WeakValueDictionary()
        self._last: TrainingIndex | None = None

    def get(self, key: Hashable) -> TrainingIndex | None:
        return self._known.get(key)

    def put(self, key: Hashable, index: TrainingIndex) -> None:
        if key is not None:
            self._known[key] = self._last = index


def key_of(setup: Setup, examples: Sequence[Example]) -> Hashable:
    """A key made from the rows, as a file may have been edited, or None if a second pass might differ."""
    if setup.hooks or setup.listeners or setup.checkpoint.watch.is_on:
        return None
    digest = hashlib.sha256()
    for each in examples:
        digest.update(ascii((each.row, each.text, each.pair, each.label)).encode())
    return digest.digest(), tuple(vars(setup.settings).values())
