"""Reads a checkpoint's small JSON files."""

import json
from pathlib import Path
from typing import Any

from encoder.errors import quote, refuse


def read_json(path: Path, kind: type = dict) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise refuse("file_damaged", file=path.name, cause=getattr(error, "strerror", error)) from error
    if not isinstance(content, kind):
        raise refuse("file_damaged", file=path.name, cause=quote(content))
    return content
