"""The long jobs. Their arguments and results can all be pickled, because ZeroGPU runs them in another process."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

import encoder
from encoder import Metric, Model, Recipe, analysis
from encoder.progress import Progress, Steps, one_step
from encoder.service.state import Columns, Question, Request

Work = Callable[..., Steps[Any]]
Reading = dict[str, Any]  # the keywords that say how a table is read


def sweep(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from analysis.sweep_steps(model.run(request.text, **request.options()), **question.keywords())


def patch(model: Model, request: Request, source: str, question: Question) -> Steps[Any]:
    source_trace = model.run(source, capture="layers.*.attention.mixed", **request.options())
    destination_trace = model.run(request.text, **request.options())
    yield from analysis.patch_steps(source_trace, destination_trace, **question.without_target().keywords())


def relevance(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from one_step(analysis.relevance(model.plan(request.text, **request.options()), **question.keywords()))


@dataclass(frozen=True)
class Explanation:
    """With the words that it is about, since it stays on the page when the text changes."""

    scores: Tensor
    words: list[list[analysis.Stretch]]
    metric: Metric | None = None
    gradients: analysis.Gradients | None = None


def gradients(model: Model, request: Request, question: Question, baseline: str = "pad") -> Steps[Any]:
    trace = model.run(request.text, **request.options())
    for step in analysis.gradient_steps(trace, **question.keywords(), baseline=baseline):
        found = step.result
        words = analysis.shaded_words(trace, found.scores)
        yield Progress(step.done, step.total, Explanation(found.scores, words, found.metric, found))


def occlusion(model: Model, request: Request, question: Question, by: str, baseline: str) -> Steps[Any]:
    trace = model.run(request.text, **request.options())
    metric = analysis.explained_metric(trace, **question.keywords())
    for step in analysis.attribution_steps(trace, "occlusion", metric=metric, by=by, baseline=baseline):
        yield Progress(
            step.done, step.total, Explanation(step.result, analysis.shaded_words(trace, step.result), metric)
        )


def alti(model: Model, request: Request, question: Question) -> Steps[Any]:
    needed = ["layers.*.attention.v", "layers.*.attention.residual"]
    trace = model.run(request.text, capture=needed, **request.options())
    for step in analysis.flow_steps(trace, "alti"):
        row = analysis.read_flow(trace, step.result, **question.keywords())
        yield Progress(step.done, step.total, Explanation(row, analysis.shaded_words(trace, row)))


def faithfulness(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from analysis.faithfulness_steps(model.run(request.text, **request.options()), **question.keywords())


def matching(model: Model, request: Request, other: Request) -> Steps[Any]:
    yield from analysis.matching_steps(*(model.run(each.text, **each.options()) for each in (request, other)))


def corpus(model: Model, request: Request, path: Path, column: str | None, reading: Reading) -> Steps[Any]:
    yield from model.corpus_steps(
        path, column, mask=request.mask, layers=request.layers, interventions=request.interventions, **reading
    )


def study_options(request: Request, reading: Reading) -> dict[str, Any]:
    """To cut is the default of each study that can, so only a wish not to is passed on."""
    return reading | request.options_for_any_text() | {"truncate": None if request.truncate else False}


def evaluate(model: Model, request: Request, path: Path, columns: Columns, reading: Reading) -> Steps[Any]:
    yield from model.evaluate_steps(path, *columns, **study_options(request, reading))


def compare(model: Model, request: Request, path: Path, columns: Columns, reading: Reading, other: Model) -> Steps[Any]:
    """It is never sent to another process, as it needs two models."""
    yield from model.evaluate_steps(path, *columns, against=other, **study_options(request, reading))


def prune(model: Model, request: Request, path: Path, columns: Columns, reading: Reading) -> Steps[Any]:
    yield from model.prune_steps(path, *columns, **study_options(request, reading))


def circuit(model: Model, request: Request, path: Path, reading: Reading) -> Steps[Any]:
    yield from model.circuit_steps(path, **study_options(request, reading))


def probe(model: Model, request: Request, path: Path, columns: Columns, reading: Reading) -> Steps[Any]:
    yield from model.probe_steps(path, *columns, **study_options(request, reading))


def train(model: Model, recipe: Recipe) -> Steps[Any]:
    """The model lends only its device and its limits."""
    yield from encoder.training_steps(recipe, model.device, model.limits)
