"""Each method's scores for this screen: at once where that is quick, and otherwise from a job."""

from contextlib import suppress
from dataclasses import dataclass, replace

from torch import Tensor

from encoder import STUDIES, InputError, Metric, Trace, analysis
from encoder.progress import finish
from encoder.service import work
from encoder.ui.events.controls import set_view
from encoder.ui.events.event import Event
from encoder.ui.events.jobs import Start
from encoder.ui.panels import jobs
from encoder.ui.screen import Screen

METHODS = ("lrp", "occlusion", "integrated_gradients", "alti", "norm", "rollout")
FOLLOW_ATTENTION = ("alti", "norm", "rollout")  # the same for every target
NEEDS = {"norm": ["layers.*.attention.v"], "alti": ["layers.*.attention.v", "layers.*.attention.residual"]}
AT_ONCE = {"alti": 64, "lrp": 1_024}  # tokens; on a longer text the method takes long enough to be a job


@dataclass(frozen=True)
class Scores:
    by_token: Tensor
    words: list[list[analysis.Stretch]]
    metric: Metric | None = None
    is_current: bool = True  # and whole


def has_answer(screen: Screen) -> bool:
    return screen.model.task is not None or screen.question().metric is not None


def chosen(screen: Screen) -> str:
    """Until the user chooses, it is the most faithful method that needs no job."""
    if screen.view.method:
        return screen.view.method
    return "lrp" if has_answer(screen) else "norm" if job_of(screen, "alti") else "alti"


def job_of(screen: Screen, method: str) -> Start | None:
    """What starts it, if it is too slow to follow the typing."""
    if len(screen.run.plan.text) <= AT_ONCE.get(method, 0) and not screen.is_document:
        return None
    return next((Start(job=name) for name, study in STUDIES.items() if study.fixed.get("method") == method), None)


def choosing(screen: Screen, method: str) -> Event:
    """A slow method starts when it is chosen, unless its result is there or on its way."""
    start = job_of(screen, method)
    job = start and screen.job(start.job)
    is_there = job and (job.active or job.status == "done") and jobs.is_current(screen, job)
    return start if start and not is_there else set_view(method=method)


def relevance(screen: Screen, trace: Trace) -> analysis.Relevance:
    asked = screen.question()

    def compute() -> analysis.Relevance:
        if screen.host.on_gpu:  # the other process has no trace, and starts from the text
            return screen.with_gradient(work.relevance, screen.request, asked)
        return analysis.relevance(trace, **asked.keywords())

    return screen.computed(("relevance", asked), compute)


def chosen_scores(screen: Screen, trace: Trace) -> Scores | None:
    return scores_of(screen, trace, chosen(screen))


def scores_of(screen: Screen, trace: Trace, method: str) -> Scores | None:
    if start := job_of(screen, method):
        return from_job(screen, start.job)
    if method == "lrp":
        result = relevance(screen, trace)
        return Scores(result.scores, analysis.shaded_words(trace, result.scores), result.metric)
    where = replace(screen.question(), target=None).keywords()
    flow = screen.computed(method, lambda: finish(analysis.flow_steps(trace, method)))
    row = screen.once(("row", method), lambda: analysis.read_flow(trace, flow, **where))
    return Scores(row, analysis.shaded_words(trace, row))


def from_job(screen: Screen, slot: str) -> Scores | None:
    job = screen.job(slot)
    if job is None or job.active or (result := job.result) is None or not result.has_scores:
        return None
    is_current = job.status == "done" and jobs.is_current(screen, job)
    return Scores(result.scores, result.words, result.basis.metric, is_current)


def side_by_side(screen: Screen, trace: Trace) -> dict[str, Scores]:
    """The chosen method, and every job that has finished on these inputs."""
    found = {}
    for method in METHODS:
        if method == chosen(screen) or job_of(screen, method):
            with suppress(InputError):  # the card above the chart has said why
                found[method] = scores_of(screen, trace, method)
    return {method: scores for method, scores in found.items() if scores and scores.is_current}
