"""A tokenizer's raw output, before it is labelled for a reader."""

from dataclasses import dataclass
from typing import NamedTuple


class Piece(NamedTuple):
    id: int
    name: str  # as the vocabulary writes it
    sentence: int | None = None  # None for what the tokenizer adds, such as `[CLS]`
    segment: int = 0
    word: int | None = None  # in its sentence
    span: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Split:
    pieces: list[Piece]
    sentences: list[str]  # spans point into these
    truncated: int = 0
    cut_text: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def ids(self) -> list[int]:
        return [piece.id for piece in self.pieces]

    def positions_in(self, sentence: int) -> list[int]:
        return [position for position, piece in enumerate(self.pieces) if piece.sentence == sentence]
