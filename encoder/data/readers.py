"""Sentences from plain text, CSV or TSV, JSON Lines, or CoNLL-U, one at a time."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

import conllu
from conllu.exceptions import ParseException

from encoder.errors import quote, refuse
from encoder.limits import LOCAL, Limits
from encoder.storage import FilePath

USUAL_COLUMNS = ("text", "sentence", "文本", "句子")
HEADER_LINES = 30  # how far down a title and blank rows may push the header
Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class Sentence:
    line: int
    text: str
    words: tuple[str, ...] = ()  # these three come from a treebank only
    heads: tuple[int | None, ...] = ()  # each word's head, counted from 0; None for a root
    relations: tuple[str, ...] = ()


def read_sentences(path: Path, column: str | None = None, limits: Limits = LOCAL) -> Iterator[Sentence]:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise refuse("file_kind", file=quote(path.name), kinds=", ".join(FILE_ENDINGS))
    return (sentence for sentence in reader(numbered_lines(path, limits.line_characters), column) if sentence.text)


def numbered_lines(path: Path, longest: int = LOCAL.line_characters) -> Lines:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(longest), ""), 1):
                if len(line) == longest:
                    raise refuse("line_length", line=number, limit=longest)
                if "\0" in line:
                    raise refuse("encoding", file=quote(path.name))
                yield number, line
    except UnicodeDecodeError:
        raise refuse("encoding", file=quote(path.name)) from None
    except OSError as error:
        raise refuse("read", file=quote(path.name), cause=error.strerror) from error


def read_text(path: FilePath) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    return "".join(line for _, line in numbered_lines(Path(path)))


def plain_text(lines: Lines, column: str | None) -> Iterator[Sentence]:
    return (Sentence(number, line.strip()) for number, line in lines)


def find_column(names: list[str], column: str | None) -> int | None:
    if column in names:
        return names.index(column)
    folded = [name.strip().casefold() for name in names]
    wanted = [column.strip().casefold()] if column else USUAL_COLUMNS
    return next((folded.index(name) for name in wanted if name in folded), None)


def table(lines: Lines, column: str | None) -> Iterator[Sentence]:
    top = [line for _, line in islice(lines, HEADER_LINES)]
    above, delimiter, index, width = find_header(top, column)
    below = chain(top[above + 1 :], (line for _, line in lines))
    rows = csv.reader(
        map(requote, below) if delimiter == "\t" else below, delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = above + 2
    try:
        for row in rows:
            if any(cell.strip() for cell in row[width:]):
                raise refuse("cells_in_row", line=line, found=len(row), expected=width)
            if len(row) > index:
                yield Sentence(line, row[index].strip())
            elif any(cell.strip() for cell in row):
                raise refuse("cells_in_row", line=line, found=len(row), expected=width)
            line = above + 2 + rows.line_num
    except csv.Error as error:
        raise refuse("malformed", line=line, cause=error) from None


def requote(line: str) -> str:
    """Most TSV is never quoted, so in `"Hello," she said` the marks are part of the text."""
    if not re.search(r'(^|\t)"[^"\t]+"[^"\t\n]', line):
        return line
    return "\t".join('"{}"'.format(cell.replace('"', '""')) for cell in line.rstrip("\n").split("\t")) + "\n"


def find_header(top: list[str], column: str | None) -> tuple[int, str, int, int]:
    """The first row that names the column settles the separator too: (row, separator, column, columns)."""
    widest: list[str] = []
    for row, line in enumerate(top):
        # A tab comes first, so that in a file of one column a comma is only a comma.
        splits = {}
        for delimiter in "\t,;|":
            with suppress(csv.Error):
                splits[delimiter] = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        for delimiter, names in sorted(splits.items(), key=lambda split: -len(split[1])):
            if (index := find_column(names, column)) is not None:
                return row, delimiter, index, max(at for at, name in enumerate(names) if name.strip()) + 1
            if sum(map(bool, widest)) < min(2, sum(map(bool, names))):
                widest = names
    raise refuse("column", wanted=quote(column or "text"), columns=quote(", ".join(widest)))


def json_lines(lines: Lines, column: str | None) -> Iterator[Sentence]:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise refuse("malformed", line=number, cause=f"JSON: {getattr(error, 'msg', '')}") from None
        if isinstance(record, dict):
            index = find_column(list(record), column)
            if index is None:
                raise refuse("field", line=number, wanted=quote(column or "text"), fields=quote(", ".join(record)))
            record = list(record.values())[index]
        if not isinstance(record, str | None):
            raise refuse("line_not_text", line=number, value=quote(record))
        yield Sentence(number, (record or "").strip())


def treebank(lines: Lines, column: str | None) -> Iterator[Sentence]:
    for blank, block in groupby(lines, key=lambda numbered: not numbered[1].strip()):
        if not blank and (rows := [(number, line) for number, line in block if not line.lstrip().startswith("#")]):
            # An id such as 3-4 or 3.1 is a multiword range or an empty node, not a word.
            words = [
                (number, word) for number, line in rows if isinstance((word := parse_word(number, line))["id"], int)
            ]
            for position, (number, word) in enumerate(words, 1):
                if word["id"] != position or word["head"] not in range(len(words) + 1) or word["head"] == position:
                    raise refuse("treebank_word", line=number, expected=position, words=len(words))
            forms = tuple(word["form"] for _, word in words)
            heads = tuple(word["head"] - 1 if word["head"] else None for _, word in words)
            yield Sentence(
                rows[0][0], " ".join(forms), forms, heads, tuple(word["deprel"].lower() for _, word in words)
            )


def parse_word(number: int, line: str) -> conllu.Token:
    """A line at a time, so that a fault has a line number."""
    try:
        word = conllu.parse_token_and_metadata(line)[0]
    except (ParseException, ValueError, IndexError) as error:
        raise refuse("malformed", line=number, cause=quote(str(error))) from None
    if len(word) != 10 or word["id"] is None:
        raise refuse("cells_in_row", line=number, found=len(word), expected=10)
    return word


READERS: dict[str, Callable[[Lines, str | None], Iterator[Sentence]]] = {
    "": plain_text,
    ".txt": plain_text,
    ".md": plain_text,
    ".csv": table,
    ".tsv": table,
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".conllu": treebank,
}
FILE_ENDINGS = tuple(ending for ending in READERS if ending)
