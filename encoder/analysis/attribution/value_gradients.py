"""A metric's gradient at any named value."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from encoder.analysis.attribution.refusals import check_has_gradient, explained_metric
from encoder.analysis.attribution.relevance import HELD_PER_VALUE, gradients_of
from encoder.model.hooks import expand
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import computing, forward
from encoder.runs.plan import Plan
from encoder.runs.trace import Outcome
from encoder.tasks.metrics import AnyMetric, measure


@computing(gradients=True)
def value_gradients(plan: Plan, patterns: Iterable[str], metric: AnyMetric | None) -> dict[str, Tensor]:
    """Zeros are added to each value, after any intervention or hook. Their gradient is the value's."""
    names = expand(patterns, plan.named_values)
    plan.check_size(partial(plan.bytes_needed, HELD_PER_VALUE * names))
    zeros: dict[str, Tensor] = {}

    def add_zeros(name: str, value: Tensor) -> Tensor:
        zeros[name] = torch.zeros_like(value, requires_grad=True)
        return value + zeros[name]

    batch = Batch([plan])
    edits = [Edit(name, partial(add_zeros, name), Priority.PATCH) for name in names]
    output = forward(batch, edits, gradients=True).output
    chosen = explained_metric(Outcome(plan, batch.output(output.states.detach())), metric)
    total = measure(chosen, output)
    check_has_gradient(chosen, output, total)
    gradients = gradients_of(total.sum(), [zeros[name] for name in names])
    return {name: gradient[0] for name, gradient in zip(names, gradients, strict=True)}
