"""A dataset's examples in passes of about equal length, a window at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from encoder.analysis.datasets.scorings import Item
from encoder.analysis.datasets.setup import WINDOW, Setup, TooLong
from encoder.data.examples import Example
from encoder.runs.batch import Batch, batches_by_length

WINDOW_TOKENS = 40_000  # each plan holds a mask, so a window of long texts is cut short
FIRST_WINDOW = 32
Row = TypeVar("Row")


def shuffled(examples: Sequence[Row]) -> list[Row]:
    """Files are often sorted by label, so a part of one is taken from this order."""
    return Random(0).sample(list(examples), len(examples))


@dataclass(frozen=True)
class Window:
    items: dict[int, list[Item]]  # by the example's index; one that is too long has none
    too_long: list[int]

    def passes(self, setup: Setup) -> Iterator[tuple[Batch, list[Item], list[tuple[int, int]]]]:
        """Each batch with its items, and for each of them the example and its place among that example's items."""
        places = [(index, place) for index, items in self.items.items() for place in range(len(items))]
        flat = [self.items[index][place] for index, place in places]
        for rows, batch in shuffled(list(batches_by_length([item.plan for item in flat], setup.batch_tokens))):
            yield batch, [flat[row] for row in rows], [places[row] for row in rows]


def windows(examples: Sequence[Example], items_of: Callable[[Example], list[Item]]) -> Iterator[Window]:
    """In a seeded random order, and small at first, so that a stopped run has measured a fair sample."""
    window = Window({}, [])
    tokens = 0
    size = FIRST_WINDOW
    for count, index in enumerate(shuffled(range(len(examples))), 1):
        try:
            window.items[index] = items_of(examples[index])
            tokens += len(window.items[index][0].plan.text)
        except TooLong:
            window.too_long.append(index)
        if len(window.items) == min(size, WINDOW) or tokens > WINDOW_TOKENS or count == len(examples):
            yield window
            size = min(2 * size, WINDOW)
            window = Window({}, [])
            tokens = 0
