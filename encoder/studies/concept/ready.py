"""The ready-made concepts. Each is only its typed examples, so any model that reads their language can make it."""

import json
from functools import cache
from typing import Any

from encoder.data import SAMPLES


@cache
def ready_made() -> dict[str, dict[str, Any]]:
    """By its name, each concept's `topic`, `language`, `examples` and `counter_examples`. The groups are in pairs."""
    listed = json.loads((SAMPLES / "concepts.json").read_text(encoding="utf-8"))
    return {each.pop("name"): each for each in listed}
