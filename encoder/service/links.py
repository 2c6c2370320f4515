"""A share link holds the whole state in its fragment: `#state=<version>.<base64 of deflated JSON>`."""

import base64
import json
import zlib
from typing import Any

from encoder.errors import InputError, refuse
from encoder.limits import Limits
from encoder.service.state import Shared
from encoder.storage import check_version
from encoder.studies.declaration import table_studies

PREFIX = "state="
VERSION = 2


def to_fragment(shared: Shared, limits: Limits) -> str:
    # Defaults are written out too, so that a link keeps its meaning if a default changes.
    content = json.dumps(shared.model_dump(), separators=(",", ":")).encode()
    fragment = f"{PREFIX}{VERSION}.{base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip('=')}"
    if len(fragment) > limits.link_characters or len(content) > limits.unpacked_link_bytes:
        raise refuse("link_size", limit=limits.link_characters)
    return fragment


def from_fragment(fragment: str, limits: Limits) -> Shared:
    if len(fragment) > limits.link_characters:
        raise refuse("link_size", limit=limits.link_characters)
    version, _, packed = fragment.removeprefix(PREFIX).partition(".")
    try:
        check_version(int(version), VERSION)
        inflater = zlib.decompressobj()
        content = inflater.decompress(base64.urlsafe_b64decode(packed + "=="), limits.unpacked_link_bytes)
        if inflater.unconsumed_tail:
            raise refuse("link_size", limit=limits.link_characters)
        if not inflater.eof:  # cut short, so its checksum was never reached
            raise refuse("link_damaged")
        stored = json.loads(content)
        return Shared.parse(with_known_studies(from_version_1(stored) if int(version) == 1 else stored))
    except InputError:
        raise
    except (ValueError, zlib.error, RecursionError):
        raise refuse("link_damaged") from None


def moved_out_of_view() -> dict[str, list[tuple[str, str]]]:
    """For each field of a version 1 view that belongs to studies, each of those studies and its setting."""
    moved: dict[str, list[tuple[str, str]]] = {}
    for name, study in table_studies().items():
        for field, setting in study.settings.once_in_view.items():
            moved.setdefault(field, []).append((name, setting))
    return moved


def from_version_1(stored: Any) -> Any:
    """In version 1, the view held the studies' settings."""
    if not isinstance(stored, dict) or not isinstance(view := stored.get("view"), dict):
        return stored
    moved = moved_out_of_view()
    studies: dict[str, dict[str, Any]] = {}
    for field in view.keys() & moved.keys():
        for study, setting in moved[field]:
            studies.setdefault(study, {})[setting] = view[field]
    return stored | {"view": {field: view[field] for field in view if field not in moved}, "studies": studies}


def with_known_studies(stored: Any) -> Any:
    """A link holds the settings of all its sender's studies, some of which this server may lack."""
    if not isinstance(stored, dict) or not isinstance(studies := stored.get("studies"), dict):
        return stored
    return stored | {"studies": {name: studies[name] for name in table_studies() if name in studies}}


def with_current_paths(changes: dict[str, Any]) -> dict[str, Any]:
    """A lesson's changes to the state, with any path into a version 1 view leading to its study."""
    moved = {f"view.{field}": places for field, places in moved_out_of_view().items()}
    current = {path: value for path, value in changes.items() if path not in moved}
    for path in changes.keys() & moved.keys():
        current |= {f"studies.{study}.{setting}": changes[path] for study, setting in moved[path]}
    if "view" in changes and (whole := from_version_1({"view": changes["view"]})).get("studies"):
        current = whole | {path: value for path, value in current.items() if path != "view"}
    return current
