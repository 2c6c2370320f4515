"""Tables for a spreadsheet program."""

import csv
import io
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")


def spreadsheet(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV in which text stays text. Its byte-order mark makes Excel read Chinese correctly."""
    buffer = io.StringIO()
    for row in rows:
        cells = [f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell for cell in row]
        # Where a spreadsheet splits at semicolons, what follows one would be a cell of its own.
        could_split = any(isinstance(cell, str) and (";" in cell or "\t" in cell) for cell in cells)
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC if could_split else csv.QUOTE_MINIMAL).writerow(cells)
    return buffer.getvalue().encode("utf-8-sig")
