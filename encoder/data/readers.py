"""A table's sentences, one at a time, for work that keeps none of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from encoder.data.examples import cell_of, counted, text_of, usual_columns
from encoder.data.table import TEXT_COLUMNS, Column, Table
from encoder.limits import Limits


@dataclass(frozen=True)
class Sentence:
    line: int
    text: str  # empty where a row has other cells, but no text
    words: tuple[str, ...] = ()  # these three come from a treebank only
    heads: tuple[int | None, ...] = ()  # each word's head, counted from 0; None for a root
    relations: tuple[str, ...] = ()


def sentences_in(table: Table, column: Column | None, limits: Limits) -> Iterator[Sentence]:
    if column is None or column == "" or not table.has_own_names:
        column = table.find(*TEXT_COLUMNS) or usual_columns(table).text or "text"
    name = (table.find(column) or str(column)) if table.has_loose_fields else table.require(column)
    for _, row, record in counted(table, limits):
        is_bare_text = record.keys() == {"text"}  # JSON Lines may mix strings with objects
        cell = cell_of(record, "text" if is_bare_text else name, row)
        if not table.has_own_names and "heads" in record:
            yield Sentence(row, text_of(cell, row), cell, record["heads"], tuple(map(str.lower, record["deprel"])))
        else:
            yield Sentence(row, text_of(cell, row))
