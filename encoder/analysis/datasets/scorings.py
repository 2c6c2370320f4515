"""How each kind of model is run on an example, and how its answer is judged."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

from encoder.analysis.attribution.gradients import only_token_edits
from encoder.analysis.attribution.occlusion import baseline_vector, removable, taking_out
from encoder.analysis.datasets import labels as table_labels
from encoder.analysis.datasets import scores
from encoder.analysis.datasets.entities import entities, is_iob1, marks_entities, spelt_as_predicted
from encoder.analysis.datasets.label_rules import Given, as_number, check_no_labels
from encoder.analysis.datasets.labels import Labelled
from encoder.analysis.datasets.results import Estimate, proportion
from encoder.analysis.datasets.setup import Setup
from encoder.data.examples import Dataset, Example
from encoder.errors import quote, refuse
from encoder.model.pooling import SIMILARITIES, pool
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Turn
from encoder.runs.plan import Plan
from encoder.tasks.output import BatchOutput

TIE = 1e-3  # two log likelihoods that are closer than this may differ by rounding alone
Scores = tuple[dict[str, Estimate], dict[str, Estimate]]  # the overall ones, the chief first; and F1 by label


@dataclass(frozen=True, slots=True)
class Case:
    """An example, and what the model made of it."""

    row: int  # as an editor or a spreadsheet numbers it
    text: str
    pair: str | None
    label: Any  # a name, a tuple with one for each word, or a number
    predicted: Any
    confidence: float | None = None  # the probability of the prediction
    is_right: bool | None = None  # None where the label is a number
    index: int = 0  # its position in the table, from 0


@dataclass(frozen=True)
class Item:
    """One row of a pass. An example may take several."""

    plan: Plan
    positions: tuple[int, ...] = ()  # where it is read
    sign: int = 1


@dataclass(frozen=True)
class Scoring(ABC):
    name: ClassVar[str]
    labels: tuple[str, ...] = ()

    @abstractmethod
    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        """The examples with their labels checked, and in the form that `case` and `loss` take."""

    def suited_to(self, labelled: Labelled) -> "Scoring":
        return self

    def items(self, setup: Setup, example: Example) -> list[Item]:
        return [Item(setup.plan(example.row, example.text, example.pair))]

    def edits(self, batch: Batch, items: Sequence[Item]) -> list[Edit]:
        return []

    @abstractmethod
    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
        """A reading for each row."""

    def embedding(self, output: BatchOutput) -> Tensor:
        """[row, d], for the map of the examples."""
        return pool(output.states, output.counted, "mean")

    @abstractmethod
    def case(self, example: Example, readings: Sequence[Tensor]) -> Case: ...

    @abstractmethod
    def loss(self, example: Example, readings: Sequence[Tensor]) -> Tensor: ...

    @abstractmethod
    def scores(self, cases: list[Case]) -> Scores: ...

    def errors(self, cases: list[Case]) -> list[float]:
        """The larger, the worse: first the confident errors, and last the confident successes."""
        return [(each.confidence or 0) * (-1 if each.is_right else 1) for each in cases]

    def label_pairs(self, case: Case) -> list[tuple[str, str]]:
        """Each (true, predicted) that the case adds to a confusion matrix."""
        return []


class OfTheWholeText(Scoring):
    """For a head that reads the pooled text."""

    def edits(self, batch: Batch, items: Sequence[Item]) -> list[Edit]:
        return only_token_edits(batch.plans[0], batch.plans[0].readout.only_token(0), batch.length)

    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
        return output.logits().float().unbind()

    def embedding(self, output: BatchOutput) -> Tensor:
        return output.readout.head_input(output.states, output.counted, [])


class Classification(OfTheWholeText):
    name = "labels"

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        return table_labels.in_the_models_spelling(dataset, self.labels, given)

    def case(self, example: Example, readings: Sequence[Tensor]) -> Case:
        confidence, index = readings[0].softmax(-1).max(-1)
        label = self.labels[index]
        return Case(
            example.row, example.text, example.pair, example.label, label, float(confidence), label == example.label
        )

    def loss(self, example: Example, readings: Sequence[Tensor]) -> Tensor:
        return -readings[0].log_softmax(-1)[self.labels.index(example.label)]

    def scores(self, cases: list[Case]) -> Scores:
        by_label, mean = scores.label_f1([[each.label] for each in cases], [[each.predicted] for each in cases])
        confidence, is_right = np.array([(each.confidence, each.is_right) for each in cases]).T
        overall = {"accuracy": proportion(int(is_right.sum()), len(cases)), "f1": mean}
        return overall | {"calibration_error": scores.calibration_error(confidence, is_right)}, by_label

    def label_pairs(self, case: Case) -> list[tuple[str, str]]:
        return [(case.label, case.predicted)]


def first_tokens(plan: Plan, words: Sequence[str]) -> tuple[int, ...]:
    """Where each word begins, in a text that is the words with a space between them."""
    spans = [(at, *plan.text.tokens[at].span) for at in plan.text.positions("text", "unknown", "mask")]
    found = []
    index = 0
    for start in accumulate((len(word) + 1 for word in words[:-1]), initial=0):
        # A piece that begins at the space before a word belongs to that word, even if it is only the space.
        while index < len(spans) - 1 and spans[index][1] < start - 1:
            index += 1
        found.append(spans[index][0] if spans else 0)
    return tuple(found)


@dataclass(frozen=True)
class Tagging(Scoring):
    """A word's label is that of its first piece."""

    name = "tags"
    is_iob1: bool = False  # of the table, whose `I-` may then stand for the model's `B-`

    @cached_property
    def marks_entities(self) -> bool:
        return marks_entities(self.labels)

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        if dataset.columns.pair is not None:
            raise refuse("tags_with_pair")
        return table_labels.in_the_models_spelling(dataset, self.labels, given, of_words=True)

    def suited_to(self, labelled: Labelled) -> Scoring:
        return replace(self, is_iob1=self.marks_entities and is_iob1(each.label for each in labelled.examples))

    def items(self, setup: Setup, example: Example) -> list[Item]:
        if setup.settings.truncate:
            raise refuse("tags_truncated")
        plan = setup.plan(example.row, example.text)
        return [Item(plan, first_tokens(plan, example.words))]

    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
        logits = output.readout.all_logits(output.states, output.counted).float()
        return [row[list(item.positions)] for row, item in zip(logits, items, strict=True)]

    def case(self, example: Example, readings: Sequence[Tensor]) -> Case:
        """Its confidence is that of its most confident wrong word, or else of its least confident one."""
        chances, indices = (each.tolist() for each in readings[0].softmax(-1).max(-1))
        tags = tuple(self.labels[index] for index in indices)
        true = spelt_as_predicted(example.label, tags) if self.is_iob1 else example.label
        wrong = [chance for chance, ours, theirs in zip(chances, tags, true, strict=True) if ours != theirs]
        is_right = entities(true) == entities(tags) if self.marks_entities else not wrong
        return Case(example.row, example.text, None, true, tags, min(chances) if is_right else max(wrong), is_right)

    def loss(self, example: Example, readings: Sequence[Tensor]) -> Tensor:
        true = self.case(example, readings).label
        indices = [self.labels.index(tag) if tag in self.labels else -1 for tag in true]
        return cross_entropy(readings[0], torch.tensor(indices), ignore_index=-1)

    def scores(self, cases: list[Case]) -> Scores:
        true, predicted = [each.label for each in cases], [each.predicted for each in cases]
        hits = [sum(ours == theirs for ours, theirs in self.label_pairs(each)) for each in cases]
        accuracy = scores.share_right(hits, list(map(len, true)))
        if self.marks_entities:
            by_type, together = scores.entity_f1(true, predicted)
            return {"entity_f1": together, "accuracy": accuracy}, by_type
        by_label, mean = scores.label_f1(true, predicted)
        return {"accuracy": accuracy, "f1": mean}, by_label

    def label_pairs(self, case: Case) -> list[tuple[str, str]]:
        return list(zip(case.label, case.predicted, strict=True))


