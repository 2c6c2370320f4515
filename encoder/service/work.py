"""The server's work. Its arguments and results can all be pickled, because ZeroGPU runs it in another process."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import encoder
from encoder import Model, Recipe, analysis
from encoder.aside import aside
from encoder.progress import Progress, Steps, one_step
from encoder.service.state import Call, Question, Request

Work = Callable[..., Steps[Any]]
STARTING = Progress(0, 1, None)


def begin(model: Model, call: Call, others: Mapping[str, Model] | None = None) -> Steps[Any]:
    """Reads the study's input, and refuses it now if it is wrong. `others` are the call's other models, loaded."""
    return getattr(model, encoder.STUDIES[call.study].method)(*call.arguments, **call.keywords | dict(others or {}))


def study(model: Model, call: Call, others: Mapping[str, Model] | None = None) -> Steps[Any]:
    """Reading the input waits for the job's turn too. A file may take seconds to read, so that is done aside."""
    if encoder.STUDIES[call.study].reads_table:
        steps = yield from aside(partial(begin, model, call, others), STARTING)
    else:
        for picture in call.arguments if model.readout.reads_pictures else ():
            yield from aside(partial(model.plan, picture), STARTING)  # the model keeps what it has decoded
        steps = begin(model, call, others)
    yield STARTING
    yield from steps


def shade_errors(model: Model, call: Call, scoring: Any, cases: list[analysis.Case]) -> Steps[Any]:
    options = call.request.changed_options() | {"truncate": call.settings.get("truncate")}
    yield from model.shade_errors_steps(scoring, cases, **options)


def relevance(model: Model, request: Request, question: Question, method: str = "lrp") -> Steps[Any]:
    plan = model.plan(request.input, **request.options())
    yield from one_step(analysis.relevance(plan, method=method, **question.keywords()))


def attribute(model: Model, request: Request, question: Question, method: str) -> Steps[Any]:
    yield from model.attribute_steps(request.input, method=method, **question.keywords(), **request.options())


def document(model: Model, request: Request) -> Steps[Any]:
    yield from model.run_steps(request.text, **request.options())


def train(model: Model, recipe: Recipe) -> Steps[Any]:
    """The model lends only its device and its limits. The first step, which learns a vocabulary, is taken aside."""
    with closing(encoder.training_steps(recipe, model.device, model.limits)) as steps:
        yield (yield from aside(partial(next, steps), STARTING))
        yield from steps
