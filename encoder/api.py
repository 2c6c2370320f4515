"""The HTTP endpoint."""

import inspect
from dataclasses import fields
from typing import Any

import gradio as gr

import encoder
from encoder import InputError, Options, Trace
from encoder.errors import refuse
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.service.state import Request

AT_ONCE = 4
# In the order in which a caller may give them by position. All but the text may be left out or null.
OPTIONAL_FIELDS = [("model", str), *((option.name, option.metadata["kind"]) for option in fields(Options))]
OPTIONAL_FIELDS.insert(6, ("knock_out", list))  # after `pad_to`, and before any option that is yet to come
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


def answer(host: Host, **arguments: Any) -> dict[str, Any]:
    """The object that `run --json` prints."""
    given = {name: value for name, value in arguments.items() if value is not None}
    # A share link cannot hold these two, so the model checks them and not the request.
    unshared = {name: given.pop(name) for name in ("mask", "knock_out") if name in given}
    request = Request.parse(given | {"model": given.get("model") or host.models.default})
    model = host.model(request)
    plan = model.plan(request.text, **request.options() | unshared)
    maps = plan.layers * model.config.heads
    if maps * len(plan.tokens) ** 2 > host.limits.reply_numbers:
        raise refuse("reply_size", count=len(plan.tokens), fits=int((host.limits.reply_numbers / maps) ** 0.5))

    def run() -> Trace:
        (trace,) = encoder.run_plans([plan])
        trace.predictions()
        return trace

    return host.arithmetic.call(run).to_json()


def add_endpoints(app: gr.Blocks, host: Host) -> None:
    def explore(*values: Any) -> dict:
        """Tokens, ids, attention [layer][head][query][key] and predictions for one text."""
        try:
            with reporting_faults():
                return answer(host, **SIGNATURE.bind(*values).arguments)
        except InputError as error:
            raise gr.Error(str(error), print_exception=False) from None

    # Gradio reads the endpoint's fields from these two.
    explore.__signature__ = SIGNATURE  # type: ignore[attr-defined]
    explore.__annotations__ = {name: each.annotation for name, each in SIGNATURE.parameters.items()} | {"return": dict}
    gr.api(explore, api_name="explore", concurrency_limit=AT_ONCE)
    app.validate_inputs = fill_missing_values  # type: ignore[method-assign]


def fill_missing_values(block_fn: Any, inputs: list[Any]) -> None:
    """Gradio refuses a list of values that is shorter than the fields, so each new option would break old callers."""
    inputs.extend(None for _ in range(len(inputs), len(block_fn.inputs)))
