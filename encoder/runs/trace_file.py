"""A trace as one safetensors file, with its request in the header."""

import json
import os
from dataclasses import asdict

import safetensors.torch
from safetensors import SafetensorError, safe_open

from encoder.checkpoints.tokenizer import Encoded, Token
from encoder.errors import InputError, refuse
from encoder.runs.interventions import Interventions
from encoder.runs.options import Settings
from encoder.runs.trace import Prediction, Trace
from encoder.storage import check_version, write_whole

FORMAT, VERSION = "encoder-explorer-trace", 1


def trace_bytes(trace: Trace) -> bytes:
    tensors = {"attention": trace.attention, "hidden": trace.hidden, "output": trace.output, **trace._values}
    if (logits := trace.logits) is not None:
        tensors["logits"] = logits
    request = vars(trace.settings) | {"interventions": trace.settings.interventions.to_json()}
    if not isinstance(trace.settings.mask, str):
        tensors["mask"], request["mask"] = trace.settings.mask, None
    checkpoint = trace._plan.checkpoint if trace._plan else None
    header = {
        "version": VERSION,
        "model": trace.model_name,
        "config": asdict(checkpoint.config) if checkpoint else None,  # for the reader's reference
        "request": request,
        "text": asdict(trace.text),
        "windows": trace.windows,
        "predictions": [asdict(prediction) for prediction in trace.predictions()],
    }
    # Copies, since safetensors refuses views and tensors that share memory.
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, {FORMAT: json.dumps(header, default=int)})


def save_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    """Writes the attention, the hidden states, the logits, and every other value captured or read so far."""
    write_whole(path, trace_bytes(trace))


def load_trace(path: str | os.PathLike[str]) -> Trace:
    """Reopens a saved trace. It needs no model."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[FORMAT])
            check_version(header["version"], VERSION)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        request = header["request"] | {"interventions": Interventions(header["request"]["interventions"])}
        settings = Settings(**request | {"mask": tensors.pop("mask", request["mask"])})
        text = Encoded(tuple(Token(**tuples(token)) for token in header["text"]["tokens"]), (*header["text"]["words"],))
        attention, hidden, output = (tensors.pop(name) for name in ("attention", "hidden", "output"))
        if attention.shape[2:] != (len(text), len(text)) or hidden.shape[:2] != (len(attention) + 1, len(text)):
            raise ValueError("shapes")
        trace = Trace(header["model"], settings, text, attention, hidden, output, tuple(header["windows"]), tensors)
        trace._predictions[5] = [Prediction(**tuples(prediction)) for prediction in header["predictions"]]
    except InputError:
        raise
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise refuse("not_trace", path=path, cause=type(error).__name__) from error
    return trace


def tuples(fields: dict) -> dict:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
