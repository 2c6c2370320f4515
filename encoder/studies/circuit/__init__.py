"""Which heads carry the difference between clean and corrupt sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import Field

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.analysis.blocks import (
    Appendix,
    Block,
    Blocks,
    Card,
    Chart,
    Choose,
    Control,
    Grid,
    Inline,
    Link,
    MapColours,
    Note,
    Row,
    Table,
    picking_heads,
)
from encoder.analysis.results import whole_table
from encoder.catalogue import say
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.label_rules import check_no_labels
from encoder.errors import true_or_false
from encoder.frozen import Index
from encoder.progress import OnProgress, finish
from encoder.studies.circuit import charts, measuring
from encoder.studies.circuit.measuring import VERIFIED_HEADS, CircuitCurve, Contrasts, HeadScores
from encoder.studies.common.batching import in_halves
from encoder.studies.common.cells import header
from encoder.studies.common.setup import Setup, counts_in
from encoder.studies.declaration import Command, Suit, WithModel, declare
from encoder.studies.settings import Input, Look, StudySettings


class Settings(StudySettings):
    halves: Annotated[bool, Input(has_control=False)] = Field(
        True, description="score the heads on half of the pairs, and test the top ones on the other half"
    )
    kept: Annotated[Index, Look(lasts=True)] = 20  # how many of the top heads are on the map
    once_in_view: ClassVar = {"kept": "kept"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Circuit(HeadScores):
    """The heads' scores, with the model, its options and the pairs, so that it can go on measuring."""

    _setup: Setup = field(repr=False)
    _contrasts: Contrasts = field(repr=False)

    def verify(
        self, count: int = VERIFIED_HEADS, *, on_progress: OnProgress | None = None
    ) -> dict[measuring.Head, float]:
        """What `scores` estimates, found for the top heads by patching each for real."""
        found = finish(measuring.exact_steps(self._setup, self._contrasts, self, count), on_progress).exact
        self.exact.update(found)  # so that its chart and its table show them
        return {head: found[head] for head in self.heads(count)}

    def recovered(
        self, count: int, pairs: Any = None, *, on_progress: OnProgress | None = None, **reading: Any
    ) -> float:
        """The share of the gap that the top heads restore, on these pairs or else on the circuit's own."""
        steps = measuring.restored_steps(self._setup, self._read(pairs, **reading), [self.heads(count)])
        return finish(steps, on_progress)[0]

    def measure(
        self, pairs: Any, kept: Sequence[int] | None = None, *, on_progress: OnProgress | None = None, **reading: Any
    ) -> CircuitCurve:
        """`recovered` for several counts, beside a random order."""
        sizes = counts_in(kept) or self.usual_sizes
        curve = finish(measuring.curve_steps(self._setup, self._read(pairs, **reading), self, sizes), on_progress).curve
        assert curve
        return curve

    def _read(self, pairs: Any, **reading: Any) -> Contrasts:
        setup = self._setup.for_another_table(**reading)
        check_no_labels(setup.labels)
        return self._contrasts if pairs is None else measuring.read_contrasts(setup, pairs)


def blocks(result: HeadScores | CircuitCurve, settings: Settings, language: str) -> Blocks:
    if isinstance(result, CircuitCurve):
        yield curve_of(result, language)
    else:
        heads = result.scores.numel()
        kept = max(1, min(settings.kept, heads))
        by_head = partial(charts.circuit, result, language=language)
        size = Row([Control("kept", say("circuit.kept", language), kept, id="kept", span=(1, heads))], style="")
        gap = say("circuit.gap", language, count=result.count, clean=result.clean, corrupt=result.corrupt)
        yield MapColours(partial(by_head, kept))
        yield Note(gap.replace("-", "−"), id="gap")
        curve = curve_of(result.curve, language, size) if result.curve else None
        yield Grid([curve, Chart("circuit", by_head, pick=picking_heads(*result.scores.shape))])
        yield verified(result, language) if result.exact else None
    yield Appendix(lambda: [whole_table(result)])


def curve_of(curve: CircuitCurve, language: str, below: Block | None = None) -> Chart:
    return Chart("circuit-curve", partial(charts.circuit_curve, curve, language=language), below=below)


def verified(result: HeadScores, language: str) -> Card:
    title = say("circuit.verified", language)
    rows: list[list[Inline]] = [
        [
            Link(say("name.head", language, layer=layer, head=head), Choose(head=(layer, head)), style="link"),
            f"{result.scores[layer, head]:.1%}",
            f"{exact:.1%}",
        ]
        for (layer, head), exact in result.exact.items()
    ]
    table = Table(title, header(language, "head", "circuit.estimated", "circuit.exact"), rows, style="")
    return Card(title, [table], say("circuit.verified.read", language), id="verified")


@declare(
    "circuit",
    about="parts",
    place=7,
    settings=Settings,
    inputs=(),
    keywords=(),
    results=[HeadScores, CircuitCurve],
    blocks=blocks,
    defaults={"halves": False, "batch_tokens": LARGE_BATCH_TOKENS},
    needs_text=True,
    applies=lambda readout: readout.has_logits,
    fits=lambda readout, table: table.is_contrasts,
    suits=lambda readout, table: Suit.MADE_FOR_IT if table.is_contrasts else Suit.NO,
    passes=lambda size: 9,
    command=Command(
        help="Find the heads that carry the difference between two sentences.",
        arguments={"file": {"help": "a table with the columns clean, corrupt, target and other"}},
    ),
    evidence=("circuit-curve", "verified"),
)
def steps(checkpoint: Checkpoint, pairs: Any, *, halves: bool = True, **options: Any) -> WithModel:
    """Scores every head on rows that each have a `clean` and a `corrupt` text, a `target` and an `other`.

    With `halves` the scores are from a random half, the top ones are verified, and the rest give the `curve`.
    What `circuit` returns keeps the model, and can go on to `verify` and `measure`.
    """
    setup = Setup.of(checkpoint, **options)
    contrasts, halves = measuring.read_contrasts(setup, pairs), true_or_false("halves", halves)

    def whole(last: HeadScores) -> Circuit:
        scored = replace(contrasts, rows=in_halves(contrasts.rows)[0]) if halves else contrasts
        return Circuit(**vars(last), _setup=setup, _contrasts=scored)

    return WithModel(measuring.circuit_steps(setup, contrasts, halves), whole)
