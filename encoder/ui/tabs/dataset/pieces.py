"""What several of the tab's panels show."""

from collections.abc import Mapping, Sequence
from typing import Any

from encoder import Evaluation, Retrieval, analysis, views
from encoder.ui.events.controls import Bind
from encoder.ui.events.event import Event
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, field, table
from encoder.ui.screen import Screen
from encoder.ui.tabs import train


def model_box(screen: Screen, name: str, words: str) -> Node:
    """For a second model. `name` is the setting in the view."""
    names = [*screen.host.models.offered, *train.own_models(screen)]
    box = el(
        f"input#{name}",
        type="text",
        list=f"{name}-models",
        on=Bind(field=f"view.{name}"),
        value=getattr(screen.view, name),
        placeholder=screen.say(f"{words}.none"),
        spellcheck=False,
    )
    others = [el("option", each) for each in names if each != screen.request.model]
    return el(".grow", field(screen.say(words), box, ".grow"), el(f"datalist#{name}-models", others))


def interval(screen: Screen, estimate: analysis.Estimate) -> str:
    return screen.say("evaluate.interval", low=estimate.low, high=estimate.high)


def baseline_name(screen: Screen, result: Evaluation | Retrieval) -> str:
    if result.baseline and result.basis.against:
        return result.baseline.basis.model.rstrip("/").split("/")[-1]
    return screen.say("retrieve.before" if result.basis.reranker else "evaluate.plain")


def score_tiles(screen: Screen, result: Evaluation | Retrieval) -> list[Node | None]:
    """Each score, and then the paired difference of the chief one."""
    other = baseline_name(screen, result)

    def tile(name: str, estimate: analysis.Estimate) -> Node:
        before = result.baseline and result.baseline.scores.get(name)
        return el(
            f".score#score-{name.partition('@')[0]}",
            el("span.muted", screen.say(f"score.{name}")),
            el("b", f"{estimate.value:.3f}"),
            el("span.muted", interval(screen, estimate)),
            before and el("span.before", screen.say("evaluate.before", model=other, value=before.value)),
        )

    tiles: list[Node | None] = [tile(*each) for each in result.scores.items()]
    if difference := result.difference:
        tiles += [
            el(
                ".score#difference",
                el("span.muted", screen.say("difference.of", score=screen.say(f"score.{next(iter(result.scores))}"))),
                el("b", f"{difference.value:+.3f}"),
                el("span.muted", screen.say("difference.interval", low=difference.low, high=difference.high)),
                el("span.before", difference.reading(screen.language)),
            )
        ]
    return tiles


def with_buttons(
    label: str,
    cells: views.dataset_tables.Table,
    events: Sequence[Event | None] = (),
    *,
    column: int = 0,
    marked: int | None = None,
    marks: str = "",
    attributes: Mapping[str, Any] | None = None,
) -> Node:
    """A table in which one cell of each row is a button."""
    rows: list[list[Any]] = [list(row) for row in cells.rows]
    for index, (row, event) in enumerate(zip(rows, events, strict=False)):
        if event:
            is_chosen = None if column else index == marked
            row[column] = button(
                el("span", row[column], dir="auto"), event, ".example", aria_pressed=is_chosen, **(attributes or {})
            )
    return table(label, cells.header, rows, marked, f".results{'.prose-cells' if column else ''}{marks}")
