"""Hidden states at every depth over a dataset, and how alike two models' are."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from encoder.analysis.datasets.passes import shuffled, windows
from encoder.analysis.datasets.scorings import Item
from encoder.analysis.datasets.setup import Setup
from encoder.data.examples import Example
from encoder.model.pooling import pool
from encoder.progress import Progress, Steps
from encoder.runs.edits import reader
from encoder.runs.forward import computing, forward

CKA_EXAMPLES = 1_000


def states_of(
    setup: Setup, examples: Sequence[Example], item_of: Callable[[Example], Item]
) -> Iterator[dict[int, Tensor]]:
    """After each pass, [layer + 1, position, d] for its examples: at an item's positions, or else the tokens' mean."""
    names = [*(f"layers.{layer}.input" for layer in range(setup.layers)), f"layers.{setup.layers - 1}.output"]
    for window in windows(examples, lambda example: [item_of(example)]):
        for batch, items, places in window.passes(setup):
            depths: list[Tensor] = []
            with computing():
                forward(batch, [reader(name, depths.append) for name in names])
                means = torch.stack([pool(each, batch.counted, "mean") for each in depths], 1)
                rows = torch.stack(depths, 1)
                found = [
                    row[:, list(item.positions)] if item.positions else mean[:, None]
                    for row, mean, item in zip(rows, means, items, strict=True)
                ]
            yield {index: states.float().cpu() for (index, _), states in zip(places, found, strict=True)}


def cka_steps(first: Setup, second: Setup, examples: Sequence[Example], as_pairs: bool) -> Steps[Tensor | None]:
    """[depth], for the depths that both models have. It is None until the end, and for fewer than three examples."""
    sample = shuffled(examples)[:CKA_EXAMPLES]
    sides: list[dict[int, Tensor]] = [{}, {}]
    for setup, found in zip((first, second), sides, strict=True):

        def item_of(example: Example, setup: Setup = setup) -> Item:
            return Item(setup.plan(example.row, example.text, example.pair if as_pairs else None))

        for some in states_of(setup, sample, item_of):
            found |= some
            yield Progress(sum(map(len, sides)), 2 * len(sample), None)
    if len(shared := sorted(sides[0].keys() & sides[1].keys())) >= 3:
        ours, theirs = (torch.cat([found[index] for index in shared], 1) for found in sides)
        yield Progress(2 * len(sample), 2 * len(sample), torch.stack(list(map(linear_cka, ours, theirs))))


def linear_cka(x: Tensor, y: Tensor) -> Tensor:
    """Of [example, d] and [example, e]: the cosine between the two tables of the examples' products with each other."""
    first, second = ((each - each.mean(0)).double() for each in (x, y))
    return torch.cosine_similarity((first @ first.T).flatten(), (second @ second.T).flatten(), 0, 1e-30).float()
