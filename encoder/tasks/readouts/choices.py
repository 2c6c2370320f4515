"""The tasks whose answer is one of a fixed list: a token of the vocabulary, or a label."""

from collections.abc import Sequence

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.model.pooling import pool
from encoder.tasks.readouts.readout import Readout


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


class Tagger(Readout):
    """Which label does each token have?"""

    task = "tagger"

    def predicted_positions(self, text: Encoded) -> Sequence[int | None]:
        return text.positions("text", "unknown", "mask")

    def usual_position(self, text: Encoded) -> int:
        return next(iter(text.positions("text", "unknown")), 0)


class Classifier(Readout):
    """Which label does the whole text have? The head reads the pooled output, whatever position is named."""

    task = "classifier"

    def predicted_positions(self, text: Encoded) -> Sequence[int | None]:
        return [None]

    def only_token(self, position: int) -> int | None:
        return 0 if self.checkpoint.head_pooling == "first" else None

    def head_input(self, states: Tensor, counted: Tensor, positions: Sequence[int]) -> Tensor:
        return pool(states, counted, self.checkpoint.head_pooling)

    def all_logits(self, states: Tensor, counted: Tensor) -> Tensor:
        """[row, label]."""
        return self.head(self.head_input(states, counted, []))


class Reranker(Classifier):
    """One output, by which texts are ranked. Its sigmoid is mostly too near 0 or 1 to tell two of them apart."""

    is_score = True


class Regression(Classifier):
    """The outputs are the quantities themselves, so nothing turns them into probabilities."""

    is_score = True
    has_probabilities = False

    def probabilities(self, logits: Tensor) -> Tensor:
        return super().probabilities(logits) if self.checkpoint.sentences.activation else logits.to(torch.float32)
