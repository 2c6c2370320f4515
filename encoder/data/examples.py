"""A table's rows as texts, pairs and labels."""

import ast
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from encoder.data.opening import open_table
from encoder.data.packed import check_size
from encoder.data.table import (
    LABEL_COLUMNS,
    OTHER_TEXT_COLUMNS,
    PAIR_COLUMNS,
    TAG_COLUMNS,
    TEXT_COLUMNS,
    Column,
    Table,
    find_name,
    is_blank,
)
from encoder.errors import quote, refuse
from encoder.limits import LOCAL, Limits

PREVIEWED_CHARACTERS = 120
LIST_ITEM = re.compile(r"""(?<=[\[\s,])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+)""")


@dataclass(frozen=True)
class Columns:
    text: str | None = None
    pair: str | None = None
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    row: int
    text: str
    pair: str | None = None
    label: Any = None  # as the table has it; a tuple where each word has one
    words: tuple[str, ...] = ()  # where the table has split the text already
    index: int = 0  # its position among the table's rows, from 0
    heads: tuple[int | None, ...] = ()  # in a treebank, each word's head, counted from 0; None for a root
    relations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    name: str
    columns: Columns
    examples: list[Example]
    empty: int = 0  # rows that were skipped, as they have no text
    class_names: Sequence[str] = ()  # what the table says that its labels' numbers stand for
    sheet: str | None = None
    encoding: str | None = None
    others: dict[str, dict[int, Any]] = field(default_factory=dict)  # further columns: cells by an example's index
    column_names: Sequence[str] = ()  # all that the table has
    counts: dict[str, int] = field(default_factory=dict)  # what else was passed over, as a basis names it
    unread_columns: tuple[str, ...] = ()  # those with a usual name that another column won over


@dataclass(frozen=True)
class Preview:
    name: str
    columns: list[str]
    usual: Columns  # those that would be used if none were named
    rows: list[tuple[int, list[str]]]  # the first and the last few, each with its number
    count: int
    sheet: str | None = None


def usual_columns(table: Table) -> Columns:
    label = table.find(*LABEL_COLUMNS)
    if label == table.find(*TAG_COLUMNS) and label and (words := table.find(*OTHER_TEXT_COLUMNS)):
        return Columns(words, None, label)  # the tags are for these, even if the whole text is there too
    for first, second in PAIR_COLUMNS:
        if table.find(first) and table.find(second):
            return Columns(table.find(first), table.find(second), label)
    return Columns(table.find(*TEXT_COLUMNS, *OTHER_TEXT_COLUMNS), None, label)


def cell_of(record: Mapping[str, Any], column: str, row: int) -> Any:
    """None if it is blank. Records of JSON need not agree on their fields, or on how they are spelt."""
    if (key := column if column in record else find_name(record, column)) is None:
        raise refuse("field", line=row, wanted=quote(column), fields=quote(", ".join(map(str, record))))
    cell = record[key]
    cell = cell.tolist() if hasattr(cell, "tolist") else cell  # NumPy's arrays and numbers
    return None if is_blank(cell) else tuple(cell) if isinstance(cell, list) else cell


def written_list(cell: Any) -> tuple[Any, ...]:
    """Saved as CSV, a list becomes `['a', 'b']`, and an array `['a' 'b']`. Any other cell gives nothing."""
    if not isinstance(cell, str) or not re.fullmatch(r"\[[\s,]*\]", LIST_ITEM.sub("", cell.strip())):
        return ()
    try:
        return tuple(map(ast.literal_eval, LIST_ITEM.findall(cell)))
    except (ValueError, SyntaxError):
        return ()


def text_of(cell: Any, row: int) -> str:
    if isinstance(cell, tuple) and all(isinstance(word, str) for word in cell):
        return " ".join(cell)
    if not isinstance(cell, str | None):
        raise refuse("line_not_text", line=row, value=quote(cell))
    return (cell or "").strip()


def counted(table: Table, limits: Limits) -> Iterator[tuple[int, int, Mapping[str, Any]]]:
    """Each row that is not empty, with its position and its number."""
    size = 0
    rows = ((index, row, record) for index, (row, record) in enumerate(table.records()) if record)
    for count, (index, row, record) in enumerate(rows, 1):
        if count > limits.corpus_sentences:
            raise refuse("corpus_size", limit=limits.corpus_sentences)
        check_size(
            table.name, size := size + sum(len(cell) for cell in record.values() if isinstance(cell, str)), limits
        )
        yield index, row, record


