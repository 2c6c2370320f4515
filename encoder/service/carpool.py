"""Runs that are waiting anyway share one pass.

On a short text a pass is spent fetching the weights from memory, so a second text rides almost free. Only texts of
one length share, so none is padded, and each trace is what it would be alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from encoder.errors import InputError
from encoder.facade import Model
from encoder.runs.plan import Plan
from encoder.runs.tracing import batch_size, run_together
from encoder.service.cache import ByteCache
from encoder.service.state import Request


class Carpool:
    def __init__(self, traces: ByteCache) -> None:
        self._traces = traces
        self._waiting: dict[Request, Plan] = {}

    @contextmanager
    def waiting(self, model: Model, request: Request) -> Iterator[None]:
        """While this request is queued, it and its plain run may be run early."""
        both = {request, request.change({"interventions": []})}
        with suppress(InputError):  # it is refused when its turn comes
            self._waiting |= {each: model._plan(each.text, **each.options()) for each in both}
        try:
            yield
        finally:
            for each in both:
                self._waiting.pop(each, None)

    def run(self, request: Request) -> None:
        """Leaves in the cache the traces of this request and of those like it."""
        plan = self._waiting.get(request)
        if plan is None or self._traces.get(request):
            return
        alike = {request: plan} | {
            other: its
            for other, its in self._waiting.copy().items()
            if (its.checkpoint, its.layers, len(its.text)) == (plan.checkpoint, plan.layers, len(plan.text))
            and its.settings.dropout_seed is None
            and not self._traces.get(other)
        }
        riders = list(alike)[: batch_size(plan)]
        for rider, trace in zip(riders, run_together([alike[rider] for rider in riders]), strict=True):
            self._traces.put(rider, trace)
