"""Attention between words instead of pieces, with or without the special tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.analysis.attribution.flow import value_weighted
from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import refuse, true_or_false, whole_number
from encoder.runs.trace import Trace


@dataclass(frozen=True)
class Units:
    """The rows and columns of a map. Each unit is one or more tokens; a token in none is left out."""

    labels: list[str]
    members: list[list[int]]

    def are_the_tokens(self, count: int) -> bool:
        return len(self.members) == count and all(unit == [index] for index, unit in enumerate(self.members))

    def merge(self, attention: Tensor) -> Tensor:
        """Sums over a key's pieces and averages over a query's, so that a row keeps its total."""
        tokens = attention.size(-1)
        if self.are_the_tokens(tokens):
            return attention
        count = len(self.members)
        unit_of = {token: unit for unit, members in enumerate(self.members) for token in members}
        index = torch.tensor([unit_of.get(token, count) for token in range(tokens)], device=attention.device)
        # One spare row and column collect what is left out.
        rows = attention.new_zeros(*attention.shape[:-2], count + 1, tokens).index_add_(-2, index, attention)
        merged = rows.new_zeros(*rows.shape[:-1], count + 1).index_add_(-1, index, rows)
        pieces = rows.new_tensor([max(len(members), 1) for members in self.members])
        return merged[..., :count, :count] / pieces[:, None]

    def select(self, chosen: Sequence[int]) -> "Units":
        return Units([self.labels[unit] for unit in chosen], [self.members[unit] for unit in chosen])


def units(text: Encoded, words: bool = False, special: bool = True) -> Units:
    groups = text.groups(true_or_false("words", words), true_or_false("special", special))
    firsts = [text.tokens[group[0]] for group in groups]
    return Units([text.words[token.word] if words else token.label for token in firsts], groups)


@dataclass(frozen=True)
class AttentionMap:
    """An attention map with its labels, as the page draws it.

    Attributes:
        labels: The token or the word of each row and column.
        weights: The weights, `[query, key]`.
        blocked: Booleans of the same shape, which mark the cells that the mask keeps at zero.
        members: The positions of the tokens behind each label.
    """

    labels: list[str]
    weights: Tensor
    blocked: Tensor
    members: list[list[int]]


def layer_maps(trace: Trace, layer: int, shown: Units, weighted: bool) -> tuple[Tensor, Tensor | None]:
    """[head, query, key] weights, and which are blocked, if any are."""
    allowed = trace.layer_mask(layer)
    if not shown.members:
        raise refuse("only_special")
    weighted = true_or_false("weighted", weighted)
    weights = shown.merge(value_weighted(trace, layer) if weighted else trace.attention[layer].float())
    if allowed.all():
        return weights, None
    # A wholly blocked row is uniform, and is shown so.
    return weights, (shown.merge(allowed.to(weights)) == 0) & (weights == 0)


def attention_map(
    trace: Trace,
    layer: int,
    head: int | None = None,
    *,
    words: bool = False,
    special: bool = True,
    weighted: bool = False,
) -> AttentionMap:
    """Gives one head's attention, between tokens or between words.

    Args:
        trace: The trace of a run.
        layer: The layer, counted from 0.
        head: The head in that layer, or None for the mean over its heads.
        words: Whether to merge the pieces of each word. A key's pieces are summed and a query's averaged, so a row
            keeps its total.
        special: Whether to keep special tokens such as `[CLS]`. Leaving them out does not rescale the rest.
        weighted: Whether to multiply each weight by the length of the vector that it carries (Kobayashi et al. 2020).

    Returns:
        An `AttentionMap`.

    Examples:
        >>> encoder.analysis.attention_map(model.run("Penguins waddle."), 0, 0, words=True, special=False).labels
        ['Penguins', 'waddle', '.']
    """
    shown = units(trace.text, words, special)
    weights, blocked = layer_maps(trace, layer, shown, weighted)
    blocked = torch.zeros_like(weights, dtype=torch.bool) if blocked is None else blocked
    if head is None:
        return AttentionMap(shown.labels, weights.mean(0), blocked.all(0), shown.members)
    head = whole_number("head", head, 0, trace.heads - 1)
    return AttentionMap(shown.labels, weights[head], blocked[head], shown.members)


def attention_maps(trace: Trace, *, words: bool = False, special: bool = True, weighted: bool = False) -> AttentionMap:
    """Does what `attention_map` does, for every head at once.

    Args:
        trace: The trace of a run.
        words: Whether to merge the pieces of each word.
        special: Whether to keep special tokens such as `[CLS]`.
        weighted: Whether to multiply each weight by the length of the vector that it carries.

    Returns:
        An `AttentionMap` whose tensors are `[layer × head, query, key]`.

    Examples:
        >>> encoder.analysis.attention_maps(trace, special=False).weights.shape
        torch.Size([144, 7, 7])
    """
    shown = units(trace.text, words, special)
    layers = [layer_maps(trace, layer, shown, weighted) for layer in range(trace.layers)]
    blocked = [torch.zeros_like(weights, dtype=torch.bool) if cells is None else cells for weights, cells in layers]
    return AttentionMap(shown.labels, torch.cat([weights for weights, _ in layers]), torch.cat(blocked), shown.members)


def special_share(trace: Trace, layer: int, head: int | None = None) -> float:
    """Measures how much of the ordinary tokens' attention goes to special tokens such as `[SEP]`.

    Args:
        trace: The trace of a run.
        layer: The layer, counted from 0.
        head: The head in that layer, or None for the mean over its heads.

    Returns:
        The share, from 0 to 1.

    Examples:
        >>> encoder.analysis.special_share(trace, layer=6) > 0.5
        True
    """
    special = torch.tensor([token.special for token in trace.text.tokens], device=trace.attention.device)
    weights = trace.attention[layer].float().mean(0) if head is None else trace.attention[layer, head].float()
    return float(weights[~special][:, special].sum(-1).mean())
