"""All that a part of the page needs in order to draw itself."""

import json
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from plotly.graph_objects import Figure

from encoder.analysis.target import reading_position
from encoder.catalogue import say
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.errors import InputError
from encoder.facade import Model
from encoder.model.hooks import setting
from encoder.runs.trace import Trace
from encoder.service.host import Host
from encoder.service.jobs import Job
from encoder.service.models import Loading
from encoder.service.state import Index, Name, Request, Shared, View
from encoder.service.worker import contained
from encoder.ui.tree import Event, Node, button, el, notice
from encoder.views.style import validating

POLL_SECONDS = 0.5


class PageState(Shared):
    """A share link's state, and what belongs to this browser tab alone."""

    language: Literal["en", "zh"] = "en"
    last_model: Name = ""  # to go back to, if the chosen one fails to load
    picked: bool = False  # a model was chosen, and has not loaded yet
    default_model: Name = ""  # the server's, when this state was made
    error: str = ""
    dropped: str = ""
    panel: Literal["", "link", "python"] = ""
    erasing: bool = False
    training_text: str = ""
    training_file: Name = ""
    run: Name = ""
    snapshot: Index | None = None
    corpus_file: Name = "sample:treebank.conllu"
    column: Name = ""
    relation: Name = ""
    example: Index = 0


@dataclass
class Scene:
    host: Host
    visitor: str
    state: PageState
    model: Model
    request: Request  # as it runs: the state's, less what this text or model cannot use
    pinned_model: Model | Loading | InputError | None = None
    poll: float | None = None
    figures: list[tuple[str, str, str]] = field(default_factory=list)  # those drawn so far, for a report

    def say(self, key: str, /, **values: object) -> str:
        return say(key, self.state.language, **values)

    @property
    def language(self) -> str:
        return self.state.language

    @property
    def view(self) -> View:
        return self.state.view

    @property
    def checkpoint(self) -> Checkpoint:
        return self.model._checkpoint

    @property
    def layers(self) -> int:
        return self.request.layers or self.model.config.layers

    @property
    def layer(self) -> int:
        return min(self.view.layer, self.layers - 1)

    @property
    def head(self) -> int:
        return min(self.view.head, self.model.config.heads - 1)

    def trace(self, capture: Iterable[str] = ()) -> Trace:
        return self.host.trace(self.model, self.request, capture)

    def token(self, trace: Trace) -> int:
        """The selected token: until one is chosen, the one that the model predicts about, or the first word."""
        if self.view.token is not None:
            return min(self.view.token, len(trace.text) - 1)
        return reading_position(trace) or min(1, len(trace.text) - 1)

    def position(self, trace: Trace) -> int | None:
        """Where an explanation or an experiment reads the model's answer. None leaves it to the model."""
        masks, token = trace.text.positions("mask"), self.token(trace)
        if self.model.task == "classifier":
            return None
        if self.model.task == "fill-mask" and masks:
            return token if token in masks else masks[0]
        return token if self.model.task == "tagger" or self.view.tab == "explain" else None

    def remember(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        return self.host.remember((self.request, self.language, key), compute)

    def chart(
        self, name: str, build: Callable[[], Figure], key: Hashable = None, marks: str = "", **attributes: Any
    ) -> Node:
        """A figure under its title. With a key, it is built once for this request."""
        title, caption, spec = describe(build) if key is None else self.remember((name, key), lambda: describe(build))
        self.figures.append((title, caption, spec))
        saves = [
            button(
                kind.upper(),
                {"do": "image", "format": kind},
                ".quiet",
                aria_label=self.say("save_as", kind=kind.upper(), title=title),
            )
            for kind in ("svg", "png")
        ]
        if "pick" in attributes:
            attributes |= {"tabindex": 0, "role": "application", "aria_label": f"{title}. {self.say('keys')}"}
        else:
            attributes |= {"role": "img", "aria_label": title}
        heading = el("figcaption", el(".heading", el("h2", title), el(".saves", saves)), el("p", caption))
        return el(f"figure.card#{name}{marks}", heading, el(".plot", figure=spec, **attributes))

    def pick_head(self, do: str = "select_head", shape: tuple[int, ...] | None = None) -> dict[str, Any]:
        """Makes a chart of layers by heads clickable."""
        rows, columns = shape or (self.layers, self.model.config.heads)
        return {
            "event": {"do": do},
            "size": [columns, rows],
            "at": [min(self.view.head, columns - 1), min(self.view.layer, rows - 1)],
        }

    def job(self, slot: str) -> Job | None:
        return self.host.jobs.find(self.visitor, slot)

    def current_job(self, slot: str, *arguments: object) -> Job | None:
        """The visitor's job in this slot, if it was asked what the page would ask now."""
        job = self.job(slot)
        return job if job and job.about == (self.request, *arguments) else None

    def job_controls(self, job: Job | None, label: str, start: Event, name: str) -> Node:
        """One button that starts or stops a job, and its progress."""
        if job is None or not job.active:
            error = job and job.error and notice(job.error.message(self.language), "error")
            stopped = job and job.status == "stopped" and el("span.muted", self.say("job.stopped"))
            return el(
                f".job#{name}",
                button(label, start, ".primary"),
                error or stopped,
                data_status=job.status if job else "",
            )
        self.poll = POLL_SECONDS
        if job.status == "waiting":
            words = self.say("job.waiting", count=self.host.jobs.ahead_of(job))
        elif job.progress and job.seconds_left is not None:
            words = self.say("job.running", done=job.progress.done, total=job.progress.total, seconds=job.seconds_left)
        else:
            words = self.say("job.starting")
        done = job.progress.done / max(job.progress.total, 1) if job.progress else 0
        bar = el("progress", max=1, value=round(done, 3), aria_label=label)
        return el(
            f".job#{name}",
            button(self.say("job.stop"), {"do": "stop"}),
            bar,
            el("span.muted", words),
            data_status=job.status,
        )

    def attempt(self, draw: Callable[[], Any]) -> Any:
        """A part that is refused shows why, and the rest of the page stands."""
        try:
            with contained():
                return draw()
        except InputError as error:
            return notice(error.message(self.language), "error")


def describe(build: Callable[[], Figure]) -> tuple[str, str, str]:
    with setting(validating, False):
        spec = build().to_dict()
    words = spec["layout"].pop("meta")
    return words["title"], words["caption"], json.dumps(spec, separators=(",", ":"), ensure_ascii=False, default=list)
