"""Every sentence that a user reads, looked up by key in one file per language."""

import json
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
# The wheel carries the assets inside the package; a checkout keeps them beside it.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"
LANGUAGES = ("en", "zh")


@cache
def catalogue(language: str) -> dict[str, str]:
    return json.loads((ASSETS / "languages" / f"{language}.json").read_text(encoding="utf-8"))


def say(key: str, language: str = "en", /, **values: object) -> str:
    return catalogue(language)[key].format(**values)
