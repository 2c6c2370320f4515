"""How one attention weight was made, worked out again from q, k and v."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.errors import whole_number
from encoder.model.masks import block
from encoder.runs.trace import Trace

INPUTS = ("q", "k", "v", "q_normed", "k_normed", "q_rotated", "k_rotated", "bias")
STEPS = ("scores", "masked", "weights")


@dataclass(frozen=True)
class Cell:
    q: Tensor  # [d_head], after any norm and rotation
    k: Tensor
    products: Tensor  # [d_head]
    dot: float
    scale: float  # √d_head, in most models
    bias: float | None
    score: float
    allowed: Tensor  # [key], for the query's whole row
    scores: Tensor  # [key], before the mask
    exponentials: Tensor  # [key]: exp(masked score − the row's largest)
    weights: Tensor  # [key]
    weight: float
    weighted_values: Tensor  # [key, d_head]; their sum is what the head gives the query
    replaced: tuple[str, ...] = ()  # those of STEPS that a hook replaced, so that they do not follow from the last
    lengths: tuple[float, float, float, float] | None = None  # of q and k, and then of both after their norms
    unrotated_dot: float | None = None  # q · k before rotary positions turned them


def cell_arithmetic(trace: Trace, layer: int, head: int, query: int, key: int) -> Cell:
    head = whole_number("head", head, 0, trace.heads - 1)
    query = whole_number("token", query, 0, len(trace.text) - 1)
    key = whole_number("token", key, 0, len(trace.text) - 1)
    allowed = trace.allowed(layer)[head, query]
    prefix = f"layers.{layer}.attention."
    replaced = tuple(step for step in STEPS if prefix + step in trace.replaced)
    # Every model has q, k and v. A trace from a file that lacks one is refused by its name.
    parts = [part for part in INPUTS if part in ("q", "k", "v") or prefix + part in trace.names]
    read = trace.read([prefix + part for part in (*parts, *replaced)])
    values = {name.removeprefix(prefix): value[head].cpu().double() for name, value in read.items()}

    def unless_replaced(step: str, computed: Tensor) -> Tensor:
        return values[step][query] if step in replaced else computed

    normed_q, normed_keys = values.get("q_normed", values["q"])[query], values.get("k_normed", values["k"])
    q = values["q_rotated"][query] if "q_rotated" in values else normed_q
    keys = values.get("k_rotated", normed_keys)
    q_length, k_length, normed_q_length, normed_k_length = (
        float(each.norm()) for each in (values["q"][query], values["k"][key], normed_q, normed_keys[key])
    )
    bias = values["bias"][query] if "bias" in values else torch.zeros(len(keys))
    scale = trace.score_scale or math.sqrt(len(q))
    scores = unless_replaced("scores", keys @ q / scale + bias)
    masked = unless_replaced("masked", block(scores, allowed))
    if "masked" in replaced:
        allowed = masked > torch.finfo(trace.attention.dtype).min
    exponentials = (masked - masked.max()).exp()
    weights = unless_replaced("weights", exponentials / exponentials.sum())
    return Cell(
        q=q,
        k=keys[key],
        products=q * keys[key],
        dot=float(q @ keys[key]),
        scale=scale,
        bias=float(bias[key]) if "bias" in values else None,
        score=float(scores[key]),
        allowed=allowed,
        scores=scores,
        exponentials=exponentials,
        weights=weights,
        weight=float(weights[key]),
        weighted_values=weights[:, None] * values["v"],
        replaced=replaced,
        lengths=(q_length, k_length, normed_q_length, normed_k_length) if "q_normed" in values else None,
        unrotated_dot=float(normed_q @ normed_keys[key]) if "q_rotated" in values else None,
    )
