"""What the results of a dataset's analyses share: how they are exported, and an estimate with its interval."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from encoder.analysis.datasets.labels import reading_notes
from encoder.catalogue import say
from encoder.data.spreadsheet import spreadsheet
from encoder.errors import quote, refuse
from encoder.progress import Progress, Steps
from encoder.storage import FileDestination, FilePath

RESAMPLES = 1_000
WEIGHTS_AT_ONCE = 200_000
Z = 1.959964  # for 95%
LAST_COLUMN = "settings"
Study = TypeVar("Study", bound=Callable[..., Steps[Any]])


@dataclass(frozen=True)
class Estimate:
    """With its 95% confidence interval."""

    value: float
    low: float
    high: float

    def describe(self, language: str = "en") -> str:
        return f"{self.value:.3f} ({say('evaluate.interval', language, low=self.low, high=self.high)})"

    def __str__(self) -> str:
        return self.describe()


def proportion(hits: float, count: float) -> Estimate:
    """Wilson's interval, which stays honest when nearly all are right."""
    share = hits / count
    middle = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    reach = Z / (1 + Z**2 / count) * (share * (1 - share) / count + Z**2 / (4 * count**2)) ** 0.5
    return Estimate(share, max(0.0, middle - reach), min(1.0, middle + reach))


def or_wilsons(estimate: Estimate, count: float) -> Estimate:
    """For a share of `count` things. If all are right, every resample is too, and the bootstrap shows no doubt."""
    if estimate.low < estimate.high or not count:
        return estimate
    return replace(proportion(estimate.value * count, count), value=estimate.value)


def bootstrap(values: Any, counts: Any, from_sums: Callable[[np.ndarray], np.ndarray]) -> list[Estimate]:
    """An interval for each value. `counts` is [example, k], and `from_sums` takes [resample, k] to [resample, value].

    Working on sums makes a thousand resamples one product.
    """
    examples = counts.shape[0]
    generator = np.random.default_rng(0)
    size = max(1, min(RESAMPLES, WEIGHTS_AT_ONCE // examples))
    sums = [
        (counts.T @ generator.multinomial(examples, np.full(examples, 1 / examples), min(size, RESAMPLES - done)).T).T
        for done in range(0, RESAMPLES, size)
    ]
    with np.errstate(all="ignore"):  # a resample may lack a label, or have no spread
        resampled = from_sums(np.concatenate(sums).astype(float))
    estimates = []
    for value, column in zip(values, resampled.T, strict=True):
        known = column[np.isfinite(column)]
        low, high = np.percentile(known, [2.5, 97.5]) if len(known) else (value, value)
        estimates.append(Estimate(float(value), float(low), float(high)))
    return estimates


class Exportable(ABC):
    settings: dict[str, Any]

    @abstractmethod
    def table(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def notes(self, language: str = "en") -> list[str]:
        """What a reader of the numbers should know."""
        partial = [] if self.settings["complete"] else [say("study.partial", language)]
        return partial + reading_notes(self.settings, language)

    def to_csv(self) -> bytes:
        """`table()`, with the settings and the notes as JSON in the last column of the first row."""
        rows = [list(row.values()) for row in self.table()]
        header = [*(self.table()[0] if rows else ()), LAST_COLUMN]
        first = [*(rows[0] if rows else ()), json.dumps(self.settings | {"notes": self.notes()}, ensure_ascii=False)]
        return spreadsheet([header, first, *([*row, ""] for row in rows[1:])])

    def save_csv(self, path: FilePath) -> None:
        destination(path).save(self.to_csv())


def marking_partial(study: Study) -> Study:
    """Until its last step, a study's result says in its `settings`, and so in every export, that it is not complete."""

    def marked(steps: Steps[Any]) -> Steps[Any]:
        with closing(steps):
            for step in steps:
                settings = step.result.settings | {"complete": step.done == step.total}
                yield Progress(step.done, step.total, replace(step.result, settings=settings))

    return cast(Study, wraps(study)(lambda *arguments, **keywords: marked(study(*arguments, **keywords))))


def destination(path: FilePath) -> FileDestination:
    if str(path).lower().endswith((".xlsx", ".parquet", ".json")):
        raise refuse("csv_ending", path=quote(str(path)))
    return FileDestination(path, "results", is_table_of_results)


def is_table_of_results(path: Path) -> bool:
    """A table to which the user has added a column is theirs."""
    with path.open("rb") as file:
        header = file.readline(1_000)
    starts = tuple(spreadsheet([[first, ""]]).rstrip() for first in ("row", "layer", "depth"))
    return header.startswith(starts) and header.endswith(f",{LAST_COLUMN}\r\n".encode())
