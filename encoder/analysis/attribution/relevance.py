"""AttnLRP: gradient times input, with the gradient changed by three rules. It takes one pass forward and one back."""

from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.analysis.attribution.refusals import check_has_gradient, explained_metric
from encoder.analysis.attribution.rules import RulesAfterTheEncoder, rule_edits
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Turn
from encoder.runs.forward import computing, forward
from encoder.runs.plan import Plan
from encoder.runs.trace import Trace, plain_output
from encoder.runs.tracing import with_listeners
from encoder.tasks.metrics import AnyMetric, Metric, measure
from encoder.tasks.output import BatchOutput, Wanted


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
class OwnRun:
    """The pass that the gradient is taken of, as a metric wants to see it. That spares a run for a trace."""

    plan: Plan
    batch_output: BatchOutput

    def plain_output(self, text: str | None = None, prompt: str | None = None) -> BatchOutput:
        return plain_output(self.plan, self.batch_output, text, prompt)


@computing(gradients=True)
def relevance(
    run: Trace | Plan, target: Wanted | None = None, *, position: int | None = None, metric: AnyMetric | None = None
) -> Relevance:
    """Each token's, head's and neuron's part in the metric, which is the target's logit unless another is given."""
    plan = run.plan if isinstance(run, Trace) else with_listeners([run])[0]
    batch = Batch([plan])
    heads = [f"layers.{layer}.attention.mixed" for layer in range(plan.layers)]
    neurons = [f"layers.{layer}.feed_forward.activations" for layer in range(plan.layers)]
    words = plan.checkpoint.network.embeddings.table.weight.detach()[batch.ids].requires_grad_()
    edits = [Edit("embeddings.tokens", lambda _: words, Turn.INPUT), *rule_edits(plan)]
    result = forward(batch, edits, keep={*heads, *neurons}, gradients=True)
    chosen = explained_metric(OwnRun(plan, batch.output(result.output.states.detach())), metric, target, position)
    with RulesAfterTheEncoder():
        value = measure(chosen, result.output)
    check_has_gradient(chosen, result.output, value)
    by_word, *parts = gradient_times_value(value, [words, *(result.kept[name] for name in heads + neurons)])
    by_head, by_neuron = parts[: plan.layers], parts[plan.layers :]
    totals = torch.stack([each.sum(0) for each in by_neuron])
    tokens = [(each * total.sign()).max(0).indices for each, total in zip(by_neuron, totals, strict=True)]
    return Relevance(
        by_word.sum(-1), torch.stack([each.sum((1, 2)) for each in by_head]), totals, torch.stack(tokens), chosen
    )


def gradient_times_value(total: Tensor, values: list[Tensor]) -> list[Tensor]:
    """Without the row dimension. It is zero where a hook has put in a constant, and so cut a value off."""
    followed = [value for value in values if value.requires_grad and total.requires_grad]
    found = torch.autograd.grad(total, followed, materialize_grads=True) if followed else ()
    gradients = dict(zip(map(id, followed), found, strict=True))
    return [value.detach()[0].float() * gradients.get(id(value), value.new_zeros(1))[0].float() for value in values]
