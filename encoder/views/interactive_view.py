"""The map, the sentence and the chosen head as one piece of HTML, which needs no server and no network."""

import json
import math
import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import BinaryIO

from encoder.catalogue import LANGUAGES, say
from encoder.errors import one_of, quote, refuse
from encoder.observing.observation import Observation
from encoder.runs.trace import Trace
from encoder.storage import FileDestination, FilePath
from encoder.views.bundle import WEB, bundle, deflated_plotly
from encoder.views.interactive_numbers import DECIMALS, LARGEST_WEIGHT, as_trace, numbers

MOST_WEIGHTS = 40_000_000  # BERT-base has 38 million at its longest
GENERATOR = "Encoder Explorer interactive view"  # marks a file as one that a later save may replace
FIRST_HEIGHT = 720  # pixels, until the view has measured itself


@dataclass(frozen=True, repr=False)
class InteractiveView:
    title: str
    html: str  # a whole document

    def write_html(self, path: FilePath | BinaryIO) -> None:
        """Writes it whole or not at all. It replaces an earlier view, and no other file."""
        if isinstance(path, str | os.PathLike):
            FileDestination(path, "view", is_view).save(self.html.encode())
        elif hasattr(path, "write"):
            path.write(self.html.encode())
        else:
            raise refuse("not_place", value=quote(path))

    def __repr__(self) -> str:
        return f"InteractiveView({self.title})"

    def _repr_html_(self) -> str:
        """In a frame, so that its ids, styles and keys meet neither the notebook's nor another view's."""
        size = f'width="100%" height="{FIRST_HEIGHT}" frameborder="0"'
        return f'<iframe title="{escape(self.title)}" {size} srcdoc="{escape(self.html)}"></iframe>'


def interactive(trace: Trace | Observation, *, language: str = "en") -> InteractiveView:
    """Every head, to point at and choose from. A notebook shows it, and `write_html` saves it."""
    one_of("language", language, LANGUAGES)
    check_fits(trace)
    # Inside a script, only "<" could end it. JSON has another way to write that.
    as_json = json.dumps(numbers(trace, language), separators=(",", ":")).replace("<", "\\u003c")
    words = fixed_words(as_trace(trace), language)
    template = (WEB / "interactive.html").read_text(encoding="utf-8")
    html = template.format(
        **{name: escape(text) for name, text in words.items()},
        numbers=as_json,
        plotly=deflated_plotly(),
        style=bundle("interactive.css"),
        script=bundle("interactive.js"),
    )
    return InteractiveView(words["title"], html)


def fixed_words(trace: Trace, language: str) -> dict[str, str]:
    """Those that stay the same whatever is selected, by their names in the template."""
    return {
        "language": "zh-CN" if language == "zh" else language,
        "generator": GENERATOR,
        "title": say("view.title", language, model=trace.model_name),
        "model": trace.model_name,
        "basis": trace.basis.describe(language) if trace.basis.text else "",
        "how_to_point": say("view.point", language),
        "token_keys": say("tokens.keys", language),
        "map_title": say("chart.overview", language, count=trace.layers * trace.heads),
        "how_to_read_map": say("map.read", language),
        "map_keys": say("map.keys", language),
        "layer": say("layer", language),
        "head": say("head", language),
        "caution": say("caution", language),
        "how_to_zoom": say("view.zoom", language),
        "precision": say("view.precision", language, decimals=DECIMALS),
    }


def check_fits(source: Trace | Observation) -> None:
    if not isinstance(source, Trace | Observation):
        raise refuse("view_source", value=quote(source))
    weights = source.attention
    layers, heads, count, _ = weights.shape
    if isinstance(source, Observation) and any(maps.shape != (heads, count, count) for maps in source.maps):
        raise refuse("view_shapes", name=source.name)
    if weights.numel() > MOST_WEIGHTS:
        fits = math.isqrt(MOST_WEIGHTS // (layers * heads))
        raise refuse("view_size", heads=layers * heads, count=count, limit=MOST_WEIGHTS, fits=fits)
    if not 0 <= weights.min() <= weights.max() <= LARGEST_WEIGHT:  # a hook can make them anything, even NaN
        raise refuse("view_range", limit=LARGEST_WEIGHT)


def is_view(path: Path) -> bool:
    with path.open("rb") as file:
        return GENERATOR.encode() in file.read(200)
