"""Reads the files in which sentence-transformers says what follows the encoder."""

from collections.abc import Iterator
from pathlib import Path

from encoder.checkpoints import files
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.source import SentenceRecipe, Step
from encoder.errors import InputError, quote, refuse

MODULES = "modules.json"
SETTINGS = ("sentence_bert_config.json", "config_sentence_transformers.json")
WITH_WEIGHTS = ("Dense", "LayerNorm")
STEP_WEIGHTS = (files.WEIGHTS, "pytorch_model.bin")


def modules(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class, and its place within the folder."""
    found: list[tuple[str, Path]] = []
    for module in read_json(folder / MODULES, list):
        if not isinstance(module, dict):
            raise refuse("file_damaged", file=MODULES, cause=quote(module))
        library, _, kind = str(module.get("type")).rpartition(".")
        place = Path(str(module.get("path", "" if kind == "Transformer" else f"{max(len(found), 1)}_{kind}")))
        if place.is_absolute() or ".." in place.parts:
            raise refuse("file_damaged", file=MODULES, cause=quote(str(place)))
        is_own_code = library and not library.startswith(("sentence_transformers", "models"))
        found.append((f"{library}.{kind}" if is_own_code else kind, place))
    return found


def encoder_folder(folder: Path) -> Path:
    """The oldest of these models keep the encoder one level down."""
    listed = modules(folder) if (folder / MODULES).exists() else []
    return folder / dict(listed).get("Transformer", "")


def later_modules(folder: Path) -> list[tuple[str, Path]]:
    return [(kind, place) for kind, place in modules(folder) if kind != "Transformer"]


def wanted_files(folder: Path) -> Iterator[list[str]]:
    """Of each list, the first that exists is needed."""
    yield from ([file] for file in SETTINGS)
    for kind, place in later_modules(folder):
        if kind != "Normalize":
            yield [(place / "config.json").as_posix()]
        if kind in WITH_WEIGHTS:
            yield [(place / file).as_posix() for file in STEP_WEIGHTS]


def read_recipe(name: str, folder: Path, allow_pickles: bool) -> SentenceRecipe | None:
    """A fault here spoils only the embedding, so it is kept for whoever asks for one."""
    if not (folder / MODULES).exists():
        return None
    try:
        paths = [place / file for place in (encoder_folder(folder), folder) for file in SETTINGS]
        settings = {key: value for path in paths if path.exists() for key, value in read_json(path).items()}
        steps = [read_step(name, kind, folder / place, allow_pickles) for kind, place in later_modules(folder)]
    except InputError as error:
        return SentenceRecipe(refusal=error.without_traceback())
    return SentenceRecipe(steps, settings)


def read_step(name: str, kind: str, folder: Path, allow_pickles: bool) -> Step:
    config = folder / "config.json"
    settings = read_json(config) if config.exists() or kind in ("Pooling", *WITH_WEIGHTS) else {}
    if kind not in WITH_WEIGHTS:
        return Step(kind, settings)
    file = files.choose_weights(name, [path.name for path in folder.glob("*")], STEP_WEIGHTS, allow_pickles)
    return Step(kind, settings, files.read_weights(name, folder / file, allow_pickles))
