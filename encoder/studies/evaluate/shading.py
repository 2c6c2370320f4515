"""The words behind a few of an evaluation's errors."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.data.examples import Example
from encoder.progress import Progress, Steps, finish
from encoder.studies.common.batching import Window, windows
from encoder.studies.common.gradients import loss_direction, token_relevance
from encoder.studies.common.readings import readings_of
from encoder.studies.common.setup import Setup
from encoder.tasks.scoring import Case, Scoring

Shading = dict[int, list[tuple[Encoded, Tensor]]]  # by row: each of its inputs, with a score for each token


def shade_errors(setup: Setup, scoring: Scoring, cases: Sequence[Case]) -> Shading:
    return finish(shading_steps(setup, scoring, cases))


def shading_steps(setup: Setup, scoring: Scoring, cases: Sequence[Case]) -> Steps[Shading]:
    """AttnLRP's relevance for each case's loss, or for its number. A text too long for one gradient is left out."""
    if scoring.masks_positions:  # such a row is judged by many masked passes, and no one of them explains it
        yield Progress(1, 1, {})
        return
    setup = replace(setup.for_labels(scoring.labels_words), keeps_layers=True)
    if setup.checkpoint.text_tower:
        setup = replace(setup, settings=replace(setup.settings, prompts=scoring.labels))
    examples = [Example(each.row, each.text, each.pair, each.label, tuple(each.text.split(" "))) for each in cases]
    shading: Shading = {}
    for window in windows(setup, examples, scoring.items):
        meanwhile = Progress(len(shading), len(examples) + 1, shading)
        yield meanwhile
        found = yield from shade_window(scoring, window, examples, meanwhile)
        shading = shading | {examples[index].row: texts for index, texts in found.items()}
    yield Progress(len(examples) + 1, len(examples) + 1, shading)


def shade_window(
    scoring: Scoring, window: Window, examples: Sequence[Example], meanwhile: Progress[Shading]
) -> Generator[Progress[Shading], None, Shading]:
    slopes: dict[int, list[Tensor]] = {}
    for completed in readings_of(scoring, window):
        slopes |= {index: loss_direction(scoring, examples[index], each[0]) for index, each in completed.items()}
        yield meanwhile
    found = {}
    for batch, items, places in window.batches():
        own = [slopes[index][place] for index, place in places]
        _, scores = token_relevance(scoring, batch, items, lambda row, _, own=own: own[row])  # type: ignore[misc]
        for place, item, row in zip(places, items, scores, strict=True):
            found[place] = item.plan.text, row[: len(item.plan.text)]
        yield meanwhile
    return {index: [found[index, place] for place in range(len(items))] for index, items in window.items.items()}
