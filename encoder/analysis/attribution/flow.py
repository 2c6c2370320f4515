"""How much each token draws on each other token, followed through the layers. docs/methods.md has the equations."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from encoder.model.attention import MultiHeadedAttention
from encoder.model.layers import EncoderLayer
from encoder.model.norms import NormalizationLayer
from encoder.progress import Progress, Steps
from encoder.runs.interventions import KnockOut
from encoder.runs.trace import Trace

VALUES, SUMS = "layers.*.attention.v", "layers.*.attention.residual"
CHUNK_NUMBERS = 2**20  # ALTI's [query, key, d] would be 805 MB at 512 tokens; a few queries at a time stay in cache


def encoder_layer(trace: Trace, layer: int) -> EncoderLayer:
    return cast(EncoderLayer, trace.plan.checkpoint.network.encoder.encoder_layers[layer])


def effective_weights(trace: Trace, layer: int) -> Tensor:
    """[head, query, key]: the weights as they act. A knocked-out head's are zero, or its mean row."""
    weights = trace.attention[layer].float().clone()
    queries = len(trace.text) - len(trace.text.positions("padding"))
    for item in trace.settings.interventions:
        if isinstance(item, KnockOut) and item.layer == layer and item.part in ("head", "attention"):
            heads = weights if item.index is None else weights[item.index]
            heads.copy_(heads[..., :queries, :].mean(-2, keepdim=True) * (item.fill == "mean"))
    return weights


def head_outputs(trace: Trace, layer: int) -> Tensor:
    """[head, key, d]: what each head would write if it attended to that key alone."""
    attention = cast(MultiHeadedAttention, encoder_layer(trace, layer).self_attention)
    projection = attention.output.weight.unflatten(1, (attention.heads, attention.d_head)).permute(1, 2, 0)
    return trace[f"layers.{layer}.attention.v"].float() @ projection.float()


@torch.no_grad()
def value_weighted(trace: Trace, layer: int) -> Tensor:
    """[head, query, key]: each weight times the length of the vector that it carries."""
    trace.read(VALUES)  # all layers in one rerun, since the next call will want the next layer
    return effective_weights(trace, layer) * head_outputs(trace, layer).norm(dim=-1)[:, None, :]


def normalise_rows(matrix: Tensor) -> Tensor:
    """A token that draws on nothing keeps itself."""
    total = matrix.sum(-1, keepdim=True)
    return torch.where(total > 0, matrix / total, torch.eye(len(matrix), device=matrix.device))


def with_residual(matrix: Tensor) -> Tensor:
    return normalise_rows(matrix + torch.eye(len(matrix), device=matrix.device))


def rollout_layer(trace: Trace, layer: int) -> Tensor:
    return with_residual(effective_weights(trace, layer).mean(0))


def norm_layer(trace: Trace, layer: int) -> Tensor:
    """‖Σ_head weight · output‖, through each key's head-by-head Gram matrix, so no vector is formed per cell."""
    outputs = head_outputs(trace, layer).transpose(0, 1)  # [key, head, d]
    weights = effective_weights(trace, layer).permute(2, 1, 0)  # [key, query, head]
    squares = ((weights @ (outputs @ outputs.mT)) * weights).sum(-1)
    return with_residual(normalise_rows(squares.clamp(min=0).sqrt().T))


def alti_layer(trace: Trace, layer: int) -> Tensor:
    """The block's output is a sum of one vector for each key. The nearer a vector to that sum, the more it counts."""
    outputs, stream = head_outputs(trace, layer).transpose(0, 1), trace.hidden[layer].float()
    weights = effective_weights(trace, layer).permute(2, 1, 0)  # [key, query, head]
    total = trace[f"layers.{layer}.attention.residual"].float()
    if trace.plan.checkpoint.config.norm == "post":  # with its deviation held fixed, a norm is linear
        norm = cast(nn.Module, encoder_layer(trace, layer).sublayers[0].norm)
        gain, deviation = gain_and_deviation(norm, total)
        outputs, stream = ((x - x.mean(-1, keepdim=True)) * gain for x in (outputs, stream))
        weights, stream = weights / deviation, stream / deviation
        total = norm(total.to(trace.hidden.dtype)).float()
    closeness = []
    for queries in torch.arange(len(total), device=total.device).split(max(1, CHUNK_NUMBERS // total.numel())):
        vectors = weights[:, queries] @ outputs  # [key, query, d]
        vectors[queries, queries - queries[0]] += stream[queries]
        distance = vectors.sub_(total[queries]).abs_().sum(-1)
        closeness.append((total[queries].abs().sum(-1) - distance).clamp(min=0).T)
    return normalise_rows(torch.cat(closeness))


def gain_and_deviation(norm: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(norm, NormalizationLayer):
        return norm.gain.float(), x.std(-1, keepdim=True) + norm.eps
    assert isinstance(norm, nn.LayerNorm)
    return norm.weight.float(), (x.var(-1, correction=0, keepdim=True) + norm.eps).sqrt()


LAYER_MAPS: dict[str, Callable[[Trace, int], Tensor]] = {
    "rollout": rollout_layer,
    "norm": norm_layer,
    "alti": alti_layer,
}
NEEDS = {"rollout": (), "norm": (VALUES,), "alti": (VALUES, SUMS)}


def flow_steps(trace: Trace, method: str) -> Steps[Tensor]:
    """[output token, input token]: the product of the layers' maps. Each row sums to 1."""
    trace.read(NEEDS[method])
    flow = torch.eye(len(trace.text), device=trace.attention.device)
    for layer in range(trace.layers):
        with torch.no_grad():
            flow = LAYER_MAPS[method](trace, layer) @ flow
        yield Progress(layer + 1, trace.layers, flow)


def read_out(trace: Trace, flow: Tensor, position: int) -> Tensor:
    """[token]: the row that the head reads. A classifier that averages its tokens reads the average row."""
    task = trace.plan.checkpoint.task
    return trace.plan.pooled(flow) if task and task.kind == "classifier" else flow[position]
