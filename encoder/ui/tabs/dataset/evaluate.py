"""Where the model is right and wrong: the scores, their charts, and the examples."""

from contextlib import suppress
from functools import partial

from encoder import Evaluation, InputError, views
from encoder.service.jobs import Job
from encoder.ui import dataset_file
from encoder.ui.events.controls import Bind, Set
from encoder.ui.events.datasets import Filter
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, el, select, table
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import listing
from encoder.ui.tabs.dataset.pieces import baseline_name, interval, model_box, score_tiles, with_buttons


def controls(screen: Screen) -> list[Node]:
    """A column to slice by, and a second model to compare with."""
    options = {"": screen.say("source.none"), "length": screen.say("slices.length")}
    if screen.is_of_picture:  # all have one length
        del options["length"]
    chosen = ""
    with suppress(InputError):  # the tab says why
        found = dataset_file.preview(screen.host, screen.visitor, screen.state)
        texts = dataset_file.chosen_columns(found, screen.state.source, screen.model)[:2]
        options |= {name: name for name in found.columns if name not in texts}
        chosen = dataset_file.sliced_by(found, screen.view)
    menu = select(screen.say("slices.by"), Bind(field="view.slice_by"), chosen, options, "#slice-by")
    return [menu, model_box(screen, "against", "evaluate.against")]


def with_numbers_ready(result: Evaluation) -> Evaluation:
    """They are computed when first read, which should not be on the thread that draws."""
    _ = result.scores, result.plane, result.worst_first, result.baseline and result.baseline.scores
    _ = [each.difference for each in (result, *result.slices.values())]
    return result


def draw(screen: Screen, job: Job) -> list[Node | None]:
    result = screen.once("evaluation", lambda: with_numbers_ready(job.result))
    cases = listing.filtered(screen, result)
    chart = partial(parts.chart, screen)
    language = screen.language
    shown = screen.state.listing
    filters = shown.search, shown.show, shown.true, shown.predicted, shown.slice
    example_map = chart(
        "example-map",
        lambda: views.example_map(result, cases, language=language),
        (job.started, filters),
        pick=Pick(action="example", rows=1, columns=1, by_points=True),
    )
    likeness = partial(views.layer_similarity, result, language=language)
    return [
        scores(screen, result),
        slices(screen, job, result) if result.slices else None,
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


def slices(screen: Screen, job: Job, result: Evaluation) -> Node:
    names = list(result.slices)
    chosen = screen.state.listing.slice
    events = [
        Set(values={"listing.slice": None if name == chosen else name[:300], "listing.page": 0}) for name in names
    ]
    title = screen.say("slices")
    listed = with_buttons(
        title,
        views.dataset_tables.slices_table(result, screen.language),
        events,
        marked=names.index(chosen) if chosen in names else None,
        attributes={"data_reveals": "cases"},
    )
    build = partial(views.slices, result, language=screen.language)
    return el(
        ".grid",
        any(part.scores for part in result.slices.values()) and parts.chart(screen, "slices", build, job.started),
        card(title, el("p.muted", screen.say("slices.read")), listed, marks="#slice-list"),
    )


def scores(screen: Screen, result: Evaluation) -> Node:
    baseline = result.baseline
    other = baseline_name(screen, result)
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
    tiles = el(".scores", score_tiles(screen, result), changes)
    return card(screen.say("evaluate.scores", count=result.count), tiles, marks="#scores")


def f1_by_label(screen: Screen, result: Evaluation) -> Node:
    title = screen.say("evaluate.f1")
    rows = [[label, f"{each.value:.3f}", interval(screen, each)] for label, each in result.f1.items()]
    header = [screen.say("source.label"), "F1", screen.say("evaluate.interval.name")]
    return card(title, el("p.muted", screen.say("evaluate.f1.read")), table(title, header, rows), marks="#f1")
