"""Scores a network on inputs that it was not trained on: as long as those that it was, and longer."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from encoder.model.masks import NamedMask
from encoder.model.network import Network
from encoder.training.tasks import SPECIAL_TOKENS, UNSCORED, Examples, TrainingTask

HELD_OUT_INPUTS = 512
INPUTS_OF_EACH_LENGTH = 128
FIFTHS = range(2, 11)  # the lengths that are scored, in fifths of the longest that is trained on


@dataclass(frozen=True)
class Marks:
    """How a network did on some inputs."""

    losses: Tensor  # [scored position]
    right_tokens: Tensor  # booleans [scored position]
    right_rows: Tensor  # booleans [row]

    @classmethod
    def joined(cls, parts: Iterable["Marks"]) -> "Marks":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def held_out_batches(source: TrainingTask) -> list[Examples]:
    """The same inputs for every run. Those of like length share a batch, so that little padding is computed."""
    examples = source.draw(HELD_OUT_INPUTS, torch.Generator().manual_seed(0), held_out=True)
    return examples.in_batches(source.batch_size, source.tokenizer.pad_id)


def batches_by_length(source: TrainingTask, max_tokens: int) -> dict[int, list[Examples]]:
    """Unseen inputs of up to twice the longest that is trained on, as far as the encoder's `max_tokens` allows."""
    lengths = {min(max(1, source.longest * fifths // 5), max_tokens - SPECIAL_TOKENS) for fifths in FIFTHS}
    generator = torch.Generator().manual_seed(0)
    drawn = {length: source.of_length(length, INPUTS_OF_EACH_LENGTH, generator) for length in sorted(lengths)}
    return {length: each.in_batches(source.batch_size, source.tokenizer.pad_id) for length, each in drawn.items()}


def predict(network: Network, batch: Examples, mask: NamedMask, pad_id: int) -> tuple[Tensor, Tensor]:
    """Logits and targets, at the scored positions only."""
    assert network.head
    device = network.head.output.weight.device
    ids = batch.ids.to(device)
    targets = batch.targets.to(device)
    allowed = mask.allows(ids.new_zeros(ids.size(1))) & (ids != pad_id)[:, None, None, :]
    scored = targets != UNSCORED
    return network.head(network(ids, ids, allowed)[scored]), targets[scored]


@torch.inference_mode()
def mark(network: Network, batch: Examples, mask: NamedMask, pad_id: int) -> Marks:
    logits, targets = predict(network, batch, mask, pad_id)
    right = (logits.argmax(-1) == targets).cpu()
    in_place = torch.ones_like(batch.targets, dtype=torch.bool).masked_scatter(batch.targets != UNSCORED, right)
    return Marks(cross_entropy(logits, targets, reduction="none").cpu(), right, in_place.all(1))


def mean(values: Tensor) -> float:
    return float(values.double().mean())
