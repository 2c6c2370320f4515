"""The user's table, where it gives the contexts or the concept. It is the same one that the Dataset tab reads."""

from encoder.studies.concept.building import labels_in
from encoder.ui import dataset_file, sources
from encoder.ui.events.controls import Bind
from encoder.ui.events.datasets import ChooseColumn
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import card, el, select
from encoder.ui.screen import Screen
from encoder.ui.tabs.dataset import source

MOST_LABELS = 200  # in the menu


def draw(screen: Screen) -> Node | None:
    if screen.view.contexts_in != "table" and not screen.state.concept.from_table:
        return None
    columns = parts.attempt(screen, lambda: column_menus(screen))
    return card(screen.say("activations.table"), source.controls(screen), columns, marks=".wide#own-table")


def column_menus(screen: Screen) -> Node | None:
    columns = dataset_file.preview(screen.host, screen.visitor, screen.state).columns
    chosen = sources.table_keywords(screen, with_label=True)

    def menu(role: str) -> Node:
        options = ({} if role in chosen else {"": screen.say("source.choose")}) | {name: name for name in columns}
        return select(
            screen.say(f"source.{role}"), ChooseColumn(field=role), chosen.get(role, ""), options, f"#{role}-column"
        )

    return el(".row", menu("text"), screen.state.concept.from_table and menu("label")) if len(columns) > 1 else None


def label_menu(screen: Screen) -> Node:
    file, keywords = dataset_file.path_of(screen.state.table), sources.table_keywords(screen, with_label=True)

    def read() -> list[str]:
        columns = keywords.get("text"), None, keywords.get("label")
        return labels_in(
            screen.model.reader.dataset(file, columns, keywords.get("sheet"), keywords.get("encoding"), [])
        )

    labels = screen.host.read_once(screen.visitor, "concept labels", (file, keywords), read)[:MOST_LABELS]
    chosen = screen.state.concept.label
    options = {"": screen.say("source.choose")} | {each[:300]: each[:60] for each in labels}
    return select(
        screen.say("concept.label"),
        Bind(field="concept.label"),
        chosen if chosen in options else "",
        options,
        "#concept-label",
    )
