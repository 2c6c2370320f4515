"""How one attention weight was made, worked out again from q, k and v."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.errors import whole_number
from encoder.model.masks import block
from encoder.runs.trace import Trace


@dataclass(frozen=True)
class Cell:
    q: Tensor  # [d_head], after any rotation
    k: Tensor
    products: Tensor  # [d_head]
    dot: float
    scale: float  # √d_head
    bias: float | None
    score: float
    allowed: Tensor  # [key], for the query's whole row
    scores: Tensor  # [key], before the mask
    exponentials: Tensor  # [key]: exp(masked score − the row's largest)
    weights: Tensor  # [key]
    weight: float
    weighted_values: Tensor  # [key, d_head]; their sum is what the head gives the query


def cell_arithmetic(trace: Trace, layer: int, head: int, query: int, key: int) -> Cell:
    allowed = trace.allowed(layer)[whole_number("head", head, 0, trace.heads - 1)]
    query, key = (whole_number("token", index, 0, len(trace.text) - 1) for index in (query, key))
    prefix = f"layers.{layer}.attention."
    parts = [part for part in ("q", "k", "v", "q_rotated", "k_rotated", "bias") if prefix + part in trace.names]
    read = trace.read([prefix + part for part in parts])
    values = {part: read[prefix + part][head].cpu().double() for part in parts}
    q, keys = values.get("q_rotated", values["q"])[query], values.get("k_rotated", values["k"])
    bias = values["bias"][query] if "bias" in values else torch.zeros(len(keys))
    scale = math.sqrt(len(q))
    scores = keys @ q / scale + bias
    masked = block(scores, allowed[query])
    exponentials = (masked - masked.max()).exp()
    weights = exponentials / exponentials.sum()
    return Cell(
        q=q,
        k=keys[key],
        products=q * keys[key],
        dot=float(q @ keys[key]),
        scale=scale,
        bias=float(bias[key]) if "bias" in values else None,
        score=float(scores[key]),
        allowed=allowed[query],
        scores=scores,
        exponentials=exponentials,
        weights=weights,
        weight=float(weights[key]),
        weighted_values=weights[:, None] * values["v"],
    )
