"""The page as a tree of plain data. The browser makes text nodes of its strings, so a user's text is never markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

Node = dict[str, Any]
Event = dict[str, Any]


@cache
def parse(selector: str) -> tuple[str, str | None, str | None]:
    tag, *marks = re.split(r"(?=[.#])", selector)
    id_ = next((mark[1:] for mark in marks if mark[0] == "#"), None)
    return tag or "div", id_, " ".join(mark[1:] for mark in marks if mark[0] == ".") or None


def el(selector: str, *children: Any, **attributes: Any) -> Node:
    """`el("p.note#hint", "text", aria_label=...)`. A child of None or False keeps its place, and so its siblings'."""
    tag, id_, classes = parse(selector)
    named = {"id": id_, "class": classes} | {name.replace("_", "-"): value for name, value in attributes.items()}
    flat = [item for child in children for item in (child if isinstance(child, list) else [child])]
    return {
        "tag": tag,
        "attributes": {name: value for name, value in named.items() if value is not None},
        "children": [
            child if isinstance(child, dict) else "" if child is None or child is False else str(child)
            for child in flat
        ],
    }


def bind(field: str) -> Event:
    """The event of a control: the browser adds its value."""
    return {"do": "bind", "field": field}


def setting(**view: object) -> Event:
    return {"do": "set", "values": {f"view.{name}": value for name, value in view.items()}}


def button(label: str, event: Event, marks: str = "", **attributes: Any) -> Node:
    return el(f"button{marks}", label, type="button", on=event, **attributes)


def field(label: str, control: Node, marks: str = "") -> Node:
    return el(f"label.field{marks}", el("span", label), control)


def select(label: str, event: Event, value: object, options: Mapping[Any, object], marks: str = "") -> Node:
    """Options are named by their position, and the browser sends back the matching key."""
    options = options if value in options else {**options, value: value}
    keys = list(options)
    entries = [el("option", text, value=str(index)) for index, text in enumerate(options.values())]
    return field(label, el(f"select{marks}", entries, on=event, choices=keys, value=str(keys.index(value))))


def numbers(values: Iterable[Any]) -> dict[Any, Any]:
    return {value: value for value in values}


def checkbox(label: str, event: Event, checked: bool, marks: str = "") -> Node:
    return el("label.check", el(f"input{marks}", type="checkbox", on=event, checked=checked), el("span", label))


def slider(label: str, event: Event, value: int, low: int, high: int, marks: str = "", shown: object = None) -> Node:
    control = el(f"input{marks}", type="range", min=low, max=high, step=1, on=event, value=value)
    return el("label.field.slider", el("span", label, el("b", value if shown is None else shown)), control)


def number(
    label: str, event: Event, value: int | None, low: int, high: int, marks: str = "", **attributes: Any
) -> Node:
    shown = "" if value is None else value
    return field(label, el(f"input{marks}", type="number", min=low, max=high, on=event, value=shown, **attributes))


def upload(label: str, event: Event, accept: str, marks: str) -> Node:
    return el("label.upload", label, el(f"input{marks}", type="file", accept=accept, on=event))


def notice(text: str, kind: str = "info", *more: Any) -> Node:
    return el(f".notice.{kind}", el("span", text), *more, role="alert" if kind == "error" else None)


def card(title: str, *children: Any, marks: str = "") -> Node:
    return el(f"section.card{marks}", el("h2", title), *children)


def table(
    label: str, header: Sequence[str], rows: Iterable[Sequence[Any]], marked: int | None = None, marks: str = ""
) -> Node:
    body = [
        el("tr.marked" if index == marked else "tr", [el("td", cell) for cell in row]) for index, row in enumerate(rows)
    ]
    content = el("table", el("thead", el("tr", [el("th", name, scope="col") for name in header])), el("tbody", body))
    return el(f".scroll{marks}", content, tabindex=0, role="group", aria_label=label)


def strip(tokens: Sequence[str], values: Sequence[float], marks: str = "", digits: str = ".2f") -> Node:
    """The sentence, each token tinted by its number: warm above zero, cool below."""
    top = max(map(abs, values), default=0) or 1

    def tinted(token: str, value: float) -> Node:
        colour = "230,120,20" if value >= 0 else "43,131,198"
        style = f"background: rgba({colour},{0.5 * abs(value) / top:.2f})"
        return el(
            "span.token",
            el("span", token),
            digits and el("small", re.sub(r"^-(?=[0.]+$)", "", format(value, digits))),
            style=style,
        )

    return el(f".strip{marks}", [tinted(token, value) for token, value in zip(tokens, values, strict=True)])
