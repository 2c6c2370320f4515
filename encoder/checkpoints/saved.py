"""Our own format for the tutorial's encoder: a versioned config, safetensors and a tokenizer, as a folder or a zip."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import tokenizers
import torch

from encoder.checkpoints.checkpoint import Checkpoint, check_size, make_ready
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.files import WEIGHTS, read_json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.weights import Weights
from encoder.errors import InputError, one_of, refuse
from encoder.limits import MB, Limits
from encoder.model.assembly import tutorial_network
from encoder.model.config import Blueprint, Config, Task
from encoder.storage import check_version, hidden_sibling, write_whole

FORMAT, VERSION = "encoder-explorer-model", 1


def is_ours(config: Json) -> bool:
    return config.get("format") == FORMAT


def contents(checkpoint: Checkpoint) -> dict[str, bytes]:
    if isinstance(checkpoint.config, Blueprint):
        raise refuse("save_checkpoint", model=checkpoint.name)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "config": asdict(checkpoint.config),
        "task": checkpoint.task and asdict(checkpoint.task),
        "training": checkpoint.training,
    }
    return {
        "config.json": json.dumps(header, indent=2, ensure_ascii=False).encode(),
        "tokenizer.json": checkpoint.tokenizer.backend.to_str().encode(),
        WEIGHTS: safetensors.torch.save({key: value.cpu() for key, value in checkpoint.network.state_dict().items()}),
    }


def zipped(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in contents(checkpoint).items():
            archive.writestr(name, data)
    return buffer.getvalue()


def check_destination(path: Path) -> None:
    """Saving may replace an earlier save, and nothing else."""
    if path.suffix.lower() == ".zip" or not os.path.exists(path) or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / "config.json").is_file() or not is_ours(read_json(path / "config.json")):
        raise refuse("occupied", path=path)


def save(checkpoint: Checkpoint, path: Path) -> None:
    if path.suffix.lower() == ".zip":
        return write_whole(path, zipped(checkpoint))
    check_destination(path)
    files, folder = contents(checkpoint), path.resolve()
    draft, earlier = hidden_sibling(folder), hidden_sibling(folder)
    try:
        if folder.exists():
            shutil.copytree(folder, draft)  # with whatever the user keeps beside the model
        draft.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (draft / name).write_bytes(data)
        if folder.exists():
            folder.rename(earlier)
        draft.rename(folder)
    except OSError as error:
        raise refuse("write", path=path, cause=error.strerror) from error
    finally:
        if os.path.exists(earlier) and not folder.exists():
            earlier.rename(folder)
        for leftover in (draft, earlier):
            shutil.rmtree(leftover, ignore_errors=True)


def read_zip(source: Path | io.BytesIO, device: torch.device, dtype: torch.dtype, limits: Limits) -> Checkpoint:
    name = source.stem if isinstance(source, Path) else "trained"

    def member(file: str) -> bytes:
        with zipfile.ZipFile(source) as archive:
            # By its last part, since zipping a folder puts the files one level down.
            entry = {Path(info.filename).name: info for info in archive.infolist()}[file]
            if entry.file_size > limits.model_bytes:
                raise refuse("model_size", model=name, size=entry.file_size // MB, limit=limits.model_bytes // MB)
            return archive.read(entry)

    return read(name, member, device, dtype, limits)


def read(
    name: str, file: Callable[[str], bytes], device: torch.device, dtype: torch.dtype, limits: Limits
) -> Checkpoint:
    try:
        header = json.loads(file("config.json"))
        if not is_ours(header):
            raise refuse("not_saved_model", model=name, cause="config.json")
        check_version(header["version"], VERSION)
        config, task, outputs = Config(**header["config"]), None, 0
        if fields := header["task"]:
            one_of("kind", fields["kind"], ("fill-mask", "tagger"))
            task = Task(fields["kind"], tuple(map(str, fields["labels"])))
            outputs = config.vocab_size if task.kind == "fill-mask" else len(task.labels)
        check_size(name, config, dtype, limits)
        tokenizer = Tokenizer(tokenizers.Tokenizer.from_buffer(file("tokenizer.json")))
        weights = Weights(safetensors.torch.load(file(WEIGHTS)))
        if outputs:  # the head's size is checked against the file before it is allocated
            weights.take("head.output.weight", torch.Size([outputs, config.d_model]))
        network = tutorial_network(config, 0, outputs)
        weights.fill(network, lambda key: key)
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise refuse("not_saved_model", model=name, cause="NaN")
        training = dict(header["training"])
    except InputError:
        raise
    except Exception as error:  # four libraries read these bytes, and one raises nothing narrower
        raise refuse("not_saved_model", model=name, cause=type(error).__name__) from error
    return Checkpoint(
        name, config, make_ready(network, device, dtype), tokenizer, task, training=training, limits=limits
    )
