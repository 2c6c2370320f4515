"""Filling a mask. The table decides how the model is judged: on plain sentences, cloze rows or pairs."""

from collections.abc import Sequence

from encoder.checkpoints.tokenizer import Encoded
from encoder.data.examples import Dataset, Example
from encoder.tasks.masked import Cloze, MaskedLoss, typed_masks
from encoder.tasks.readouts.minimal_pairs import MinimalPairs
from encoder.tasks.readouts.readout import Readout
from encoder.tasks.scoring import Scoring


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

    def scoring(self, dataset: Dataset | None = None) -> Scoring:
        if dataset and dataset.columns.pair is not None:
            return MinimalPairs() if dataset.columns.label is None else super().scoring(dataset)
        tokenizer = self.checkpoint.tokenizer
        if dataset and tokenizer.mask_token is None:
            raise self.cannot_evaluate()
        is_cloze = dataset is not None and self._is_cloze(dataset)
        return Cloze(tokenizer=tokenizer) if is_cloze else MaskedLoss(tokenizer=tokenizer)

    def _is_cloze(self, dataset: Dataset) -> bool:
        """Whether any labelled row has a mask. If every row has one, the label column has yet to be named."""

        def has_mask(example: Example) -> bool:
            return bool(typed_masks(example.text, self.checkpoint.tokenizer))

        labelled = (each for each in dataset.examples if not isinstance(each.label, tuple | None))
        return any(map(has_mask, labelled)) or all(map(has_mask, dataset.examples))
