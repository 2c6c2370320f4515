"""Activation patching: each value in turn is copied from a source sentence's run into a destination's."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.experiments.variants import measure_variants
from encoder.analysis.results import Result, Rows, cells
from encoder.catalogue import say
from encoder.errors import quote, refuse
from encoder.progress import Progress, Steps
from encoder.runs.basis import Facts, shortened
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import computing
from encoder.runs.trace import Trace
from encoder.tasks.metrics import AnyMetric, Logit, LogitDifference, Metric, check_not_both, measure, prepare
from encoder.tasks.output import BatchOutput
from encoder.tasks.readouts import Target

HEAD_OUTPUTS = "layers.*.attention.mixed"
SMALLEST_GAP = 1e-4


@dataclass(frozen=True)
class PatchedFrom(Facts):
    source: str | None  # the text that values are patched in from

    def further_input(self, language: str) -> str:
        return say("basis.source", language, value=shortened(self.source)) if self.source else ""


@dataclass(frozen=True, eq=False)
class Patching(Result):
    """The share of the difference that comes back: 0 behaves like the destination, 1 like the source."""

    by_token: Tensor  # [layer, token], patching the stream that enters the layer
    by_head: Tensor  # [layer, head], patching all that the head gives
    tokens: list[str]
    source_tokens: list[str]
    answers: tuple[str, str] | None  # whose logit difference is measured; None where it is something else
    difference: float  # the metric in the source, less that in the destination
    metric: Metric | None = None

    def table(self) -> Rows:
        """`index` is a token's position, or a head."""
        parts = {"token": self.by_token, "head": self.by_head}
        return [{"part": part} | cell for part in parts for cell in cells(parts[part], "layer", "index", "restored")]

    def summary(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "source_tokens": self.source_tokens, "difference": self.difference}


@dataclass(frozen=True, eq=False)
class Towards(Metric):
    """How far the output has gone along the line from the destination's to the source's."""

    origin: Tensor  # [token, d]
    direction: Tensor  # of length 1

    def __call__(self, output: BatchOutput) -> Tensor:
        return ((output.states - self.origin) * self.direction).sum((1, 2))

    def describe(self, language: str = "en") -> str:
        return say("metric.output.of", language)


def patch_steps(
    source: Trace,
    destination: Trace,
    answers: tuple[str, str] | None = None,
    *,
    position: int | None = None,
    metric: AnyMetric | None = None,
) -> Steps[Patching]:
    """Two runs that cannot be patched are refused by this call, before any step is taken."""
    check_not_both(metric, answers=answers, position=position)
    check_same_length(source, destination)
    if (source.heads, source.hidden.shape) != (destination.heads, destination.hidden.shape):
        raise refuse("patch_shape")
    with computing():
        if metric is None:
            measured, labels = usual_contrast(source, destination, answers, position)
        else:
            measured, labels = given_contrast(source, destination, metric)
        low = float(measure(measured, destination.batch_output))
        high = float(measure(measured, source.batch_output))
    scale = 1 if metric is None else min(1, max(abs(low), abs(high)))  # two tiny probabilities can still be far apart
    if abs(high - low) <= SMALLEST_GAP * scale:
        raise refuse("patch_same")
    unfilled = Patching(
        by_token=torch.full((source.layers, len(source.text)), torch.nan),
        by_head=torch.full((source.layers, source.heads), torch.nan),
        tokens=destination.tokens,
        source_tokens=source.tokens,
        answers=labels,
        difference=high - low,
        metric=None if isinstance(measured, Towards) else measured,
        basis=replace(destination.basis, facts=PatchedFrom(source.basis.text), metric=measured),
    )
    return fill(unfilled, source, destination, measured, low)


def fill(result: Patching, source: Trace, destination: Trace, metric: Metric, low: float) -> Steps[Patching]:
    source_values = source.read(["layers.*.input", HEAD_OUTPUTS])

    def from_source(part: str, layer: int, index: int) -> Edit:
        """The index is on the value's first axis: a token of the stream, or a head."""
        name = f"layers.{layer}.{part}"

        def copy_in(rows: Tensor) -> Tensor:
            rows = rows.clone()
            rows[:, index] = source_values[name][index]
            return rows

        return Edit(name, copy_in, Priority.PATCH)

    done = 0
    total = result.by_token.numel() + result.by_head.numel()
    by_token = result.by_token.clone()
    by_head = result.by_head.clone()
    for part, shares in (("input", by_token), ("attention.mixed", by_head)):
        for layer, indices, values in measure_variants(destination, metric, partial(from_source, part), shares.size(1)):
            shares[layer, indices] = (values - low) / result.difference
            done += len(values)
            yield Progress(done, total, replace(result, by_token=by_token.clone(), by_head=by_head.clone()))


def check_same_length(source: Trace, destination: Trace) -> None:
    if source.text.unpadded_length != destination.text.unpadded_length:
        pairs = enumerate(zip_longest(source.tokens, destination.tokens, fillvalue=""))
        position, (first, second) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
        raise refuse(
            "patch_length",
            source=source.text.unpadded_length,
            destination=destination.text.unpadded_length,
            position=position,
            first=quote(first),
            second=quote(second),
        )


def given_contrast(source: Trace, destination: Trace, metric: AnyMetric) -> tuple[Metric, tuple[str, str] | None]:
    """A metric without a target is about the source's answer, since that is what patching brings back."""
    if isinstance(metric, Metric):
        place = metric.only_token(destination.batch_output)
        if place != metric.only_token(source.batch_output):
            raise refuse("patch_mask")
    prepared = prepare(metric, source)
    if isinstance(prepared, LogitDifference):
        output = source.batch_output
        return prepared, (output.target(prepared.target).label, output.target(prepared.other).label)
    return prepared, None


def usual_contrast(
    source: Trace, destination: Trace, answers: tuple[str, str] | None, position: int | None
) -> tuple[Metric, tuple[str, str] | None]:
    """A number that is higher for the source than for the destination, and the two answers that it compares."""
    readout = destination.plan.readout
    if answers is None and not readout.predicts(destination.text, position):
        destination.reading_position(position)  # one that is out of range is refused even here
        direction = (source.output - destination.output).float() * destination.batch_output.counted[0, :, None]
        return Towards(destination.output, direction / direction.norm().clamp(min=1e-30)), None
    if answers is not None and (not isinstance(answers, tuple | list) or len(answers) != 2):
        raise refuse("two_targets")
    sources_answer, destinations_answer = answers or (None, None)
    other = destination.batch_output.target(destinations_answer, position)
    if other.position in destination.text.positions("mask") and other.position not in source.text.positions("mask"):
        raise refuse("patch_mask")
    wanted = source.batch_output.target(sources_answer, other.position)
    logits = destination.batch_output.logits(other.position)[0]
    if len(logits) == 1:
        return prepare(Logit(wanted), source), (wanted.label, "0")
    if wanted.index == other.index and answers is None:  # both say the same, so measure it against the runner-up
        second = int(logits.topk(2).indices[1])
        other = Target(other.position, second, readout.label(second, destination.text))
    return prepare(LogitDifference(wanted, other), source), (wanted.label, other.label)
