"""The server's work. Its arguments and results can all be pickled, because ZeroGPU runs it in another process."""

from collections.abc import Callable
from typing import Any

import encoder
from encoder import Model, Recipe, analysis
from encoder.progress import Steps, one_step
from encoder.service.state import Call, Question, Request

Work = Callable[..., Steps[Any]]


def begin(model: Model, call: Call, against: Model | None = None) -> Steps[Any]:
    """Reads the study's input, and refuses it now if it is wrong."""
    keywords = call.keywords | ({"against": against} if against else {})
    return getattr(model, encoder.STUDIES[call.study].method)(*call.arguments, **keywords)


def study(model: Model, call: Call, against: Model | None = None) -> Steps[Any]:
    """Reading the input is a part of the first step, so it too waits for the job's turn."""
    yield from begin(model, call, against)


def relevance(model: Model, request: Request, question: Question) -> Steps[Any]:
    yield from one_step(analysis.relevance(model.plan(request.text, **request.options()), **question.keywords()))


def document(model: Model, request: Request) -> Steps[Any]:
    yield from model.run_steps(request.text, **request.options())


def train(model: Model, recipe: Recipe) -> Steps[Any]:
    """The model lends only its device and its limits."""
    yield from encoder.training_steps(recipe, model.device, model.limits)
