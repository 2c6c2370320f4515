"""On ZeroGPU, the process that runs the jobs which got no GPU, and computes the gradients that a keystroke needs.

The server cannot do this itself. Each GPU call is a fork of the server, and torch refuses to run a backward pass in a
fork of a process that has already run one.
"""

import multiprocessing
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from uuid import UUID, uuid4

import torch

from encoder import Model
from encoder.errors import refuse
from encoder.service.job_messages import JobMessage, Reports
from encoder.service.models import ModelKey

LOW_PRIORITY = 10  # typing goes first

# These are filled only in the child process.
_models: dict[ModelKey, Model] = {}
_running: dict[UUID, Reports] = {}


class CpuProcess:
    def __init__(self, models: Mapping[ModelKey, Model]) -> None:
        """As a fork, it shares these models' memory with the server."""
        self.models = models
        self._lock = threading.Lock()
        self._pool = self._fork()

    def _fork(self) -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), set_up, (self.models,))
        # The pool forks at its first call. A new thread makes it, because `spaces` slows down torch on the main one.
        first_call = threading.Thread(target=pool.submit, args=(os.getpid,))
        first_call.start()
        first_call.join()
        return pool

    def reports(self, message: JobMessage) -> Reports:
        """Jobs take turns, a report at a time."""
        pool = self._pool
        name = uuid4()
        try:
            pool.submit(begin, name, message).result()
            while report := pool.submit(next_report, name).result():
                yield report
        except BrokenProcessPool:
            with self._lock:
                if self._pool is pool:
                    self._pool = self._fork()
            raise refuse("job_lost") from None
        finally:
            with suppress(BrokenProcessPool):
                pool.submit(end, name)


def set_up(models: Mapping[ModelKey, Model]) -> None:
    _models.update(models)
    os.nice(LOW_PRIORITY)
    torch.set_num_threads(1)
    torch.cuda.is_available = lambda: False  # `spaces` makes it true, and an optimiser would then call CUDA


def begin(name: UUID, message: JobMessage) -> None:
    _running[name] = message.reports(_models, torch.device("cpu"))


def next_report(name: UUID) -> bytes | None:
    return next(_running[name], None)


def end(name: UUID) -> None:
    _running.pop(name, None)
