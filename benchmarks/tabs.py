"""The page's tabs, as the benchmarks ask for them."""

from benchmarks.common import sentence
from encoder.ui import page

VIEWS = {
    "attention": {"tab": "attention"},
    "value-weighted": {"tab": "attention", "weighted": True},
    "inside": {"tab": "inside"},
    "activations": {"tab": "activations"},
    "explain": {"tab": "explain"},
}


def show(host, tokens, view):
    """A whole tab from nothing: the run, its analyses and its figures."""
    host.traces.clear()
    request = {"model": host.models.default, "text": sentence(tokens)}
    return page.update(host, page.Message(visitor="", state={"request": request, "view": view}))
