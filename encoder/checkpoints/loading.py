"""Finds a checkpoint by hub id, by path or in memory, or builds the tutorial's encoder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import tokenizers
import torch

from encoder.catalogue import ASSETS
from encoder.checkpoints import files, folders, objects, saved
from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size, make_ready
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.folders import Access
from encoder.checkpoints.hub import Repository
from encoder.checkpoints.original import Original
from encoder.checkpoints.sentence_files import MODULES
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.limits import MAX_SEED
from encoder.model.assembly import tutorial_network
from encoder.model.config import Config
from encoder.storage import is_path, latest_file

TUTORIAL = "tutorial"
WEIGHT_ENDINGS = (".safetensors", ".index.json", *files.PICKLES)


@cache
def tutorial_tokenizer() -> Tokenizer:
    return Tokenizer(tokenizers.Tokenizer.from_file(str(ASSETS / "tokenizer.json")))


def build_tutorial(config: Config, seed: int, place: Placement) -> Checkpoint:
    check_size(TUTORIAL, config, place.dtype, place.limits)
    tokenizer = tutorial_tokenizer()
    whole_number("vocab_size", config.vocab_size, tokenizer.backend.get_vocab_size(), 2**21)
    whole_number("d_model", config.d_model, 2, 2**21)  # one number has no deviation to normalise by
    network = tutorial_network(config, whole_number("seed", seed, 0, MAX_SEED))
    return Checkpoint(TUTORIAL, config, make_ready(network, place.device, place.dtype), tokenizer, limits=place.limits)


def load(
    given: Any,
    tokenizer: object,
    access: Access,
    revision: str | None = None,
    subfolder: str = "",
    processor: object = None,
) -> Original | Checkpoint:
    """Our own models are ready at once. Those of other libraries are yet to be converted and proved."""
    found = find(given, access, revision, files.inner_path(subfolder))
    if isinstance(found, Checkpoint):
        if tokenizer is not None:
            raise refuse("own_tokenizer", model=found.name)
        return found
    if isinstance(processor, str | os.PathLike):
        found = replace(found, read_processor=partial(folders.named_processor, processor, access))
    else:
        found = objects.with_processor(found, processor)
    if isinstance(tokenizer, str | os.PathLike):
        found = replace(found, read_tokenizer=partial(folders.named_tokenizer, tokenizer, access))
    else:
        found = objects.with_tokenizer(found, tokenizer)
    return replace(found, has_other_tokenizer=tokenizer is not None)


def find(given: Any, access: Access, revision: str | None, subfolder: str) -> Original | Checkpoint:
    is_named = isinstance(given, str | os.PathLike) and given != TUTORIAL
    if is_named and not (access.allow_paths and is_path(given)):
        return open_id(str(given), revision, subfolder, access)
    if revision is not None or (subfolder and not is_named):
        raise refuse("not_on_hub", name="subfolder" if revision is None else "revision")
    if is_named:
        return open_path(Path(os.path.expanduser(given), subfolder), access)
    if objects.is_model(given):
        return objects.from_object(given, access)
    if hasattr(given, "read"):
        return saved.read_zip(given, access.place)
    if isinstance(given, type):
        raise refuse("source_is_class", name=given.__name__)
    if isinstance(given, Mapping) and any(map(torch.is_tensor, given.values())):
        raise refuse("source_is_weights")
    if not isinstance(given, str):
        raise refuse("not_source", value=quote(given))
    return build_tutorial(Config(), 0, access.place)


def open_id(typed: str, revision: str | None, subfolder: str, access: Access) -> Original | Checkpoint:
    """A mistyped `runs/checkpoint-5` looks like a hub id. It is taken for a folder if the hub has no such model."""
    try:
        return open_repository(Repository.of(typed, revision, subfolder), access)
    except InputError as error:
        is_not_there = error.key in ("unknown_model", "hub_refused", "download")
        if is_not_there and access.allow_paths and "/" in typed and os.path.isdir(typed.partition("/")[0]):
            raise refuse("no_such_place", path=quote(typed)) from None
        raise


def open_repository(repository: Repository, access: Access) -> Original | Checkpoint:
    folder = folders.hub_folder(repository, access)
    config = folders.read_config(folder)
    return our_own(repository.name, folder, config, access) or folders.from_hub(repository, folder, config, access)


def open_path(path: Path, access: Access) -> Original | Checkpoint:
    """A folder, one of its files, or a saved zip."""
    if not os.path.exists(path):
        raise refuse("no_such_place", path=quote(str(path)))
    is_file = os.path.isfile(path)
    if is_file and (not path.name.endswith((*WEIGHT_ENDINGS, "config.json")) or saved.is_saved_zip(path)):
        return saved.read_zip(path, access.place)
    folder = path.parent if is_file else path
    name = folder.resolve().name
    weights_file = path.name if is_file and path.name.endswith(WEIGHT_ENDINGS) else None
    config = folders.read_config(folder)
    if config is None and not any((folder / file).exists() for file in (files.ADAPTER_CONFIG, MODULES)):
        check_what_was_meant(path)
    return our_own(name, folder, config, access) or folders.from_folder(name, folder, access, weights_file)


def check_what_was_meant(path: Path) -> None:
    """Refuses a place without a config by its likeliest cause: a bare file of weights, or a folder of checkpoints."""
    if path.is_file():
        raise refuse("weights_alone", file=quote(path.name))
    if inner := max(path.glob("*/*config.json"), key=os.path.getmtime, default=None):
        raise refuse("holds_checkpoints", model=quote(str(path)), newest=quote(str(inner.parent)))


def our_own(name: str, folder: Path, config: Json | None, access: Access) -> Checkpoint | None:
    if not saved.is_ours(config or {}):
        return None
    return saved.read(name, lambda file: latest_file(folder, file).read_bytes(), access.place)
