"""Which heads a task can do without (Michel et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.datasets.evaluation import described, evaluation_steps, readings_of
from encoder.analysis.datasets.labels import Labelled
from encoder.analysis.datasets.passes import windows
from encoder.analysis.datasets.results import Estimate, Exportable
from encoder.analysis.datasets.scorings import Scoring
from encoder.analysis.datasets.setup import Setup
from encoder.data.examples import Example
from encoder.errors import quote, refuse
from encoder.progress import Progress, Steps
from encoder.runs.edits import Edit, Turn
from encoder.runs.forward import computing, forward

Head = tuple[int, int]


@dataclass(frozen=True)
class PruningCurve:
    score: str  # which of an evaluation's scores it is
    removed: list[int]  # how many heads are gone at each point
    values: list[Estimate]  # with the least needed gone
    random: list[float]  # the mean over random orders
    count: int  # of the examples that it was measured on
    settings: dict[str, Any] = field(default_factory=dict)  # with how its table was read


@dataclass(frozen=True, eq=False)
class Importance(Exportable):
    scores: Tensor  # [layer, head], of length 1 within each layer
    count: int
    settings: dict[str, Any]
    skipped: int = 0  # rows without a text, or too long
    curve: PruningCurve | None = None

    @property
    def order(self) -> list[Head]:
        """Every (layer, head), the least needed first."""
        return [divmod(index, self.scores.size(1)) for index in self.scores.flatten().argsort(stable=True).tolist()]

    def table(self) -> list[dict[str, Any]]:
        """A row for each head, in `order`. At a point of the curve, it has the score with this head gone too."""
        points = dict(zip(self.curve.removed, self.curve.values, strict=False)) if self.curve else {}
        return [
            {"layer": layer, "head": head, "importance": float(self.scores[layer, head]), "removed": removed}
            | ({self.curve.score: points[removed].value if removed in points else None} if self.curve else {})
            for removed, (layer, head) in enumerate(self.order, 1)
        ]

    def to_json(self) -> dict[str, Any]:
        curve = self.curve and vars(self.curve) | {"values": [vars(each) for each in self.curve.values]}
        counts = {"count": self.count, "skipped": self.skipped}
        return counts | {
            "importance": self.scores.tolist(),
            "order": self.order,
            "curve": curve,
            "settings": self.settings,
        }


def importance_steps(setup: Setup, scoring: Scoring, labelled: Labelled) -> Steps[Importance]:
    """The size of each example's gradient of its loss, with respect to a gate on the head's output."""
    shape = setup.layers, setup.checkpoint.config.heads
    total = torch.zeros(shape, dtype=torch.float64)
    dataset, examples = labelled.dataset, labelled.examples
    result = Importance(total.float(), 0, described(setup, labelled), dataset.empty)
    done = 0  # each example counts twice
    for window in windows(examples, partial(scoring.items, setup)):
        # An example may take several passes, so first the loss's slope is found for each of its readings.
        slopes: dict[int, Sequence[Tensor]] = {}
        for completed in readings_of(setup, scoring, window):
            slopes |= {index: loss_slopes(scoring, examples[index], each[0]) for index, each in completed.items()}
            yield Progress(done + len(slopes), 2 * len(examples), result)
        gradients = {index: torch.zeros(shape) for index in window.items}
        reached: set[int] = set()
        for batch, items, places in window.passes(setup):
            with computing(gradients=True):
                gates = torch.ones(len(batch), *shape, device=setup.checkpoint.device, requires_grad=True)
                edits = [gate_edit(gates, layer) for layer in range(setup.layers)]
                readings = scoring.read(
                    forward(batch, [*edits, *scoring.edits(batch, items)], gradients=True).output, items
                )
                weighted = [
                    (each * slopes[at][place].to(each)).sum()
                    for each, (at, place) in zip(readings, places, strict=True)
                ]
                (by_row,) = torch.autograd.grad(torch.stack(weighted).sum(), gates, materialize_grads=True)
            for (index, _), gradient in zip(places, by_row.cpu(), strict=True):
                gradients[index] = gradients[index] + gradient
            reached |= dict(places).keys()
            yield Progress(done + len(slopes) + len(reached), 2 * len(examples), result)
        total = total + sum(each.abs() for each in gradients.values())
        scores = torch.nn.functional.normalize(total, dim=1, eps=1e-300).float()
        result = replace(result, scores=scores, count=result.count + len(gradients))
        result = replace(result, skipped=result.skipped + len(window.too_long))
        yield Progress(done := done + 2 * (len(gradients) + len(window.too_long)), 2 * len(examples), result)
    if not result.count:
        raise refuse("corpus_too_long", file=quote(dataset.name), limit=setup.checkpoint.max_tokens)


@computing(gradients=True)
def loss_slopes(scoring: Scoring, example: Example, readings: list[Tensor]) -> Sequence[Tensor]:
    leaves = [each.clone().requires_grad_() for each in readings]
    return torch.autograd.grad(scoring.loss(example, leaves), leaves)


def gate_edit(gates: Tensor, layer: int) -> Edit:
    """`gates` is [row, layer, head]."""
    return Edit(
        f"layers.{layer}.attention.mixed", lambda mixed: mixed * gates[:, layer, :, None, None].to(mixed), Turn.PATCH
    )


def curve_steps(
    setup: Setup,
    scoring: Scoring,
    labelled: Labelled,
    order: list[Head],
    removed: Sequence[int],
    random_orders: int,
) -> Steps[PruningCurve]:
    """A point at a time, so a curve that is stopped has its first points."""
    orders = [order, *(Random(seed).sample(sorted(order), len(order)) for seed in range(random_orders))]
    examples = labelled.examples
    total = len(examples) * len({frozenset(each[:count]) for each in orders for count in removed})
    known: dict[frozenset[Head], Estimate] = {}
    curve = PruningCurve("", [], [], [], 0, described(setup, labelled))
    for count in removed:
        for heads in (frozenset(each[:count]) for each in orders):
            if heads in known:
                continue
            for step in evaluation_steps(setup.without_heads(sorted(heads)), scoring, labelled):
                yield Progress(len(known) * len(examples) + step.done, total, curve)
            name, known[heads] = next(iter(step.result.scores.items()), ("spearman", Estimate(0, 0, 0)))
            curve = replace(curve, score=name, count=step.result.count)
        ours, *others = (known[frozenset(each[:count])] for each in orders)
        chance = [sum(each.value for each in others) / len(others)] if others else []
        curve = replace(
            curve, removed=[*curve.removed, count], values=[*curve.values, ours], random=curve.random + chance
        )
        yield Progress(len(known) * len(examples), total, curve)
