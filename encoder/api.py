"""What the HTTP endpoint takes and answers. `ui/web/api_calls.py` serves it."""

import inspect
from dataclasses import fields
from typing import Any

import gradio as gr

import encoder
from encoder import Options, Trace
from encoder.errors import quote, refuse
from encoder.service.concepts import ready_to_run
from encoder.service.host import Host
from encoder.service.state import TUTORIAL, Request

OPTION_KINDS = {each.name: each.metadata["kind"] for each in fields(Options) if each.name != "prompts"}
NEWEST = ("dimensions",)  # they come last, as a caller may give the values by their places
# All but the text may be left out or null.
OPTIONAL_FIELDS = [
    ("model", str),
    *((name, kind) for name, kind in OPTION_KINDS.items() if name not in NEWEST),
    ("knock_out", list),
    ("architecture", dict),
    *((name, OPTION_KINDS[name]) for name in NEWEST),
]
SIGNATURE = inspect.Signature(
    [
        inspect.Parameter("text", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=str),
        *(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=kind | None)
            for name, kind in OPTIONAL_FIELDS
        ),
    ],
    return_annotation=dict,
)
FIELDS = list(SIGNATURE.parameters)


def named_arguments(body: dict[str, Any]) -> dict[str, Any]:
    for name in body:
        if name not in FIELDS:
            raise refuse("api_field", name=quote(name), fields=", ".join(FIELDS))
    if body.get("text") is None:
        raise refuse("api_text", fields=", ".join(FIELDS))
    return body


def listed_arguments(body: dict[str, Any]) -> dict[str, Any]:
    """Gradio's own form of a call. Its list of values may be shorter than `FIELDS`."""
    values = body.get("data")
    if not isinstance(values, list) or len(values) > len(FIELDS):
        raise refuse("api_values", count=len(FIELDS), fields=", ".join(FIELDS))
    return named_arguments(dict(zip(FIELDS, values, strict=False)))


def answer(host: Host, **arguments: Any) -> dict[str, Any]:
    """The object that `run --json` prints."""
    given = {name: value for name, value in arguments.items() if value is not None}
    # A `Request` holds neither a mask of nested lists nor `knock_out`, so these two go straight to the model.
    unshared = {name: given.pop(name) for name in ("mask", "knock_out") if name in given}
    usual = TUTORIAL if given.get("architecture") else host.models.default
    request = Request.parse(given | {"model": given.get("model") or usual})
    if given.get("architecture") and request.model != TUTORIAL:
        raise refuse("api_architecture", model=quote(request.model))
    model = host.model(request)
    if model.readout.reads_pictures:  # which would read the text as the path of a file
        raise refuse("api_pictures", model=quote(request.model))
    request.interventions.check_count(host.limits)
    items = [ready_to_run(host, "", model, request, item) for item in request.interventions]
    plan = model.plan(request.text, **request.change({"interventions": items}).options() | unshared)
    maps = plan.layers * model.config.heads
    if maps * len(plan.tokens) ** 2 > host.limits.reply_numbers:
        raise refuse("reply_size", count=len(plan.tokens), fits=int((host.limits.reply_numbers / maps) ** 0.5))

    def run() -> Trace:
        (trace,) = encoder.run_plans([plan])
        trace.predictions()
        return trace

    return host.compute_thread.call(run).to_json()


def describe_endpoint() -> None:
    """Call it inside a `gr.Blocks`. Gradio then tells its clients of the endpoint, but never calls it."""

    def explore() -> None:
        """Tokens, ids, attention [layer][head][query][key] and predictions for one text."""

    # Gradio reads the endpoint's fields from these two.
    explore.__signature__ = SIGNATURE  # type: ignore[attr-defined]
    explore.__annotations__ = {name: each.annotation for name, each in SIGNATURE.parameters.items()} | {"return": dict}
    gr.api(explore, api_name="explore")
