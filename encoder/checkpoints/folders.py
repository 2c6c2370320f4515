"""A checkpoint in a folder: the user's own, or one in the Hugging Face cache."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from encoder.checkpoints import adapters, files, hub, saved, sentence_files
from encoder.checkpoints.checkpoint import Placement
from encoder.checkpoints.configs import classes_of, judge
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.heads import kind_of_class
from encoder.checkpoints.hub import Repository
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.library import Stored
from encoder.checkpoints.original import Original
from encoder.checkpoints.processor import has_processor, read_processor
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokenizer_files import has_tokenizer, read_tokenizer
from encoder.errors import InputError, quote, refuse
from encoder.progress import OnProgress
from encoder.storage import FilePath, is_path, latest_file

TRAINER_FOLDER = re.compile(r"checkpoint-\d+")
SETFIT_HEAD = "model_head.pkl"  # a pickle, which is never opened
COLBERT_SETTINGS = "artifact.metadata"


@dataclass(frozen=True)
class Access:
    """What a load may read, and where its result goes."""

    place: Placement
    allow_paths: bool = True
    allow_pickles: bool = True
    on_progress: OnProgress | None = None


def read_config(folder: Path) -> Json | None:
    """An adapter's folder may have none."""
    path = latest_file(folder, "config.json")
    return read_json(path) if os.path.isfile(path) else None


def hub_folder(repository: Repository, access: Access) -> Path:
    def check_config(folder: Path) -> None:
        if (folder / files.ADAPTER_CONFIG).exists():
            adapters.check_config(read_json(folder / files.ADAPTER_CONFIG))
        elif not saved.is_ours(config := read_json(folder / "config.json")):
            judge(repository.name, config, access.place)

    folder = hub.cached_model(repository)
    if folder and (access.allow_pickles or any(sentence_files.encoder_folder(folder).glob("*.safetensors"))):
        return folder
    return hub.download_model(repository, check_config, access.allow_pickles, access.on_progress)


def from_hub(repository: Repository, folder: Path, config: Json | None, access: Access) -> Original:
    access = replace(access, allow_paths=False)  # whatever its files name is on the hub too
    is_known = not may_have_sentence_files(config or {})
    is_known = is_known or hub.complete_sentence_files(repository, folder, access.allow_pickles)
    original = from_folder(repository.name, folder, access)
    if SETFIT_HEAD in (repository.listing() or ()):
        original = replace(original, outer_head=SETFIT_HEAD)
    if is_known or original.sentence_model is not None or original.no_embedding:
        return original
    return replace(original, no_embedding=refuse("embedding_files", model=repository.name, file=sentence_files.MODULES))


def may_have_sentence_files(config: Json) -> bool:
    """An embedding model may, whatever head it was pretrained with, and so may a reranker."""
    is_fine_tuned = any(kind_of_class(name) not in (None, "fill-mask") for name in classes_of(config))
    return not is_fine_tuned or len(config.get("id2label") or ()) == 1


def from_folder(name: str, folder: Path, access: Access, weights_file: str | None = None) -> Original:
    """`weights_file` is the file that the user pointed at, if they did."""
    inner, changes = sentence_files.encoder_folder(folder), sentence_files.config_changes(folder)
    if (inner / files.ADAPTER_CONFIG).exists() and weights_file in (None, *files.ADAPTER_FILES):
        stored, original = from_adapter(name, inner, changes, access)
    else:
        stored = stored_model(name, inner, changes, access, weights_file)
        original = Original(name, stored.load(), tokenizer_reader(inner), processor_reader(inner))
    if (folder / SETFIT_HEAD).exists():
        original = replace(original, outer_head=SETFIT_HEAD)
    if "colbert" in str(classes_of(stored.config)).lower() or (folder / COLBERT_SETTINGS).exists():
        return replace(original, no_embedding=refuse("colbert", model=name))
    try:
        return replace(
            original, sentence_model=sentence_files.load_sentence_model(folder, stored, access.allow_pickles)
        )
    except InputError as error:
        if original.loaded.config["architectures"][0].endswith("Classification"):  # its every score would be wrong
            raise
        return replace(original, no_embedding=error.without_traceback())


