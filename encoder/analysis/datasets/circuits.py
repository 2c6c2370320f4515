"""Which heads carry the difference between clean and corrupt sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.datasets.results import Exportable
from encoder.analysis.datasets.setup import WINDOW, Setup, TooLong
from encoder.data.examples import cell_of, counted, text_of
from encoder.data.opening import open_table
from encoder.data.table import Column, is_number
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.progress import Progress, Steps
from encoder.runs.batch import Batch, batches_by_length
from encoder.runs.edits import Edit, Turn
from encoder.runs.forward import Pass, computing, forward
from encoder.runs.plan import Plan
from encoder.tasks.readouts import Target

Head = tuple[int, int]
FIELDS = ("clean", "corrupt", "target", "other")
SMALLEST_GAP = 1e-4


@dataclass(frozen=True)
class Contrast:
    """The target is right for the clean sentence, and the other for the corrupt one."""

    row: int
    clean: str
    corrupt: str
    target: Target
    other: Target


@dataclass(frozen=True)
class CircuitCurve:
    kept: list[int]  # how many heads keep their own output
    restored: list[float]  # with the top ones kept
    random: list[float]
    count: int  # of the pairs that it was measured on


@dataclass(frozen=True, eq=False)
class HeadScores(Exportable):
    scores: Tensor  # [layer, head]: the share of the gap that is lost if that head's output is the corrupt run's
    count: int
    clean: float  # the mean logit difference
    corrupt: float
    settings: dict[str, Any]
    exact: dict[Head, float] = field(default_factory=dict)  # the same share, where it was found by real patching
    curve: CircuitCurve | None = None

    def heads(self, count: int) -> list[Head]:
        """Those that carry most of the gap. A head that works against it has a negative score, and comes last."""
        best = self.scores.flatten().topk(whole_number("count", count, 0, self.scores.numel())).indices
        return [divmod(index, self.scores.size(1)) for index in best.tolist()]

    def table(self) -> list[dict[str, Any]]:
        """A row for each head, the strongest first. `restored` is with this head and those above it."""
        points = dict(zip(self.curve.kept, self.curve.restored, strict=True)) if self.curve else {}
        return [
            {"layer": layer, "head": head, "score": float(self.scores[layer, head])}
            | {"exact": self.exact.get((layer, head)), "restored": points.get(kept)}
            for kept, (layer, head) in enumerate(self.heads(self.scores.numel()), 1)
        ]

    def to_json(self) -> dict[str, Any]:
        means = {"count": self.count, "clean": self.clean, "corrupt": self.corrupt}
        return means | {"heads": self.table(), "curve": self.curve and vars(self.curve), "settings": self.settings}


def read_contrasts(setup: Setup, data: Any, sheet: Column | None, encoding: str | None) -> tuple[str, list[Contrast]]:
    """The table's name, and its pairs, each checked."""
    if setup.settings.dropout_seed is not None:
        raise refuse("needs_no_dropout")
    limits = setup.checkpoint.limits
    table = open_table(data, FIELDS, limits, sheet, encoding)
    if table.columns and not all(map(table.find, FIELDS)):
        raise refuse("circuit_columns", columns=quote(", ".join(table.columns)))
    contrasts = []
    for _, row, record in counted(table, limits):
        cells = [cell_of(record, name, row) for name in FIELDS]
        if None in cells:
            raise refuse("empty_cell", row=row, column=FIELDS[cells.index(None)])
        clean, corrupt = (text_of(cell, row) for cell in cells[:2])
        try:
            first, second = (setup.plan(row, text) for text in (clean, corrupt))
        except TooLong:
            raise refuse("pair_too_long", row=row, limit=setup.checkpoint.max_tokens) from None
        if len(first.text) != len(second.text):
            tokens = {"clean": quote(" ".join(first.tokens)), "corrupt": quote(" ".join(second.tokens))}
            raise refuse("pair_lengths", row=row, first=len(first.text), second=len(second.text), **tokens)
        try:
            target, other = (first.readout.target(as_answer(cell, first), first.text) for cell in cells[2:])
            if target.index == other.index:
                raise refuse("two_targets")
            if second.readout.required_position(second.text) != target.position:
                raise refuse("patch_mask")
        except InputError as error:
            raise refuse("in_row", row=row, cause=error) from None
        contrasts.append(Contrast(row, clean, corrupt, target, other))
    if not contrasts:
        raise refuse("corpus_empty", file=quote(table.name))
    return table.name, contrasts


def as_answer(cell: Any, plan: Plan) -> Any:
    """A text file can give a label's number only as text."""
    labels = plan.readout.labels
    return int(cell) if is_number(cell) and cell not in labels and int(cell) < len(labels) else cell


@dataclass(frozen=True)
class Both:
    """Some pairs, as two batches whose rows and tokens line up."""

    contrasts: list[Contrast]
    clean: Batch
    corrupt: Batch

    def difference(self, result: Pass) -> Tensor:
        """Summed over the rows. Only the logits of the rows' own answers are computed."""
        output = result.output
        positions = [each.target.position for each in self.contrasts]
        wanted = [target.index for each in self.contrasts for target in (each.target, each.other)]
        logits = output.readout.logits(output.states, output.counted, output.texts, positions, wanted).float()
        return (logits[:, ::2] - logits[:, 1::2]).diagonal().sum()


