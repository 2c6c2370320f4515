"""Runs that are waiting anyway share one pass.

On a short text, most of a pass's time goes into fetching the weights from memory, so a second text costs little more.
Each trace is what it would be alone, apart from rounding.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from encoder import Plan
from encoder.service.runnable import Runnable
from encoder.service.state import Request

MOST_PADDING = 1 / 3  # of a pass's tokens, so that a short text is not padded to the length of a paragraph


class WaitingRuns:
    def __init__(self) -> None:
        self._waiting: dict[Request, Runnable] = {}

    @contextmanager
    def including(self, run: Runnable) -> Iterator[None]:
        """While its request is queued, this run may be computed early, and so may the same run without its edits."""
        runs = [run, run.plain] if run.request.interventions else [run]
        added = {each.request: each for each in runs if isinstance(each.checked, Plan)}
        self._waiting.update(added)
        try:
            yield
        finally:
            for request in added:
                self._waiting.pop(request, None)

    def joining(self, run: Runnable, is_needed: Callable[[Runnable], bool]) -> list[Runnable]:
        """The waiting runs to put in this run's pass, the longest waiting first."""
        plans = [run.plan]
        others = []
        for other in self._waiting.copy().values():
            if other.request != run.request and suit_one_pass([*plans, other.plan]) and is_needed(other):
                plans.append(other.plan)
                others.append(other)
        return others


def suit_one_pass(plans: list[Plan]) -> bool:
    longest = max(plans, key=lambda plan: len(plan.text))
    alike = all(plan.checkpoint is longest.checkpoint and plan.layers == longest.layers for plan in plans)
    alike &= all(plan.settings.prompts == longest.settings.prompts for plan in plans)
    filled = sum(len(plan.text) for plan in plans) / (len(plans) * len(longest.text))
    return alike and 1 - filled <= MOST_PADDING and len(plans) <= min(plan.batch_size() for plan in plans)
