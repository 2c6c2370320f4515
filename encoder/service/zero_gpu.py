"""Long jobs on Hugging Face's ZeroGPU, which lends a GPU to a fork of the server for one call at a time."""

import io
import logging
import os
import stat
from contextlib import closing, suppress
from functools import partial
from typing import Any, Literal

import torch

import encoder
from encoder import InputError, Model
from encoder.progress import Steps
from encoder.service.cpu_process import CpuProcess
from encoder.service.gpu_seconds import gpu_seconds
from encoder.service.job_messages import JobMessage, Reports, read_report
from encoder.service.jobs import Job
from encoder.service.models import ModelKey, ModelStore
from encoder.service.state import TRAINED, Request
from encoder.service.work import Work, train

GPU_FAULTS = ("internal", "memory")  # any other refusal is about the visitor's input, and the CPU would repeat it
log = logging.getLogger("encoder")


class ZeroGpu:
    def __init__(self, models: ModelStore) -> None:
        """Puts each model on `cuda`. `spaces` packs them when Gradio is launched, and unpacks them for a GPU call."""
        import spaces

        self.models = models
        self.default_key = Request(model=models.default).model_key
        on_cpu = load_offered(models)
        self._on_gpu = {key: models.opener(key)(device="cuda") for key in on_cpu}
        torch.optim.AdamW([torch.zeros(1)])  # the first one imports for seconds, which each fork would do again
        os.register_at_fork(after_in_child=release_sockets)
        self._cpu = CpuProcess(on_cpu)

        @spaces.GPU(duration=lambda message, seconds: seconds)
        def reports_from_gpu(message: JobMessage, seconds: int) -> Reports:
            yield from message.reports(self._on_gpu, self._on_gpu[self.default_key].device)

        self._reports_from_gpu = reports_from_gpu

    def steps(self, job: Job, task: Work, key: ModelKey, model: Model, arguments: tuple[object, ...]) -> Steps[Any]:
        """From the GPU or, if that is refused or fails, from the start on the CPU."""
        seconds = gpu_seconds(task, model, *arguments)  # it reads the input, and runs no model
        message = self._message(task, self.default_key if task is train else key, model, arguments)
        try:
            with closing(self._reports_from_gpu(message, seconds)) as reports:
                yield from map(read_report, reports)
            return
        except Exception as error:
            if isinstance(error, InputError) and error.key not in GPU_FAULTS:
                raise
            job.no_gpu = why_no_gpu(error)
            log.warning("A job goes on with the CPU: %s", getattr(error, "title", type(error).__name__))
        with closing(self._cpu.reports(message)) as reports:
            yield from map(read_report, reports)

    def on_cpu(self, task: Work, key: ModelKey, model: Model, arguments: tuple[object, ...]) -> Steps[Any]:
        """For short work that takes a gradient. It costs no quota."""
        with closing(self._cpu.reports(self._message(task, key, model, arguments))) as reports:
            yield from map(read_report, reports)

    def _message(self, task: Work, key: ModelKey, model: Model, arguments: tuple[object, ...]) -> JobMessage:
        if isinstance(key, str) and key.startswith(TRAINED):  # it exists nowhere else, and is small
            model.save(saved := io.BytesIO())
            opener = partial(encoder.load, io.BytesIO(saved.getvalue()), dtype=model.dtype, limits=model.limits)
            return JobMessage(task, key, opener, arguments)
        return JobMessage(task, key, self.models.opener(key), arguments)


def load_offered(models: ModelStore) -> dict[ModelKey, Model]:
    """On the CPU. A server that is not public offers too many, so there it is only the first."""
    loaded = {}
    for name in models.offered if models.public else [models.default]:
        request = Request(model=name)
        try:
            model = models.fetch(request)
        except InputError as error:  # the others are still worth serving
            log.warning("%s", error)
            continue
        assert isinstance(model, Model)
        loaded[request.model_key] = model
    return loaded


def why_no_gpu(error: Exception) -> Literal["quota", "busy", "failed"]:
    """`spaces` raises one class of error, and tells its causes apart only by their titles."""
    title = getattr(error, "title", "")
    if title in ("ZeroGPU quota exceeded", "ZeroGPU illegal duration", "ZeroGPU pending credits exceeded"):
        return "quota"
    return "busy" if title in ("ZeroGPU queue timeout", "ZeroGPU client error") else "failed"


def release_sockets() -> None:
    """A fork outlives its job. If it kept the server's connections, the server could not close them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own descriptor is gone by now
            if descriptor > 2 and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor)  # not closed, since a socket object still holds this number
    os.close(nothing)
