"""A checkpoint in a folder: the user's own, or one in the Hugging Face cache."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from encoder.checkpoints import adapters, files, hub, saved, sentence_files
from encoder.checkpoints.checkpoint import Placement
from encoder.checkpoints.conversion import classes_of, judge, stated_type
from encoder.checkpoints.families import FAMILIES
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.heads import kind_of_class
from encoder.checkpoints.hub import Repository
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.processor import has_processor, read_processor
from encoder.checkpoints.source import Adapter, SentenceRecipe, Source, Tensors
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokenizer_files import has_tokenizer, read_tokenizer
from encoder.errors import InputError, quote, refuse
from encoder.progress import OnProgress
from encoder.storage import FilePath, is_path, latest_file

TRAINER_FOLDER = re.compile(r"checkpoint-\d+")
TOKEN_TABLE = re.compile(r"(word_embeddings|tok_embeddings|shared)\.weight$")
SETFIT_HEAD = "model_head.pkl"  # a pickle, which is never opened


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
        elif not saved.is_ours(config := read_json(folder / "config.json")) and stated_type(config):
            judge(repository.name, {**config, "model_type": stated_type(config)}, access.place)

    folder = hub.cached_model(repository)
    if folder and (access.allow_pickles or any(sentence_files.encoder_folder(folder).glob("*.safetensors"))):
        return folder
    return hub.download_model(repository, check_config, access.allow_pickles, access.on_progress)


def hub_source(repository: Repository, folder: Path, config: Json | None, access: Access) -> Source:
    access = replace(access, allow_paths=False)  # whatever its files name is on the hub too
    is_known = not may_have_sentence_files(config or {})
    is_known = is_known or hub.complete_sentence_files(repository, folder, access.allow_pickles)
    source = folder_source(repository.name, folder, access)
    if SETFIT_HEAD in (repository.listing() or ()):
        source = replace(source, outer_head=SETFIT_HEAD)
    if is_known or source.sentences:
        return source
    unknown = refuse("embedding_files", model=repository.name, file=sentence_files.MODULES)
    return replace(source, sentences=SentenceRecipe(refusal=unknown))


def may_have_sentence_files(config: Json) -> bool:
    """An embedding model may, whatever head it was pretrained with, and so may a reranker."""
    is_fine_tuned = any(kind_of_class(name) not in (None, "fill-mask") for name in classes_of(config))
    if isinstance(FAMILIES.get(str(config.get("model_type"))), PictureFamily):
        return False
    return not is_fine_tuned or len(config.get("id2label") or ()) == 1


def folder_source(name: str, folder: Path, access: Access, weights_file: str | None = None) -> Source:
    """`weights_file` is the one that the user pointed at, if they did."""
    inner = sentence_files.encoder_folder(folder)
    if (inner / files.ADAPTER_CONFIG).exists() and weights_file in (None, *files.ADAPTER_FILES):
        source = adapter_source(name, inner, access)
    else:
        source = model_source(name, inner, access, weights_file)
    recipe = sentence_files.read_recipe(name, folder, access.allow_pickles)
    return replace(source, sentences=recipe, outer_head=SETFIT_HEAD if (folder / SETFIT_HEAD).exists() else None)


def model_source(name: str, folder: Path, access: Access, weights_file: str | None = None) -> Source:
    if (config := read_config(folder)) is None:
        raise refuse("no_config", model=folder if access.allow_paths else name)

    @cache
    def read_tensors() -> Tensors:
        return files.read_chosen(
            name, folder, [weights_file] if weights_file else files.MODEL_FILES, access.allow_pickles
        )

    return Source(
        name,
        config,
        read_tensors,
        partial(read_tokenizer, tokenizer_place(folder) or folder),
        partial(read_processor, place_with(has_processor, folder) or folder),
    )


def adapter_source(name: str, folder: Path, access: Access) -> Source:
    """Its base model, with any config and tokenizer that were saved beside the adapter."""
    config = read_json(folder / files.ADAPTER_CONFIG)
    adapters.check_config(config)
    adapter = adapters.saved_adapter(config, files.read_chosen(name, folder, files.ADAPTER_FILES, access.allow_pickles))
    if any((folder / file).exists() for file in files.MODEL_FILES):  # as in `transformers`, its own weights come first
        return replace(model_source(name, folder, access), adapter=adapter)
    base_name = str(config.get("base_model_name_or_path") or "")
    try:
        if access.allow_paths and base_name and is_path(base_name):
            base_folder = Path(os.path.expanduser(base_name))
        else:
            base_folder = hub_folder(Repository(base_name, config.get("revision")), access)
        base = model_source(base_name, base_folder, access)
    except InputError as error:
        raise refuse("adapter_base", model=name, base=quote(base_name), cause=error) from None
    if place := place_with(has_processor, folder):
        base = replace(base, read_processor=partial(read_processor, place))
    if place := tokenizer_place(folder):
        base = replace(base, read_tokenizer=partial(read_tokenizer, place))
    elif has_new_tokens(adapter, base.config):
        base = replace(base, read_tokenizer=ask_for_tokenizer)
    return replace(base, name=name, config=read_config(folder) or base.config, adapter=adapter)


def has_new_tokens(adapter: Adapter, base_config: Json) -> bool:
    tables = [tensor for key, tensor in adapter.whole.items() if TOKEN_TABLE.search(key)]
    return any(len(table) > base_config.get("vocab_size", len(table)) for table in tables)


def ask_for_tokenizer(_: Json) -> Tokenizer:
    raise refuse("adapter_tokenizer")


def tokenizer_place(folder: Path) -> Path | None:
    return place_with(has_tokenizer, folder)


def place_with(has_files: Callable[[Path], bool], folder: Path) -> Path | None:
    """A `Trainer` often saves the tokenizer or the processor once, above its checkpoints."""
    whole = folder.resolve()
    places = [folder, whole.parent] if TRAINER_FOLDER.fullmatch(whole.name) else [folder]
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
    return read_processor(place_with(has_processor, folder) or folder, model_config)
