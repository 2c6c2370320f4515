"""Where the model is right and wrong: the scores, their charts, and the examples."""

from functools import partial

from encoder import Evaluation, analysis, views
from encoder.service.jobs import Job
from encoder.ui.events.controls import Bind
from encoder.ui.events.datasets import Filter
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, el, field, table
from encoder.ui.screen import Screen
from encoder.ui.tabs import train
from encoder.ui.tabs.dataset import listing


def controls(screen: Screen) -> Node:
    """A second model to compare with."""
    names = [*screen.host.models.offered, *train.own_models(screen)]
    box = el(
        "input#against",
        type="text",
        list="other-models",
        on=Bind(field="view.against"),
        value=screen.view.against,
        placeholder=screen.say("evaluate.against.none"),
        spellcheck=False,
    )
    others = [el("option", name) for name in names if name != screen.request.model]
    return el(".grow", field(screen.say("evaluate.against"), box, ".grow"), el("datalist#other-models", others))


def with_numbers_ready(result: Evaluation) -> Evaluation:
    """They are computed when first read, which should not be on the thread that draws."""
    _ = result.scores, result.plane, result.worst_first, result.baseline and result.baseline.scores
    return result


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result = screen.once("evaluation", lambda: with_numbers_ready(job.result))
    cases = listing.filtered(screen, result)
    chart = partial(parts.chart, screen)
    language = screen.language
    shown = screen.state.listing
    filters = shown.search, shown.show, shown.true, shown.predicted
    example_map = chart(
        "example-map",
        lambda: views.example_map(result, cases, language=language),
        (job.started, filters),
        pick=Pick(action="example", rows=1, columns=1, by_points=True),
    )
    likeness = partial(views.layer_similarity, result, language=language)
    return [
        scores(screen, result),
        None if result.cka is None else chart("cka", likeness, job.started, ".short"),
        el(".grid", overview(screen, job, result), example_map),
        listing.draw(screen, result, cases),
        el(
            ".grid",
            bool(result.calibration)
            and chart("calibration", lambda: views.calibration(result, language=language), job.started),
            bool(result.f1) and f1_by_label(screen, result),
        ),
    ]


def overview(screen: Screen, job: Job, result: Evaluation) -> Node | None:
    if result.accuracy is None:
        build = partial(views.predicted_numbers, result, language=screen.language)
        pick = Pick(action="example", rows=1, columns=1, by_points=True)
        return parts.chart(screen, "predicted-numbers", build, job.started, pick=pick)
    if result.confusion is None:
        return None
    pick = Pick(action="confusion", rows=len(result.labels), columns=len(result.labels))
    if cell := listing.chosen_cell(screen, result):
        pick["at"] = [result.labels.index(label) for label in reversed(cell)]
    build = partial(views.confusion, result, language=screen.language)
    return parts.chart(screen, "confusion", build, job.started, pick=pick)


def interval(screen: Screen, estimate: analysis.Estimate) -> str:
    return screen.say("evaluate.interval", low=estimate.low, high=estimate.high)


def scores(screen: Screen, result: Evaluation) -> Node:
    baseline = result.baseline
    is_other_model = baseline and baseline.basis.model != result.basis.model
    other = baseline.basis.model.split("/")[-1] if baseline and is_other_model else screen.say("evaluate.plain")

    def score(name: str, estimate: analysis.Estimate) -> Node:
        before = baseline and baseline.scores.get(name)
        return el(
            f".score#score-{name}",
            el("span.muted", screen.say(f"score.{name}")),
            el("b", f"{estimate.value:.3f}"),
            el("span.muted", interval(screen, estimate)),
            before and el("span.before", screen.say("evaluate.before", model=other, value=before.value)),
        )

    changes = None
    if baseline and result.accuracy is not None:
        counts = {"fixed": len(result.fixed), "broken": len(result.broken)}
        links = [
            button(
                screen.say(f"evaluate.{name}", count=count),
                Filter(field="show", value=name),
                f".link#{name}",
                data_reveals="cases",
            )
            for name, count in counts.items()
        ]
        changes = el(".score", el("span.muted", screen.say("evaluate.changes", model=other)), links)
    tiles = el(".scores", [score(*each) for each in result.scores.items()], changes)
    return card(screen.say("evaluate.scores", count=result.count), tiles, marks="#scores")


def f1_by_label(screen: Screen, result: Evaluation) -> Node:
    title = screen.say("evaluate.f1")
    rows = [[label, f"{each.value:.3f}", interval(screen, each)] for label, each in result.f1.items()]
    header = [screen.say("source.label"), "F1", screen.say("evaluate.interval.name")]
    return card(title, el("p.muted", screen.say("evaluate.f1.read")), table(title, header, rows), marks="#f1")
