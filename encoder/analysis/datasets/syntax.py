"""Heads as dependency parsers, as in Clark et al. (2019): attention picks a governor for each word."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

import torch
from torch import Tensor

from encoder.analysis.one_trace.words import Units
from encoder.data.examples import Example
from encoder.runs.trace import Trace

DIRECTIONS = ("dependent_to_head", "head_to_dependent")
EXAMPLES = 5
FEWEST_WORDS = 4


@dataclass(frozen=True)
class Relation:
    """A relation's best head, beside the best guess that ignores the words."""

    layer: int
    head: int
    direction: str
    accuracy: float
    baseline: float
    offset: int  # the baseline: the head stands this many words to the right of its dependent
    count: int


def most_attended(trace: Trace, sentence: Example) -> Tensor:
    """[direction, layer, head, word]: the other word that each attends to most, and the one that attends to it most.

    It is -1 for a word that has no tokens, or no other word.
    """
    starts = list(accumulate((len(word) + 1 for word in sentence.words), initial=0))
    members: list[list[int]] = [[] for _ in sentence.words]
    for index, token in enumerate(trace.text.tokens):
        if not token.special:
            members[min(bisect_right(starts, token.span[1] - 1 + (token.label == "␣")), len(members)) - 1].append(index)
    attention = Units(list(sentence.words), members).merge(trace.attention.float())
    absent = torch.tensor([not tokens for tokens in members], device=attention.device)
    itself = torch.eye(len(members), dtype=torch.bool, device=attention.device)
    attention = attention.masked_fill(itself | absent | absent[:, None], -1)
    weight, word = torch.stack([attention, attention.mT]).max(-1)
    return word.masked_fill(weight < 0, -1).cpu()


def shortest_that_shows_something(sentence: Example) -> tuple[bool, int, int]:
    return len(sentence.words) < FEWEST_WORDS, len(sentence.words), sentence.row


@dataclass
class SyntaxCounts:
    correct: dict[str, Tensor] = field(default_factory=dict)  # [direction, layer, head]
    offsets: dict[str, Counter[int]] = field(default_factory=dict)
    examples: dict[str, list[Example]] = field(default_factory=dict)

    def add(self, trace: Trace, sentence: Example) -> None:
        arcs = [(dependent, head) for dependent, head in enumerate(sentence.heads) if head is not None]
        if not arcs:
            return
        choice = most_attended(trace, sentence)
        dependents, heads = torch.tensor(arcs).T
        hits = (choice[..., dependents] == heads).long()
        for (dependent, head), hit in zip(arcs, hits.unbind(-1), strict=True):
            relation = sentence.relations[dependent]
            self.correct[relation] = self.correct.get(relation, 0) + hit
            self.offsets.setdefault(relation, Counter())[head - dependent] += 1
            shown = {*self.examples.get(relation, ()), sentence}
            self.examples[relation] = sorted(shown, key=shortest_that_shows_something)[:EXAMPLES]

    def relations(self) -> dict[str, Relation]:
        """The commonest first."""
        found = {}
        for name, offsets in sorted(self.offsets.items(), key=lambda item: (-item[1].total(), item[0])):
            correct = self.correct[name]
            count = offsets.total()
            direction, layer, head = (correct == correct.max()).nonzero()[0].tolist()
            offset, hits = offsets.most_common(1)[0]
            found[name] = Relation(
                layer, head, DIRECTIONS[direction], int(correct.max()) / count, hits / count, offset, count
            )
        return found
