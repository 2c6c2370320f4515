"""Our format for the tutorial's encoder or a student's: a config, safetensors and a tokenizer, as a folder or a zip."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

import safetensors.torch
import tokenizers
import torch

from encoder.archives import open_zip
from encoder.checkpoints import own
from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size, make_ready
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.files import WEIGHTS
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.weights import Weights, is_finite
from encoder.errors import InputError, one_of, refuse
from encoder.limits import LOCAL, MB
from encoder.model.assembly import tutorial_network
from encoder.model.config import CheckpointConfig, Config, Task
from encoder.model.own import OwnConfig, own_network
from encoder.storage import FileDestination, FilePath, FolderDestination, check_version, latest_file

FORMAT = "encoder-explorer-model"
VERSION = 2  # version 1 has only the tutorial's parts, which are the defaults of the settings that it lacks
FILES = ("config.json", "tokenizer.json", WEIGHTS)
LARGEST = {"config.json": MB // 10, "tokenizer.json": 4 * MB}  # in a zip; ours are 1 kB and at most about 100 kB
TOKENIZER_STEPS = ["BertNormalizer", "BertPreTokenizer", "Digits", "BPE", "BertProcessing"]
WORD_LIST_STEPS = {
    *("BertNormalizer", "BertPreTokenizer", "Whitespace", "WhitespaceSplit", "FixedLength"),
    *("WordLevel", "Unigram"),
}
LONGEST_WORD = 100  # the work of splitting a text grows with the longest word that a Unigram model knows
MOST_ADDED_CHARACTERS = 10_000
TOKENIZER_GROWTH = 20  # a tokenizer's memory, as a multiple of its file

_tokenizers_in_use: WeakValueDictionary[bytes, Tokenizer] = WeakValueDictionary()


def is_ours(config: Json) -> bool:
    return config.get("format") == FORMAT


def contents(checkpoint: Checkpoint) -> dict[str, bytes]:
    if isinstance(checkpoint.config, CheckpointConfig):
        raise refuse("save_checkpoint", model=checkpoint.name)
    if not all(map(is_finite, checkpoint.network.parameters())):
        raise refuse("save_not_finite", model=checkpoint.name)
    weights = safetensors.torch.save({key: value.cpu() for key, value in checkpoint.network.state_dict().items()})
    header = {
        "format": FORMAT,
        "version": VERSION,
        "config": asdict(checkpoint.config),
        "task": checkpoint.task and asdict(checkpoint.task),
        "training": checkpoint.training,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    if isinstance(checkpoint.config, OwnConfig):
        header["own"] = own.notes_to_save(checkpoint)
    return {
        "config.json": json.dumps(header, indent=2, ensure_ascii=False).encode(),
        "tokenizer.json": checkpoint.tokenizer.backend.to_str().encode(),
        WEIGHTS: weights,
    }


def zipped(checkpoint: Checkpoint) -> bytes:
    files, limit = contents(checkpoint), LARGEST["tokenizer.json"]
    is_readable = len(files["tokenizer.json"]) <= limit and is_plain(json.loads(files["tokenizer.json"]))
    if isinstance(checkpoint.config, OwnConfig) and not is_readable:
        raise refuse("zip_tokenizer", model=checkpoint.name, limit=limit // MB)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def is_saved_zip(path: Path) -> bool:
    """With nothing else in it, since a new save would not keep that."""
    try:
        with open_zip(path, LOCAL) as archive:
            entries = [info for info in archive.infolist() if not info.is_dir()]
            if sorted(Path(info.filename).name for info in entries) != sorted(FILES):
                return False
            config = next(info for info in entries if Path(info.filename).name == "config.json")
            with archive.open(config) as file:
                return is_our_config(file.read(LARGEST["config.json"]))
    except (InputError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        return False


def is_saved_folder(folder: Path) -> bool:
    config = latest_file(folder, "config.json")
    return config.is_file() and is_our_config(config.read_bytes())


def is_our_config(content: bytes) -> bool:
    try:
        config = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(config, dict) and is_ours(config)


def destination(path: FilePath) -> FileDestination | FolderDestination:
    if Path(path).suffix.lower() == ".zip":
        return FileDestination(path, "model", is_saved_zip)
    return FolderDestination(path, "model", is_saved_folder, FILES)


def save(checkpoint: Checkpoint, path: FilePath) -> None:
    place = destination(path)
    if isinstance(place, FileDestination):
        place.save(zipped(checkpoint))
    else:
        place.save(contents(checkpoint))


def read_zip(source: Path | BinaryIO, place: Placement) -> Checkpoint:
    limits = place.limits
    name = source.stem if isinstance(source, Path) else "trained"

    def member(file: str) -> bytes:
        with open_zip(source, limits, limits.model_bytes + sum(LARGEST.values())) as archive:
            # By its last part, since zipping a folder puts the files one level down.
            entry = {Path(info.filename).name: info for info in archive.infolist()}[file]
            if entry.file_size > limits.model_bytes:
                raise refuse("model_size", model=name, size=entry.file_size // MB, limit=limits.model_bytes // MB)
            if entry.file_size > LARGEST.get(file, limits.model_bytes):
                raise refuse("not_saved_model", model=name, cause=file)
            content = archive.read(entry)
        return plain_tokenizer(name, content) if file == "tokenizer.json" else content

    return read(name, member, place)


def is_plain(tokenizer: Json) -> bool:
    """Whether it has only such steps as ours have. With others, a little JSON can turn a letter into gigabytes."""
    splitter = tokenizer["pre_tokenizer"] or {}
    splitters = splitter["pretokenizers"] if splitter.get("type") == "Sequence" else [splitter]
    steps = [tokenizer["normalizer"], *splitters, tokenizer["model"], tokenizer["post_processor"]]
    kinds = [step["type"] for step in steps if step]
    is_word_list = len(kinds) < len(TOKENIZER_STEPS) and WORD_LIST_STEPS.issuperset(kinds)
    return (
        (kinds == TOKENIZER_STEPS or is_word_list)
        and ("Unigram" not in kinds or all(len(word) <= LONGEST_WORD for word, _ in tokenizer["model"]["vocab"]))
        and splitters[-1].get("length", 1) == 1
        and tokenizer["decoder"] is None
        and sum(len(token["content"]) for token in tokenizer["added_tokens"]) <= MOST_ADDED_CHARACTERS
    )


def plain_tokenizer(name: str, content: bytes) -> bytes:
    found = json.loads(content)
    if not is_plain(found):
        raise refuse("not_saved_model", model=name, cause="tokenizer.json")
    return json.dumps(found).encode()  # just what was checked, even if the file has a key twice


def read(name: str, file: Callable[[str], bytes], place: Placement) -> Checkpoint:
    try:
        header = json.loads(file("config.json"))
        if "model_type" in header:
            raise refuse("zipped_checkpoint", model=name)
        if not is_ours(header):
            raise refuse("not_saved_model", model=name, cause="config.json")
        check_version(header["version"], VERSION)
        config = (OwnConfig if "own" in header else Config)(**header["config"])
        task = None
        outputs = 0
        if fields := header["task"]:
            one_of("kind", fields["kind"], ("fill-mask", "tagger", *(own.POOLED_TASKS if "own" in header else ())))
            task = Task(fields["kind"], tuple(map(str, fields["labels"])), bool(fields.get("independent")))
            outputs = config.vocab_size if task.kind == "fill-mask" else len(task.labels)
        check_size(name, config, place.dtype, place.limits)
        tokenizer_json = file("tokenizer.json")
        content = file(WEIGHTS)
        if "weights_sha256" in header and header["weights_sha256"] != hashlib.sha256(content).hexdigest():
            raise refuse("checksum", model=name, file=WEIGHTS)
        weights = Weights(safetensors.torch.load(content))
        if outputs:  # the head's size is checked against the file before it is allocated
            weights.take("head.output.weight", torch.Size([outputs, config.d_model]))
        if isinstance(config, OwnConfig):
            tokenizer = own.saved_tokenizer(tokenizer_json, header["own"], config)
            with torch.device("meta"):
                network = own_network(config, outputs)
        else:
            tokenizer, network = shared_tokenizer(tokenizer_json), tutorial_network(config, 0, outputs)
        weights.fill(network, lambda key: key)
        training = dict(header["training"])
        own_fields = own.saved_fields(header["own"]) if "own" in header else {}
    except InputError:
        raise
    except Exception as error:  # four libraries read these bytes, and one raises nothing narrower
        raise refuse("not_saved_model", model=name, cause=type(error).__name__) from error
    return Checkpoint(
        name,
        config,
        make_ready(network, place.device, place.dtype),
        tokenizer,
        task,
        training=training,
        limits=place.limits,
        tokenizer_bytes=TOKENIZER_GROWTH * len(tokenizer_json),
        **own_fields,
    )


def shared_tokenizer(content: bytes) -> Tokenizer:
    """A class's models nearly all have the same one, and it outweighs a small model's weights."""
    digest = hashlib.sha256(content).digest()
    if (tokenizer := _tokenizers_in_use.get(digest)) is None:
        tokenizer = _tokenizers_in_use[digest] = Tokenizer(tokenizers.Tokenizer.from_buffer(content))
    return tokenizer
