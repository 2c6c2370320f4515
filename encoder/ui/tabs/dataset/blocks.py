"""Draws a result's blocks on the page, where the actions that the report leaves out become events."""

from dataclasses import dataclass, field
from typing import Any

from encoder.analysis import blocks
from encoder.analysis.blocks import Action, Block, Inline
from encoder.service.jobs import Job
from encoder.ui.events.controls import Select, Set
from encoder.ui.events.event import Event
from encoder.ui.events.results import AskAboutRow, FollowUp, KnockOutFirst, Look, OpenExample, OpenQuery
from encoder.ui.panels import jobs, picture
from encoder.ui.rendering import parts, tree
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el
from encoder.ui.screen import Screen

ELEMENTS = {  # by the role of a `Text`
    "ins": "ins",
    "del": "del",
    "strong": "b",
    "right": "b.is-right",
    "wrong": "b.is-wrong",
    "status": "span.muted#listed",
    "label": "span.muted",
}


def marks(style: str = "", id_: str = "") -> str:
    """Class names and an id, as `el` takes them."""
    return "".join(f".{each}" for each in style.split()) + (f"#{id_}" if id_ else "")


@dataclass
class Drawer:
    screen: Screen
    job: Job
    heads_knocked_out: int | None = None  # the point of the result's curve that the page stands on
    thumbnails: dict[Any, Node | None] = field(default_factory=dict)

    def block(self, block: Block | None, is_in_card: bool = False) -> Node | None:
        match block:
            case blocks.Note():
                return el(f"p{marks(id_=block.id)}", self.inline(block.content))
            case blocks.Row():
                return el(f"div{marks(block.style, block.id)}", self.inline(list(block.items)))
            case blocks.Scores():
                return el(".scores", list(map(self.score, block.scores)))
            case blocks.Table():
                return self.table(block)
            case blocks.Chart():
                key, pick = (self.job.id, block.key), block.pick and dict(block.pick)
                more: dict[str, Any] = {"pick": pick, "below": self.block(block.below)}
                more["request"] = self.job.about.request  # so that typing does not build it again
                return parts.chart(self.screen, block.id, block.build, key, marks(block.style), **more)
            case blocks.MapColours() if jobs.is_for_this_model(self.screen, self.job):
                holds = self.heads_knocked_out is not None or jobs.is_current(self.screen, self.job)
                parts.colour_map(self.screen, block.build, holds)
            case blocks.Card():
                content = [
                    block.about and el("p.muted", block.about),
                    *(self.block(each, True) for each in block.blocks),
                ]
                if is_in_card:
                    return el(f".stack.tight{marks(id_=block.id)}", el("h3", block.title), content)
                return tree.card(block.title, content, marks=marks(id_=block.id))
            case blocks.Grid():
                return el(".grid", [self.block(each, is_in_card) for each in block.blocks])
        return None

    def score(self, score: blocks.Score) -> Node:
        return el(
            f".score{marks(id_=score.id)}",
            el("span.muted", score.name),
            score.value and el("b", score.value),
            score.interval and el("span.muted", score.interval),
            score.beside and el("span.before", self.inline(score.beside)),
        )

    def table(self, table: blocks.Table) -> Node:
        if files := [each.picture for row in table.rows for each in thumbnails_in(list(row))]:
            self.thumbnails = dict(zip(files, picture.thumbnails(self.screen, "thumbnails", files), strict=True))
        order = {table.order[0]: "descending" if table.order[1] else "ascending"} if table.order else {}
        names = [
            el("th", self.inline(name), scope="col", aria_sort=order.get(at)) for at, name in enumerate(table.header)
        ]
        results = self.screen.state.results
        opened = results.opened if results.opened_from == self.job.id else None
        body = []
        for index, row in enumerate(table.rows):
            number = table.numbers[index] if table.numbers else None
            is_marked = index == table.marked or (number is not None and number == opened)
            place = marks("marked" if is_marked else "", "" if number is None else f"row-{number}")
            body.append(el(f"tr{place}", [el("td", self.inline(cell)) for cell in row]))
        content = el("table", el("thead", el("tr", names)), el("tbody", body))
        return el(f".scroll{marks(table.style, table.id)}", content, tabindex=0, role="group", aria_label=table.label)

    def inline(self, piece: Inline) -> Any:
        match piece:
            case list():
                drawn = map(self.inline, piece)
                return [node for each in drawn for node in (each if isinstance(each, list) else [each])]
            case blocks.Text():
                element = ELEMENTS.get(piece.role, f"span{marks(piece.role)}")
                return el(element, piece.text, role="status" if piece.role == "status" else None)
            case blocks.Lines():
                return [el("span", self.inline(line), dir="auto") for line in piece.lines]
            case blocks.Thumbnail():
                return self.thumbnails.get(piece.picture)
            case blocks.Link():
                is_users_text = piece.style == "example" and isinstance(piece.content, str)
                content = self.inline(blocks.Lines([piece.content]) if is_users_text else piece.content)
                about = {"aria_pressed": piece.is_chosen, "data_reveals": piece.reveals}
                return button(content, self.event(piece.action), marks(piece.style, piece.id), **about)
            case blocks.Button():
                return self.button(piece)
            case blocks.Control():
                return control(piece)
        return piece

    def button(self, piece: blocks.Button) -> Node:
        is_chosen = piece.is_chosen
        if isinstance(piece.action, blocks.KnockOutFirst):
            is_chosen = piece.action.count == self.heads_knocked_out
        about = {"aria_pressed": is_chosen, "aria_disabled": piece.is_disabled, "data_reveals": piece.reveals}
        return button(piece.label, self.event(piece.action), marks(piece.style, piece.id), title=piece.hint, **about)

    def event(self, action: Action) -> Event:
        result = self.job.id
        match action:
            case blocks.OpenRow():
                return OpenExample(result=result, row=action.row, part=action.part)
            case blocks.OpenRanking():
                return OpenQuery(result=result, row=action.row, document=action.document)
            case blocks.Ask():
                return FollowUp(result=result, study=action.study, settings=dict(action.settings))
            case blocks.AskAboutRow():
                return AskAboutRow(result=result, study=action.study, row=action.row)
            case blocks.KnockOutFirst():
                return KnockOutFirst(result=result, count=action.count)
        if action.head and not action.settings:
            return Select(layer=action.head[0], head=action.head[1])
        values = {f"studies.{self.job.slot}.{name}": value for name, value in action.settings.items()}
        return Set(values=values | dict(zip(("view.layer", "view.head"), action.head or (), strict=False)))


def control(piece: blocks.Control) -> Node:
    event, id_ = Look(field=piece.setting), marks(id_=piece.id)
    if piece.options is not None:
        return tree.select(piece.label, event, piece.value, piece.options, id_)
    if piece.span:
        return tree.slider(piece.label, event, piece.value, *piece.span, id_)
    box = el(f"input{id_}", type="text", dir="auto", live=True, on=event, value=piece.value)
    return tree.field(piece.label, box, ".grow")


def thumbnails_in(piece: Inline) -> list[blocks.Thumbnail]:
    match piece:
        case blocks.Thumbnail():
            return [piece]
        case blocks.Link():
            return thumbnails_in(piece.content)
        case blocks.Lines():
            return thumbnails_in(list(piece.lines))
        case list():
            return [each for part in piece for each in thumbnails_in(part)]
    return []
