"""A thread that does one task at a time, where typing goes ahead of long jobs.

Torch already spreads each product over every core. Thirty threads doing so at once would only slow each other down.
"""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from encoder.errors import InputError, refuse
from encoder.service.faults import reporting_faults

Result = TypeVar("Result")
BACKGROUND_DELAY_SECONDS = 2  # a long job's step waits behind typing for this long at most


@dataclass(order=True)
class Task:
    due: float
    arrival: int
    function: Callable[[], Any] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)

    def run(self) -> None:
        run_into(self.future, self.function)


class Worker:
    def __init__(self, name: str, most_waiting: int) -> None:
        self.most_waiting = most_waiting
        self._tasks: queue.PriorityQueue[Task] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], Result], background: bool = False) -> Result:
        if threading.current_thread() is self._thread:
            return function()
        if not background and self._tasks.qsize() >= self.most_waiting:
            raise refuse("busy")
        delay = BACKGROUND_DELAY_SECONDS if background else 0
        task = Task(time.monotonic() + delay, next(self._arrivals), function)
        self._tasks.put(task)
        return task.future.result()

    def keep_to_one_core(self) -> None:
        """Torch gives each thread helpers of its own, and a second set of them slows the first by a quarter."""
        usual = torch.get_num_threads()
        self.call(torch.get_num_threads)  # a thread's first call takes up the process's setting, and no later one does
        self.call(lambda: torch.set_num_threads(1))
        torch.set_num_threads(usual)  # for the threads still to start

    def _work(self) -> None:
        while True:
            self._tasks.get().run()


def run_into(future: Future[Result], function: Callable[[], Result]) -> None:
    try:
        with reporting_faults():
            future.set_result(function())
    except InputError as error:
        future.set_exception(error.without_traceback())
