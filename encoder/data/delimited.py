"""CSV and TSV, which the `csv` module reads. What is left to us is the separator, and whether quotes mean anything."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from encoder.data.lines import FENCE, TextFile
from encoder.data.table import HEADER_ROWS, Column, Grid, Table, find_header, from_grid, names_the_text, width_of
from encoder.errors import InputError, refuse

SEPARATORS = "\t,;|"  # a tab comes first, so that in a file of one column a comma is only a comma


def delimited(file: TextFile, wanted: Sequence[Column], separators: str = SEPARATORS) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), file.longest))  # a long cell is only a text that is too long
    separator = max(separators, key=partial(fit_of, file, wanted))
    is_quoted = separator != "\t" or has_quoted_cells(file)
    return from_grid(file.path.name, partial(rows, file, separator, is_quoted), wanted)


def rows(file: TextFile, separator: str, is_quoted: bool, strict: bool = True) -> Grid:
    """Each with the number of its first line."""
    lines = (line for _, line in file.lines())
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and cells[0].strip() and not FENCE.fullmatch(cells[0])):
                yield line, cells if is_quoted else list(map(unquoted, cells))
            line = reader.line_num + 1
    except csv.Error:
        raise refuse("stray_quote", line=line) from None


def unquoted(cell: str) -> str:
    """In a file that is otherwise unquoted, such as one that was added to by hand."""
    with suppress(csv.Error):
        return next(csv.reader([cell], delimiter="\t", strict=True))[0] if cell.startswith('"') else cell
    return cell


def fit_of(file: TextFile, wanted: Sequence[Column], separator: str) -> tuple[int, ...]:
    """Best is a separator under which a header names the text's column, and then one that splits most rows alike."""
    top = [
        row for row in islice(rows(file, separator, separator != "\t", strict=False), HEADER_ROWS) if width_of(row[1])
    ]
    if not top:
        return 0, 0
    line, header = find_header(top, wanted)
    if names_the_text(header, wanted):
        return 1, width_of(header) > 1, -line, width_of(header)
    widths = Counter(width_of(cells) for _, cells in top)
    alike = max((count for width, count in widths.items() if width > 1), default=0)
    return 0, alike if 2 * alike >= len(top) else 0


def has_quoted_cells(file: TextFile) -> bool:
    """Most TSV in this field never quotes. There a text may begin with a quotation mark that a later row closes.

    So quotes count only if all of them are in order, and they join no lines that are each a whole row already.
    """
    try:
        quoted = Counter(len(cells) for _, cells in rows(file, "\t", is_quoted=True))
    except InputError:
        return False
    plain = Counter(len(cells) for _, cells in rows(file, "\t", is_quoted=False))
    joins_whole_rows = plain.total() > quoted.total() and set(plain - quoted) == {max(plain)} != {1}
    return not (joins_whole_rows and max(plain) == max(quoted))
