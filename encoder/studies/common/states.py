"""Hidden states at every depth over a dataset, and how alike two models' are."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from encoder.data.examples import Example
from encoder.model.pooling import pool
from encoder.progress import Progress, Steps
from encoder.runs.edits import reader
from encoder.runs.forward import computing, forward
from encoder.studies.common.batching import Window, shuffled, windows
from encoder.studies.common.setup import Setup
from encoder.tasks.scoring import Item

CKA_EXAMPLES = 1_000


def states_of(window: Window) -> Iterator[dict[int, Tensor]]:
    """After each pass, [layer + 1, position, d] for its examples: at an item's positions, or else the tokens' mean."""
    for batch, items, places in window.batches():
        names = [*(f"layers.{layer}.input" for layer in range(batch.layers)), f"layers.{batch.layers - 1}.output"]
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
    total = 2 * len(sample) + 1
    for setup, found in zip((first, second), sides, strict=True):
        for window in windows(
            setup, sample, lambda each, plan: [Item(plan(each.text, each.pair if as_pairs else None))]
        ):
            if window.is_pause:
                yield Progress(sum(map(len, sides)), total, None)
            for some in states_of(window):
                found |= some
                yield Progress(sum(map(len, sides)), total, None)
    cka = None
    if len(shared := sorted(sides[0].keys() & sides[1].keys())) >= 3:
        by_depth = []
        for depth in range(min(len(found[shared[0]]) for found in sides)):
            yield Progress(total - 1, total, None)
            by_depth.append(linear_cka(*(torch.cat([found[index][depth] for index in shared]) for found in sides)))
        cka = torch.stack(by_depth)
    yield Progress(total, total, cka)


def linear_cka(x: Tensor, y: Tensor) -> Tensor:
    """The CKA of [example, d] and [example, e]: the cosine between the two tables of the examples' products."""
    first, second = ((each - each.mean(0)).double() for each in (x, y))
    return torch.cosine_similarity((first @ first.T).flatten(), (second @ second.T).flatten(), 0, 1e-30).float()
