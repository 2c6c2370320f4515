"""Which heads a task can do without (Michel et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.analysis.blocks import (
    Appendix,
    Blocks,
    Button,
    Chart,
    Grid,
    KnockOutFirst,
    MapColours,
    Row,
    Text,
    picking_heads,
    picking_points,
)
from encoder.analysis.results import whole_table
from encoder.catalogue import say
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.errors import true_or_false, whole_number
from encoder.progress import OnProgress, finish
from encoder.studies.common.rows import can_be_judged, can_be_scored
from encoder.studies.common.setup import Setup, counts_in
from encoder.studies.declaration import Chosen, Command, WithModel, declare
from encoder.studies.prune import charts, measuring
from encoder.studies.prune.measuring import Importance, PruningCurve
from encoder.studies.settings import Input, MaskSeed, StudySettings


class Settings(StudySettings):
    halves: Annotated[bool, Input(has_control=False)] = Field(
        True, description="rank the heads on half of the rows, and remove them on the other half"
    )
    seed: MaskSeed = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Pruning(Importance):
    """The heads' importance, with the model and its options, so that it can go on measuring."""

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

        The data has the columns of the first table, and its `labels` unless others are given.
        """
        setup = self._setup.for_another_table(**reading)
        scored = setup.scored(setup.dataset(data, *self._columns))
        counts = [whole_number("removed", each, 0, len(self.order)) for each in counts_in(removed) or self.usual_points]
        orders = whole_number("random_orders", random_orders, 0, 100)
        return finish(measuring.curve_steps(*scored, self.order, counts, orders), on_progress)


def blocks(result: Importance | PruningCurve, _: Settings, language: str) -> Blocks:
    if isinstance(result, PruningCurve):
        yield curve_of(result, language)
    else:
        by_head = partial(charts.importance, result, language=language)
        yield MapColours(by_head)
        curve = curve_of(result.curve, language) if result.curve else None
        yield Grid([curve, Chart("importance", by_head, pick=picking_heads(*result.scores.shape))])
    yield Appendix(lambda: [whole_table(result)])


def curve_of(curve: PruningCurve, language: str) -> Chart:
    points = [Button(str(count), KnockOutFirst(count), id=f"prune-{count}") for count in curve.removed]
    below = Row([Text(say("prune.apply", language), "label"), *points])
    build = partial(charts.pruning_curve, curve, language=language)
    return Chart("pruning-curve", build, pick=picking_points("first_heads"), below=below)


@declare(
    "prune",
    about="parts",
    place=6,
    settings=Settings,
    keywords=("labels", "truncate", "prompts"),
    results=[Importance, PruningCurve],
    blocks=blocks,
    defaults={"halves": False, "batch_tokens": LARGE_BATCH_TOKENS},
    applies=can_be_scored,
    fits=can_be_judged,
    passes=lambda size: 8 * size.runs_per_row,
    command=Command(help="Rank the heads by how much a task needs them, and score the model as they go."),
)
def steps(
    checkpoint: Checkpoint,
    data: Any,
    text: Chosen = None,
    pair: Chosen = None,
    label: Chosen = None,
    *,
    halves: bool = True,
    seed: int = 0,
    **options: Any,
) -> WithModel:
    """Each head's importance. With `halves` it is from a random half of the rows, and the rest give its `curve`.

    What `prune` returns keeps the model, and can go on to `measure` other data.
    """
    setup = Setup.of(checkpoint, **options).with_mask_seed(seed)
    halves = true_or_false("halves", halves)
    found = measuring.prune_steps(*setup.scored(setup.dataset(data, text, pair, label)), halves)
    return WithModel(found, lambda last: Pruning(**vars(last), _setup=setup, _columns=(text, pair, label)))
