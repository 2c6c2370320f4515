"""The methods of `Model` that take a dataset. Each study in `studies/` adds its own two."""

from collections.abc import Sequence
from typing import Any

from encoder.data.label_rules import LabelReading, checked
from encoder.model.modes import methods_in_usual_modes
from encoder.progress import Steps
from encoder.studies.common.setup import Setup
from encoder.studies.declaration import Chosen
from encoder.studies.evaluate.shading import Shading, shade_errors, shading_steps
from encoder.studies.methods import StudyMethods
from encoder.tasks.scoring import Case, Scoring


@methods_in_usual_modes
class OnDatasets(StudyMethods):
    def read_labels(
        self, data: Any, text: Chosen = None, pair: Chosen = None, label: Chosen = None, **reading: Any
    ) -> LabelReading | None:
        """How `evaluate` would read the table's labels, or what it would ask. None if the model has no classes."""
        setup = Setup.of(self._checkpoint, **reading)
        setup = setup.for_classes(dataset := setup.dataset(data, text, pair, label))
        scoring = setup.scoring(dataset)
        return scoring.label_reading(dataset, checked(setup.labels))

    def shade_errors(self, scoring: Scoring, cases: Sequence[Case], **options: Any) -> Shading:
        """Each word's part in the error, by the case's `row`, for some cases of an evaluation with this `scoring`."""
        return shade_errors(Setup.of(self._checkpoint, **options), scoring, cases)

    def shade_errors_steps(self, scoring: Scoring, cases: Sequence[Case], **options: Any) -> Steps[Shading]:
        """The same as `shade_errors`, a pass at a time."""
        return shading_steps(Setup.of(self._checkpoint, **options), scoring, cases)
