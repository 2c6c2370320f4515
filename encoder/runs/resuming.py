"""A run need not repeat the lower layers that an earlier trace has computed in just the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.runs.edits import intervention_edits
from encoder.runs.plan import Plan
from encoder.runs.trace import Trace, standard_values


@dataclass(frozen=True)
class Resumption:
    source: Trace
    layer: int  # the first that must run
    captured: dict[str, Tensor]  # the source's values from below that layer
    stream: Tensor  # [token, d], as it enters that layer

    def copy_to(self, trace: Trace) -> None:
        if trace.stored_attention is not None:
            trace.stored_attention[: self.layer] = self.source.attention[: self.layer]
        trace.hidden[: self.layer] = self.source.hidden[: self.layer]
        trace.hidden[self.layer] = self.stream
        standard = standard_values(trace.stored_attention, trace.hidden, trace.output)
        edited = f"layers.{self.layer - 1}.output"  # which this run may have edited, though the source did not
        captured = {name: self.stream if name == edited else value for name, value in self.captured.items()}
        trace.kept |= {name: value.clone() for name, value in captured.items() if name not in standard}


def best_resumption(plan: Plan, known: Iterable[Trace], names: Sequence[str]) -> Resumption | None:
    """From the trace that spares the most layers, among those that hold the named values of these layers."""
    found = []
    for source in known:
        if layer := layers_in_common(plan, source):
            held = source.kept | standard_values(source.stored_attention, source.hidden, source.output)
            below = [name for name in names if (plan.named_values[name].layer or 0) < layer and name != "output"]
            if all(name in held for name in below):
                found.append(
                    Resumption(source, layer, {name: held[name] for name in below}, entering(plan, source, layer))
                )
    return max(found, key=lambda each: each.layer, default=None)


def layers_in_common(plan: Plan, trace: Trace) -> int:
    other = trace.plan_if_any
    if other is None or other.checkpoint is not plan.checkpoint or not other.text.is_like(plan.text):
        return 0
    if not (is_repeatable(plan) and is_repeatable(other)) or trace.stored_attention is None:
        return 0
    if plan.intervened_in(None) != other.intervened_in(None):
        return 0
    both = min(plan.layers, other.layers)
    first = next((layer for layer in range(both) if not same_layer(plan, other, layer)), both)
    return first + 1 if first < both and only_edits_its_output(plan, other, first) else first


def only_edits_its_output(plan: Plan, other: Plan, layer: int) -> bool:
    """Steering, say, leaves its own layer as it was. So that layer's output is edited, and not computed again."""
    output = f"layers.{layer}.output"
    inside = {name: items for name, items in plan.intervened_in(layer).items() if name != output}
    return same_mask(plan, other, layer) and inside == other.intervened_in(layer)


def entering(plan: Plan, source: Trace, layer: int) -> Tensor:
    """[token, d]: the source's stream below this layer, after any edit of it that only the plan has."""
    name, stream = f"layers.{layer - 1}.output", source.hidden[layer]
    if name in source.plan.intervened or name not in plan.intervened:
        return stream
    (edit,) = intervention_edits({name: plan.intervened[name]}, plan.text.unpadded_length)
    return edit.function(stream[None])[0]


def is_repeatable(plan: Plan) -> bool:
    """A user's function may do anything, and what dropout drops depends on all that it has drawn before."""
    return not (plan.hooks or plan.listeners) and plan.settings.dropout_seed is None


def same_layer(plan: Plan, other: Plan, layer: int) -> bool:
    return same_mask(plan, other, layer) and plan.intervened_in(layer) == other.intervened_in(layer)


def same_mask(plan: Plan, other: Plan, layer: int) -> bool:
    return torch.equal(*torch.broadcast_tensors(plan.masks[layer], other.masks[layer]))
