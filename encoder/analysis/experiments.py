"""Many variants of one run: each head knocked out, or each value patched in from another sentence.

A variant at layer n starts from the trace's own hidden state there, and a layer's variants share batches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import torch
from torch import Tensor

from encoder.analysis.target import Target, require_target
from encoder.errors import quote, refuse
from encoder.model.hooks import on
from encoder.progress import Progress, Steps
from encoder.runs.plan import forward
from encoder.runs.trace import Trace, label_of
from encoder.runs.tracing import batch_size

Measure = Callable[[Tensor], Tensor]  # outputs [variant, token, d] to a number for each


def variants(trace: Trace, name: str, measure: Measure, scores: Tensor, source: Trace | None = None) -> Iterator[int]:
    """Fills `scores[layer, n]` with the measure when head or token n of the named value is zeroed or patched.

    Yields how many variants each batch held.
    """
    if trace.settings.dropout_seed is not None:
        raise refuse("needs_no_dropout")
    for layer in range(trace.layers):
        full_name = f"layers.{layer}.{name}"
        for batch in torch.arange(scores.size(1), device=trace.hidden.device).split(batch_size(trace.plan)):

            def edit(value: Tensor, batch: Tensor = batch, full_name: str = full_name) -> Tensor:
                value = value.clone()
                value[torch.arange(len(batch)), batch] = 0 if source is None else source[full_name][batch]
                return value

            with torch.no_grad():
                start = trace.hidden[layer].repeat(len(batch), 1, 1)
                output = forward([trace.plan], on(full_name, edit), resume=(layer, start))
                scores[layer, batch.cpu()] = measure(output).cpu()
            yield len(batch)


def sweep_steps(trace: Trace, target: Target | None) -> Steps[Tensor]:
    """[layer, head], NaN until reached: the change in the target's probability, or else in the output's length."""
    plain = trace.output.float()
    with torch.no_grad():
        before = target.probability(trace.plan, trace.output) if target else 0

    def measure(output: Tensor) -> Tensor:
        if target:
            return target.probability(trace.plan, output) - before
        return (output - plain).norm(dim=(1, 2)) / plain.norm()

    scores, done = torch.full((trace.layers, trace.heads), torch.nan), 0
    for count in variants(trace, "attention.mixed", measure, scores):
        done += count
        yield Progress(done, scores.numel(), scores.clone())


@dataclass(frozen=True)
class Patching:
    """The share of the difference that comes back: 0 behaves like the destination, 1 like the source."""

    by_token: Tensor  # [layer, token], patching the stream that enters the layer
    by_head: Tensor  # [layer, head], patching all that the head gives
    tokens: list[str]
    source_tokens: list[str]
    answers: tuple[str, str] | None  # whose logit difference is measured; None where it is the output itself
    difference: float


def check_same_length(source: Trace, destination: Trace) -> None:
    lengths = [len(trace.text) - len(trace.text.positions("padding")) for trace in (source, destination)]
    if lengths[0] != lengths[1]:
        pairs = enumerate(zip_longest(source.tokens, destination.tokens, fillvalue=""))
        position, (first, second) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
        counts = {"source": lengths[0], "destination": lengths[1]}
        raise refuse("patch_length", **counts, position=position, first=quote(first), second=quote(second))


def patch_steps(
    source: Trace, destination: Trace, answers: tuple[str, str] | None = None, position: int | None = None
) -> Steps[Patching]:
    check_same_length(source, destination)
    with torch.no_grad():
        reading, labels = contrast(source, destination, answers, position)
        low, high = (float(reading(trace.output[None])) for trace in (destination, source))
    if abs(high - low) < 1e-4:
        raise refuse("patch_same")
    source.read("layers.*.attention.mixed")
    by_token, by_head = (torch.full((source.layers, count), torch.nan) for count in (len(source.text), source.heads))
    done, total = 0, by_token.numel() + by_head.numel()
    for name, scores in (("input", by_token), ("attention.mixed", by_head)):
        for count in variants(destination, name, lambda output: (reading(output) - low) / (high - low), scores, source):
            done += count
            result = Patching(by_token.clone(), by_head.clone(), destination.tokens, source.tokens, labels, high - low)
            yield Progress(done, total, result)


def contrast(
    source: Trace, destination: Trace, answers: tuple[str, str] | None, position: int | None
) -> tuple[Measure, tuple[str, str] | None]:
    """A number that is higher for the source than for the destination, and the two answers that it compares."""
    plan, task = destination.plan, destination.plan.checkpoint.task
    predicts = task and (task.kind != "fill-mask" or position is not None or destination.text.positions("mask"))
    if not predicts and answers is None:
        direction = (source.output - destination.output).float()
        direction = direction / direction.norm().clamp(min=1e-30)
        return lambda output: ((output - destination.output) * direction).sum((1, 2)), None
    theirs, ours = answers or (None, None)
    other = require_target(destination, ours, position)
    if other.position in destination.text.positions("mask") and other.position not in source.text.positions("mask"):
        raise refuse("patch_mask", position=other.position)
    wanted = require_target(source, theirs, other.position)
    logits = plan.logits(destination.output, other.position)
    if len(logits) == 1:
        return lambda output: wanted.logit(plan, output), (wanted.label, "0")
    if wanted.index == other.index and answers is None:  # both say the same, so measure it against the runner-up
        second = int(logits.topk(2).indices[1])
        other = replace(other, index=second, label=label_of(plan.checkpoint, second))

    def difference(output: Tensor) -> Tensor:
        both = plan.logits(output, other.position).float()
        return both[:, wanted.index] - both[:, other.index]

    return difference, (wanted.label, other.label)