def in_batches(setup: Setup, contrasts: Sequence[Contrast]) -> Iterator[Both]:
    for first in range(0, len(contrasts), WINDOW):
        window = contrasts[first : first + WINDOW]
        plans: list[Plan] = [setup.plan(each.row, each.clean) for each in window]
        for rows, clean in batches_by_length(plans, setup.batch_tokens):
            chosen = [window[row] for row in rows]
            yield Both(chosen, clean, Batch([setup.plan(each.row, each.corrupt) for each in chosen]))


def head_outputs(setup: Setup) -> list[str]:
    return [f"layers.{layer}.attention.mixed" for layer in range(setup.layers)]


def check_gap(clean: float, corrupt: float, count: int) -> None:
    if abs(clean - corrupt) <= SMALLEST_GAP * count:
        raise refuse("no_gap")


def score_steps(setup: Setup, name: str, contrasts: Sequence[Contrast]) -> Steps[HeadScores]:
    """Attribution patching: the change in a head's output, times the gradient there. It takes one backward pass."""
    names = head_outputs(setup)
    effects = torch.zeros(setup.layers, setup.checkpoint.config.heads)
    clean = corrupt = 0.0
    count = 0
    for both in in_batches(setup, contrasts):
        with computing():
            other = forward(both.corrupt, keep=names)
            corrupt += float(both.difference(other))
        with computing(gradients=True):
            # Each head's output moves towards the corrupt run's by a share, which is zero.
            shares = torch.zeros(effects.shape, device=setup.checkpoint.device, requires_grad=True)
            edits = towards(other, shares)
            own = both.difference(forward(both.clean, edits, gradients=True))
            effects = effects - torch.autograd.grad(own, shares, materialize_grads=True)[0].cpu()
        clean += float(own.detach())
        if (count := count + len(both.contrasts)) == len(contrasts):
            check_gap(clean, corrupt, count)
        settings = setup.describe() | {"data": name}
        result = HeadScores(effects / (clean - corrupt or 1), count, clean / count, corrupt / count, settings)
        yield Progress(count, len(contrasts), result)


def towards(other: Pass, shares: Tensor) -> list[Edit]:
    """Moves each head's output its share of the way to the other pass's. `shares` is [layer, head]."""

    def move(target: Tensor, by_head: Tensor, mixed: Tensor) -> Tensor:
        return torch.lerp(mixed, target, by_head[:, None, None].to(mixed))

    layers = zip(other.kept.items(), shares, strict=True)
    return [Edit(name, partial(move, target, by_head), Turn.PATCH) for (name, target), by_head in layers]


def restored_steps(setup: Setup, contrasts: Sequence[Contrast], kept: Sequence[Sequence[Head]]) -> Steps[list[float]]:
    """For each set of heads: the share of the gap that is left when all others give the corrupt run's output."""
    names = head_outputs(setup)
    patched = torch.ones(len(kept), setup.layers, setup.checkpoint.config.heads)
    for index, heads in enumerate(kept):
        for layer, head in heads:
            patched[index, layer, head] = 0
    sums = [0.0 for _ in kept]
    clean = corrupt = 0.0
    done = 0
    for both in in_batches(setup, contrasts):
        with computing():
            other = forward(both.corrupt, keep=names)
            corrupt += float(both.difference(other))
            clean += float(both.difference(forward(both.clean)))
        for index, shares in enumerate(patched):
            edits = towards(other, shares)
            with computing():
                sums[index] += float(both.difference(forward(both.clean, edits)))
            yield Progress(done := done + len(both.contrasts), len(kept) * len(contrasts), [])
    check_gap(clean, corrupt, len(contrasts))
    yield Progress(done, done, [(total - corrupt) / (clean - corrupt) for total in sums])


def exact_steps(setup: Setup, contrasts: Sequence[Contrast], scores: HeadScores, count: int) -> Steps[HeadScores]:
    """Patches each of the top heads for real."""
    everything = scores.heads(scores.scores.numel())
    top = scores.heads(count)
    for step in restored_steps(setup, contrasts, [[each for each in everything if each != head] for head in top]):
        exact = {head: 1 - left for head, left in zip(top, step.result, strict=False)}
        yield Progress(step.done, step.total, replace(scores, exact=exact))


def curve_steps(
    setup: Setup, contrasts: Sequence[Contrast], scores: HeadScores, kept: Sequence[int]
) -> Steps[HeadScores]:
    everything = sorted(scores.heads(scores.scores.numel()))
    shuffle = [
        everything[index] for index in torch.randperm(len(everything), generator=torch.Generator().manual_seed(0))
    ]
    for step in restored_steps(setup, contrasts, [*map(scores.heads, kept), *(shuffle[:count] for count in kept)]):
        curve = CircuitCurve(list(kept), step.result[: len(kept)], step.result[len(kept) :], len(contrasts))
        yield Progress(step.done, step.total, replace(scores, curve=curve if step.result else None))
