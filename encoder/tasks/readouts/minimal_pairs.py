"""Judges a fill-mask model on minimal pairs of a good and a bad sentence."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from encoder.catalogue import say
from encoder.data.examples import Dataset, Example
from encoder.data.label_rules import Given, check_no_labels
from encoder.data.labels import Labelled
from encoder.errors import refuse
from encoder.tasks.estimates import proportion
from encoder.tasks.scoring import Case, Item, Output, Planned, Scores, Scoring

TIE = 1e-3  # two log likelihoods that are closer than this may differ by rounding alone


class MinimalPairs(Scoring):
    """The first sentence should be the likelier. Each token is masked in turn, and the log probabilities are added."""

    name = "minimal_pairs"
    masks_positions = True
    needs_pair = True
    needs_labels = False

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        check_no_labels(given)
        return Labelled(dataset, dataset.examples)

    def items(self, example: Example, plan: Callable[..., Planned]) -> list[Item[Planned]]:
        items = []
        for sign, text in ((1, example.text), (-1, example.pair)):
            planned = plan(text)
            if not (positions := planned.text.positions("text", "unknown")):
                raise refuse("in_row", row=example.row, cause=refuse("nothing_to_remove"))
            items += [Item(planned, (position,), sign) for position in positions]
        return items

    def read(self, output: Output, items: Sequence[Item[Any]]) -> Sequence[Tensor]:
        positions = [item.positions[0] for item in items]
        logits = output.readout.logits(output.states, output.counted, output.texts, positions)
        ids = [item.plan.text.tokens[at].id for item, at in zip(items, positions, strict=True)]
        own = logits.float().log_softmax(-1)[list(range(len(ids))), ids]
        return (own * own.new_tensor([item.sign for item in items])).unbind()

    def case(self, example: Example, readings: Sequence[Tensor]) -> Case:
        lead = torch.stack(list(readings)).sum()
        is_right = bool(lead > TIE)
        chosen = "first" if is_right else "second"
        return Case(example.row, example.text, example.pair, "first", chosen, float(lead.abs().sigmoid()), is_right)

    def loss(self, example: Example, readings: Sequence[Tensor]) -> Tensor:
        return -logsigmoid(torch.stack(list(readings)).sum())

    def scores(self, cases: list[Case]) -> Scores:
        return {"accuracy": proportion(sum(bool(each.is_right) for each in cases), len(cases))}, {}

    def caveats(self, cases: list[Case], before: list[Case], language: str) -> list[str]:
        return [say("evaluation.minimal_pairs", language)]
