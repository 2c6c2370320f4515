"""Which files hold a checkpoint's weights, and whether they may be opened. The libraries read them."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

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
    if outside := [part for part in parts.values() if Path(str(part)).name != part]:
        raise refuse("file_damaged", file=path.name, cause=quote(outside[0]))
    return sorted(set(parts.values()))


def find_weights(name: str, folder: Path, choices: Collection[str], allow_pickles: bool) -> Path:
    """The first of these files that the folder has. It and every file that it lists may be opened."""
    path = folder / choose_weights(name, [file.name for file in folder.glob("*")], choices, allow_pickles)
    for part in parts_of(path):
        check_allowed(name, part, allow_pickles)  # an index may name any kind of file
    return path


def usual_name(file: str) -> str:
    """The name under which `transformers` looks for a file of this kind, such as `model.safetensors`."""
    return next(usual for usual in MODEL_FILES if file.endswith(usual[usual.index(".") :]))
