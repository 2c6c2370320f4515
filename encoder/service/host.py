"""One running server: its models, its caches and its jobs."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from encoder.checkpoints import saved
from encoder.checkpoints.checkpoint import Checkpoint, Device, DType
from encoder.errors import InputError, refuse
from encoder.facade import Model
from encoder.limits import LOCAL, PUBLIC, Limits
from encoder.progress import Progress, Steps
from encoder.runs.interventions import LARGE, Interventions
from encoder.runs.plan import encode
from encoder.runs.trace import Trace
from encoder.service import work
from encoder.service.cache import ByteCache
from encoder.service.carpool import Carpool
from encoder.service.jobs import Job, Jobs
from encoder.service.models import Loading, Shelf
from encoder.service.state import Request
from encoder.service.worker import Worker
from encoder.training.loop import TrainingRun

Value = TypeVar("Value")
TRAINED = "trained:"  # names that start so belong to one visitor
OPENED = "opened "  # before such a name, the slot of the model itself rather than of its training


class Host:
    def __init__(
        self,
        models: Iterable[str] = (),
        *,
        public: bool = False,
        device: Device = "auto",
        dtype: DType = None,
        limits: Limits | None = None,
        on_gpu: work.Work | None = None,
    ) -> None:
        """`on_gpu` is `work.elsewhere` as ZeroGPU has wrapped it."""
        self.public, self.on_gpu = public, on_gpu
        self.limits = limits = limits or (PUBLIC if public else LOCAL)
        self.worker = Worker(limits.requests_waiting)
        self.traces = ByteCache(limits.trace_cache_bytes)
        # A trace keeps its model alive, so traces go when a model does.
        self.results = ByteCache(limits.result_cache_bytes, self.traces.clear)
        self.shelf = Shelf(
            list(models), public, device, dtype, limits, ByteCache(limits.model_cache_bytes, self.traces.clear)
        )
        self.carpool = Carpool(self.traces)
        self.jobs = Jobs(limits, self.results)

    def fetch(self, request: Request, visitor: str, timeout: float | None) -> Model | Loading:
        if request.model.startswith(TRAINED):
            return Model(self.trained(visitor, request.model))
        return self.shelf.fetch(request, timeout)

    def model(self, request: Request, visitor: str = "") -> Model:
        model = self.fetch(request, visitor, None)
        assert isinstance(model, Model)
        return model

    def runnable(self, model: Model, request: Request) -> tuple[Request, Interventions]:
        """The request less what this model or text cannot use, and the interventions that were dropped."""
        tokens = count_tokens(model, request)
        layers = request.layers if request.layers and request.layers < model.config.layers else None
        pad_to = request.pad_to if request.pad_to and request.pad_to > (tokens or 0) else None
        kept, dropped = request.interventions.fit(model.config, (pad_to or tokens) if tokens else LARGE)
        return request.change({"layers": layers, "pad_to": pad_to, "interventions": kept}), dropped

    def trace(self, model: Model, request: Request, capture: Iterable[str] = ()) -> Trace:
        if not capture:
            self.carpool.run(request)
        trace = self.traces.get(request) or model.run(request.text, capture=capture, **request.options())
        if capture:
            trace.read(capture)
        self.traces.put(request, trace)
        return trace

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For what is derived from a trace, and would be the same on the next click."""
        if (value := self.traces.get(key)) is None:
            self.traces.put(key, value := compute())
        return value

    def start(self, job: Job, task: work.Work, request: Request, *arguments: object) -> None:
        model = self.model(request, job.visitor)
        if self.on_gpu and task in work.GPU_WORK:
            parcel = work.Parcel.of(model, self.shelf.source(request.model))
            self.jobs.start(job, self.on_gpu(task, parcel, *arguments), next_from_gpu)
        else:
            self.jobs.start(
                job, task(model, *arguments), lambda steps: self.worker.call(lambda: next(steps, None), True)
            )

    def runs(self, visitor: str) -> dict[str, Job]:
        """A visitor's training jobs by the name of their model, the oldest first."""
        slots = {slot for owner, slot in self.results.stored() if owner == visitor}
        slots |= {job.slot for job in self.jobs.of(visitor)}
        jobs = [job for slot in slots if slot.startswith(TRAINED) and (job := self.jobs.find(visitor, slot))]
        return {job.slot: job for job in sorted(jobs, key=lambda job: job.started or float("inf"))}

    def opened(self, visitor: str) -> list[str]:
        """The names of a visitor's own models that are ready, uploaded ones among them."""
        slots = [slot for owner, slot in self.results.stored() if owner == visitor and slot.startswith(OPENED)]
        return sorted(slot.removeprefix(OPENED) for slot in slots)

    def trained(self, visitor: str, name: str) -> Checkpoint:
        key = (visitor, OPENED + name)
        if checkpoint := self.results.get(key):
            return checkpoint
        job = self.jobs.find(visitor, name)
        if job is None or job.active or not isinstance(run := job.result, TrainingRun):
            raise refuse("trained_gone")
        checkpoint = self.worker.call(lambda: run._checkpoint(self.shelf.device, self.limits))
        self.results.put(key, checkpoint)
        return checkpoint

    def adopt(self, visitor: str, name: str, path: Path) -> Checkpoint:
        """Opens a saved model that a visitor uploaded, for them alone."""
        shelf, limits = self.shelf, self.limits
        small = replace(limits, model_bytes=min(limits.model_bytes, 8 * limits.training_parameters))
        checkpoint = self.worker.call(lambda: saved.read_zip(path, shelf.device, shelf.dtype, small))
        self.results.put((visitor, OPENED + name), checkpoint)
        return checkpoint


def count_tokens(model: Model, request: Request) -> int | None:
    """None for a text that will be refused."""
    try:
        return len(encode(model._checkpoint, request.text, request.pair))
    except InputError:
        return None


def next_from_gpu(steps: Steps[Any]) -> Progress[Any] | None:
    try:
        step = next(steps, None)
    except Exception as error:
        raise refuse("gpu", cause=error) from None  # ZeroGPU's own words, such as a spent quota
    if step and isinstance(step.result, InputError):
        raise step.result
    return step
