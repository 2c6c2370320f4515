"""The gradient at the word embeddings, for a whole batch of a dataset's rows at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.analysis.attribution.relevance import RULES, gradients_of
from encoder.analysis.attribution.rules import RulesAfterTheEncoder
from encoder.data.examples import Example
from encoder.errors import refuse
from encoder.model.pooling import pool
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import computing, forward
from encoder.studies.common.batching import Items
from encoder.studies.common.readings import scoring_edits
from encoder.tasks.scoring import Scoring

Slopes = Callable[[int, Tensor], Tensor]  # from a row and its reading, how much each of the reading's numbers counts


@dataclass(frozen=True)
class Backward:
    """All on the CPU."""

    readings: list[Tensor]  # for each row
    gradient: Tensor  # [row, token, e]
    means: Tensor  # [row, d]: of the last states


@computing(gradients=True)
def embedding_gradients(scoring: Scoring, batch: Batch, items: Items, slopes: Slopes) -> Backward:
    embeddings, put_in = followed_embeddings(batch)
    output = forward(batch, [put_in], gradients=True).output
    readings = scoring.read(output, items)
    (gradient,) = gradients_of(weighted_sum(readings, slopes), [embeddings])
    means = pool(output.states.detach(), output.counted, "mean")
    return Backward([each.detach().cpu() for each in readings], gradient.float().cpu(), means.float().cpu())


@computing(gradients=True)
def token_relevance(scoring: Scoring, batch: Batch, items: Items, slopes: Slopes) -> tuple[list[Tensor], Tensor]:
    """Each row's reading, and its relevance [row, token]."""
    embeddings, put_in = followed_embeddings(batch)
    method = batch.plans[0].reader.explanations[0]
    edits = [put_in, *RULES[method](batch.plans[0]), *scoring_edits(scoring, batch, items)]
    output = forward(batch, edits, gradients=True).output
    with RulesAfterTheEncoder():
        readings = scoring.read(output, items)
    (gradient,) = gradients_of(weighted_sum(readings, slopes), [embeddings])
    return [each.detach().cpu() for each in readings], (embeddings.detach().float() * gradient.float()).sum(-1).cpu()


def followed_embeddings(batch: Batch) -> tuple[Tensor, Edit]:
    reader = batch.plans[0].reader
    embeddings = reader.vectors(batch).requires_grad_()
    return embeddings, Edit(reader.entry, lambda _: embeddings, Priority.INPUT)


def weighted_sum(readings: Sequence[Tensor], slopes: Slopes) -> Tensor:
    """No row reads another, so one gradient of the sum gives each row its own."""
    on_cpu = [each.detach().cpu() for each in readings]
    return torch.stack([(each * slopes(row, on_cpu[row]).to(each)).sum() for row, each in enumerate(readings)]).sum()


@computing(gradients=True)
def loss_direction(scoring: Scoring, example: Example, readings: Sequence[Tensor]) -> list[Tensor]:
    """The loss's slope for each reading, scaled so that its largest is 1.

    It is found in float64, since in float32 the loss of a row that the model is sure of rounds to nothing.
    """
    if not all(each.isfinite().all() for each in readings):
        raise refuse("not_finite", row=example.row)
    leaves = [each.double().requires_grad_() for each in readings]
    slopes = gradients_of(scoring.loss(example, leaves), leaves)
    largest = max(float(each.abs().max()) for each in slopes)
    return [(each / (largest or 1)).float() for each in slopes]
