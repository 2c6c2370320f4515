"""How a model is run on a labelled example, and how its answer is judged. Each task's own is beside its readout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.data import labels as table_labels
from encoder.data.examples import Dataset, Example
from encoder.data.label_rules import Given, as_number
from encoder.data.labels import Labelled
from encoder.errors import quote, refuse
from encoder.model.pooling import SIMILARITIES, pool
from encoder.tasks import scores
from encoder.tasks.estimates import Estimate

if TYPE_CHECKING:
    from encoder.tasks.output import BatchOutput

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


class HasTokens(Protocol):
    @property
    def text(self) -> Encoded: ...


Planned = TypeVar("Planned", bound=HasTokens)  # a text that is ready to run


@dataclass(frozen=True)
class Item(Generic[Planned]):
    """One row of a pass. An example may take several."""

    plan: Planned
    positions: tuple[int, ...] = ()  # where it is read
    sign: int = 1


@dataclass(frozen=True)
class Scoring(ABC):
    name: ClassVar[str]  # two models can be compared if their scorings have the same name
    labels_words: ClassVar[bool] = False
    reads_whole_text: ClassVar[bool] = False  # through the head, with any pair as one input
    masks_positions: ClassVar[bool] = False  # each item's tokens are masked where it is read
    labels: tuple[str, ...] = ()

    @abstractmethod
    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        """The examples with their labels checked, and in the form that `case` and `loss` take."""

    def suited_to(self, labelled: Labelled) -> "Scoring":
        return self

    def items(self, example: Example, plan: Callable[..., Planned]) -> list[Item[Planned]]:
        """`plan(text, pair)` tokenises one input."""
        return [Item(plan(example.text, example.pair))]

    @abstractmethod
    def read(self, output: "BatchOutput", items: Sequence[Item[Any]]) -> Sequence[Tensor]:
        """A reading for each row."""

    def embedding(self, output: "BatchOutput") -> Tensor:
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


@dataclass(frozen=True)
class SimilarityOfPairs(OfNumbers):
    similarity: str = "cosine"

    def labelled(self, dataset: Dataset, given: Given) -> Labelled:
        if dataset.columns.pair is None:
            raise refuse("needs_pairs")
        return super().labelled(dataset, given)

    def items(self, example: Example, plan: Callable[..., Planned]) -> list[Item[Planned]]:
        return [Item(plan(text)) for text in (example.text, example.pair or "")]

    def read(self, output: "BatchOutput", items: Sequence[Item[Any]]) -> Sequence[Tensor]:
        return output.embedding().float().unbind()

    def number(self, readings: Sequence[Tensor]) -> Tensor:
        return SIMILARITIES[self.similarity](readings[0], readings[1])
