"""Every sentence that a user reads, looked up by key in its language's files."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
# The wheel carries the assets inside the package; a checkout keeps them beside it.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"
LANGUAGES = ("en", "zh")


@cache
def catalogue(language: str) -> dict[str, str]:
    if language not in LANGUAGES:  # a plain error, as there is no language to say it in
        raise ValueError(f"language cannot be {language!r}; choose from {', '.join(LANGUAGES)}.")
    files = sorted((ASSETS / "languages").glob(f"{language}.*json"))  # `en.json`, and one such as `en.checks.json`
    return {key: words for file in files for key, words in json.loads(file.read_text(encoding="utf-8")).items()}


def add_words(language: str, sentences: Mapping[str, str]) -> None:
    """Adds sentences that a module brings along, such as a study that is written in one file."""
    catalogue(language).update(sentences)


def wording(key: str, is_of_picture: bool) -> str:
    """A sentence that speaks of words may have a twin, `picture.<key>`, that speaks of patches."""
    return f"picture.{key}" if is_of_picture and f"picture.{key}" in catalogue("en") else key


def say(key: str, language: str = "en", /, **values: object) -> str:
    return catalogue(language)[key].format(**values)