def read_dataset(
    data: Any,
    text: Column | None,
    pair: Column | None,
    label: Column | None,
    limits: Limits = LOCAL,
    sheet: Column | None = None,
    encoding: str | None = None,
    others: Sequence[Column] = (),
) -> Dataset:
    """A column that is not named is the usual one, if there is one. A pair is looked for only if no text is named.

    Those of the `others` that the table has are read too.
    """
    table = open_table(data, [text, pair, label], limits, sheet, encoding)
    if not table.columns:
        raise refuse("corpus_empty", file=quote(table.name))
    usual = usual_columns(table)
    columns = Columns(
        table.require((usual.text or "text") if text is None else text),
        table.require(pair) if pair is not None else usual.pair if text is None else None,
        usual.label if label is None else table.require(label),
    )
    chosen = [column for column in vars(columns).values() if column is not None]
    if len(set(chosen)) < len(chosen):
        raise refuse("same_column", column=quote(max(chosen, key=chosen.count)))
    return examples_in(table, columns, limits, encoding, list(filter(None, map(table.find, others))))


def read_texts(data: Any, column: Column | None, limits: Limits, sheet: Column | None, encoding: str | None) -> Dataset:
    """For a study that reads one text from each row, and no label."""
    table = open_table(data, [column], limits, sheet, encoding)
    if column is None or column == "" or not table.has_own_names:
        column = table.find(*TEXT_COLUMNS) or usual_columns(table).text or "text"
    name = (table.find(column) or str(column)) if table.has_loose_fields else table.require(column)
    return examples_in(table, Columns(name), limits, encoding)


def examples_in(
    table: Table, columns: Columns, limits: Limits, encoding: str | None, further: Sequence[str] = ()
) -> Dataset:
    examples = []
    others: dict[str, dict[int, Any]] = {name: {} for name in further}
    empty = 0
    for index, row, record in counted(table, limits):
        is_bare_text = record.keys() == {"text"}  # JSON Lines may mix strings with objects
        cell = cell_of(record, "text" if is_bare_text else columns.text or "", row)
        has_label = columns.label is not None and find_name(record, columns.label) is not None
        its_label = cell_of(record, columns.label or "", row) if has_label else None
        if (tags := written_list(its_label)) and (words := written_list(cell)):
            cell, its_label = words, tags
        second = None if columns.pair is None else text_of(cell_of(record, columns.pair, row), row)
        if not (first := text_of(cell, row)) or second == "":
            empty += 1
            continue
        is_parsed = not table.has_own_names and "heads" in record
        tree = (record["heads"], tuple(map(str.lower, record["deprel"]))) if is_parsed else ()
        examples.append(Example(row, first, second, its_label, cell if isinstance(cell, tuple) else (), index, *tree))
        for name, cells in others.items():
            if name in record or find_name(record, name) is not None:
                cells[index] = cell_of(record, name, row)
    if not examples:
        raise refuse("corpus_empty", file=quote(table.name))
    class_names = table.class_names.get(columns.label or "", ())
    return Dataset(table.name, columns, examples, empty, class_names, table.sheet, encoding, others, table.columns)


def preview(
    data: Any,
    *,
    header: bool = True,
    first: int = 3,
    last: int = 2,
    sheet: Column | None = None,
    encoding: str | None = None,
    limits: Limits = LOCAL,
) -> Preview:
    """How a table is read. Its last rows are shown too, since a total or a note often stands there."""
    table = open_table(data, [] if header else [0], limits, sheet, encoding)
    top = []
    bottom: deque[tuple[int, int, Mapping[str, Any]]] = deque(maxlen=last)
    count = 0
    for count, each in enumerate(counted(table, limits), 1):
        top.append(each) if count <= first else bottom.append(each)
    rows = [(row, [shown(record.get(column)) for column in table.columns]) for _, row, record in [*top, *bottom]]
    return Preview(table.name, table.columns, usual_columns(table), rows, count, table.sheet)


def shown(cell: Any) -> str:
    text = "" if is_blank(cell) else " ".join(map(str, cell)) if isinstance(cell, list | tuple) else str(cell).strip()
    return text if len(text) <= PREVIEWED_CHARACTERS else f"{text[: PREVIEWED_CHARACTERS - 1]}…"
