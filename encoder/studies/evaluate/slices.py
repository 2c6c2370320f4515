"""Rows grouped by the value in a column, or by their length."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from encoder.data.cells import as_written, written_list
from encoder.data.examples import Dataset, Example
from encoder.data.label_rules import as_number
from encoder.data.table import Column, find_column, is_blank
from encoder.errors import quote, refuse

LENGTH = "length"  # in tokens, unless the table has a column of this name
MOST_SLICES = 200
MOST_NUMBERS = 20  # a column with more is a measurement, and is cut into ranges
RANGES = 5
DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?")  # three digits might be thousands


def column_of(dataset: Dataset, by: Column) -> str | None:
    """None stands for the length."""
    name = find_column(dataset.column_names, by)
    if name is None and str(by).strip().lower() != LENGTH:
        raise refuse("column", wanted=quote(by), columns=quote(", ".join(dataset.column_names)))
    return name


def cells_of(dataset: Dataset, column: str, examples: Sequence[Example]) -> list[Any]:
    """One for each example. A column that would make too many slices is refused before anything runs."""
    cells = [dataset.others[column].get(each.index) for each in examples]
    if (count := len(grouped(dict(enumerate(cells))))) > MOST_SLICES:
        raise refuse("many_slices", column=quote(column), count=count, limit=MOST_SLICES)
    return cells


def grouped(cells: Mapping[int, Any], are_lengths: bool = False) -> dict[str, list[int]]:
    """Each slice's keys. Blank cells make the slice `""`, and a list puts its row in several."""
    filled = {key: cell for key, cell in cells.items() if not is_blank(cell) and cell not in ((), "[]")}
    blank = [key for key in cells if key not in filled]
    places = {key: place_on_a_scale(cell) for key, cell in filled.items()}
    are_many = len(set(places.values())) > (RANGES if are_lengths else MOST_NUMBERS)
    is_one_scale = set(map(type, places.values())) in ({float}, {str})
    slices = in_ranges(places) if are_many and is_one_scale else by_name(filled)
    return slices | ({"": blank} if blank else {})


def place_on_a_scale(cell: Any) -> float | str | None:
    """A number, perhaps with a decimal comma; a date with its year first, which sorts as text; or None."""
    text = str(cell).strip()
    if date := DATE.match(text):
        return date[0]
    number = as_number(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else cell)
    return number if math.isfinite(number) else None


def by_name(cells: Mapping[int, Any]) -> dict[str, list[int]]:
    """Values that differ only in letter case are one slice, under its commonest spelling."""
    members: dict[str, list[int]] = {}
    spellings: dict[str, Counter[str]] = {}
    for key, cell in cells.items():
        values = written_list(cell) or (cell,)
        for folded, name in {as_written(each).casefold(): as_written(each) for each in values}.items():
            members.setdefault(folded, []).append(key)
            spellings.setdefault(folded, Counter())[name] += 1
    return {spellings[folded].most_common(1)[0][0]: keys for folded, keys in members.items()}


def in_ranges(numbers: Mapping[int, Any]) -> dict[str, list[int]]:
    """Ranges of numbers, with about as many rows in each."""
    ordered = sorted(numbers.values())
    tops = sorted({ordered[len(ordered) * part // RANGES - 1] for part in range(1, RANGES + 1)})
    members: list[list[int]] = [[] for _ in tops]
    for key, number in numbers.items():
        members[bisect_left(tops, number)].append(key)
    ends = [sorted({min(numbers[key] for key in keys), top}) for keys, top in zip(members, tops, strict=True)]
    return {
        "–".join(end if isinstance(end, str) else f"{end:.12g}" for end in both): keys
        for both, keys in zip(ends, members, strict=True)
    }
