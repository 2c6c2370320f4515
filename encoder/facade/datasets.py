"""What a model does over a whole dataset. Each question is asked in one call, or a step at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.analysis.datasets import circuits, pruning, scorings
from encoder.analysis.datasets.circuits import CircuitCurve, Contrast, HeadScores
from encoder.analysis.datasets.evaluation import Evaluation, evaluation_steps
from encoder.analysis.datasets.label_rules import Given, LabelReading, check_no_labels, checked
from encoder.analysis.datasets.labels import Labelled, has_a_label_for_each_word, matched
from encoder.analysis.datasets.passes import shuffled
from encoder.analysis.datasets.probes import MOST_VECTORS, Probing, probe_steps
from encoder.analysis.datasets.pruning import Importance, PruningCurve
from encoder.analysis.datasets.report import CorpusReport
from encoder.analysis.datasets.results import marking_partial
from encoder.analysis.datasets.setup import Setup
from encoder.analysis.datasets.states import cka_steps
from encoder.analysis.datasets.survey import check_fits_any_text, survey_steps
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.examples import Dataset, read_dataset
from encoder.data.opening import open_table
from encoder.data.table import Column
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.progress import OnProgress, Steps, finish, in_stage
from encoder.runs.edits import Hooks
from encoder.runs.options import Settings
from encoder.tasks.readouts import readout_for

if TYPE_CHECKING:
    from encoder.facade.model import Model

CURVE_POINTS = 6
CIRCUIT_SIZES = (0, 1, 2, 5, 10, 20, 30, 50)
VERIFIED_HEADS = 8
Columns = tuple[Column | None, Column | None, Column | None]  # the text's, the second text's and the label's


class OnDatasets:
    """The methods of `Model` that take `data`: a path, a pandas or Hugging Face table, or any iterable of mappings.

    `labels` leads from the table's values to the model's labels, where None leaves those rows out. `sheet` chooses
    among a workbook's, and `encoding` is a text file's.
    """

    _checkpoint: Checkpoint

    def corpus(
        self,
        path: Any,
        column: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> CorpusReport:
        """What every head does over a file. Options that belong to one text, such as `pair`, are refused."""
        return finish(
            self.corpus_steps(path, column, labels=labels, sheet=sheet, encoding=encoding, **options), on_progress
        )

    def corpus_steps(
        self,
        path: Any,
        column: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        hooks: Hooks | None = None,
        **options: Any,
    ) -> Steps[CorpusReport]:
        check_no_labels(labels)
        settings = Settings.of("", **options)
        check_fits_any_text(settings)
        table = open_table(path, [column], self._checkpoint.limits, sheet, encoding)
        return survey_steps(self._checkpoint, table, column, settings, hooks)

    def read_labels(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
    ) -> LabelReading | None:
        """How `evaluate` would read the table's labels, or what it would ask. None if the model has no classes."""
        dataset = read_dataset(data, text, pair, label, self._checkpoint.limits, sheet, encoding)
        scoring = scoring_for(self._checkpoint, dataset)
        of_words = isinstance(scoring, scorings.Tagging)
        return matched(dataset, scoring.labels, checked(labels), of_words).reading if scoring.labels else None

    def evaluate(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        against: "Model | None" = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Evaluation:
        """Where the model is right and wrong. The `baseline` is the model `against`, or this one unchanged."""
        options.setdefault("batch_tokens", LARGE_BATCH_TOKENS)
        steps = self.evaluate_steps(
            data, text, pair, label, labels=labels, sheet=sheet, encoding=encoding, against=against, **options
        )
        return finish(steps, on_progress)

    @marking_partial
    def evaluate_steps(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        against: "Model | None" = None,
        **options: Any,
    ) -> Steps[Evaluation]:
        if not isinstance(against, OnDatasets | None):
            raise refuse("not_model", value=quote(against))
        setup = self._setup_for_scoring(options)
        scoring, labelled = read_labelled(setup, data, (text, pair, label), labels, sheet, encoding)
        count = len(labelled.examples)
        other = setup.plain(against.plan("a").checkpoint if against else None)
        stages = 3 if against else 1 if setup.is_plain else 2
        for step in evaluation_steps(setup, scoring, labelled):
            yield in_stage(step, 0, stages, count, result := step.result)
        if stages == 1:
            return
        try:
            its_scoring = scoring_for(other.checkpoint, labelled.dataset)
            if its_scoring.name != scoring.name:
                raise refuse("other_task", model=other.checkpoint.name)
            its_own = labelled if its_scoring.labels == scoring.labels else relabelled(labelled, its_scoring)
            for step in evaluation_steps(other, its_scoring.suited_to(its_own), its_own):
                yield in_stage(step, 1, stages, count, result)
            result = replace(result, baseline=step.result)
        except InputError:
            if against is None:
                raise
            result = replace(result, no_baseline=refuse("other_task", model=other.checkpoint.name))
        yield in_stage(step, 1, stages, count, result)
        if against:
            as_pairs = isinstance(scoring, scorings.OfTheWholeText)
            for cka in cka_steps(setup, other, labelled.examples, as_pairs=as_pairs):
                yield in_stage(cka, 2, stages, count, replace(result, cka=cka.result))

    def prune(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> "Pruning":
        """Each head's importance over all of the data. `measure` then gives the curve, best on other data."""
        options.setdefault("batch_tokens", LARGE_BATCH_TOKENS)
        setup = self._setup_for_scoring(options)
        scoring, labelled = read_labelled(setup, data, (text, pair, label), labels, sheet, encoding)
        found = finish(pruning.importance_steps(setup, scoring, labelled), on_progress)
        return Pruning(**vars(found), _setup=setup, _columns=(text, pair, label), _labels=labels)

    @marking_partial
    def prune_steps(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Steps[Importance]:
        """The whole study: the importance from a random half of the data, and the curve on the other half."""
        setup = self._setup_for_scoring(options)
        scoring, labelled = read_labelled(setup, data, (text, pair, label), labels, sheet, encoding)
        seen, unseen = (replace(labelled, examples=half) for half in halves(labelled.examples))
        count = len(seen.examples)
        for step in pruning.importance_steps(setup, scoring, seen):
            yield in_stage(step, 0, 4, count, found := step.result)
        for point in pruning.curve_steps(setup, scoring, unseen, found.order, usual_points(found), 1):
            yield in_stage(point, 1, 4, count, replace(found, curve=point.result), stages_long=3)

    def circuit(
        self,
        pairs: Any,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> "Circuit":
        """Scores every head on rows that each have a `clean` and a `corrupt` text, a `target` and an `other`."""
        check_no_labels(labels)
        options.setdefault("batch_tokens", LARGE_BATCH_TOKENS)
        setup = self._setup(**options)
        name, contrasts = circuits.read_contrasts(setup, pairs, sheet, encoding)
        found = finish(circuits.score_steps(setup, name, contrasts), on_progress)
        return Circuit(**vars(found), _setup=setup, _contrasts=contrasts)

    @marking_partial
    def circuit_steps(
        self,
        pairs: Any,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Steps[HeadScores]:
        """The whole study: the scores from a random half, the top ones verified, and the curve on the other half."""
        check_no_labels(labels)
        setup = self._setup(**options)
        name, contrasts = circuits.read_contrasts(setup, pairs, sheet, encoding)
        seen, unseen = halves(contrasts)
        for step in circuits.score_steps(setup, name, seen):
            yield in_stage(step, 0, 7, len(seen), found := step.result)
        for step in circuits.exact_steps(setup, seen, found, min(VERIFIED_HEADS, found.scores.numel())):
            yield in_stage(step, 1, 7, len(seen), verified := step.result, stages_long=2)
        for step in circuits.curve_steps(setup, unseen, verified, usual_sizes(found)):
            yield in_stage(step, 3, 7, len(seen), step.result, stages_long=4)

    def probe(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        most: int = MOST_VECTORS,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Probing:
        """How well a linear classifier reads the label at each depth. It is given at most about `most` vectors."""
        return finish(
            self.probe_steps(
                data, text, pair, label, labels=labels, sheet=sheet, encoding=encoding, most=most, **options
            ),
            on_progress,
        )

    @marking_partial
    def probe_steps(
        self,
        data: Any,
        text: Column | None = None,
        pair: Column | None = None,
        label: Column | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        most: int = MOST_VECTORS,
        **options: Any,
    ) -> Steps[Probing]:
        dataset = read_dataset(data, text, pair, label, self._checkpoint.limits, sheet, encoding)
        of_words = has_a_label_for_each_word(dataset)
        setup = self._setup(**with_cutting(options, not of_words))
        return probe_steps(setup, dataset, checked(labels), of_words, whole_number("most", most, 10, 10**7))

    def _setup(self, hooks: Hooks | None = None, batch_tokens: int | None = None, **options: Any) -> Setup:
        for name in ("text", "pair"):
            if options.get(name) is not None:
                raise refuse("corpus_option", name=name)
        size = None if batch_tokens is None else whole_number("batch_tokens", batch_tokens, 1, 2**20)
        return Setup(self._checkpoint, Settings.of("", **options), hooks, size)

    def _setup_for_scoring(self, options: dict[str, Any]) -> Setup:
        return self._setup(**with_cutting(options, readout_for(self._checkpoint).task != "tagger"))


def with_cutting(options: dict[str, Any], can_be_cut: bool) -> dict[str, Any]:
    """Unless told otherwise, a long text is cut as the model's own pipeline cuts it. A word that is cut has no tag."""
    return options | {"truncate": can_be_cut} if options.get("truncate") is None else options


def read_labelled(
    setup: Setup, data: Any, columns: Columns, labels: Given | None, sheet: Column | None, encoding: str | None
) -> tuple[scorings.Scoring, Labelled]:
    dataset = read_dataset(data, *columns, setup.checkpoint.limits, sheet, encoding)
    scoring = scoring_for(setup.checkpoint, dataset)
    labelled = scoring.labelled(dataset, checked(labels))
    return scoring.suited_to(labelled), labelled


def relabelled(labelled: Labelled, scoring: scorings.Scoring) -> Labelled:
    """For a second model. If it has the first one's names, in whatever order, each row means the same to both."""
    mapping = labelled.reading.mapping if labelled.reading else {}
    try:
        return scoring.labelled(labelled.dataset, mapping)
    except InputError:
        return scoring.labelled(labelled.dataset, {value: None for value, label in mapping.items() if label is None})


def scoring_for(checkpoint: Checkpoint, dataset: Dataset) -> scorings.Scoring:
    readout = readout_for(checkpoint)
    labels = readout.labels
    if readout.task == "classifier" and len(labels) == 1:
        return scorings.Regression()
    if readout.task in ("classifier", "tagger") and len(labels) > 1 and not (readout.independent or readout.is_score):
        return scorings.Classification(labels) if readout.task == "classifier" else scorings.Tagging(labels)
    if readout.task not in ("fill-mask", None):
        raise refuse("cannot_evaluate", model=checkpoint.name)
    has_scores = dataset.columns.label is not None and dataset.columns.pair is not None
    if readout.task and not has_scores:
        return scorings.MinimalPairs()
    return scorings.SimilarityOfPairs(similarity=checkpoint.sentences.similarity)


def halves(items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    if len(items) < 2:
        raise refuse("few_examples", count=len(items), least=2)
    order = shuffled(items)
    return order[::2], order[1::2]


def counts_in(given: Iterable[int] | int | None) -> list[int]:
    return [] if given is None else list(given) if isinstance(given, Iterable) else [given]


def usual_points(found: Importance) -> list[int]:
    return sorted({found.scores.numel() * point // CURVE_POINTS for point in range(CURVE_POINTS)})


def usual_sizes(found: HeadScores) -> list[int]:
    return [size for size in CIRCUIT_SIZES if size <= found.scores.numel()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pruning(Importance):
    """It keeps its model and its options, so it can go on measuring."""

    _setup: Setup = field(repr=False)
    _columns: Columns = field(repr=False)
    _labels: Given | None = field(repr=False)

    def measure(
        self,
        data: Any,
        removed: Sequence[int] | None = None,
        random_orders: int = 1,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> PruningCurve:
        """The chief score on this data as so many heads go, beside the mean of random orders.

        It has the columns of the first table, and its `labels` unless others are given.
        """
        given = self._labels if labels is None else labels
        scoring, labelled = read_labelled(self._setup, data, self._columns, given, sheet, encoding)
        counts = [
            whole_number("removed", count, 0, len(self.order)) for count in counts_in(removed) or usual_points(self)
        ]
        orders = whole_number("random_orders", random_orders, 0, 100)
        steps = pruning.curve_steps(self._setup, scoring, labelled, self.order, counts, orders)
        return finish(steps, on_progress)


@dataclass(frozen=True, eq=False, kw_only=True)
class Circuit(HeadScores):
    """It keeps its model, its options and its pairs, so it can go on measuring."""

    _setup: Setup = field(repr=False)
    _contrasts: list[Contrast] = field(repr=False)

    def verify(
        self, count: int = VERIFIED_HEADS, *, on_progress: OnProgress | None = None
    ) -> dict[circuits.Head, float]:
        """What `scores` estimates, found for the top heads by patching each for real."""
        found = finish(circuits.exact_steps(self._setup, self._contrasts, self, count), on_progress).exact
        self.exact.update(found)  # so that its chart and its table show them
        return {head: found[head] for head in self.heads(count)}

    def recovered(
        self,
        count: int,
        pairs: Any = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> float:
        """The share of the gap that the top heads restore, on these pairs or else on the circuit's own."""
        contrasts = self._read(pairs, labels, sheet, encoding)
        return finish(circuits.restored_steps(self._setup, contrasts, [self.heads(count)]), on_progress)[0]

    def measure(
        self,
        pairs: Any,
        kept: Sequence[int] | None = None,
        *,
        labels: Given | None = None,
        sheet: Column | None = None,
        encoding: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> CircuitCurve:
        """`recovered` for several counts, beside a random order."""
        contrasts = self._read(pairs, labels, sheet, encoding)
        steps = circuits.curve_steps(self._setup, contrasts, self, counts_in(kept) or usual_sizes(self))
        curve = finish(steps, on_progress).curve
        assert curve
        return curve

    def _read(self, pairs: Any, labels: Given | None, sheet: Column | None, encoding: str | None) -> list[Contrast]:
        check_no_labels(labels)
        return self._contrasts if pairs is None else circuits.read_contrasts(self._setup, pairs, sheet, encoding)[1]
