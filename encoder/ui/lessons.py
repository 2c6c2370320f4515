"""Lessons and examples: each sets the page's controls. The catalogues hold their words."""

import json
from dataclasses import dataclass
from typing import Any

from encoder.catalogue import ASSETS
from encoder.service.state import Request, Shared, View


@dataclass(frozen=True)
class Example:
    text: str
    pair: str = ""


def read(name: str) -> Any:
    return json.loads((ASSETS / "samples" / name).read_text(encoding="utf-8"))


EXAMPLES = [Example(**example) for example in read("examples.json")]
LESSONS = {
    name: Shared(request=Request.parse(lesson["request"]), view=View.parse(lesson["view"] | {"lesson": name}))
    for name, lesson in read("lessons.json").items()
}
SUBJECTS = {name: lesson["about"] for name, lesson in read("lessons.json").items()}  # the id of what to look at


def lessons_for(models: list[str]) -> list[str]:
    return [name for name, lesson in LESSONS.items() if lesson.request.model in models]
