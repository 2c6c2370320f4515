"""What the studies' charts share. A study is imported with `encoder`, and Plotly only when a chart is first drawn."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from encoder.model.modes import in_usual_modes
from encoder.publishing import publish
from encoder.tasks.estimates import Estimate

View = TypeVar("View", bound=Callable[..., Any])
Spec = dict[str, Any]  # a part of a Plotly figure


class OnFirstUse:
    """Stands for a module, which is imported when one of its names is first read."""

    def __init__(self, module: str) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `inspect` and `copy` look for such names in whatever they meet
            raise AttributeError(name)
        return getattr(import_module(self.module), name)


if TYPE_CHECKING:
    from plotly.graph_objects import Figure as Figure

    from encoder import views as views
    from encoder.views import style as style
else:
    Figure = Any
    views, style = OnFirstUse("encoder.views"), OnFirstUse("encoder.views.style")


def in_views(function: View) -> View:
    """A decorator that publishes a function in `encoder.views`."""
    public = in_usual_modes(function)
    publish("encoder.views", function.__name__, public)
    return public


def chart_of(kind: type) -> Callable[[View], View]:
    """A decorator for a public chart of one kind of result. The chart refuses any other, and prints the basis."""

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            return style.takes(kind)(view)(*arguments, **keywords)

        return in_views(cast(View, checked))

    return decorate


def named_rows(title: str, names: Sequence[str]) -> Spec:
    """An axis with a row for each name, the first at the top."""
    return style.token_axis(title, names, downwards=True) | {"fixedrange": True}


def error_bars(estimates: Sequence[Estimate]) -> Spec:
    """How far each interval reaches above and below its value. One that has no end is not drawn."""
    return {
        "array": [max(each.high - each.value, 0) if each.is_bounded else 0 for each in estimates],
        "arrayminus": [max(each.value - each.low, 0) if each.is_bounded else 0 for each in estimates],
    }


def with_intervals(estimates: Sequence[Estimate], name: str, digits: str = ".3f") -> Spec:
    """A dot on each row, with its 95% interval as a line."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [each.value for each in estimates],
        "y": list(range(len(estimates))),
        "error_x": {"type": "data", "color": style.BLUE, "width": 0, "thickness": 2} | error_bars(estimates),
        "marker": {"color": style.BLUE, "size": 10},
        "hovertemplate": f"%{{x:{digits}}}<extra></extra>",
    }


def line(name: str, x: Sequence[int], y: Sequence[float], colour: str, dash: str = "solid") -> Spec:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": name,
        "x": list(x),
        "y": list(y),
        "line": {"color": colour, "dash": dash},
        "marker": {"size": 8 if dash == "solid" else 5},
        "hovertemplate": "%{x}: %{y:.3f}<extra></extra>",
    }


def line_with_intervals(name: str, x: Sequence[int], estimates: Sequence[Estimate]) -> Spec:
    bars = error_bars(estimates) | {"thickness": 1, "width": 3}
    return line(name, x, [each.value for each in estimates], style.BLUE) | {"error_y": bars}
