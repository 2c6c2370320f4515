"""Two runs, side by side."""

from dataclasses import dataclass
from difflib import SequenceMatcher

import torch
from torch import Tensor

from encoder.analysis.one_trace.words import Units, units
from encoder.errors import refuse
from encoder.runs.trace import Trace


def effect(plain: Trace, changed: Trace) -> Tensor:
    """[token]: how far each final state moved, as a share of its length."""
    if plain.output.shape != changed.output.shape:
        raise refuse("compare_shape")
    before = plain.output.float()
    return (changed.output - before).norm(dim=-1) / before.norm(dim=-1).clamp(min=1e-30)


@dataclass(frozen=True)
class Comparison:
    a: Tensor  # [layer, head, unit, unit], over the layers that both ran
    b: Tensor
    blocked: tuple[Tensor, Tensor]  # booleans shaped like a and b: cells that the mask keeps at zero
    labels: list[str]
    by_words: bool
    change: Tensor  # [layer, head]: the share of attention that moved, averaged over the queries

    def ranking(self, count: int = 10) -> list[tuple[int, int, float]]:
        """(layer, head, change), the most changed first."""
        best = self.change.flatten().topk(min(count, self.change.numel()))
        places = [divmod(index, self.change.size(1)) for index in best.indices.tolist()]
        return [(layer, head, value) for (layer, head), value in zip(places, best.values.tolist(), strict=True)]


def compare(a: Trace, b: Trace) -> Comparison:
    if a.heads != b.heads:
        raise refuse("compare_heads", a=a.heads, b=b.heads)
    by_words = a.tokens != b.tokens
    rows = align(a, b) if by_words else (units(a.text), units(b.text))
    layers = min(a.layers, b.layers)
    first, second = (row.merge(trace.attention[:layers].float()) for row, trace in zip(rows, (a, b), strict=True))
    second = second.to(first.device)
    change = torch.stack([(x - y).abs().sum(-1).mean(-1) / 2 for x, y in zip(first, second, strict=True)])
    blocked = [
        (torch.stack([row.merge(trace.allowed(layer).float()) == 0 for layer in range(layers)]).to(first.device))
        & (maps == 0)
        for row, trace, maps in zip(rows, (a, b), (first, second), strict=True)
    ]
    pairs = zip(rows[0].labels, rows[1].labels, strict=True)
    return Comparison(
        first, second, (blocked[0], blocked[1]), [x if x == y else f"{x} → {y}" for x, y in pairs], by_words, change
    )


def align(a: Trace, b: Trace) -> tuple[Units, Units]:
    """The words that the two texts share, and those swapped one for one."""

    def spellings(trace: Trace, words: Units) -> list[str]:
        roles = [trace.text.tokens[members[0]].role for members in words.members]
        # By role, so that one model's [CLS] meets another's <s>.
        return [
            f" {role}" if role in ("special", "mask", "padding") else word.casefold()
            for word, role in zip(words.labels, roles, strict=True)
        ]

    first = units(a.text, words=True)
    second = units(b.text, words=True)
    kept_a: list[int] = []
    kept_b: list[int] = []
    matcher = SequenceMatcher(None, spellings(a, first), spellings(b, second), autojunk=False)
    for _, a_start, a_end, b_start, b_end in matcher.get_opcodes():
        if a_end - a_start == b_end - b_start:
            kept_a += range(a_start, a_end)
            kept_b += range(b_start, b_end)
    if all(a.text.tokens[first.members[word][0]].special for word in kept_a):
        raise refuse("compare_words")
    return first.select(kept_a), second.select(kept_b)
