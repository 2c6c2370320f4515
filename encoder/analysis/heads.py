"""A few numbers that describe each head."""

import unicodedata

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.masks import offsets
from encoder.trace import Trace

STATISTICS = ("entropy", "distance", "previous", "next", "same", "separator", "special", "punctuation")
ROLES = ("previous", "next", "separator")
ROLE_SHARE = 0.5


def x_log_x(x: Tensor) -> Tensor:
    return x.clamp(min=1e-30).log_().mul_(x)  # several times quicker than torch.xlogy on a CPU


def is_punctuation(label: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in label)


def head_statistics(trace: Trace) -> dict[str, Tensor]:
    """Each of STATISTICS as [layer, head], averaged over the queries that are not padding.

    Entropy is in nats and distance in tokens; the others are shares of attention.
    """
    queries = len(trace.text) - len(trace.text.positions("padding"))
    patterns = key_patterns(trace.text, trace.attention.device)[:, :queries].flatten(1).T / queries
    by_layer = []
    for layer in trace.attention:  # a layer at a time keeps the temporaries small
        weights = layer[:, :queries].float().flatten(1)
        by_layer.append(torch.cat([-x_log_x(weights).sum(1, keepdim=True) / queries, weights @ patterns], dim=1))
    return dict(zip(STATISTICS, torch.stack(by_layer).unbind(-1), strict=True))


def key_patterns(text: Encoded, device: torch.device) -> Tensor:
    """[statistic, query, key]: what a unit of attention in each cell adds to each statistic after entropy."""
    offset = offsets(len(text))
    keys = [
        [token.role == "special" and index > 0 for index, token in enumerate(text.tokens)],
        [token.special for token in text.tokens],
        [token.role == "text" and is_punctuation(token.label) for token in text.tokens],
    ]
    patterns = [
        offset.abs(),
        offset == -1,
        offset == 1,
        offset == 0,
        *torch.tensor(keys)[:, None].expand(-1, *offset.shape),
    ]
    return torch.stack([pattern.float() for pattern in patterns]).to(device)


def head_roles(statistics: dict[str, Tensor]) -> dict[tuple[int, int], str]:
    """The heads that give most of their attention to the previous token, the next one, or a separator."""
    share, role = torch.stack([statistics[name] for name in ROLES]).cpu().max(0)
    return {(layer, head): ROLES[role[layer, head]] for layer, head in (share > ROLE_SHARE).nonzero().tolist()}
