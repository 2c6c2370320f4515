"""The HTTP endpoint."""

from typing import Any

import gradio as gr

from encoder.errors import InputError, refuse
from encoder.service.host import Host
from encoder.service.state import Request
from encoder.service.worker import contained

AT_ONCE = 4


def answer(host: Host, model: str | None, mask: object, **fields: Any) -> dict[str, Any]:
    """The object that `run --json` prints. A mask is a name, or nested lists of 0 and 1."""
    given = {name: value for name, value in fields.items() if value is not None}
    request = Request.parse({"model": model or host.shelf.default, **given})
    found = host.model(request)
    options: dict[str, Any] = request.options() | {"mask": "full" if mask is None else mask}

    def run() -> dict[str, Any]:
        plan = found._plan(request.text, **options)
        per_pair, limit = plan.layers * found.config.heads, host.limits.reply_numbers
        if per_pair * len(plan.text) ** 2 > limit:
            raise refuse("reply_size", count=len(plan.text), fits=int((limit / per_pair) ** 0.5))
        return found.run(request.text, **options).to_json()

    return host.worker.call(run)


def add_endpoints(host: Host) -> None:
    def explore(
        text: str,
        model: str | None = None,
        pair: str | None = None,
        mask: str | list | None = None,
        layers: int | None = None,
        interventions: list | None = None,
        pad_to: int | None = None,
    ) -> dict:
        """Tokens, ids, attention [layer][head][query][key] and predictions for one text."""
        try:
            with contained():
                return answer(
                    host, model, mask, text=text, pair=pair, layers=layers, interventions=interventions, pad_to=pad_to
                )
        except InputError as error:
            raise gr.Error(str(error), print_exception=False) from None

    gr.api(explore, api_name="explore", concurrency_limit=AT_ONCE)