def stored_model(name: str, folder: Path, changes: Json, access: Access, weights_file: str | None = None) -> Stored:
    """`changes` are laid over the folder's config."""
    if (config := read_config(folder)) is None:
        raise refuse("no_config", model=folder if access.allow_paths else name)
    return Stored.of(name, folder, {**config, **changes}, access.place, access.allow_pickles, weights_file)


def from_adapter(name: str, folder: Path, changes: Json, access: Access) -> tuple[Stored, Original]:
    """Returns the base model and the adapted one. A config, tokenizer or processor beside the adapter comes first."""
    config = read_json(folder / files.ADAPTER_CONFIG)
    adapters.check_config(config)
    base_name = str(config.get("base_model_name_or_path") or "")
    try:
        if any((folder / file).exists() for file in files.MODEL_FILES):  # as in `transformers`
            base_name, base_folder = name, folder
        elif access.allow_paths and base_name and is_path(base_name):
            base_folder = Path(os.path.expanduser(base_name))
        else:
            base_folder = hub_folder(Repository(base_name, config.get("revision")), access)
        # The base's file decides the size of the table, and the adapter's file any new one.
        own = {key: value for key, value in (read_config(folder) or {}).items() if key != "vocab_size"}
        base = stored_model(base_name, base_folder, {**own, **changes}, access)
    except InputError as error:
        raise refuse("adapter_base", model=name, base=quote(base_name), cause=error) from None
    loaded = adapters.load_adapted(name, folder, config, base, access.allow_pickles)
    has_new_tokens = loaded.config.get("vocab_size", 0) > base.config.get("vocab_size", 0)
    tokenizer = ask_for_tokenizer if has_new_tokens and not tokenizer_place(folder) else None
    return base, Original(
        name, loaded, tokenizer or tokenizer_reader(folder, base_folder), processor_reader(folder, base_folder)
    )


def tokenizer_reader(*folders: Path) -> Callable[[Json], Tokenizer]:
    """Reads the tokenizer of the first of these folders that has one."""
    return partial(read_tokenizer, tokenizer_place(*folders) or folders[0])


def processor_reader(*folders: Path) -> Callable[[Json], Any]:
    return partial(read_processor, place_with(has_processor, *folders) or folders[0])


def ask_for_tokenizer(_: Json) -> Tokenizer:
    raise refuse("adapter_tokenizer")


def tokenizer_place(*folders: Path) -> Path | None:
    return place_with(has_tokenizer, *folders)


def place_with(has_files: Callable[[Path], bool], *folders: Path) -> Path | None:
    """The first of the folders that has the files. A `Trainer` often saves them once, above its checkpoints."""
    places = []
    for folder in folders:
        whole = folder.resolve()
        places += [folder, whole.parent] if TRAINER_FOLDER.fullmatch(whole.name) else [folder]
    return next(filter(has_files, places), None)


def tokenizer_folder(name: FilePath, access: Access) -> Path:
    """Of a hub id or a path, which may be that of one of the tokenizer's files."""
    if not (access.allow_paths and is_path(name)):
        return hub.tokenizer_folder(Repository.of(str(name)))
    path = Path(os.path.expanduser(name))
    if place := tokenizer_place(path.parent if os.path.isfile(path) else path):
        return place
    raise refuse("no_tokenizer")


def named_tokenizer(name: FilePath, access: Access, model_config: Json) -> Tokenizer:
    folder = tokenizer_folder(name, access)
    return read_tokenizer(folder, read_config(folder) or model_config)


def named_processor(name: FilePath, access: Access, model_config: Json) -> Any:
    """Of a hub id or a folder."""
    if not str(name):
        raise refuse("no_processor")
    is_local = access.allow_paths and is_path(name)
    folder = (
        Path(os.path.expanduser(name)) if is_local else hub.tokenizer_folder(Repository.of(str(name)), has_processor)
    )
    return processor_reader(folder)(model_config)
