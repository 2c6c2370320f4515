"""Several labels for one text: as a list of names or numbers, as a list of 0s and 1s, or as a column for each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from encoder.data import label_rules
from encoder.data.examples import Dataset, Example, written_list
from encoder.data.label_rules import Given, as_number, find, spelt
from encoder.data.labels import MOST_VALUES, Labelled, first_rows, translated
from encoder.errors import quote, refuse

SEPARATOR = re.compile(r"[,;|，；、]")
TICKS = {"yes": 1, "y": 1, "x": 1, "是": 1, "no": 0, "n": 0, "否": 0}


def label_columns(dataset: Dataset, labels: Sequence[str], given: Given) -> list[str]:
    """Those that are named as one of the model's labels, or that `labels=` leads to one."""
    said = {name: find(name, list(given)) for name in dataset.others}
    return [name for name, key in said.items() if (given[key] is not None if key else find(name, labels))]


def has_every_label(columns: Sequence[str], labels: Sequence[str]) -> bool:
    return all(find(label, columns) for label in labels)


def with_label_columns(dataset: Dataset, labels: Sequence[str], is_chosen: bool) -> Dataset:
    """A column for each label wins over one with a usual name, such as `score`. One label's may be chosen alone."""
    column = dataset.columns.label
    without_label = replace(dataset, columns=replace(dataset.columns, label=None))
    if not is_chosen:
        return without_label if has_every_label(dataset.column_names, labels) else dataset
    if column and find(column, labels):
        others = {name: cells for name, cells in dataset.others.items() if name == column or not find(name, labels)}
        return replace(without_label, others=others)
    return dataset


def matched_sets(dataset: Dataset, labels: Sequence[str], given: Given) -> Labelled:
    """With the reading of its labels, which may hold a question. Each example has a tuple of the table's values."""
    columns = label_columns(dataset, labels, given) if dataset.columns.label is None else []
    if columns:
        examples = [replace(each, label=ticked(dataset, each, columns)) for each in dataset.examples]
    elif dataset.columns.label is None:
        raise refuse("no_label_sets", file=quote(dataset.name), labels=label_rules.listed(labels))
    else:
        examples = [replace(each, label=values_in(each.label, labels, each.row)) for each in dataset.examples]
        if all(len(each.label) == len(labels) and set(each.label) <= {"0", "1"} for each in examples):
            examples = [replace(each, label=places_of_ones(each.label)) for each in examples]
    rows = dict.fromkeys(columns, examples[0].row) | first_rows(examples)
    if not any(each.label for each in examples):
        raise refuse("no_labels", file=quote(dataset.name), column=quote(dataset.columns.label or ", ".join(columns)))
    if len(rows) > max(MOST_VALUES, len(labels)):
        raise refuse("many_values", count=len(rows), column=quote(dataset.columns.label))
    reading = label_rules.match(rows, labels, dataset.class_names, given)
    return Labelled(dataset, examples, reading=reading, with_none=sum(not each.label for each in examples))


def with_label_sets(dataset: Dataset, labels: Sequence[str], given: Given) -> Labelled:
    """Each label becomes a tuple of the model's labels, in the model's order."""
    found = matched_sets(dataset, labels, given)
    assert found.reading
    if found.reading.question:
        raise found.reading.question
    found = translated(found, found.reading.mapping)
    examples = [replace(each, label=tuple(sorted(set(each.label), key=labels.index))) for each in found.examples]
    return replace(found, examples=examples)


def ticked(dataset: Dataset, example: Example, columns: Sequence[str]) -> tuple[str, ...]:
    cells = {name: dataset.others[name].get(example.index) for name in columns}
    numbers = {name: TICKS.get(str(cell).strip().lower(), as_number(cell or 0)) for name, cell in cells.items()}
    for name, number in numbers.items():
        if number not in (0, 1):
            raise refuse("not_tick", row=example.row, column=quote(name), value=quote(cells[name]))
    return tuple(name for name, number in numbers.items() if number)


def values_in(cell: Any, labels: Sequence[str], row: int) -> tuple[str, ...]:
    if isinstance(cell, str) and not find(cell, labels):  # a label's own name may hold a comma
        inside = cell.strip().removeprefix("[").removesuffix("]")
        are_numbers = re.fullmatch(r"[\d.\s,]*", inside)
        numbers = [each.removesuffix(".") for each in inside.replace(",", " ").split()]  # NumPy writes `[0. 1.]`
        cell = numbers if are_numbers else written_list(cell) or SEPARATOR.split(inside)
    values = cell if isinstance(cell, list | tuple) else [] if cell is None else [cell]
    if not all(isinstance(each, str | int | float) for each in values):
        raise refuse("not_label", row=row, value=quote(cell))
    return tuple(filter(None, (spelt(int(each) if isinstance(each, bool) else each) for each in values)))


def places_of_ones(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(place) for place, value in enumerate(values) if value == "1")
