"""The one prediction that an analysis is about."""

from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.errors import quote, refuse, whole_number
from encoder.runs.plan import Plan
from encoder.runs.trace import Trace, label_of, probabilities


@dataclass(frozen=True)
class Target:
    position: int  # where the head reads; 0 for a classifier
    index: int  # into the logits
    label: str

    def logit(self, plan: Plan, output: Tensor) -> Tensor:
        return plan.logits(output, self.position)[..., self.index].float()

    def probability(self, plan: Plan, output: Tensor) -> Tensor:
        assert plan.checkpoint.task
        return probabilities(plan.checkpoint.task, plan.logits(output, self.position))[..., self.index]


def reading_position(trace: Trace, position: int | None = None) -> int:
    """The position asked for, or else the first mask, a tagger's first word, or the first token."""
    if position is not None:
        return whole_number("position", position, 0, len(trace.text) - 1)
    task = trace.plan.checkpoint.task
    roles = {"fill-mask": ["mask"], "tagger": ["text", "unknown"]}.get(task.kind if task else "", [])
    return next(iter(trace.text.positions(*roles)), 0)


def find_target(trace: Trace, label: str | None = None, position: int | None = None) -> Target | None:
    """The named target, or else the model's own answer. None where the model predicts nothing about this text."""
    checkpoint = trace.plan.checkpoint
    task, at = checkpoint.task, reading_position(trace, position)
    if task is None or (task.kind == "fill-mask" and position is None and not trace.text.positions("mask")):
        if label is not None:
            raise refuse("no_mask" if task else "no_head", model=checkpoint.name)
        return None
    if label is None:
        with torch.no_grad():
            index = int(trace.plan.logits(trace.output, at).argmax())
    elif not isinstance(label, str):
        raise refuse("not_text", value=quote(label))
    elif task.kind == "fill-mask":
        index = checkpoint.tokenizer.find(label)
    else:
        index = find_label(label, task.labels)
    return Target(at, index, label_of(checkpoint, index))


def require_target(trace: Trace, label: str | None = None, position: int | None = None) -> Target:
    if target := find_target(trace, label, position):
        return target
    raise refuse("no_mask" if trace.plan.checkpoint.task else "no_head", model=trace.model_name)


def find_label(label: str, labels: tuple[str, ...]) -> int:
    if label in labels:
        return labels.index(label)
    for index, known in enumerate(labels):
        if known.casefold() == label.strip().casefold():
            return index
    raise refuse("choice", name="target", value=quote(label), choices=quote(", ".join(labels)))
