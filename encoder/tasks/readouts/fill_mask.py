"""Filling a mask, scored on minimal pairs of a good and a bad sentence."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from encoder.checkpoints.tokenizer import Encoded
from encoder.data.examples import Dataset, Example
from encoder.data.label_rules import Given, check_no_labels
from encoder.data.labels import Labelled
from encoder.errors import refuse
from encoder.tasks.estimates import proportion
from encoder.tasks.readouts.readout import Readout
from encoder.tasks.scoring import Case, Item, Output, Planned, Scores, Scoring

TIE = 1e-3  # two log likelihoods that are closer than this may differ by rounding alone


class FillMask(Readout):
    """Which token belongs at each mask?"""

    task = "fill-mask"

    def predicted_positions(self, text: Encoded) -> Sequence[int | None]:
        return text.positions("mask")

    def usual_position(self, text: Encoded) -> int:
        return next(iter(text.positions("mask")), 0)

    def predicts(self, text: Encoded, position: int | None = None) -> bool:
        return position is not None or bool(text.positions("mask"))

    def label(self, index: int, text: Encoded) -> str:
        return self.checkpoint.tokenizer.name(index)

    def index(self, name: str, text: Encoded, position: int) -> int:
        return self.checkpoint.tokenizer.find(name, text.text_before(position))

    def scoring(self, has_labelled_pairs: bool) -> Scoring:
        return super().scoring(has_labelled_pairs) if has_labelled_pairs else MinimalPairs()


class MinimalPairs(Scoring):
    """The first sentence should be the likelier. Each token is masked in turn, and the log probabilities are added."""

    name = "minimal_pairs"
    masks_positions = True
    needs_pair = True
    needs_labels = False

    def check_columns(self, dataset: Dataset) -> None:
        if dataset.columns.pair is None:
            raise refuse("needs_minimal_pairs")

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        self.check_columns(dataset)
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
