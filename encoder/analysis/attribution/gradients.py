"""Integrated gradients: the target's logit, shared out among the tokens."""

from dataclasses import dataclass, replace

import torch
from numpy.polynomial.legendre import leggauss
from torch import Tensor

from encoder.analysis.target import Target
from encoder.errors import refuse, whole_number
from encoder.model.hooks import Listener, on
from encoder.progress import Progress, Steps
from encoder.runs.plan import Plan, forward
from encoder.runs.trace import Trace
from encoder.runs.tracing import batch_size

STEPS = 64
LARGE_BATCH_TOKENS = 1_024  # quicker in all, where nobody is waiting for a turn between batches


@dataclass(frozen=True)
class Gradients:
    scores: Tensor  # [token]
    change: float  # the target's logit, less its logit at the baseline

    @property
    def error(self) -> float:
        """The scores should add up to the change. This is the share by which they miss."""
        return abs(float(self.scores.sum()) - self.change) / max(abs(self.change), 1e-9)


def last_layer_for(plan: Plan, position: int) -> list[Listener]:
    """After the last attention nothing reads the other tokens, so these listeners drop them, unless a mean does."""
    last, task = plan.layers - 1, plan.checkpoint.task
    pooled = task and task.kind == "classifier" and (plan.checkpoint.pooling != "first" or position)
    if pooled or plan.hooked or any(item.layer == last for item in plan.settings.interventions.knock_outs):
        return []
    return [on(f"layers.{last}.attention.{name}", lambda x: x[..., [position], :]) for name in ("mixed", "residual")]


def gradient_steps(
    trace: Trace, target: Target, steps: int = STEPS, batch_tokens: int | None = None
) -> Steps[Gradients]:
    """Along the straight line from the baseline's word embeddings, at Gauss-Legendre points."""
    plan = trace.plan
    if plan.settings.dropout_seed is not None:
        raise refuse("needs_no_dropout")
    checkpoint, steps = plan.checkpoint, whole_number("steps", steps, 1, 1024)
    ids = torch.tensor([token.id for token in plan.text.tokens], device=checkpoint.device)
    baseline_ids = ids.clone()
    baseline_ids[plan.text.positions("text", "unknown")] = checkpoint.tokenizer.pad_id
    table = checkpoint.network.embeddings.table.weight.detach()
    start, path = table[baseline_ids], table[ids] - table[baseline_ids]

    def logits(embeddings: Tensor) -> Tensor:
        narrowing = last_layer_for(plan, target.position)
        output = forward([plan], on("embeddings.tokens", lambda _: embeddings), *narrowing)
        return replace(target, position=0 if narrowing else target.position).logit(plan, output)

    with torch.no_grad():
        change = float(target.logit(plan, trace.output) - logits(start[None]))
    nodes, widths = (torch.tensor(values).to(path) for values in leggauss(steps))
    scores = torch.zeros(len(ids), device=ids.device)
    for batch in torch.arange(steps).split(batch_size(plan, batch_tokens)):
        with torch.inference_mode(False), torch.enable_grad():
            points = (start + (nodes[batch, None, None] + 1) / 2 * path).requires_grad_()
            (gradient,) = torch.autograd.grad(logits(points).sum(), points)
        scores = scores + (gradient * path * widths[batch, None, None] / 2).float().sum((0, 2))
        yield Progress(int(batch[-1]) + 1, steps, Gradients(scores, change))
