"""What a pass gives, and the ways in which a metric can read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import refuse
from encoder.model.modes import methods_in_usual_modes
from encoder.tasks.readouts import Readout, Target

Wanted = str | int | Target  # a word or a label, an index into the logits, or one of those already looked up


@methods_in_usual_modes
@dataclass(frozen=True, eq=False)
class BatchOutput:
    """Without a `position`, each row is read where its task usually reads: at the first mask, say."""

    states: Tensor  # [row, token, d], after any final norm
    counted: Tensor  # booleans [row, token]: the tokens that pooling takes in
    texts: Sequence[Encoded]
    readout: Readout
    _logits: dict[tuple[int, ...], Tensor] = field(default_factory=dict, repr=False)  # by the rows' positions

    def embedding(self) -> Tensor:
        """[row, d], pooled as the checkpoint pools."""
        self.readout.check_lengths(self.texts)
        return self.readout.embedding(self.states, self.counted)

    def similarity(self, embedding: Tensor) -> Tensor:
        """[row]: of each row's embedding to this one, by the model's own measure."""
        return self.readout.similarity(self.embedding(), embedding)

    def logits(self, position: int | None = None) -> Tensor:
        """[row, label], [row, vocab] for a fill-mask model, or [row, span] for one that answers questions."""
        positions = self._positions(position)
        if positions not in self._logits:
            self._logits[positions] = self.readout.logits(self.states, self.counted, self.texts, positions)
        return self._logits[positions].clone()

    def logits_of(self, targets: Sequence[Wanted], position: int | None = None) -> Tensor:
        """[row, target]. Those already looked up need only their own rows of the head."""
        indices = [target.index for target in targets if isinstance(target, Target)]
        if len(indices) < len(targets):
            return torch.stack([self.pick(self.logits(position), target, position) for target in targets], dim=1)
        return self.readout.logits(self.states, self.counted, self.texts, self._positions(position), indices)

    def probabilities(self, position: int | None = None) -> Tensor:
        self._check_has_probabilities()
        return self.readout.probabilities(self.logits(position))

    def log_probabilities(self, position: int | None = None) -> Tensor:
        self._check_has_probabilities()
        return self.readout.log_probabilities(self.logits(position))

    def pick(self, values: Tensor, target: Wanted, position: int | None = None) -> Tensor:
        """[row]: the target's entry in each row of logits or probabilities."""
        if isinstance(target, Target):
            return values[:, target.index]
        indices = [self.readout.target(target, text, position).index for text in self.texts]
        return values[list(range(len(values))), indices]

    def target(self, wanted: Wanted | None = None, position: int | None = None) -> Target:
        """Looked up for the first row. None stands for that row's own answer."""
        if isinstance(wanted, Target):
            return wanted
        if wanted is None:
            wanted = int(self.logits(position)[0].argmax())
        return self.readout.target(wanted, self.texts[0], position)

    def _positions(self, position: int | None) -> tuple[int, ...]:
        return tuple(self.readout.required_position(text, position) for text in self.texts)

    def _check_has_probabilities(self) -> None:
        if not self.readout.has_probabilities:
            raise refuse("no_probabilities", model=self.readout.checkpoint.name)
