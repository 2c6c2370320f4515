"""Text in, named values out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from encoder.errors import refuse
from encoder.model.hooks import Hook, Listener, expand
from encoder.runs.plan import Plan, forward
from encoder.runs.trace import Trace, standard_values, without_filler

BATCH_TOKENS = 384  # enough rows to keep a CPU's multipliers busy, and few enough to take turns with typing
GPU_BATCH_TOKENS = 8_192


def run(plan: Plan, capture: str | Iterable[str] = (), hooks: Mapping[str, Hook] | None = None) -> Trace:
    if not hooks:
        return run_together([plan], capture)[0]
    functions: dict[str, list[Hook]] = {}
    for pattern, function in hooks.items():
        for name in expand(pattern, plan.stages):
            functions.setdefault(name, []).append(function)
    plan.check_memory(list(functions))
    hooked: dict[str, Tensor] = {}

    def call_hooks(name: str, value: Tensor) -> Tensor:
        for function in functions.get(name, ()):
            copy = value[0].clone()  # a hook may edit in place, and an earlier name may hold the same tensor
            result = function(copy)
            result = copy if result is None else result
            if not isinstance(result, Tensor) or result.shape != copy.shape:
                raise refuse("hook_result", name=name, shape=list(copy.shape))
            value = hooked[name] = result.to(value)[None]
        return value

    trace = run_together([plan], capture, call_hooks)[0]
    trace._plan = replace(plan, hooked=hooked)
    return trace


@torch.no_grad()
def run_together(plans: Sequence[Plan], capture: str | Iterable[str] = (), *listeners: Listener) -> list[Trace]:
    """One pass over a batch. Each value is copied once, straight to where its trace keeps it."""
    names = expand(capture, plans[0].stages) if capture else []
    for plan in plans:
        plan.check_memory(names)
    traces = [empty_trace(plan) for plan in plans]
    places = [standard_values(trace.attention, trace.hidden, trace.output) for trace in traces]
    wanted = {*names, *places[0]}

    def keep(name: str, value: Tensor) -> None:
        if name in wanted:
            for row, trace, place in zip(value.expand(len(plans), *value.shape[1:]), traces, places, strict=True):
                own = without_filler(name, row, len(trace.text))
                if name in place:
                    place[name].copy_(own)
                else:
                    trace._values[name] = own if len(plans) == 1 else own.clone()

    forward(plans, *listeners, keep)
    return traces


def empty_trace(plan: Plan) -> Trace:
    checkpoint, config, tokens = plan.checkpoint, plan.checkpoint.config, len(plan.text)
    attention, hidden, output = (
        allocate(shape, checkpoint.device, checkpoint.dtype)
        for shape in (
            (plan.layers, config.heads, tokens, tokens),
            (plan.layers + 1, tokens, config.d_model),
            (tokens, config.d_model),
        )
    )
    windows = getattr(config, "windows", ())
    return Trace(checkpoint.name, plan.settings, plan.text, attention, hidden, output, windows, _plan=plan)


def allocate(shape: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    if device.type == "cpu" and dtype == torch.float32:
        # NumPy asks Linux for huge pages, which saves 37,000 page faults on BERT's attention at 512 tokens.
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device, dtype=dtype)


def batch_size(plan: Plan, cpu_tokens: int | None = None) -> int:
    """How many inputs of this length go in one pass."""
    if plan.settings.dropout_seed is not None:
        return 1  # what is dropped depends on the batch's shape
    budget = (cpu_tokens or BATCH_TOKENS) if plan.checkpoint.device.type == "cpu" else GPU_BATCH_TOKENS
    return max(1, min(budget // len(plan.text), plan.checkpoint.limits.trace_bytes // plan.bytes_needed()))


def batches_by_length(plans: Sequence[Plan]) -> Iterator[list[int]]:
    """Indices of plans, grouped so that little of each batch is filler."""
    batch: list[int] = []
    for index in sorted(range(len(plans)), key=lambda index: len(plans[index].text)):
        if len(batch) >= batch_size(plans[index]):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def run_batch(plans: Sequence[Plan], capture: str | Iterable[str] = ()) -> list[Trace]:
    names = expand(capture, plans[0].stages) if capture and plans else []
    traces: dict[int, Trace] = {}
    for batch in batches_by_length(plans):
        traces.update(zip(batch, run_together([plans[index] for index in batch], names), strict=True))
    return [traces[index] for index in range(len(plans))]
