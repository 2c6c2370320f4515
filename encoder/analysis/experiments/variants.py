"""A variant is a run with one more edit. It starts from the trace's own state at that layer, and shares a batch."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torch import Tensor

from encoder.runs.batch import Batch
from encoder.runs.edits import Edit
from encoder.runs.forward import computing, forward
from encoder.runs.trace import Trace
from encoder.tasks.metrics import Metric, measure

MakeEdit = Callable[[int, int], Edit]  # from a layer, and the index of a head or a token in it


def measure_variants(
    trace: Trace, metric: Metric, make_edit: MakeEdit, per_layer: int
) -> Iterator[tuple[int, slice, Tensor]]:
    """After each pass: the layer, which of its variants the pass held, and their metric."""
    size = trace.plan.batch_size()
    for layer in range(trace.layers):
        for first in range(0, per_layer, size):
            indices = range(first, min(first + size, per_layer))
            edits = [replace(make_edit(layer, index), rows=range(row, row + 1)) for row, index in enumerate(indices)]
            with computing():
                start = trace.start_at(layer, len(indices))
                output = forward(Batch.repeating(trace.plan, len(indices)), edits, start=start).output
                values = measure(metric, output).cpu()
            yield layer, slice(indices.start, indices.stop), values
