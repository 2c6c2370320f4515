"""A request holds only a concept's JSON. Here the server finds its vectors, or makes them on the compute thread."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from encoder import Concept, Erase, InputError, Intervention, Interventions, Model, Steer
from encoder.aside import aside
from encoder.errors import quote, refuse
from encoder.progress import Progress, Steps, finish
from encoder.service.host import Host
from encoder.service.models import weights_stamp
from encoder.service.runnable import Runnable, fit
from encoder.service.state import Request
from encoder.service.work import STARTING


@dataclass(frozen=True)
class FromTable:
    """A concept that was made from a label of a table, with the arguments of `Model.concept` that made it."""

    concept: Concept
    request: Request
    file: Path
    keywords: dict[str, Any]


def slot_of(concept: Concept) -> str:
    return f"concept {concept.source}"


def table_steps(model: Model, request: Request, file: Path, keywords: dict[str, Any]) -> Steps[Any]:
    """A job's work. Its last step holds a `FromTable`."""
    steps = yield from aside(partial(model.concept_steps, file, **keywords), STARTING)
    for step in steps:
        yield Progress(step.done, step.total, step.result and FromTable(step.result, request, file, keywords))


def from_table(host: Host, visitor: str, concept: Concept) -> FromTable | None:
    """A visitor's concept is filed under its checksum once they steer by it, so it outlasts their next one."""
    return host.results.get((visitor, slot_of(concept)))


def with_vectors(host: Host, visitor: str, model: Model, request: Request, concept: Concept) -> Concept:
    """An equal concept that has its vectors. Typed examples are run once for everybody, a step at each turn."""
    if not concept.typed:
        if (filed := from_table(host, visitor, concept)) is None:
            raise refuse("concept_without_vectors", name=quote(concept.name))
        made = filed.concept
    else:

        def make() -> Concept | InputError:
            try:
                Interventions([Erase(replace(concept, vectors=None))]).check_count(host.limits)
                steps = model.concept_steps(concept.examples, concept.counter_examples, prompt=concept.prompt)
                take_step = partial(host.compute_thread.call, partial(next, steps, None), visitor=visitor)
                return finish(iter(take_step, None))
            except InputError as error:
                return error.without_traceback()

        weights = Request.parse(request.model_dump(include={"model", "architecture", "seed"}))
        examples = concept.examples, concept.counter_examples, concept.prompt, weights_stamp(model)
        found = host.traces.remember(weights, ("concept", *examples), make)
        if isinstance(found, InputError):
            raise found.without_traceback()
        made = found
    if concept.seed is not None:
        made = host.compute_thread.call(partial(made.random, concept.seed), visitor=visitor)
    return replace(concept, vectors=made.vectors)


def ready_to_run(host: Host, visitor: str, model: Model, request: Request, item: Intervention) -> Intervention:
    if not isinstance(item, Steer | Erase):
        return item
    return replace(item, concept=with_vectors(host, visitor, model, request, item.concept))


def fit_with_concepts(host: Host, visitor: str, model: Model, request: Request) -> Runnable:
    """As `fit`. An intervention whose concept cannot be had is dropped, like one that this model has no layer for."""
    if not any(isinstance(item, Steer | Erase) for item in request.interventions):
        return fit(model, request)
    try:
        request.interventions.check_count(host.limits)
    except InputError:  # which `fit` gives as its refusal, before anything has run
        return fit(model, request)
    kept, lost = [], []
    for item in request.interventions:
        try:
            kept.append(ready_to_run(host, visitor, model, request, item))
        except InputError:
            lost.append(item)
    run = fit(model, request.change({"interventions": kept}))
    return replace(run, dropped=Interventions([*run.dropped, *lost]))
