"""What any module owes its user: the same output for the same text, and parameters that an optimiser can find."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from encoder.observing.checks.calling import Subject, finished
from encoder.observing.checks.layers import difference
from encoder.observing.checks.probe import Changes, Probe
from encoder.observing.checks.report import Fault, Finding, Unchecked
from encoder.observing.randomness import restoring_randomness

REPEATS = 4  # slight dropout on a small map may drop nothing in one run


def check_dropout(subject: Subject) -> Iterator[Finding]:
    def output() -> Tensor:
        run = Probe((), Changes()).call(lambda: subject.call(subject.sample(0), subject.open_mask), watched=False)
        return subject.output(finished(run))

    with restoring_randomness(subject.device):  # around all the runs, so that each draws its own numbers
        first, *others = (output() for _ in range(REPEATS))
    if not all(difference(first, other) < 1e-6 for other in others):
        yield Fault("dropout_in_eval")


def check_batch(subject: Subject) -> Iterator[Finding]:
    """A text's output must not depend on the texts beside it."""
    if subject.vocabulary and subject.tokens_first and not knows_order(subject):
        yield Fault("batch_first")
        return
    x = torch.cat([subject.sample(seed) for seed in range(3)])
    mask = subject.open_mask
    run = subject.attempt(x, mask)
    if run.error and mask is not None and len(mask) == 1:  # it may want a mask for each text
        run = subject.attempt(x, torch.cat([mask] * len(x)))
    together, alone = subject.output(finished(run, "batch_crash")), subject.output(subject.plain)
    if together.shape != (len(x), *alone.shape[1:]):
        yield Unchecked("batch", reason="no_batch_axis")
    elif difference(alone, together[:1]) > 1e-3:
        yield Fault("batch_mix")


def knows_order(subject: Subject) -> bool:
    """A model that takes its tokens first on purpose also counts their positions along that axis."""
    backwards = subject.output(subject.run(subject.sample(0).flip(1)))
    forwards = subject.output(subject.plain)
    if forwards.shape[:2] == (1, subject.tokens):
        return difference(forwards, backwards.flip(1)) > 1e-3
    return len(forwards) == 1  # one output for the text, so it pooled along the same axis


def check_registration(subject: Subject, original: nn.Module) -> Iterator[Finding]:
    # A lambda on `self` still calls the original's parts after a copy.
    registered = {id(each) for module in (subject.module, original) for each in module.parameters()}
    if missing := subject.plain.parameters - registered:
        yield Fault("unregistered", {"count": len(missing)})
