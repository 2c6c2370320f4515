"""Where a model is right and wrong over a labelled dataset."""

from functools import partial
from typing import Any

from encoder.analysis.attribution.gradients import LARGE_BATCH_TOKENS
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.studies.common.rows import can_be_judged, can_be_scored
from encoder.studies.common.setup import Setup
from encoder.studies.declaration import Chosen, Command, Suit, TableShape, WithModel, checkpoint_of, declare
from encoder.studies.evaluate import slices
from encoder.studies.evaluate.blocks import blocks
from encoder.studies.evaluate.measuring import with_baseline_steps
from encoder.studies.evaluate.result import Evaluation
from encoder.studies.evaluate.settings import Settings
from encoder.studies.evaluate.shading import shade_errors
from encoder.tasks.readouts import Readout


def suits(readout: Readout, table: TableShape) -> Suit:
    if table.of_pictures:
        return Suit.USUAL if can_be_scored(readout) else Suit.NO
    return Suit.NO if table.is_sentences else Suit.USUAL


@declare(
    "evaluate",
    place=1,
    settings=Settings,
    keywords=("labels", "truncate", "prompts"),
    results=[Evaluation],
    blocks=blocks,
    defaults={"batch_tokens": LARGE_BATCH_TOKENS},
    applies=can_be_scored,
    fits=can_be_judged,
    suits=suits,
    stays=True,
    passes=lambda size: 2 * size.runs_per_row,  # the plain model may be run too
    command=Command(help="Score a model on a file, and list its worst errors.", json=Evaluation.summary),
    evidence=("scores", "slices"),
)
def steps(
    checkpoint: Checkpoint,
    data: Any,
    text: Chosen = None,
    pair: Chosen = None,
    label: Chosen = None,
    *,
    by: Chosen = None,
    against: Any = None,
    seed: int = 0,
    **options: Any,
) -> WithModel:
    """Where the model is right and wrong. The `baseline` is the model `against`, or this one unchanged.

    `by` is a column, or `"length"`, by which the rows are grouped into `slices`. What `evaluate` returns keeps
    the model, so that its report can shade the worst errors.

    A fill-mask model needs no labels: plain sentences give its `loss` on masks that `seed` chooses.
    """
    other = checkpoint_of(against)
    setup = Setup.of(checkpoint, **options).with_mask_seed(seed)
    dataset = setup.dataset(data, text, pair, label, by)
    if by is not None:
        slices.column_of(dataset, by)  # so that the call refuses it, and not the first step
    found = with_baseline_steps(*setup.scored(dataset), other, by)
    return WithModel(found, lambda last: last.shaded_by(partial(shade_errors, setup, last.scoring)))
