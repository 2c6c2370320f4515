"""Tables for a spreadsheet program."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet that splits at semicolons or tabs ignores our quotes, so a cell may begin after one, or on a new line.
FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@＝＋－＠])|^(?=[\t\r])')


def spreadsheet(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV in which text stays text. Its byte-order mark makes Excel read Chinese correctly.

    What UTF-8 cannot hold, such as half an emoji or a byte of a Latin-1 file name, is written as its escape.
    """
    buffer = io.StringIO()
    for row in rows:
        cells = [FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row]
        could_split = any(isinstance(cell, str) and (";" in cell or "\t" in cell) for cell in cells)
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC if could_split else csv.QUOTE_MINIMAL).writerow(cells)
    return buffer.getvalue().encode("utf-8-sig", errors="backslashreplace")
