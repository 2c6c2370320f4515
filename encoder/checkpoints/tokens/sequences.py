"""ESM's tokenizer, for a protein as a database gives it: under a FASTA header, in lines, or in lower case."""

import re

from encoder.checkpoints.tokens.called import CalledTokenizer
from encoder.errors import refuse

HEADER = re.compile(r"^[ \t]*>.*$", re.MULTILINE)
SPECIAL_OR_LETTERS = re.compile(r"(<\w+>)|[a-z]+")
LINE_NUMBER_OR_STOP = re.compile(r"^[ \t]*\d+(?=\s)|\*\s*\Z", re.MULTILINE)


def residues(typed: str) -> str:
    """The sequence in capitals, without its header, GenBank's line numbers or a translation's closing `*`."""
    sequence, headers = HEADER.subn("", typed)
    if headers > 1:
        raise refuse("several_records", count=headers)
    sequence = LINE_NUMBER_OR_STOP.sub("", sequence).strip()
    if headers and not sequence:
        raise refuse("only_a_header")
    return SPECIAL_OR_LETTERS.sub(lambda match: match[1] or match[0].upper(), sequence)


class SequenceTokenizer(CalledTokenizer):
    """The library would read a header's capitals as amino acids, and a line in lower case as one unknown token."""

    def tidied(self, sentence: str) -> str:
        return residues(super().tidied(sentence))
