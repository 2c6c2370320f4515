"""Finds the checkpoints in a folder that the server was started on, and tells when one was saved again."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from encoder.archives import open_zip
from encoder.errors import InputError
from encoder.limits import LOCAL
from encoder.storage import entries_of

CONFIGS = ("config.json", "adapter_config.json", "modules.json")  # a model's folder has one of these
# The endings of the files that a load reads. A run's logs and notes are not among them.
MODEL_FILES = (".safetensors", ".bin", ".model", *CONFIGS, "tokenizer.json", "vocab.txt")
TRAINER_FOLDER = re.compile(r"checkpoint-\d+")
DEPTH = 2  # as in runs/first-try/checkpoint-500
Stamp = frozenset[tuple[str, int, int]]  # each file's path, size and time


def is_model_folder(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in CONFIGS)


def checkpoints_in(folder: Path, depth: int = DEPTH) -> Iterator[Path]:
    """The models below a folder. In a model only a `Trainer`'s checkpoints count, as its other folders are parts."""
    is_model = is_model_folder(folder)
    for path in entries_of(folder) if depth else ():
        if is_model and not TRAINER_FOLDER.fullmatch(path.name):
            continue
        if is_model_folder(path) or (path.suffix == ".zip" and holds_a_model(path, stamp_of(path))):
            yield path
        yield from checkpoints_in(path, depth - 1)


def is_collection(path: Path) -> bool:
    """Whether this is a folder of checkpoints, or one that has no file yet which could be a model's."""
    if not os.path.isdir(path) or is_model_folder(path):
        return False
    return any(checkpoints_in(path)) or not stamp_of(path)


@lru_cache(maxsize=1024)
def holds_a_model(file: Path, _: Stamp) -> bool:
    with suppress(InputError, OSError, zipfile.BadZipFile), open_zip(file, LOCAL) as archive:
        return {"config.json", "model.safetensors"} <= {Path(name).name for name in archive.namelist()}
    return False


def stamp_of(model: Path) -> Stamp:
    """A value that changes whenever the model is saved again. It is empty if the model is gone."""
    if os.path.isfile(model):
        files = [model]
    else:
        parts = [each for each in entries_of(model) if each.name[0].isdecimal()]  # sentence-transformers' steps
        files = [each for place in (model, *parts) for each in entries_of(place) if each.name.endswith(MODEL_FILES)]
    stamp = set()
    for file in files:
        with suppress(OSError):  # a save has just moved it
            status = file.stat()
            stamp.add((str(file), status.st_size, status.st_mtime_ns))
    return frozenset(stamp)
