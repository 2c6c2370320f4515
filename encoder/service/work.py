"""The long jobs. Their arguments and results can all be pickled, because ZeroGPU runs them in another process."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import encoder
from encoder import InputError, Limits, Model, Recipe, analysis
from encoder.progress import Progress, Steps
from encoder.service.state import Question, Request

Work = Callable[..., Steps[Any]]
REPORT_SECONDS = 0.25


def sweep(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from analysis.sweep_steps(model.run(request.text, **request.options()), **question.keywords())


def patch(model: Model, request: Request, source: str, question: Question) -> Steps[Any]:
    source_trace = model.run(source, capture="layers.*.attention.mixed", **request.options())
    destination_trace = model.run(request.text, **request.options())
    yield from analysis.patch_steps(source_trace, destination_trace, **question.without_target().keywords())


def gradients(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from analysis.gradient_steps(model.run(request.text, **request.options()), **question.keywords())


def alti(model: Model, request: Request, question: Question) -> Steps[Any]:
    needed = ["layers.*.attention.v", "layers.*.attention.residual"]
    trace = model.run(request.text, capture=needed, **request.options())
    for step in analysis.flow_steps(trace, "alti"):
        yield replace(step, result=analysis.read_flow(trace, step.result, **question.keywords()))


def corpus(model: Model, request: Request, path: Path, column: str | None) -> Steps[Any]:
    yield from model.corpus_steps(
        path, column, mask=request.mask, layers=request.layers, interventions=request.interventions
    )


def train(model: Model, recipe: Recipe) -> Steps[Any]:
    """The model lends only its device and its limits."""
    yield from encoder.training_steps(recipe, model.device, model.limits)


GPU_WORK: tuple[Work, ...] = (sweep, patch, corpus, train)  # worth a slow entry into ZeroGPU


@dataclass(frozen=True)
class PortableModel:
    """A model as another process gets it: where to load it from, or the bytes of one that was made here."""

    content: str | bytes
    dtype: torch.dtype
    limits: Limits
    tokenizer: str | None = None

    @classmethod
    def of(cls, model: Model, source: str | None, tokenizer: str | None = None) -> "PortableModel":
        if source is not None:
            return cls(source, model.dtype, model.limits, tokenizer)
        model.save(file := io.BytesIO())
        return cls(file.getvalue(), model.dtype, model.limits)

    def open(self) -> Model:
        source = self.content if isinstance(self.content, str) else io.BytesIO(self.content)
        return encoder.load(source, dtype=self.dtype, tokenizer=self.tokenizer, limits=self.limits, allow_pickles=False)


def run_in_gpu_process(work: Work, model: PortableModel, *arguments: object) -> Steps[Any]:
    """What runs inside ZeroGPU. A refusal comes back as a result, since an exception would lose its message."""
    try:
        sent = 0.0
        for step in work(model.open(), *arguments):
            if step.done == step.total or time.monotonic() - sent > REPORT_SECONDS:  # each report is pickled whole
                sent = time.monotonic()
                yield step
    except InputError as error:
        yield Progress(0, 0, error.without_traceback())
