"""AttnLRP: gradient times input, with the gradient changed by three rules. It takes one pass forward and one back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from encoder.analysis.attribution.refusals import check_has_gradient, explained_metric
from encoder.analysis.attribution.rules import RulesAfterTheEncoder, rule_edits
from encoder.progress import Progress, Steps, finish
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import Start, computing, forward
from encoder.runs.plan import Plan
from encoder.runs.trace import Outcome, Trace
from encoder.runs.tracing import trace_steps, with_listeners
from encoder.tasks.metrics import AnyMetric, Metric, measure
from encoder.tasks.output import Wanted

HELD_PER_VALUE = 4  # a pass with a gradient holds about this many times its named values


@dataclass(frozen=True)
class Neuron:
    layer: int
    index: int
    relevance: float
    token: int  # where most of that is


@dataclass(frozen=True)
class Relevance:
    """Above zero, a part argues for the metric; below zero, against it."""

    scores: Tensor  # [token]
    heads: Tensor  # [layer, head]
    neurons: Tensor  # [layer, neuron]
    neuron_tokens: Tensor  # [layer, neuron]: the token at which each neuron counts most
    metric: Metric

    def strongest_neurons(self, count: int = 5, against: bool = False) -> list[Neuron]:
        """Those that argue most for the metric, or most against it."""
        sizes = (-self.neurons if against else self.neurons).flatten()
        best = sizes.topk(min(count, len(sizes)))
        places = [divmod(index, self.neurons.size(1)) for index in best.indices[best.values > 0].tolist()]
        return [
            Neuron(layer, index, float(self.neurons[layer, index]), int(self.neuron_tokens[layer, index]))
            for layer, index in places
        ]


@dataclass(frozen=True)
class Descent:
    """How far the gradient has come, from the metric down towards the tokens. Each list ends at the last layer."""

    metric: Metric
    gradient: Tensor  # [1, token, d], at the stream that enters the lowest layer so far
    by_token: Tensor  # that gradient times that stream
    heads: list[Tensor]
    neurons: list[Tensor]
    neuron_tokens: list[Tensor]


def relevance(
    run: Trace | Plan, target: Wanted | None = None, *, position: int | None = None, metric: AnyMetric | None = None
) -> Relevance:
    """Each token's, head's and neuron's part in the metric, which is the target's logit unless another is given."""
    found = finish(relevance_steps(run, target, position, metric))
    assert found
    return found


def relevance_steps(
    run: Trace | Plan, target: Wanted | None, position: int | None, metric: AnyMetric | None
) -> Steps[Relevance | None]:
    """Progress counts layers, up and then down. There is no result before the last step."""
    plan = run.plan if isinstance(run, Trace) else with_listeners([run])[0]
    at_once = layers_at_once(plan)
    trace = run if isinstance(run, Trace) else None
    if trace is None and at_once < plan.layers:
        for step in trace_steps(plan):
            trace = step.result
            yield Progress(step.done, 2 * plan.layers, None)
    choose_metric = partial(explained_metric, metric=metric, target=target, position=position)
    descent = None
    for stop in range(plan.layers, 0, -at_once):
        first = max(stop - at_once, 0)
        descent = descend(plan, trace.start_at(first, 1) if trace and first else None, stop, descent, choose_metric)
        if first:
            yield Progress(2 * plan.layers - first, 2 * plan.layers, None)
    assert descent
    by_layer = (torch.stack(each) for each in (descent.heads, descent.neurons, descent.neuron_tokens))
    heads, neurons, neuron_tokens = by_layer
    found = Relevance(descent.by_token, heads, neurons, neuron_tokens, descent.metric)
    yield Progress(2 * plan.layers, 2 * plan.layers, found)


@computing(gradients=True)
def descend(
    plan: Plan, start: Start | None, stop: int, above: Descent | None, choose_metric: Callable[[Outcome], Metric]
) -> Descent:
    """One pass forward and one back, through the layers from `start`, or from the embeddings, up to `stop`."""
    batch = Batch([plan])
    layers = range(start.layer if start else 0, stop)
    heads = [f"layers.{layer}.attention.mixed" for layer in layers]
    neurons = [f"layers.{layer}.feed_forward.activations" for layer in layers]
    leaving = f"layers.{stop - 1}.output"
    entering = start.stream if start else plan.checkpoint.network.embeddings.table.weight.detach()[batch.ids]
    edits = [Edit("embeddings.tokens", lambda _: entering, Priority.INPUT), *rule_edits(plan)]
    entering.requires_grad_()
    result = forward(batch, edits, keep={*heads, *neurons, leaving}, start=start, stop=stop, gradients=True)
    if above is None:
        metric = choose_metric(Outcome(plan, batch.output(result.output.states.detach())))
        with RulesAfterTheEncoder():
            total = measure(metric, result.output)
        check_has_gradient(metric, result.output, total)
        above = Descent(metric, total, total, [], [], [])
    else:
        total = (result.kept[leaving] * above.gradient).sum()
    values = [entering, *(result.kept[name] for name in heads + neurons)]
    gradients = gradients_of(total, values)
    by_unit, *parts = (
        value.detach()[0].float() * each[0].float() for value, each in zip(values, gradients, strict=True)
    )
    by_head, by_neuron = parts[: len(layers)], parts[len(layers) :]
    return Descent(
        above.metric,
        gradients[0],
        by_unit.sum(-1),
        [each.sum((1, 2)) for each in by_head] + above.heads,
        [each.sum(0) for each in by_neuron] + above.neurons,
        [(each * each.sum(0).sign()).max(0).indices for each in by_neuron] + above.neuron_tokens,
    )


def layers_at_once(plan: Plan) -> int:
    """A gradient needs all that its pass computed. On a long text it is therefore taken a few layers at a time."""
    if plan.attention_fits() or plan.settings.dropout_seed is not None:
        plan.check_attention_fits()
        return plan.layers
    names = [name for name, value in plan.named_values.items() if value.layer == 0]
    if not plan.plain_layers:
        names = [name for name in names if not plan.named_values[name].pairwise]
    return max(1, plan.checkpoint.limits.trace_bytes // (HELD_PER_VALUE * plan.bytes_of(names, len(plan.text))))


def gradients_of(total: Tensor, values: list[Tensor]) -> list[Tensor]:
    """It is zero where a hook has put in a constant, and so cut a value off."""
    followed = [value for value in values if value.requires_grad and total.requires_grad]
    found = torch.autograd.grad(total, followed, materialize_grads=True) if followed else ()
    gradients = dict(zip(map(id, followed), found, strict=True))
    return [gradients[id(value)] if id(value) in gradients else torch.zeros_like(value) for value in values]
