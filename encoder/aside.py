"""Makes short steps of a call that has none, such as reading a table, decoding a picture or fitting a classifier."""

import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import TypeVar

STEP_SECONDS = 0.01
Result = TypeVar("Result")
Step = TypeVar("Step")


class Stopped(BaseException):
    """Unwinds a call whose steps were closed. It is no `Exception`, so that no reader takes it for a damaged file."""


@dataclass
class Turn:
    is_on: threading.Event = field(default_factory=threading.Event)
    is_stopped: bool = False


_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)


def aside(call: Callable[[], Result], meanwhile: Step) -> Generator[Step, None, Result]:
    """`result = yield from aside(call, meanwhile)` makes the call on a thread of its own.

    Each step waits for it no longer than `STEP_SECONDS`, and yields `meanwhile`. Between two steps, the call rests at
    its next `pause`. Closing the steps ends it there, and waits for that, so no work outlives its job.
    """
    turn = Turn()
    outcome: Future[Result] = Future()

    def run() -> None:
        _turn.set(turn)
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), name="encoder-aside", daemon=True)
    thread.start()
    try:
        while True:
            turn.is_on.set()
            thread.join(STEP_SECONDS)
            turn.is_on.clear()
            if outcome.done():
                return outcome.result()
            yield meanwhile
    finally:
        turn.is_stopped = True
        turn.is_on.set()
        if not sys.is_finalizing():  # by then the thread can no longer run
            thread.join()


def pause() -> None:
    """Marks where a long Python loop can rest, as it would slow every other thread. Outside `aside` it does nothing."""
    if turn := _turn.get():
        turn.is_on.wait()
        if turn.is_stopped:
            raise Stopped