class OfNumbers(Scoring):
    """The label is a number, on a scale that need not be the model's."""

    name = "numbers"

    @abstractmethod
    def number(self, readings: Sequence[Tensor]) -> Tensor: ...

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        found = table_labels.as_the_user_says(dataset, given)
        examples = []
        for example in found.examples:
            if not math.isfinite(number := as_number(example.label)):
                raise refuse("label_not_number", row=example.row, value=quote(example.label))
            examples.append(replace(example, label=number))
        if len({each.label for each in examples}) == 1:
            raise refuse("one_number", label=examples[0].label)
        return replace(found, examples=examples)

    def case(self, example: Example, readings: Sequence[Tensor]) -> Case:
        return Case(example.row, example.text, example.pair, example.label, float(self.number(readings)))

    def loss(self, example: Example, readings: Sequence[Tensor]) -> Tensor:
        """The number itself: the two scales may differ, so a head counts by how far it moves the number."""
        return self.number(readings)

    def scores(self, cases: list[Case]) -> Scores:
        return scores.correlations(*np.array([(each.label, each.predicted) for each in cases]).T), {}

    def errors(self, cases: list[Case]) -> list[float]:
        """How far apart the two are, each in its own standard deviations."""
        both = np.array([(each.label, each.predicted) for each in cases])
        true, predicted = ((both - both.mean(0)) / both.std(0).clip(min=1e-30)).T
        return np.abs(true - predicted).tolist()


class Regression(OfNumbers, OfTheWholeText):
    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
        has_activation = output.readout.checkpoint.sentences.activation
        return (output.readout.probabilities(output.logits()) if has_activation else output.logits().float()).unbind()

    def number(self, readings: Sequence[Tensor]) -> Tensor:
        return readings[0][0]


@dataclass(frozen=True)
class SimilarityOfPairs(OfNumbers):
    similarity: str = "cosine"

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        if dataset.columns.pair is None:
            raise refuse("needs_pairs")
        return super().labelled(dataset, given)

    def items(self, setup: Setup, example: Example) -> list[Item]:
        return [Item(setup.plan(example.row, text)) for text in (example.text, example.pair or "")]

    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
        return output.embedding().float().unbind()

    def number(self, readings: Sequence[Tensor]) -> Tensor:
        return SIMILARITIES[self.similarity](readings[0], readings[1])


class MinimalPairs(Scoring):
    """The first sentence should be the likelier. Each token is masked in turn, and the log probabilities are added."""

    name = "minimal_pairs"

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        if dataset.columns.pair is None:
            raise refuse("needs_minimal_pairs")
        check_no_labels(given)
        return Labelled(dataset, dataset.examples)

    def items(self, setup: Setup, example: Example) -> list[Item]:
        plans = {1: setup.plan(example.row, example.text), -1: setup.plan(example.row, example.pair or "")}
        if not all(map(removable, plans.values())):
            raise refuse("in_row", row=example.row, cause=refuse("nothing_to_remove"))
        return [Item(plan, (position,), sign) for sign, plan in plans.items() for position in removable(plan)]

    def edits(self, batch: Batch, items: Sequence[Item]) -> list[Edit]:
        mask = partial(taking_out, [item.positions for item in items], baseline_vector(items[0].plan, "mask"))
        return [Edit("embeddings.tokens", mask, Turn.INPUT)]

    def read(self, output: BatchOutput, items: Sequence[Item]) -> Sequence[Tensor]:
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
