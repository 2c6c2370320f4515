"""The open tab as HTML for a report: all that it shows, without its controls.

It is made from the same tree as the page, so a result cannot lose the line that says what it was computed on.
"""

from html import escape
from typing import Any

import plotly.io
from plotly.offline import get_plotlyjs

from encoder.catalogue import ASSETS

CONTROLS = ("label", "select", "input", "textarea", "progress", "form", "summary")
BUTTONS_THAT_ARE_RESULTS = {"word", "guess", "example", "token", "sentence"}
KEPT_ATTRIBUTES = ("class", "style", "dir", "src", "alt")


def as_html(node: Any) -> str:
    if isinstance(node, str):
        return escape(node)
    tag, attributes, behaviour = node["tag"], node["attributes"], node.get("behaviour", {})
    if "figure" in behaviour:
        figure = plotly.io.from_json(behaviour["figure"]).update_layout(title=None, margin={"t": 30})
        return figure.to_html(full_html=False, include_plotlyjs=False, default_height="560px")
    is_chart_of_head = any(
        isinstance(each, dict) and each.get("behaviour", {}).get("of_head") for each in node["children"]
    )
    is_control = tag in CONTROLS or attributes.get("class") == "job" or attributes.get("id") == "data"
    if is_control or is_chart_of_head:  # the selected head stands at the top of every report
        return ""
    if tag == "button" and not is_result(node):
        return ""
    tag = {"button": "span", "details": "div"}.get(tag, tag)
    kept = "".join(f' {name}="{escape(str(attributes[name]))}"' for name in KEPT_ATTRIBUTES if name in attributes)
    return f"<{tag}{kept}>{''.join(map(as_html, node['children']))}</{tag}>"


def without_sentence(panel: str, language: str) -> str:
    """The whole report, for a tab that is not about the sentence."""
    template = (ASSETS / "report.html").read_text(encoding="utf-8")
    charts = f"<script>{get_plotlyjs()}</script>{panel}"
    return template.format(language=language, basis="", facts="", caution="", charts=charts)


def is_result(button: Any) -> bool:
    """Such as a shaded word, a ranked passage or head, the heading of a sorted column, or the method that is chosen."""
    attributes = button["attributes"]
    is_heading = str(attributes.get("id", "")).startswith("sort-")
    names_a_head = button.get("behaviour", {}).get("on", {}).get("do") == "select"
    is_chosen = attributes.get("aria-pressed") == "true"
    is_shown_as_one = bool(BUTTONS_THAT_ARE_RESULTS & set(str(attributes.get("class", "")).split()))
    return is_heading or names_a_head or is_chosen or is_shown_as_one
