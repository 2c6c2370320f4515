"""All that a part of the page needs in order to draw itself."""

import json
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from plotly.graph_objects import Figure

from encoder import InputError, Model, Trace, views
from encoder.catalogue import say
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.service.jobs import Job
from encoder.service.models import Loading
from encoder.service.runnable import Runnable
from encoder.service.state import Index, Name, Question, Request, Shared, View
from encoder.ui.tree import Event, Node, button, el, notice

POLL_SECONDS = 0.5
Value = TypeVar("Value")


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
class Screen:
    host: Host
    visitor: str
    state: PageState
    run: Runnable
    pinned: Runnable | Loading | InputError | None = None
    poll: float | None = None
    figures: list[tuple[str, str, str]] = field(default_factory=list)  # those drawn so far, for a report
    _numbers: dict[Hashable, Any] = field(default_factory=dict)  # computed for this reply, or their refusals
    _jobs: dict[str, Job | None] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.run.model

    @property
    def request(self) -> Request:
        """As it runs: the state's, less what this text or model cannot use."""
        return self.run.request

    def say(self, key: str, /, **values: object) -> str:
        return say(key, self.state.language, **values)

    @property
    def language(self) -> str:
        return self.state.language

    @property
    def view(self) -> View:
        return self.state.view

    @property
    def layers(self) -> int:
        return self.request.layers or self.model.config.layers

    @property
    def layer(self) -> int:
        return min(self.view.layer, self.layers - 1)

    @property
    def head(self) -> int:
        return min(self.view.head, self.model.config.heads - 1)

    def trace(self, capture: Sequence[str] = (), run: Runnable | None = None) -> Trace:
        """Of this screen's run, or of another."""
        run = run or self.run
        return self.once((run.request, *capture), lambda: self.host.trace(run, capture))

    def computed(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Numbers that follow from this request, and so are kept for the next click too."""
        return self.once(key, lambda: self.host.remember(self.request, key, compute))

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """All arithmetic goes through here: to its own thread, and once for each reply."""
        if key not in self._numbers:
            try:
                with reporting_faults():
                    self._numbers[key] = self.host.arithmetic.call(compute)
            except InputError as error:
                self._numbers[key] = error.without_traceback()
        if isinstance(found := self._numbers[key], InputError):
            raise found.without_traceback()
        return found

    def token(self, trace: Trace) -> int:
        """The selected token: until one is chosen, the one that the model predicts about, or the first word."""
        if self.view.token is not None:
            return min(self.view.token, len(trace.tokens) - 1)
        return trace.reading_position() or min(1, len(trace.tokens) - 1)

    def position(self, trace: Trace) -> int | None:
        """Where an explanation or an experiment reads the model's answer. None leaves it to the model."""
        masks = trace.text.positions("mask")
        token = self.token(trace)
        if self.model.task == "classifier":
            return None
        if self.model.task == "fill-mask" and masks:
            return token if token in masks else masks[0]
        return token if self.model.task == "tagger" or self.view.tab == "explain" else None

    def question(self, trace: Trace | None) -> Question:
        return self.view.question(self.model, self.position(trace) if trace else None)

    def chart(
        self, name: str, build: Callable[[], Figure], key: Hashable = None, marks: str = "", **attributes: Any
    ) -> Node:
        """A figure under its title. With a key, it is built once for this request."""
        if key is None:
            title, caption, spec = serialise(build)
        else:
            title, caption, spec = self.host.remember(
                self.request, (name, self.language, key), lambda: serialise(build)
            )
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
        """As it stood when this reply first asked, or a job that ends meanwhile would be drawn done but empty."""
        if slot not in self._jobs:
            self._jobs[slot] = copy(self.host.jobs.find(self.visitor, slot))
        return self._jobs[slot]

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
            words = self.say("job.waiting", count=self.host.jobs.ahead_of(self.visitor))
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
            with reporting_faults():
                return draw()
        except InputError as error:
            return notice(error.message(self.language), "error")


def serialise(build: Callable[[], Figure]) -> tuple[str, str, str]:
    with views.without_validation():
        spec = build().to_dict()
    words = spec["layout"].pop("meta")
    return words["title"], words["caption"], json.dumps(spec, separators=(",", ":"), ensure_ascii=False, default=list)
