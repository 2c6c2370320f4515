"""ESM's tokenizer, for a protein as a database gives it: under a FASTA header, in lines, or in lower case."""

import re
from collections.abc import Sequence

from encoder.checkpoints.tokens.called import CalledTokenizer
from encoder.checkpoints.tokens.pieces import Piece
from encoder.errors import refuse

HEADER = re.compile(r"^[ \t]*>.*$", re.MULTILINE)
NOT_RESIDUES = re.compile(rf"{HEADER.pattern}|^[ \t]*\d+(?=\s)|\*(?=\s*\Z)", re.MULTILINE)
SPECIAL_OR_LETTERS = re.compile(r"(<\w+>)|[a-z]+")


def in_capitals(typed: str) -> str:
    return SPECIAL_OR_LETTERS.sub(lambda match: match[1] or match[0].upper(), typed)


def residues(typed: str) -> str:
    """The sequence in capitals. Spaces stand for its header, GenBank's line numbers and a translation's closing `*`.

    Each letter keeps its place, so a token's span points into what was typed.
    """
    headers = len(HEADER.findall(typed))
    if headers > 1:
        raise refuse("several_records", count=headers)
    sequence = NOT_RESIDUES.sub(lambda match: " " * len(match[0]), typed)
    if headers and not sequence.strip():
        raise refuse("only_a_header")
    return in_capitals(sequence)


class SequenceTokenizer(CalledTokenizer):
    """The library would read a header's capitals as amino acids, and a line in lower case as one unknown token."""

    def pieces(self, sentences: Sequence[str]) -> list[Piece]:
        return super().pieces([residues(sentence) for sentence in sentences])

    def find(self, word: str, before: str) -> int:
        """An amino acid is the same token wherever it stands."""
        return super().find(in_capitals(word), "")
