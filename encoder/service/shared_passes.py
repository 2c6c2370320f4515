"""Runs that are waiting anyway share one pass.

On a short text a pass is spent fetching the weights from memory, so a second text costs little more. Only texts of
one length share, so none is lengthened, and each trace is what it would be alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from encoder import Plan
from encoder.service.runnable import Runnable
from encoder.service.state import Request


class WaitingRuns:
    def __init__(self) -> None:
        self._waiting: dict[Request, Runnable] = {}

    @contextmanager
    def including(self, run: Runnable) -> Iterator[None]:
        """While its request is queued, this run and its plain run may be computed early."""
        runs = [run, run.plain] if run.request.interventions else [run]
        added = {each.request: each for each in runs if isinstance(each.checked, Plan)}
        self._waiting.update(added)
        try:
            yield
        finally:
            for request in added:
                self._waiting.pop(request, None)

    def like(self, run: Runnable) -> list[Runnable]:
        """The others that could be in one pass with this one."""
        return [
            other
            for other in self._waiting.copy().values()
            if other.request != run.request
            and other.model is run.model
            and other.plan.layers == run.plan.layers
            and len(other.plan.tokens) == len(run.plan.tokens)
            and other.plan.settings.dropout_seed is None
        ]
