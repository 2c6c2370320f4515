"""The model's own head, applied at every depth."""

from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.analysis.target import Target, require_target
from encoder.runs.trace import Prediction, Trace, probabilities, rank


@dataclass(frozen=True)
class Lens:
    """Row n is the answer after n layers; row 0 reads the embeddings."""

    target: Target
    logits: Tensor  # [layer + 1, vocab or label]
    probability: Tensor  # [layer + 1], of the target
    rank: Tensor  # [layer + 1], where 1 is first
    top: list[Prediction]


@torch.no_grad()
def lens(trace: Trace, target: str | None = None, position: int | None = None) -> Lens:
    found, plan = require_target(trace, target, position), trace.plan
    assert plan.checkpoint.task
    logits = plan.logits(plan.checkpoint.network.encoder.norm_layer(trace.hidden), found.position)
    return Lens(
        target=found,
        logits=logits,
        probability=probabilities(plan.checkpoint.task, logits)[:, found.index],
        rank=(logits > logits[:, found.index, None]).sum(-1) + 1,
        top=rank(plan.checkpoint, logits, [found.position] * len(logits), 5),
    )
