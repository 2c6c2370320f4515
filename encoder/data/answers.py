"""The accepted answers to a question, as SQuAD's JSON, Hugging Face's tables and spreadsheets hold them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from encoder.data.examples import LIST_ITEM, Dataset, written_list
from encoder.data.label_rules import spelt
from encoder.data.labels import Labelled
from encoder.errors import quote, refuse

# Saved as CSV, Hugging Face's cell reads `{'text': ['Oslo'], ...}` or `{'text': array(['Oslo'], dtype=object), ...}`.
WRITTEN_TEXTS = re.compile(rf"""\{{.*?['"]text['"]:\s*(?:array\()?(\[(?:[\s,]|{LIST_ITEM.pattern})*\])""", re.DOTALL)


def with_answers(dataset: Dataset) -> Labelled:
    """Each label becomes a tuple of texts. It is empty where the passage holds no answer, as a blank cell says."""
    if dataset.columns.label is None:
        raise refuse("no_label_column", file=quote(dataset.name))
    examples = [replace(each, label=answers_in(each.label, each.row)) for each in dataset.examples]
    if not any(each.label for each in examples):
        raise refuse("no_labels", file=quote(dataset.name), column=quote(dataset.columns.label))
    return Labelled(dataset, examples, with_none=sum(not each.label for each in examples))


def answers_in(cell: Any, row: int) -> tuple[str, ...]:
    if isinstance(cell, Mapping) and "text" in cell:
        return answers_in(cell["text"], row)
    if isinstance(cell, str) and (written := WRITTEN_TEXTS.match(cell.strip())):
        cell = written[1]
    if isinstance(cell, str) and (written_list(cell) or cell.strip() == "[]"):
        cell = written_list(cell)
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return tuple(dict.fromkeys(answer for each in cell for answer in answers_in(each, row)))
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | None):
        raise refuse("not_answer", row=row, value=quote(cell))
    return (text,) if cell is not None and (text := spelt(cell)) else ()
