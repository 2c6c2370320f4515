"""A thread that does one task at a time. Visitors take turns, and typing goes ahead of long jobs.

Torch already spreads each product over every core. Thirty threads doing so at once would only slow each other down.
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
from encoder.service.faults import reporting_faults

Result = TypeVar("Result")
BACKGROUND_DELAY_SECONDS = 2  # typing that comes this much later than a long job's step no longer goes ahead of it


@dataclass(eq=False)
class Task:
    function: Callable[[], Any]
    keystroke: int | None  # its number, if it only answers a keystroke
    visitor: str = ""
    arrival: float = field(default_factory=time.monotonic)
    future: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        run_into(self.future, self.function)


class Worker:
    def __init__(self, name: str, most_waiting: int) -> None:
        self.most_waiting = most_waiting
        self._by_visitor: dict[str, deque[Task]] = {}  # in the order of their turns
        self._background: deque[Task] = deque()
        self._changed = threading.Condition()
        self._visitor = ""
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
        """Callers that name no visitor, as the HTTP API's do, have one turn between them."""
        if threading.current_thread() is self._thread:
            return function()
        task = Task(function, keystroke, visitor)
        with self._changed:
            if background:
                self._background.append(task)
            elif sum(map(len, self._by_visitor.values())) < self.most_waiting:
                self._by_visitor.setdefault(visitor, deque()).append(task)
            else:
                raise refuse("busy")
            self._changed.notify()
        return task.future.result()

    def overtake(self, visitor: str, keystroke: int) -> None:
        """Drops the answers to this visitor's earlier keystrokes, unless they have begun."""
        with self._changed:
            for task in list(self._by_visitor.get(visitor, ())):
                if task.keystroke is not None and task.keystroke < keystroke:
                    self._by_visitor[visitor].remove(task)
                    task.future.set_exception(refuse("overtaken"))
            if not self._by_visitor.get(visitor):
                self._by_visitor.pop(visitor, None)

    def ahead_of(self, visitor: str) -> int:
        """How many tasks must end before this visitor's can begin. None must, if they have none waiting."""
        with self._changed:
            return list(self._by_visitor).index(visitor) + 1 if visitor in self._by_visitor else 0

    def serving(self) -> str:
        """Asked from within a task, the visitor whom it is for."""
        return self._visitor if threading.current_thread() is self._thread else ""

    def keep_to_one_core(self) -> None:
        """Torch gives each thread helpers of its own, and a second set of them slows the first by a quarter."""
        usual = torch.get_num_threads()
        self.call(torch.get_num_threads)  # a thread's first call takes up the process's setting, and no later one does
        self.call(lambda: torch.set_num_threads(1))
        torch.set_num_threads(usual)  # for the threads still to start

    def _work(self) -> None:
        while True:
            task = self._next()
            self._visitor = task.visitor
            task.run()
            del task  # or its result would stay in memory until the next one comes

    def _next(self) -> Task:
        with self._changed:
            self._changed.wait_for(lambda: self._by_visitor or self._background)
            if not self._by_visitor:
                return self._background.popleft()
            visitor, tasks = next(iter(self._by_visitor.items()))
            if self._background and self._background[0].arrival + BACKGROUND_DELAY_SECONDS < tasks[0].arrival:
                return self._background.popleft()
            del self._by_visitor[visitor]
            if len(tasks) > 1:
                self._by_visitor[visitor] = tasks  # now behind everybody else
            return tasks.popleft()


def run_into(future: Future[Result], function: Callable[[], Result]) -> None:
    try:
        with reporting_faults():
            future.set_result(function())
    except InputError as error:
        future.set_exception(error.without_traceback())
