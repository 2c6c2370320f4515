"""The long jobs. Their arguments and results can all be pickled, because ZeroGPU runs them in another process."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from encoder.analysis.attribution.flow import NEEDS, flow_steps
from encoder.analysis.attribution.gradients import gradient_steps
from encoder.analysis.datasets.survey import survey_steps
from encoder.analysis.experiments import patch_steps, sweep_steps
from encoder.analysis.target import find_target, require_target
from encoder.checkpoints import saved
from encoder.checkpoints.checkpoint import choose_device
from encoder.errors import InputError
from encoder.facade import Model, load
from encoder.limits import Limits
from encoder.model.config import Blueprint
from encoder.progress import Progress, Steps
from encoder.runs.options import Settings
from encoder.service.state import Request
from encoder.training.loop import Recipe, training_steps

Work = Callable[..., Steps[Any]]
REPORT_SECONDS = 0.25


def sweep(model: Model, request: Request, label: str | None, position: int | None) -> Steps[Any]:
    trace = model.run(request.text, **request.options())
    target = find_target(trace, label, position)
    for step in sweep_steps(trace, target):
        yield replace(step, result=(step.result, target.label if target else None))  # type: ignore[arg-type]


def patch(model: Model, request: Request, source: str, position: int | None) -> Steps[Any]:
    traces = (model.run(text, **request.options()) for text in (source, request.text))
    yield from patch_steps(next(traces), next(traces), None, position)


def gradients(model: Model, request: Request, label: str | None, position: int | None) -> Steps[Any]:
    trace = model.run(request.text, **request.options())
    yield from gradient_steps(trace, require_target(trace, label, position))


def alti(model: Model, request: Request) -> Steps[Any]:
    yield from flow_steps(model.run(request.text, capture=NEEDS["alti"], **request.options()), "alti")


def corpus(model: Model, request: Request, path: Path, column: str | None) -> Steps[Any]:
    yield from survey_steps(model._checkpoint, path, column, Settings.of("", **request.options()))


def train(model: Model, recipe: Recipe) -> Steps[Any]:
    """The model lends only its device and its limits."""
    for step in training_steps(recipe, model.device, model._checkpoint.limits):
        yield replace(step, result=replace(step.result, _device=torch.device("cpu")))


GPU_WORK: tuple[Work, ...] = (sweep, patch, corpus, train)  # worth a slow entry into ZeroGPU


@dataclass(frozen=True)
class Parcel:
    """A model as it travels: where to load it from, or the bytes of one that was built here."""

    content: str | bytes
    limits: Limits

    @classmethod
    def of(cls, model: Model, source: str) -> "Parcel":
        checkpoint = model._checkpoint
        return cls(source if isinstance(model.config, Blueprint) else saved.zipped(checkpoint), checkpoint.limits)

    def open(self) -> Model:
        if isinstance(self.content, str):
            return load(self.content, limits=self.limits)
        return Model(saved.read_zip(io.BytesIO(self.content), choose_device("auto"), torch.float32, self.limits))


def elsewhere(work: Work, parcel: Parcel, *arguments: object) -> Steps[Any]:
    """What runs inside ZeroGPU. A refusal comes back as a result, since an exception would lose its message."""
    try:
        sent = 0.0
        for step in work(parcel.open(), *arguments):
            if step.done == step.total or time.monotonic() - sent > REPORT_SECONDS:  # each report is pickled whole
                sent = time.monotonic()
                yield step
    except InputError as error:
        yield Progress(0, 0, InputError(error.key, error.values))
