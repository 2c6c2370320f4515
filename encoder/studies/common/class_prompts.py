"""A prompt for each class of a dataset, for a model that compares pictures with texts."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from encoder.data.names import composed
from encoder.errors import quote, refuse

TEMPLATE = "a photo of a {}"


def prompts_for(classes: list[str], given: Any) -> tuple[tuple[str, ...], dict[str, str]]:
    """All the prompts, and the one that is right for each class.

    `given` is a template, a dictionary from a class to its prompt, or a list of prompts that each name their class.
    """
    given = TEMPLATE if given is None or given == () else given
    if isinstance(given, list | tuple) and len(given) == 1:
        (given,) = given
    if isinstance(given, str) and "{}" in given:
        given = {name: given.replace("{}", composed(name).replace("_", " ")) for name in classes}
    if isinstance(given, Mapping):
        return tuple(dict.fromkeys(given.values())), dict(given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise refuse("class_prompts", value=quote(given))
    prompts = tuple(given)
    naming = {name: [each for each in prompts if names(str(each), name)] for name in classes}
    return prompts, {name: found[0] for name, found in naming.items() if len(found) == 1}


def names(prompt: str, name: str) -> bool:
    """`t-shirt` does not name a `shirt`."""
    words = "[ _]".join(map(re.escape, re.split("[ _]", composed(name))))
    return bool(re.search(rf"(?<![a-z0-9-]){words}(?![a-z0-9-])", composed(prompt), re.IGNORECASE))
