"""Rows grouped by the value in a column, or by their length."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from encoder.data.examples import Dataset, Example, written_list
from encoder.data.label_rules import as_number, spelt
from encoder.data.table import Column, find_column, is_blank
from encoder.errors import quote, refuse

LENGTH = "length"  # in tokens, unless the table has a column of this name
MOST_SLICES = 200
MOST_NUMBERS = 20  # a column with more is a measurement, and is cut into ranges
RANGES = 5


def column_of(dataset: Dataset, by: Column) -> str | None:
    """None stands for the length."""
    name = find_column(dataset.column_names, by)
    if name is None and str(by).strip().lower() != LENGTH:
        raise refuse("column", wanted=quote(by), columns=quote(", ".join([*dataset.column_names, LENGTH])))
    return name


def cells_of(dataset: Dataset, column: str, examples: Sequence[Example]) -> list[Any]:
    """One for each example. A column that would make too many slices is refused before anything runs."""
    cells = [dataset.others[column].get(each.index) for each in examples]
    if (count := len(grouped(dict(enumerate(cells))))) > MOST_SLICES:
        raise refuse("many_slices", column=quote(column), count=count, limit=MOST_SLICES)
    return cells


def grouped(cells: Mapping[int, Any], are_lengths: bool = False) -> dict[str, list[int]]:
    """Each slice's keys. Blank cells make the slice `""`, and a list puts its row in several."""
    blank = [key for key, cell in cells.items() if is_blank(cell) or cell == ()]
    filled = {key: cell for key, cell in cells.items() if not is_blank(cell) and cell != ()}
    numbers = {key: as_number(cell) for key, cell in filled.items()}
    are_many = len(set(numbers.values())) > (RANGES if are_lengths else MOST_NUMBERS)
    slices = in_ranges(numbers) if are_many and all(map(math.isfinite, numbers.values())) else by_name(filled)
    return slices | ({"": blank} if blank else {})


def by_name(cells: Mapping[int, Any]) -> dict[str, list[int]]:
    """Values that differ only in letter case are one slice, under its commonest spelling."""
    members: dict[str, list[int]] = {}
    spellings: dict[str, Counter[str]] = {}
    for key, cell in cells.items():
        values = cell if isinstance(cell, tuple) else written_list(cell) or (cell,)
        for folded, name in {spelt(each).casefold(): spelt(each) for each in values}.items():
            members.setdefault(folded, []).append(key)
            spellings.setdefault(folded, Counter())[name] += 1
    return {spellings[folded].most_common(1)[0][0]: keys for folded, keys in members.items()}


def in_ranges(numbers: Mapping[int, float]) -> dict[str, list[int]]:
    """With about as many rows in each."""
    ordered = sorted(numbers.values())
    tops = sorted({ordered[len(ordered) * part // RANGES - 1] for part in range(1, RANGES + 1)})
    members: list[list[int]] = [[] for _ in tops]
    for key, number in numbers.items():
        members[bisect_left(tops, number)].append(key)
    ends = [sorted({min(numbers[key] for key in keys), top}) for keys, top in zip(members, tops, strict=True)]
    return {"–".join(f"{end:.12g}" for end in both): keys for both, keys in zip(ends, members, strict=True)}
