"""What a model does over a whole dataset. Each question is asked in one call, or a step at a time."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.analysis.causes.errors import shade_errors
from encoder.analysis.datasets import circuits, pruning, slices
from encoder.analysis.datasets.batching import in_halves
from encoder.analysis.datasets.circuits import VERIFIED_HEADS, CircuitCurve, Contrasts, HeadScores
from encoder.analysis.datasets.corpus import CorpusReport, corpus_steps
from encoder.analysis.datasets.evaluating import with_baseline_steps
from encoder.analysis.datasets.evaluation import Evaluation
from encoder.analysis.datasets.probes import MOST_VECTORS, Probing, probe_steps
from encoder.analysis.datasets.pruning import Importance, PruningCurve
from encoder.analysis.datasets.setup import Setup
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.examples import read_texts
from encoder.data.label_rules import LabelReading, check_no_labels, checked
from encoder.data.labels import as_the_user_says, has_a_label_for_each_word
from encoder.data.table import Column
from encoder.errors import InputError, quote, refuse, true_or_false, whole_number
from encoder.facade.studies import TABLE_KEYWORDS, TableShape, itself, listing, study, to_the_end
from encoder.model.modes import methods_in_usual_modes
from encoder.progress import OnProgress, Steps, finish
from encoder.tasks.readouts import Readout

if TYPE_CHECKING:
    from encoder.facade.model import Model

Chosen = Column | None  # None is the usual column
COLUMNS = ("text_column", "pair_column", "label_column")


def can_be_scored(readout: Readout) -> bool:
    with suppress(InputError):
        return bool(readout.scoring(has_labelled_pairs=True))
    return False


def has_its_texts(readout: Readout, table: TableShape) -> bool:
    needs_pair = readout.scoring(has_labelled_pairs=False).needs_pair
    return not table.is_collection and (table.may_have_pair or not needs_pair)


def can_be_judged(readout: Readout, table: TableShape) -> bool:
    return has_its_texts(readout, table) and has_labels(readout, table)


def has_labels(_: Readout, table: TableShape) -> bool:
    return table.may_have_label and not table.is_contrasts


def checkpoint_of(model: "Model | None") -> Checkpoint | None:
    if not isinstance(model, OnDatasets | None):
        raise refuse("not_model", value=quote(model))
    return model.plan(model.reader.example()).checkpoint if model else None


@methods_in_usual_modes
class OnDatasets:
    """The methods of `Model` that take `data`: a path, a pandas or Hugging Face table, or any iterable of mappings.

    `labels` leads from the table's values to the model's labels, where None leaves those rows out. `sheet` chooses
    among a workbook's, and `encoding` is a text file's. A table is read, or refused, before the first step.
    """

    _checkpoint: Checkpoint

    def read_labels(
        self, data: Any, text: Chosen = None, pair: Chosen = None, label: Chosen = None, **reading: Any
    ) -> LabelReading | None:
        """How `evaluate` would read the table's labels, or what it would ask. None if the model has no classes."""
        setup = Setup.of(self._checkpoint, **reading)
        setup = setup.for_classes(dataset := setup.dataset(data, text, pair, label))
        scoring = setup.scoring(dataset)
        return scoring.label_reading(dataset, checked(setup.labels))

    @study(
        "evaluate",
        reads_table=True,
        about="data",
        inputs=COLUMNS,
        settings=("labels", "truncate", "against", "by", "prompts"),
        applies=can_be_scored,
        fits=can_be_judged,
        passes=lambda size: 2 * size.runs_per_row,  # the plain model may be run too
    )
    def evaluate_steps(
        self,
        data: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        by: Chosen = None,
        against: "Model | None" = None,
        **options: Any,
    ) -> Steps[Evaluation]:
        """Where the model is right and wrong. The `baseline` is the model `against`, or this one unchanged.

        `by` is a column, or `"length"`, by which the rows are grouped into `slices`.
        """
        other = checkpoint_of(against)
        setup = Setup.of(self._checkpoint, **options)
        dataset = setup.dataset(data, text, pair, label, by)
        if by is not None:
            slices.column_of(dataset, by)  # so that the call refuses it, and not the first step
        return with_baseline_steps(*setup.scored(dataset), other, by)

    def evaluate(
        self,
        data: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        by: Chosen = None,
        against: "Model | None" = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Evaluation:
        """The last result of `evaluate_steps`. It keeps the model, so that its report can shade the worst errors."""
        options.setdefault("batch_tokens", LARGE_BATCH_TOKENS)
        result = finish(self.evaluate_steps(data, text, pair, label, by=by, against=against, **options), on_progress)
        return result.shaded_by(partial(shade_errors, Setup.of(self._checkpoint, **options), result.scoring))

    @study(
        "prune",
        reads_table=True,
        inputs=COLUMNS,
        settings=("labels", "truncate", "prompts"),
        applies=can_be_scored,
        fits=can_be_judged,
        passes=lambda size: 8 * size.runs_per_row,
    )
    def prune_steps(
        self,
        data: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        halves: bool = True,
        **options: Any,
    ) -> Steps[Importance]:
        """Each head's importance. With `halves` it is from a random half of the rows, and the rest give its `curve`."""
        setup = Setup.of(self._checkpoint, **options)
        halves = true_or_false("halves", halves)
        return pruning.prune_steps(*setup.scored(setup.dataset(data, text, pair, label)), halves)

    def prune(
        self,
        data: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        halves: bool = False,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> "Pruning":
        """The last result of `prune_steps`, by default from every row. It can go on to `measure` other data."""
        options.setdefault("batch_tokens", LARGE_BATCH_TOKENS)
        found = finish(self.prune_steps(data, text, pair, label, halves=halves, **options), on_progress)
        return Pruning(**vars(found), _setup=Setup.of(self._checkpoint, **options), _columns=(text, pair, label))

    @study(
        "circuit",
        needs_text=True,
        reads_table=True,
        applies=lambda readout: readout.task is not None,
        fits=lambda readout, table: table.is_contrasts,
        passes=lambda size: 9,
    )
    def circuit_steps(self, pairs: Any, *, halves: bool = True, **options: Any) -> Steps[HeadScores]:
        """Scores every head on rows that each have a `clean` and a `corrupt` text, a `target` and an `other`.

        With `halves` the scores are from a random half, the top ones are verified, and the rest give the `curve`.
        """
        setup = Setup.of(self._checkpoint, **options)
        return circuits.circuit_steps(setup, circuits.read_contrasts(setup, pairs), true_or_false("halves", halves))

    def circuit(
        self, pairs: Any, *, halves: bool = False, on_progress: OnProgress | None = None, **options: Any
    ) -> "Circuit":
        """The last result of `circuit_steps`, by default from every pair. It can go on to `verify` and `measure`."""
        setup = Setup.of(self._checkpoint, **{"batch_tokens": LARGE_BATCH_TOKENS} | options)
        contrasts = circuits.read_contrasts(setup, pairs)
        found = finish(circuits.circuit_steps(setup, contrasts, true_or_false("halves", halves)), on_progress)
        scored = replace(contrasts, rows=in_halves(contrasts.rows)[0]) if halves else contrasts
        return Circuit(**vars(found), _setup=setup, _contrasts=scored)

    @study("probe", reads_table=True, inputs=COLUMNS, settings=("truncate",), fits=has_labels)
    def probe_steps(
        self,
        data: Any,
        text: Chosen = None,
        pair: Chosen = None,
        label: Chosen = None,
        *,
        most: int = MOST_VECTORS,
        **options: Any,
    ) -> Steps[Probing]:
        """How well a linear classifier reads the label at each depth. It is given at most about `most` vectors."""
        setup = Setup.of(self._checkpoint, **options)
        dataset = setup.dataset(data, text, pair, label)
        of_words = not self._checkpoint.processor and has_a_label_for_each_word(dataset)  # a name is no sentence
        labelled = as_the_user_says(dataset, checked(setup.labels), of_words)
        return probe_steps(setup.for_labels(of_words), labelled, of_words, whole_number("most", most, 10, 10**7))

    probe = to_the_end(probe_steps, itself)

    @study(
        "corpus",
        needs_text=True,
        reads_table=True,
        inputs=("text_column",),
        settings=("truncate",),
        fixed={"truncate": True},
        passes=lambda size: 4,  # the statistics take longer than the pass
    )
    def corpus_steps(self, path: Any, column: Chosen = None, **options: Any) -> Steps[CorpusReport]:
        """What every head does over many texts. One that is too long is left out, unless `truncate` is on."""
        column = options.pop("text", column)  # the other studies' name for it
        setup = Setup.of(self._checkpoint, **options)
        check_no_labels(setup.labels)
        return corpus_steps(setup, read_texts(path, column, self._checkpoint.limits, setup.sheet, setup.encoding))

    corpus = to_the_end(corpus_steps, itself)


listing(OnDatasets.evaluate, TABLE_KEYWORDS)
listing(OnDatasets.prune, TABLE_KEYWORDS)
listing(OnDatasets.circuit, TABLE_KEYWORDS)


def counts_in(given: Iterable[int] | int | None) -> list[int]:
    return [] if given is None else list(given) if isinstance(given, Iterable) else [given]


def for_another_table(setup: Setup, labels: Any = None, sheet: Chosen = None, encoding: str | None = None) -> Setup:
    return replace(setup, labels=setup.labels if labels is None else labels, sheet=sheet, encoding=encoding)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pruning(Importance):
    """It keeps its model and its options, so it can go on measuring."""

    _setup: Setup = field(repr=False)
    _columns: tuple[Chosen, Chosen, Chosen] = field(repr=False)

    def measure(
        self,
        data: Any,
        removed: Sequence[int] | None = None,
        random_orders: int = 1,
        *,
        on_progress: OnProgress | None = None,
        **reading: Any,
    ) -> PruningCurve:
        """The chief score on this data as so many heads go, beside the mean of random orders.

        It has the columns of the first table, and its `labels` unless others are given.
        """
        setup = for_another_table(self._setup, **reading)
        scored = setup.scored(setup.dataset(data, *self._columns))
        counts = [whole_number("removed", each, 0, len(self.order)) for each in counts_in(removed) or self.usual_points]
        orders = whole_number("random_orders", random_orders, 0, 100)
        return finish(pruning.curve_steps(*scored, self.order, counts, orders), on_progress)


@dataclass(frozen=True, eq=False, kw_only=True)
class Circuit(HeadScores):
    """It keeps its model, its options and its pairs, so it can go on measuring."""

    _setup: Setup = field(repr=False)
    _contrasts: Contrasts = field(repr=False)

    def verify(
        self, count: int = VERIFIED_HEADS, *, on_progress: OnProgress | None = None
    ) -> dict[circuits.Head, float]:
        """What `scores` estimates, found for the top heads by patching each for real."""
        found = finish(circuits.exact_steps(self._setup, self._contrasts, self, count), on_progress).exact
        self.exact.update(found)  # so that its chart and its table show them
        return {head: found[head] for head in self.heads(count)}

    def recovered(
        self, count: int, pairs: Any = None, *, on_progress: OnProgress | None = None, **reading: Any
    ) -> float:
        """The share of the gap that the top heads restore, on these pairs or else on the circuit's own."""
        steps = circuits.restored_steps(self._setup, self._read(pairs, **reading), [self.heads(count)])
        return finish(steps, on_progress)[0]

    def measure(
        self, pairs: Any, kept: Sequence[int] | None = None, *, on_progress: OnProgress | None = None, **reading: Any
    ) -> CircuitCurve:
        """`recovered` for several counts, beside a random order."""
        sizes = counts_in(kept) or self.usual_sizes
        curve = finish(circuits.curve_steps(self._setup, self._read(pairs, **reading), self, sizes), on_progress).curve
        assert curve
        return curve

    def _read(self, pairs: Any, **reading: Any) -> Contrasts:
        setup = for_another_table(self._setup, **reading)
        check_no_labels(setup.labels)
        return self._contrasts if pairs is None else circuits.read_contrasts(setup, pairs)
