"""Tables for a spreadsheet program."""

import csv
import io
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")


def spreadsheet(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV in which text stays text. Its byte-order mark makes Excel read Chinese correctly."""
    buffer = io.StringIO()
    for row in rows:
        csv.writer(buffer).writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell for cell in row
        )
    return buffer.getvalue().encode("utf-8-sig")
