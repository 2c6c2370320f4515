"""The one loop over a dataset: its rows in batches of about equal length, a window at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, TypeVar

from encoder.analysis.datasets.setup import Setup, TooLong
from encoder.errors import refuse
from encoder.runs.basis import Basis
from encoder.runs.batch import Batch, batches_by_length
from encoder.runs.plan import Plan
from encoder.tasks.scoring import Item

FIRST_WINDOW = 32  # examples that are sorted by length together; each window is twice the last
LARGEST_WINDOW = 512
WINDOW_TOKENS = 40_000  # each plan holds a mask, so a window of long texts ends early
Row = TypeVar("Row")
Items = list[Item[Plan]]
Place = tuple[int, int]  # an example's index, and which of its items is meant


def shuffled(rows: Sequence[Row]) -> list[Row]:
    """Files are often sorted by label, so a part of one is taken from this order."""
    return Random(0).sample(list(rows), len(rows))


def in_halves(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    if len(rows) < 2:
        raise refuse("few_examples", count=len(rows), least=2)
    order = shuffled(rows)
    return order[::2], order[1::2]


@dataclass(frozen=True)
class Window:
    items: dict[int, Items]  # by the example's index
    too_long: list[int]  # the numbers of the rows that were left out
    batch_tokens: int | None

    def batches(self) -> Iterator[tuple[Batch, Items, list[Place]]]:
        """Each with the item and the place of every row in it."""
        places = [(index, place) for index, items in self.items.items() for place in range(len(items))]
        flat = [self.items[index][place] for index, place in places]
        for rows, batch in shuffled(list(batches_by_length([item.plan for item in flat], self.batch_tokens))):
            yield batch, [flat[row] for row in rows], [places[row] for row in rows]

    def is_cut(self, index: int) -> bool:
        return any(item.plan.text.truncated for item in self.items[index])

    def length_of(self, index: int) -> int:
        """In tokens, with any that were cut. Masked copies of one text count once."""
        return sum(len(plan.text) + plan.text.truncated for plan in {item.plan for item in self.items[index]})

    def counted(self, basis: Basis, measured: Iterable[int]) -> Basis:
        """The basis, once these examples have been measured too."""
        indices = list(measured)
        notes = (note for index in indices for item in self.items[index] for note in item.notes)
        return basis.counting(measured=len(indices), cut=sum(map(self.is_cut, indices))).noting(notes)


def windows(setup: Setup, examples: Sequence[Any], items_of: Callable[..., Items]) -> Iterator[Window]:
    """In a seeded random order, and small at first, so that a stopped run has measured a fair sample.

    `items_of(example, plan)` gives an example's rows in a batch, where `plan(text, pair)` tokenises one input.
    """
    window = Window({}, [], setup.batch_tokens)
    tokens = 0
    size = FIRST_WINDOW
    for count, index in enumerate(shuffled(range(len(examples))), 1):
        example = examples[index]
        try:
            window.items[index] = items_of(example, partial(setup.plan, example.row))
            tokens += sum(len(plan.text) for plan in {item.plan for item in window.items[index]})
        except TooLong:
            window.too_long.append(example.row)
        if len(window.items) == size or tokens > WINDOW_TOKENS or count == len(examples):
            yield window
            size = min(2 * size, LARGEST_WINDOW)
            window = Window({}, [], setup.batch_tokens)
            tokens = 0
