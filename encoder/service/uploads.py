"""Visitors' files, each in a folder of its own. The disk is the only record, so files expire after a restart too."""

import os
import re
import secrets
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from encoder.errors import InputError, refuse
from encoder.limits import MB, SHARES, Limits
from encoder.storage import digest, write_errors

_one_at_a_time = threading.RLock()


class Stored(NamedTuple):
    path: Path
    size: int
    last_used: float


def folder() -> Path:
    from gradio.utils import get_upload_folder  # Gradio takes seconds to import, which the commands need not pay

    return Path(get_upload_folder(), "encoder-explorer")


def uploaded(name: str) -> Path:
    """Only what a visitor uploaded can be named, never another file on the server."""
    if not os.path.isfile(name) or not Path(name).resolve().is_relative_to(folder().resolve()):
        raise refuse("upload_gone")
    return Path(name).resolve()


def note_use(name: str) -> None:
    """An upload expires only once no page has named it for a while.

    The time is kept on its folder, since a cache takes a file with a new time for a new file.
    """
    with suppress(InputError, OSError):
        os.utime(uploaded(name).parent)


def keep(name: str, content: bytes, limits: Limits, visitor: str = "") -> Path:
    """Stores an upload and returns its path, which nobody else can guess."""
    if len(content) > limits.upload_bytes:
        raise refuse("upload_size", limit=limits.upload_bytes // MB)
    # The end of the name is kept for its extension. 60 characters of any script fit in a file name's 255 bytes.
    plain_name = re.sub(r"[^\w. -]", "_", name)[-60:].strip(". ") or "upload"
    path = folder() / f"{digest(visitor)}-{secrets.token_hex(16)}" / plain_name
    with _one_at_a_time, write_errors(plain_name):
        path.parent.mkdir(mode=0o700, parents=True)  # other accounts on the machine share the temporary folder
        try:
            path.write_bytes(content)
        except OSError:
            shutil.rmtree(path.parent)
            raise
        tidy(limits)
    return path


def tidy(limits: Limits) -> None:
    """Deletes what has expired, and more if they are too many or too large: first what is past a visitor's share."""
    with _one_at_a_time:
        found = []
        for path in folder().glob("*/*"):
            with suppress(FileNotFoundError):  # another server may share the folder
                found.append(Stored(path, path.stat().st_size, path.parent.stat().st_mtime))
        found.sort(key=lambda each: -each.last_used)
        surplus = past_their_share(found, limits)
        total = 0
        for count, (path, size, last_used) in enumerate(sorted(found, key=lambda each: each.path in surplus), 1):
            total += size
            has_expired = time.time() - last_used > limits.upload_seconds
            if has_expired or count > limits.uploads_kept or total > limits.uploads_kept_bytes:
                shutil.rmtree(path.parent, ignore_errors=True)


def past_their_share(newest_first: list[Stored], limits: Limits) -> set[Path]:
    """The files that take their owners past their share. A visitor's newest file is never among them."""
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    surplus = set()
    for path, size, _ in newest_first:
        owner = path.parent.name.partition("-")[0]
        counts[owner] += 1
        sizes[owner] += size
        share = max(counts[owner] / limits.uploads_kept, sizes[owner] / limits.uploads_kept_bytes)
        if counts[owner] > 1 and share > 1 / SHARES:
            surplus.add(path)
    return surplus
