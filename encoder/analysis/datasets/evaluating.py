"""Runs a model over a labelled dataset, and then its baseline."""

from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from encoder.analysis.attribution.gradients import only_token_edits
from encoder.analysis.attribution.occlusion import taking_out
from encoder.analysis.datasets import slices
from encoder.analysis.datasets.batching import Items, Window, windows
from encoder.analysis.datasets.evaluation import Evaluation
from encoder.analysis.datasets.setup import Setup
from encoder.analysis.datasets.states import cka_steps
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.label_rules import as_python
from encoder.data.labels import Labelled
from encoder.data.table import Column
from encoder.errors import InputError, refuse
from encoder.progress import Progress, Steps, in_stage
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import computing, forward
from encoder.tasks.scoring import Scoring


def scoring_edits(scoring: Scoring, batch: Batch, items: Items) -> Iterable[Edit]:
    plan = batch.plans[0]
    if scoring.masks_positions:
        mask = partial(taking_out, [item.positions for item in items], plan.reader.baseline("mask"))
        return [Edit("embeddings.tokens", mask, Priority.INPUT)]
    return only_token_edits(plan, plan.readout.only_token(0), batch.length) if scoring.reads_whole_text else []


def readings_of(scoring: Scoring, window: Window) -> Iterator[dict[int, tuple[list[Tensor], Tensor]]]:
    """After each pass, the examples that it completed: their items' readings, and the first item's embedding."""
    waiting: dict[int, dict[int, tuple[Tensor, Tensor]]] = {index: {} for index in window.items}
    for batch, items, places in window.batches():
        with computing():
            output = forward(batch, scoring_edits(scoring, batch, items)).output
            readings: Sequence[Tensor] = [each.cpu() for each in scoring.read(output, items)]
            vectors = scoring.embedding(output).cpu()
        for (index, place), reading, vector in zip(places, readings, vectors, strict=True):
            waiting[index][place] = reading, vector
        whole = {index: waiting.pop(index) for index in dict(places) if len(waiting[index]) == len(window.items[index])}
        yield {index: ([parts[place][0] for place in sorted(parts)], parts[0][1]) for index, parts in whole.items()}


def evaluation_steps(setup: Setup, scoring: Scoring, labelled: Labelled, by: Column | None = None) -> Steps[Evaluation]:
    examples = labelled.examples
    basis = setup.basis_on(labelled)
    result = Evaluation(scoring, [None for _ in examples], torch.zeros(0), basis=basis)
    if by is not None:
        column = slices.column_of(labelled.dataset, by)
        cells = slices.cells_of(labelled.dataset, column, examples) if column else [0 for _ in examples]
        basis = replace(basis, by=column or slices.LENGTH)
        result = replace(result, slice_cells=cells, by_length=column is None)
    for window in windows(setup, examples, scoring.items):
        if window.is_pause:
            yield Progress(basis.reached, len(examples), replace(result, basis=basis))
            continue
        basis = window.with_left_out(basis)
        result = replace(result, too_long_rows=sorted([*result.too_long_rows, *window.too_long]))
        for completed in readings_of(scoring, window):
            with computing():
                for index, (readings, vector) in completed.items():
                    if not len(result.vectors):
                        result = replace(result, vectors=torch.zeros(len(examples), len(vector), dtype=torch.float16))
                    result.found[index] = scoring.judged_case(examples[index], readings)
                    if result.by_length:
                        result.slice_cells[index] = window.length_of(index)
                    result.vectors[index] = vector.clamp(-6e4, 6e4)  # float16's range
                    if window.is_cut(index):
                        insort(result.cut_rows, examples[index].row)
            basis = window.counted(basis, completed)
            yield Progress(basis.reached, len(examples), replace(result, basis=basis))
    setup.check_any_measured(basis)
    yield Progress(len(examples), len(examples), replace(result, basis=basis))


def with_baseline_steps(
    setup: Setup, scoring: Scoring, labelled: Labelled, against: Checkpoint | None, by: Column | None = None
) -> Steps[Evaluation]:
    """The baseline is the other model or, if any option changes the run, the plain one."""
    count = len(labelled.examples)
    other = setup.plain(against)
    check_same_numbering(labelled, scoring, other)
    stages = 3 if against else 1 if setup.is_plain else 2
    for step in evaluation_steps(setup, scoring, labelled, by):
        result = replace(step.result, basis=replace(step.result.basis, against=against.name if against else None))
        yield in_stage(step, 0, stages, count, result)
    if stages == 1:
        return
    try:
        its_scoring = other.scoring(labelled.dataset)
        if its_scoring.name != scoring.name:
            raise refuse("other_task", model=other.checkpoint.name)
        its_own = labelled if its_scoring.labels == scoring.labels else relabelled(labelled, its_scoring)
        for step in evaluation_steps(other.for_scoring(its_scoring), its_scoring.suited_to(its_own), its_own):
            if step.done < step.total:
                yield in_stage(step, 1, stages, count, result)
        result = replace(result, baseline=step.result)
    except InputError:
        if against is None:
            raise
        result = replace(result, no_baseline=refuse("other_task", model=other.checkpoint.name))
    yield in_stage(step, 1, stages, count, result)
    if against:
        for cka in cka_steps(setup, other, labelled.examples, as_pairs=scoring.reads_whole_text):
            yield in_stage(cka, 2, stages, count, replace(result, cka=cka.result))


def check_same_numbering(labelled: Labelled, scoring: Scoring, other: Setup) -> None:
    """Numbers that mean one label to one model and another to the second would make either look better."""
    if not labelled.reading or labelled.reading.rule != "positions":
        return
    try:
        its_labels = other.scoring(labelled.dataset).labels
    except InputError:  # the result says that it cannot be judged
        return
    ours, theirs = ([label.casefold() for label in labels] for labels in (scoring.labels, its_labels))
    if ours != theirs and set(ours) == set(theirs):
        raise refuse("other_numbering", model=other.checkpoint.name, offer=as_python(labelled.reading.mapping))


def relabelled(labelled: Labelled, scoring: Scoring) -> Labelled:
    """For a second model. If it has the first one's names, in whatever order, each row means the same to both."""
    mapping = labelled.reading.mapping if labelled.reading else {}
    try:
        found = scoring.labelled(labelled.dataset, mapping)
        return replace(found, reading=labelled.reading) if labelled.reading else found
    except InputError:
        return scoring.labelled(labelled.dataset, {value: None for value, label in mapping.items() if label is None})
