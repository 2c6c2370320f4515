"""The concept's panel: its examples, the sentence shaded by it, and the charts that say where it can be believed."""

from contextlib import suppress
from functools import partial

from torch import Tensor

from encoder import Concept, InputError, Trace, views
from encoder.service.concepts import with_vectors
from encoder.service.state import ConceptForm
from encoder.studies.concept.groups import FEWEST_TO_HOLD_OUT
from encoder.studies.concept.ready import ready_made
from encoder.ui import sources
from encoder.ui.events.concepts import ChooseConcept
from encoder.ui.events.controls import Bind
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, field, notice, strip
from encoder.ui.screen import Screen
from encoder.ui.tabs.activations import table, values


def made(screen: Screen) -> Concept | None:
    """The open concept with its vectors, or None while it lacks examples. It may be refused."""
    concept = sources.open_concept(screen)
    if concept is None or concept.vectors:
        return concept
    return with_vectors(screen.host, screen.visitor, screen.model, screen.request, concept)


def prepare(screen: Screen) -> None:
    with suppress(InputError):  # the panel says why
        made(screen)


def scores(screen: Screen, trace: Trace) -> tuple[Concept, Tensor] | None:
    """The open concept, and each token's score on it: [depth, token]."""

    def compute() -> tuple[Concept, Tensor] | None:
        concept = made(screen)
        return (concept, concept.scores(trace).cpu()) if concept else None

    return None if trace.picture else screen.once("concept", compute)


def draw(screen: Screen, trace: Trace) -> Node:
    form = screen.state.concept
    language = sources.language_read(screen.model, screen.language)
    name = typed.name if (typed := form.typed) and not form.from_table else None
    offered = {about["topic"]: each for each, about in ready_made().items() if about["language"] == language}
    ready = [
        button(screen.say(f"concept.{topic}"), ChooseConcept(name=each), f"#concept-{topic}", aria_pressed=each == name)
        for topic, each in offered.items()
    ]
    from_table = Bind(field="concept.from_table", value=not form.from_table)
    tabled = button(screen.say("concept.from_table"), from_table, "#concept-from-table", aria_pressed=form.from_table)
    return el(
        "section.card#concept",
        el("h2", screen.say("concept")),
        el(".segments", ready, tabled),
        parts.attempt(screen, lambda: of_a_label(screen)) if form.from_table else boxes(screen),
        rebuilt(screen),
        parts.attempt(screen, lambda: shaded(screen, trace)),
    )


def boxes(screen: Screen) -> Node:
    def box(group: str) -> Node:
        typed, hint = getattr(screen.state.concept, group), screen.say(f"concept.{group}.hint")
        event = Bind(field=f"concept.{group}")
        area = el(
            f"textarea#concept-{group.replace('_', '-')}", rows=3, wrap="off", on=event, value=typed, placeholder=hint
        )
        return field(screen.say(f"concept.{group}"), area)

    return el(".groups", box("examples"), box("counter_examples"))


def of_a_label(screen: Screen) -> Node:
    job = screen.job(sources.CONCEPT)
    job = job if job and (job.active or job.last_attempt.about == sources.label_asked(screen)) else None
    controls = jobs.controls(screen, job, screen.say("concept.start"), Start(job=sources.CONCEPT))
    return el(".row", table.label_menu(screen), not sources.made_from_table(screen) and controls)


def rebuilt(screen: Screen) -> Node | None:
    """A notice, if the examples were typed for another model than this one."""
    form, model = screen.state.concept, screen.state.request.model
    if form.from_table or form.seen_on in ("", model) or not form.typed:
        return None
    dismiss = button("×", Bind(field="concept.seen_on", value=model), ".quiet", aria_label=screen.say("dismiss"))
    return el("#concept-rebuilt", notice(screen.say("concept.rebuilt"), "info", dismiss))


def next_step(form: ConceptForm) -> str:
    """The key of the sentence that says what the panel still needs before it has a concept."""
    if form.from_table:
        return "concept.about.table"
    return "error.concept_needs_both" if (form.examples + form.counter_examples).strip() else "concept.about"


def shaded(screen: Screen, trace: Trace) -> Node:
    if (found := scores(screen, trace)) is None:
        return el("p.muted#concept-hint", screen.say(next_step(screen.state.concept)))
    concept, by_depth = found
    depth = values.shown_depth(screen)
    own = trace.text.positions("text", "unknown", "mask")
    words = strip([trace.tokens[at] for at in own], by_depth[depth, own].tolist(), "#concept-words", ".1f", least_top=1)
    if concept.accuracy is None:
        trust = screen.say("concept.too_few", count=FEWEST_TO_HOLD_OUT)
    else:
        trust = screen.say("concept.accuracy", depth=depth, accuracy=float(concept.accuracy[depth]))
    return el(".stack.tight", words, el("p.muted#concept-trust", trust))


def charts(screen: Screen, trace: Trace) -> list[Node | None]:
    """Two places are always filled, so that the charts below keep theirs when a concept is opened."""
    with suppress(InputError):  # the panel says why
        if found := scores(screen, trace):
            concept, by_depth = found
            by_token = partial(views.concept_scores, trace, concept, result=by_depth, language=screen.language)
            if concept.accuracy is None:
                return [parts.chart(screen, "concept-scores", by_token, concept, ".wide"), None]
            accuracy = partial(views.concept_accuracy, concept, language=screen.language)
            model, request = screen.model.name, screen.request.for_any_text()  # the accuracy is no one text's
            return [
                parts.chart(screen, "concept-scores", by_token, concept),
                parts.chart(screen, "concept-accuracy", accuracy, concept, basis=model, request=request),
            ]
    return [None, None]
