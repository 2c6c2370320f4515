"""A thread that does one task at a time. Visitors take turns, and typing goes ahead of long jobs, within a share.

Torch already spreads each matrix product over every core, so thirty threads would only slow each other down.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from encoder.errors import InputError, refuse
from encoder.model.modes import in_usual_modes
from encoder.service.faults import reporting_faults

Result = TypeVar("Result")
BACKGROUND_DELAY_SECONDS = 2  # typing that comes this much later than a long job's step no longer goes ahead of it
TYPING_SHARE = 1 / 3  # of the thread's time, which one visitor's requests can keep taking while a long job waits
NEXT_STEP_SECONDS = 0.02  # a job asks for its next step within this time after the last one ends


class Errand(BaseException):
    """Ends a task that needs slow work done first. It is no `Exception`, so that no part of the page catches it."""

    def __init__(self, key: object, work: Callable[[], Any]) -> None:
        self.key, self.work = key, work


@dataclass(eq=False)
class Task:
    function: Callable[[], Any]
    keystroke: int | None  # its number, if it only answers a keystroke
    visitor: str = ""
    background: bool = False  # a step of a long job, or the parts of a page that are out of view
    fetched: list[tuple[object, Any]] = field(default_factory=list)  # its errands' keys and results
    arrival: float = field(default_factory=time.monotonic)
    future: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        try:
            # The modes are set once for all of the task's calls of the library, and put back before its caller wakes.
            run_into(self.future, in_usual_modes(self.function))
        except Errand as errand:
            self.future.set_exception(errand.with_traceback(None))


class Worker:
    def __init__(self, name: str) -> None:
        self._by_visitor: dict[str, deque[Task]] = {}  # in the order of their turns
        self._background: deque[Task] = deque()
        self._due: dict[str, float] = {}  # for visitors who are past their share, when they will be within it again
        self._changed = threading.Condition()
        self._visitor = ""
        self._fetched: list[tuple[object, Any]] = []
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def call(
        self,
        function: Callable[[], Result],
        background: bool = False,
        *,
        visitor: str = "",
        keystroke: int | None = None,
    ) -> Result:
        """Callers that name no visitor, such as the HTTP API, all count as one visitor."""
        if threading.current_thread() is self._thread:
            return function()
        fetched: list[tuple[object, Any]] = []
        while True:
            task = Task(function, keystroke, visitor, background, fetched)
            with self._changed:
                queue = self._background if background else self._by_visitor.setdefault(visitor, deque())
                queue.append(task)
                self._changed.notify()
            try:
                return task.future.result()
            except Errand as errand:
                fetched.append((errand.key, errand.work()))

    def elsewhere(self, key: object, work: Callable[[], Result]) -> Result:
        """Does slow work, such as reading a file, on any thread but this one, which every visitor needs.

        A task that calls this is given up. Its caller does the work, and the task then starts again and finds it done.
        """
        if threading.current_thread() is not self._thread:
            return work()
        for known, result in self._fetched:
            if known == key:
                return result
        raise Errand(key, work)

    def overtake(self, visitor: str, keystroke: int) -> None:
        """Drops the answers to this visitor's earlier keystrokes, unless they have begun."""
        with self._changed:
            for queue in (self._by_visitor.get(visitor, deque()), self._background):
                for task in list(queue):
                    if task.visitor == visitor and task.keystroke is not None and task.keystroke < keystroke:
                        queue.remove(task)
                        task.future.set_exception(refuse("overtaken"))
            if not self._by_visitor.get(visitor):
                self._by_visitor.pop(visitor, None)

    def ahead_of(self, visitor: str) -> int:
        """How many tasks must end before this visitor's can begin. It is 0 if they have none waiting."""
        with self._changed:
            return list(self._by_visitor).index(visitor) + 1 if visitor in self._by_visitor else 0

    def serving(self) -> str:
        """The visitor whose task is calling this."""
        return self._visitor if threading.current_thread() is self._thread else ""

    def keep_to_one_core(self) -> None:
        """Torch gives each thread its own pool of helper threads, and a second pool slows the first by a quarter."""
        usual = torch.get_num_threads()
        self.call(torch.get_num_threads)  # a thread copies the process's setting once, at its first call into torch
        self.call(lambda: torch.set_num_threads(1))
        torch.set_num_threads(usual)  # for the threads still to start

    def _work(self) -> None:
        while True:
            if task := self._next():
                self._visitor, self._fetched = task.visitor, task.fetched
                start = time.monotonic()
                task.run()
                if not task.background:
                    self._charge(task.visitor, start)
                self._fetched = []
                del task  # or its result would stay in memory until the next one comes

    def _charge(self, visitor: str, start: float) -> None:
        now = time.monotonic()
        due = max(start, self._due.get(visitor, 0)) + (now - start) / TYPING_SHARE
        self._due = {name: when for name, when in self._due.items() if when > now}
        self._due[visitor] = min(due, now + 2 * BACKGROUND_DELAY_SECONDS)  # so one slow request blocks no page for long

    def _next(self) -> Task | None:
        with self._changed:
            self._changed.wait_for(lambda: self._by_visitor or self._background)
            # Without this pause, a visitor who is past their share would slip in between any two steps of a job.
            self._changed.wait_for(lambda: self._background or self._ahead_of_jobs(), NEXT_STEP_SECONDS)
            visitors = self._ahead_of_jobs()
            if self._background and not visitors:
                return self._background.popleft()
            visitor = next(iter(visitors or self._by_visitor), None)
            if visitor is None:  # their keystroke was overtaken during the pause
                return None
            tasks = self._by_visitor.pop(visitor)
            if len(tasks) > 1:
                self._by_visitor[visitor] = tasks  # now behind everybody else
            return tasks.popleft()

    def _ahead_of_jobs(self) -> list[str]:
        """The visitors who may go before a job's next step, whether or not that has arrived yet."""
        latest = (self._background[0].arrival if self._background else time.monotonic()) + BACKGROUND_DELAY_SECONDS
        waiting = self._by_visitor.items()
        return [visitor for visitor, tasks in waiting if max(tasks[0].arrival, self._due.get(visitor, 0)) <= latest]


def run_into(future: Future[Result], function: Callable[[], Result]) -> None:
    try:
        with reporting_faults():
            future.set_result(function())
    except InputError as error:
        future.set_exception(error.without_traceback())
