"""A long job as it is sent to another process, and its progress as it comes back."""

import io
import pickle
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from encoder import InputError, Model
from encoder.progress import Progress
from encoder.service.faults import reporting_faults
from encoder.service.models import ModelKey
from encoder.service.work import Work

REPORT_SECONDS = 0.25  # each report holds the whole result so far, so not every step is reported
Reports = Generator[bytes, None, None]


@dataclass(frozen=True)
class JobMessage:
    work: Work
    model_key: ModelKey
    open_model: Callable[..., Model]  # for a process that does not have the model yet
    arguments: tuple[object, ...]

    def reports(self, models: Mapping[ModelKey, Model], device: torch.device) -> Reports:
        """Does the work. A refusal is the last report, since ZeroGPU would lose an exception's message."""
        unsent = None
        sent_at = 0.0
        try:
            with reporting_faults():
                model = models.get(self.model_key) or self.open_model(device=device)
                with closing(self.work(model, *self.arguments)) as steps:
                    for unsent in steps:
                        if time.monotonic() - sent_at > REPORT_SECONDS:
                            yield write_report(unsent)
                            unsent = None
                            sent_at = time.monotonic()
                if unsent:
                    yield write_report(unsent)
        except InputError as error:
            yield write_report(error.without_traceback())


class CpuPickler(pickle.Pickler):
    """The server's own process cannot hold a tensor that is on the GPU."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor) and not value.is_cpu:
            return value.cpu().__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        return NotImplemented


def write_report(content: Progress[Any] | InputError) -> bytes:
    """As bytes, because `multiprocessing` sends a tensor as shared memory, which keeps a file descriptor open."""
    CpuPickler(file := io.BytesIO()).dump(content)
    return file.getvalue()


def read_report(report: bytes) -> Progress[Any]:
    content = pickle.loads(report)  # written by our own process
    if isinstance(content, InputError):
        raise content
    return content
