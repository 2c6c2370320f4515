"""Finds and reads the files that hold a checkpoint's weights."""

import pickle
from collections.abc import Collection
from pathlib import Path, PurePosixPath

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from encoder.checkpoints.json_files import read_json
from encoder.errors import quote, refuse

WEIGHTS = "model.safetensors"
# The first that a folder has is the one that counts. An index lists the files of a model that was saved in parts.
MODEL_FILES = (WEIGHTS, "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_CONFIG = "adapter_config.json"
PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def choose_weights(name: str, present: Collection[str], choices: Collection[str], allow_pickles: bool) -> str:
    """The file that holds the weights, or lists them."""
    chosen = next((file for file in choices if file in present), None)
    if chosen is None:
        raise refuse("no_weights", model=name)
    check_allowed(name, chosen.removesuffix(".index.json"), allow_pickles)
    return chosen


def has_weights(folder: Path, choices: Collection[str]) -> bool:
    chosen = next((folder / file for file in choices if (folder / file).exists()), None)
    return chosen is not None and all((folder / part).exists() for part in parts_of(chosen))


def inner_path(typed: object) -> str:
    """A subfolder, as in `a/b`, or "" for the folder itself."""
    parts = PurePosixPath(str(typed or "").replace("\\", "/").strip("/")).parts
    if any(part == ".." or ":" in part for part in parts):
        raise refuse("subfolder", value=quote(typed))
    return "/".join(parts)


def check_allowed(name: str, file: str, allow_pickles: bool) -> None:
    if not file.endswith(".safetensors") and not (allow_pickles and file.endswith(".bin")):
        raise refuse("pickled", model=name)


def parts_of(path: Path) -> list[str]:
    """The names of the files beside an index, or else the file's own."""
    if not path.name.endswith(".index.json"):
        return [path.name]
    parts = read_json(path).get("weight_map")
    if not isinstance(parts, dict):
        raise refuse("file_damaged", file=path.name, cause="weight_map")
    return sorted({Path(str(part)).name for part in parts.values()})


def read_chosen(name: str, folder: Path, choices: Collection[str], allow_pickles: bool) -> dict[str, Tensor]:
    """The weights in the first of these files that the folder has."""
    path = folder / choose_weights(name, [file.name for file in folder.glob("*")], choices, allow_pickles)
    tensors: dict[str, Tensor] = {}
    for part in parts_of(path):
        check_allowed(name, part, allow_pickles)  # an index may name any kind of file
        tensors |= (
            read_pickle(path.with_name(part)) if part.endswith(".bin") else read_safetensors(path.with_name(part))
        )
    return tensors


def read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise refuse("file_damaged", file=path.name, cause=error) from error


def read_pickle(path: Path) -> dict[str, Tensor]:
    """With `weights_only`, torch builds tensors and plain containers, and runs nothing that the file names."""
    try:
        with path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise refuse("not_only_tensors", file=path.name) from None  # torch's own message advises loading it unsafely
    except Exception as error:  # a damaged pickle can raise almost anything
        raise refuse("file_damaged", file=path.name, cause=type(error).__name__) from error
    if not isinstance(content, dict) or not all(isinstance(key, str) and is_plain(content[key]) for key in content):
        raise refuse("not_only_tensors", file=path.name)
    return {key: tensor.detach() for key, tensor in content.items()}


def is_plain(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not (value.is_meta or value.is_quantized)
