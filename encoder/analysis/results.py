"""What every study's result shares: its basis, and the exports, all of which print that basis."""

import json
import math
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from torch import Tensor

from encoder.data.spreadsheet import spreadsheet
from encoder.errors import quote, refuse
from encoder.model.modes import methods_in_usual_modes
from encoder.runs.basis import Basis
from encoder.storage import FileDestination, FilePath

BASIS_COLUMN = "settings"
Rows = list[dict[str, Any]]
Self = TypeVar("Self", bound="Result")
Value = TypeVar("Value")
REPORT_MARK = '<meta name="generator" content="Encoder Explorer">'


@dataclass(frozen=True)
class Attachment(Generic[Value]):
    """Something large that a result can use but does not need, such as its model. A pickled result comes without it."""

    value: Value | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Attachment, ()


@dataclass(frozen=True, eq=False)
class Result(ABC):
    basis: Basis = field(kw_only=True, repr=False, compare=False)
    table_name: ClassVar[str] = "rows"  # in the JSON

    def __init_subclass__(cls) -> None:
        methods_in_usual_modes(cls, with_properties=True)  # a result may go on computing after its study has ended

    @abstractmethod
    def table(self) -> Rows: ...

    def summary(self) -> dict[str, Any]:
        """The numbers that are about the whole result, and so have no row in `table`."""
        return {}

    def caveats(self, language: str = "en") -> list[str]:
        """What a reader should know before trusting the numbers."""
        return self.basis.caveats(language)

    def notes(self, language: str = "en") -> list[str]:
        return [*self.caveats(language), self.basis.describe(language)]

    @property
    def settings(self) -> dict[str, Any]:
        return self.basis.to_json()

    def marked(self: Self, complete: bool) -> Self:
        """`Progress` calls this, so a study cannot forget to say that it was stopped."""
        result = copy(self)
        object.__setattr__(result, "basis", replace(self.basis, complete=complete))
        return result

    def report(self, language: str = "en") -> str:
        """The notes, the summary and the table, as text."""
        blocks = ["\n".join(self.notes(language))]
        for name, value in (self.summary() | {self.table_name: self.table()}).items():
            is_table = isinstance(value, list) and value and isinstance(value[0], dict)
            lines = ["\t".join(map(as_text, row)) for row in with_header(value)] if is_table else []
            blocks.append("\n".join([f"{name}:", *lines]) if is_table else f"{name}: {as_text(value)}")
        return "\n".join(blocks)

    def to_json(self) -> dict[str, Any]:
        return self.summary() | {self.table_name: self.table(), "settings": self.settings, "notes": self.notes()}

    def to_csv(self, rows: Rows | None = None) -> bytes:
        """`table()`, or these rows, with the basis as JSON in the last column of the first row."""
        first, *rest = (self.table() if rows is None else rows) or [{}]
        basis = json.dumps(self.settings | {"notes": self.notes()}, ensure_ascii=False)
        return spreadsheet(with_header([first | {BASIS_COLUMN: basis}, *(row | {BASIS_COLUMN: ""} for row in rest)]))

    def save_csv(self, path: FilePath) -> None:
        destination(path).save(self.to_csv())

    def write_html(self, path: FilePath, *more: "Result", language: str = "en") -> None:
        """One page that works offline, with this result and any more."""
        report_destination(path).check()
        page = import_module("encoder.views").dataset_report(self, *more, language=language)  # Plotly loads only now
        report_destination(path).save(page.encode(errors="replace"))


def with_header(rows: Rows) -> list[list[Any]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} {as_text(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return f"{round(value, 4) or 0:.4f}" if isinstance(value, float) else "" if value is None else str(value)


def cells(matrix: Tensor, rows: str, columns: str, name: str) -> Rows:
    """A row for each cell. A stopped study leaves NaN in those that it did not reach, and they have none."""
    return [
        {rows: row, columns: column, name: value}
        for row, values in enumerate(matrix.tolist())
        for column, value in enumerate(values)
        if not math.isnan(value)
    ]


def destination(path: FilePath) -> FileDestination:
    if str(path).lower().endswith((".xlsx", ".parquet", ".json")):
        raise refuse("csv_ending", path=quote(str(path)))
    return FileDestination(path, "results", is_table_of_results)


def report_destination(path: FilePath) -> FileDestination:
    def is_report(file: Path) -> bool:
        with file.open("rb") as opened:
            return REPORT_MARK.encode() in opened.read(1_000)

    return FileDestination(path, "report", is_report)


def is_table_of_results(path: Path) -> bool:
    """Only such a file may be replaced. One to which the user has added a column is theirs."""
    with path.open("rb") as file:
        header, first_row = file.readline(1_000), file.read(1_000_000)
    if header.endswith(b",punctuation,cluster\r\n"):  # a corpus's table, as saved before it had a basis
        return True
    return header.endswith(f",{BASIS_COLUMN}\r\n".encode()) and b'"{""model"": ' in first_row
