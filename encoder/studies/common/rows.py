"""The usual form of a study: one table with a text, a second text and a label, and keywords that are its settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from encoder.catalogue import say
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.examples import Dataset
from encoder.errors import InputError, refuse
from encoder.progress import Steps
from encoder.runs.basis import Facts
from encoder.studies.common.setup import Setup
from encoder.studies.declaration import Chosen, TableShape, listing
from encoder.studies.settings import StudySettings
from encoder.tasks.readouts import Readout, readout_for

OverRows = Callable[[Setup, Dataset, Any], Steps[Any]]


@dataclass(frozen=True)
class ChosenSettings(Facts):
    """A study's settings, as its basis holds them. The basis's line names those that differ from their defaults."""

    chosen: StudySettings

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self.chosen, name) for name in self.chosen.inputs()}

    def describe(self, language: str) -> list[str]:
        usual = type(self.chosen).model_fields
        changed = {name: value for name, value in self.to_json().items() if value != usual[name].default}
        return [say("basis.setting", language, name=name, value=value) for name, value in changed.items()]


def over_rows(settings: type[StudySettings] = StudySettings) -> Callable[[OverRows], Callable[..., Steps[Any]]]:
    """Turns a function of a setup, a dataset and the study's settings into the steps that `declare` takes.

    The settings come as keywords. They are checked here, and the basis that `setup` makes will hold them.
    """

    def wrap(function: OverRows) -> Callable[..., Steps[Any]]:
        def steps(
            checkpoint: Checkpoint,
            data: Any,
            text: Chosen = None,
            pair: Chosen = None,
            label: Chosen = None,
            **options: Any,
        ) -> Steps[Any]:
            chosen = settings.parse({name: plain(options.pop(name)) for name in settings.inputs() if name in options})
            setup = replace(Setup.of(checkpoint, **options), facts=ChosenSettings(chosen))
            return function(setup, setup.dataset(data, text, pair, label), chosen)

        steps.__doc__ = function.__doc__
        return listing(steps, {name: settings.model_fields[name].default for name in settings.inputs()})

    return wrap


def plain(value: Any) -> Any:
    """NumPy's whole numbers count as Python's."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def can_be_scored(readout: Readout) -> bool:
    with suppress(InputError):
        return bool(readout.scoring())
    return False


def labels_whole_texts(readout: Readout) -> bool:
    return can_be_scored(readout) and readout.reads_whole_text and bool(readout.scoring().labels)


def check_labels_whole_texts(checkpoint: Checkpoint, study: str) -> None:
    if not labels_whole_texts(readout_for(checkpoint)):
        raise refuse("needs_classifier", study=study, model=checkpoint.name)


def has_its_texts(readout: Readout, table: TableShape) -> bool:
    needs_pair = readout.scoring().needs_pair
    return not table.is_collection and (table.may_have_pair or not needs_pair)


def has_labels(_: Readout, table: TableShape) -> bool:
    return table.may_have_label and not table.is_contrasts


def can_be_judged(readout: Readout, table: TableShape) -> bool:
    can_do_without = not (readout.scoring().needs_labels or table.is_contrasts)
    return has_its_texts(readout, table) and (has_labels(readout, table) or can_do_without)
