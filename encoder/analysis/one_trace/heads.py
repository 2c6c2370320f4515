"""A few numbers that describe each head."""

import unicodedata

import torch
from torch import Tensor

from encoder.model.masks import offsets
from encoder.runs.trace import Trace

STATISTICS = ("entropy", "distance", "previous", "next", "same", "separator", "special", "punctuation")
ROLES = ("previous", "next", "separator")
ROLE_SHARE = 0.5
CHUNK_NUMBERS = 2**19


def x_log_x(x: Tensor) -> Tensor:
    return x.clamp(min=1e-30).log_().mul_(x)  # several times quicker than torch.xlogy on a CPU


def is_punctuation(label: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in label)


def real_queries(trace: Trace) -> Tensor:
    return trace.attention[:, :, : trace.text.unpadded_length]


def attention_shares(trace: Trace, weights: Tensor) -> dict[str, Tensor]:
    """The statistics that are shares of attention, which are quick to find, for [..., query, key] of this trace."""
    tokens = trace.text.tokens
    diagonals = {"previous": -1, "next": 1, "same": 0}
    totals = {name: weights.diagonal(offset, -2, -1).float().sum(-1) for name, offset in diagonals.items()}
    keys = {
        "separator": [token.role == "special" and index > 0 for index, token in enumerate(tokens)],
        "special": [token.special for token in tokens],
        "punctuation": [token.role == "text" and is_punctuation(token.label) for token in tokens],
    }
    received = weights.sum(-2, dtype=torch.float32)
    totals |= {name: received @ received.new_tensor(chosen) for name, chosen in keys.items()}
    return {name: total / weights.size(-2) for name, total in totals.items()}


def head_statistics(trace: Trace) -> dict[str, Tensor]:
    """Each of STATISTICS as [layer, head], averaged over the queries that are not padding.

    Entropy is in nats and distance in tokens; the others are shares of attention.
    """
    weights = real_queries(trace)
    entropy, distance = entropy_and_distance(weights.flatten(0, 1)).unflatten(1, weights.shape[:2])
    return {"entropy": entropy, "distance": distance} | attention_shares(trace, weights)


def entropy_and_distance(maps: Tensor) -> Tensor:
    """[2, map], from [map, query, key]."""
    _, queries, keys = maps.shape
    steps = offsets(keys, maps.device)[:queries].abs().float().flatten()
    sums = []
    for chunk in maps.split(max(1, CHUNK_NUMBERS // len(steps))):  # small enough to stay in cache
        flat = chunk.float().flatten(1)
        sums.append(torch.stack([-x_log_x(flat).sum(1), flat @ steps]))
    return torch.cat(sums, dim=1) / queries


def head_roles(statistics: dict[str, Tensor]) -> dict[tuple[int, int], str]:
    """The heads that give most of their attention to the previous token, the next one, or a separator."""
    share, role = torch.stack([statistics[name] for name in ROLES]).cpu().max(0)
    return {(layer, head): ROLES[role[layer, head]] for layer, head in (share > ROLE_SHARE).nonzero().tolist()}
