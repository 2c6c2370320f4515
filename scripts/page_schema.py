"""Prints the page's events and replies as JSON Schema, from which `npm run types` makes the JavaScript's types."""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from encoder.ui import events
from encoder.ui.rendering import protocol
from encoder.ui.state import PageState

TYPES = {
    "ServerEvent": events.ServerEvent,
    "BrowserEvent": events.BrowserEvent,
    "Message": protocol.Message,
    "Reply": protocol.Reply,
    "Refusal": protocol.Refusal,
    "PageState": PageState,
}


class WithoutFieldTitles(GenerateJsonSchema):
    """Each title would become a type of its own."""

    ignored_warning_kinds = {"non-serializable-default"}  # noqa: RUF012  types need no defaults

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def main() -> None:
    adapters = [(name, "validation", TypeAdapter(kind)) for name, kind in TYPES.items()]
    roots, whole = TypeAdapter.json_schemas(adapters, schema_generator=WithoutFieldTitles)
    definitions = {name: schema for (name, _), schema in roots.items()} | whole["$defs"]
    for schema in definitions.values():
        if "do" in schema.get("properties", ()):  # Python fills it in, and the browser must
            schema["required"] = ["do", *schema.get("required", ())]
    print(json.dumps({"title": "Protocol", "type": "object", "$defs": definitions}))


if __name__ == "__main__":
    main()
