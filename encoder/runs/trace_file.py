"""A trace as one safetensors file, with its request in the header."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded, Token
from encoder.errors import InputError, refuse
from encoder.runs.interventions import Interventions
from encoder.runs.options import Settings
from encoder.runs.trace import Trace, standard_values
from encoder.storage import FileDestination, FilePath, check_version
from encoder.tasks.readouts import Prediction

FORMAT = "encoder-explorer-trace"
VERSION = 1
# The values over pairs of tokens that a file without an `axes` entry can hold.
UNDECLARED_PAIRWISE = ("attention.bias", "attention.scores", "attention.masked", "attention.weights")


def save_trace(trace: Trace, path: FilePath | BinaryIO) -> None:
    """Writes the attention, the hidden states, the logits, and every other value captured, hooked or read so far."""
    if isinstance(path, str | os.PathLike):
        destination(path).save(trace_bytes(trace))
    else:
        path.write(trace_bytes(trace))


def destination(path: FilePath) -> FileDestination:
    return FileDestination(path, "trace", is_trace)


def is_trace(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return FORMAT in (file.metadata() or {})
    except SafetensorError:
        return False


def trace_bytes(trace: Trace) -> bytes:
    standard = standard_values(trace.attention, trace.hidden, trace.output)
    further = {name: value for name, value in (trace.replaced | trace.kept).items() if name not in standard}
    tensors = {"attention": trace.attention, "hidden": trace.hidden, "output": trace.output, **further}
    if (logits := trace.logits) is not None:
        tensors["logits"] = logits
    request = vars(trace.settings) | {"interventions": trace.settings.interventions.to_json()}
    if not isinstance(trace.settings.mask, str):
        tensors["mask"] = trace.settings.mask
        request["mask"] = None
    header = {
        "version": VERSION,
        "model": trace.model_name,
        "config": asdict(trace.plan.checkpoint.config) if trace.plan_if_any else None,  # for the reader's reference
        "request": request,
        "text": {"tokens": [asdict(token) for token in trace.text.tokens], "words": trace.text.words},
        "windows": trace.windows,
        "predictions": [asdict(prediction) for prediction in trace.predictions()],
        "axes": {name: trace.axes(name) for name in standard | further if name != "logits"},
        "replaced": list(trace.replaced),
        "score_scale": trace.score_scale,
    }
    if request.pop("truncate"):  # apart from the request, which a reader that lacks the option must still accept
        header["truncation"] = {"truncated": trace.text.truncated, "cut_text": trace.text.cut_text}
    # Copies, since safetensors refuses views and tensors that share memory.
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, {FORMAT: json.dumps(header, default=int)})


def load_trace(path: FilePath) -> Trace:
    """Reopens a saved trace. It needs no model."""
    try:
        with safe_open(os.path.expanduser(path), "pt") as file:
            header = json.loads(file.metadata()[FORMAT])
            check_version(header["version"], VERSION)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return from_contents(header, tensors)
    except InputError:
        raise
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise refuse("not_trace", path=path, cause=type(error).__name__) from error


def from_contents(header: dict[str, Any], tensors: dict[str, Tensor]) -> Trace:
    request = header["request"] | {"interventions": Interventions(header["request"]["interventions"])}
    settings = Settings(**request | {"mask": tensors.pop("mask", request["mask"]), "truncate": "truncation" in header})
    tokens = tuple(Token(**with_tuples(token)) for token in header["text"]["tokens"])
    text = Encoded(tokens, tuple(header["text"]["words"]), **with_tuples(header.get("truncation", {})))
    attention, hidden, output = (tensors.pop(name) for name in ("attention", "hidden", "output"))
    if attention.shape[2:] != (len(text), len(text)) or hidden.shape[:2] != (len(attention) + 1, len(text)):
        raise ValueError("shapes")
    trace = Trace(header["model"], settings, text, attention, hidden, output, tuple(header["windows"]), kept=tensors)
    trace.stored_scale = header.get("score_scale")
    trace.replaced = {name: trace[name] for name in header.get("replaced", ())}
    axes = header.get("axes") or {name: undeclared_axes(name, trace[name]) for name in trace.names}
    trace.stored_axes = {name: tuple(axes[name]) for name in trace.names}
    predictions = [Prediction(**with_tuples(prediction)) for prediction in header["predictions"]]
    trace.kept_predictions[5] = [each if each.scores else with_scores(each, tensors["logits"]) for each in predictions]
    return trace


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def undeclared_axes(name: str, value: Tensor) -> tuple[str, ...]:
    if name.endswith(UNDECLARED_PAIRWISE):
        return ("head", "query", "key")
    return ("head", "token", "unit") if value.dim() == 3 else ("token", "unit")


def with_scores(prediction: Prediction, logits: Tensor) -> Prediction:
    """For a file whose predictions hold no raw logits."""
    row = logits if prediction.position is None else logits[prediction.position]
    return replace(prediction, scores=tuple(row[list(prediction.indices)].tolist()))
