"""Files that are written whole or not at all, in formats that carry a version."""

import os
import secrets
from pathlib import Path

from encoder.errors import quote, refuse


def hidden_sibling(path: Path) -> Path:
    """An unused name on the same file system, so that renaming it to `path` is atomic."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}")


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    target = Path(path).resolve()
    draft = hidden_sibling(target)
    try:
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refuse("write", path=path, cause=error.strerror) from error


def check_version(found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise refuse("version", found=quote(found), newest=newest)
