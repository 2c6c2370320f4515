"""Who may see whom. In a mask, rows are queries, columns are keys, and 0 blocks."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from encoder.errors import quote, refuse


def block(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Blocked scores become the lowest finite number, so a wholly blocked row is uniform and never NaN."""
    return scores if mask is None else scores.masked_fill(mask == 0, torch.finfo(scores.dtype).min)


def offsets(tokens: int, device: torch.device | None = None) -> Tensor:
    """[query, key]: how far to the right of the query each key stands."""
    position = torch.arange(tokens, device=device)
    return position[None, :] - position[:, None]


def named_mask(name: str, sentences: Sequence[int]) -> Tensor:
    """[query, key], for tokens that each belong to sentence 0 or 1."""
    offset = offsets(len(sentences))
    spelling = name.strip().lower()
    if window := re.fullmatch(r"window: *([0-9]{1,6})", spelling):
        return offset.abs() <= int(window[1])
    match spelling:
        case "full" | "blocked":
            return torch.full(offset.shape, spelling == "full")
        case "causal":
            return offset <= 0
        case "self":
            return offset == 0
        case "segments":
            sentence = torch.tensor(sentences)
            return sentence[:, None] == sentence[None, :]
    raise refuse("mask_name", value=quote(name))


def custom_mask(mask: object, layers: Sequence[int], heads: int, tokens: int) -> Tensor:
    """A user's own mask, checked and copied, as booleans [layer or 1, head or 1, query, key]."""
    try:
        tensor = torch.as_tensor(mask)
    except (TypeError, ValueError, RuntimeError):
        raise refuse("mask_name", value=quote(mask)) from None
    shape = (1,) * (4 - tensor.dim()) + tuple(tensor.shape)
    if shape[2:] != (tokens, tokens) or shape[1] not in (1, heads) or shape[0] not in (1, *layers):
        raise refuse("mask_shape", shape=list(tensor.shape), layers=max(layers), heads=heads, tokens=tokens)
    if not ((tensor == 0) | (tensor == 1)).all():
        raise refuse("mask_values")
    return (tensor == 1).reshape(shape).cpu()
