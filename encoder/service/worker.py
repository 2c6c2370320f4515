"""All arithmetic runs on one thread, where typing goes ahead of long jobs.

Torch already spreads each product over every core. Thirty threads doing so at once would only slow each other down.
"""

import itertools
import logging
import queue
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from encoder.errors import InputError, refuse

Result = TypeVar("Result")
PATIENCE_SECONDS = 2  # a long job's step waits behind typing for this long at most


@contextmanager
def contained() -> Iterator[None]:
    """Whatever goes wrong inside costs this request only, and is logged without its message, which may quote text."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise refuse("memory") from None
        logging.getLogger("encoder").error(
            "%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        )
        raise refuse("internal", cause=type(error).__name__) from error


class Worker:
    def __init__(self, most_waiting: int) -> None:
        self.most_waiting = most_waiting
        self._tasks: queue.PriorityQueue[tuple[float, int, Callable[[], Any], Future[Any]]] = queue.PriorityQueue()
        self._tickets = itertools.count()
        self._thread = threading.Thread(target=self._work, name="encoder-worker", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], Result], background: bool = False) -> Result:
        if threading.current_thread() is self._thread:
            return function()
        if not background and self._tasks.qsize() >= self.most_waiting:
            raise refuse("busy")
        future: Future[Result] = Future()
        self._tasks.put((time.monotonic() + PATIENCE_SECONDS * background, next(self._tickets), function, future))
        return future.result()

    def _work(self) -> None:
        while True:
            settle(*self._tasks.get()[2:])


def settle(function: Callable[[], Result], future: Future[Result]) -> None:
    try:
        with contained():
            future.set_result(function())
    except InputError as error:
        future.set_exception(InputError(error.key, error.values))  # a fresh one: a traceback would keep tensors alive
