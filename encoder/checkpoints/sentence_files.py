"""Reads the files in which sentence-transformers says what follows the encoder."""

from collections.abc import Collection, Iterator
from pathlib import Path

from encoder.checkpoints import files
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.source import SentenceRecipe, SentenceStep
from encoder.errors import InputError, quote, refuse

MODULES = "modules.json"
SETTINGS = ("sentence_bert_config.json", "config_sentence_transformers.json")
WITH_WEIGHTS = ("Dense", "LayerNorm")
WITH_SETTINGS = ("Pooling", *WITH_WEIGHTS)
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


def wanted_files(folder: Path, listing: Collection[str] | None, allow_pickles: bool) -> Iterator[str]:
    """Of the repository's files. Where those are not known, the ones that every such model has."""
    if not (folder / MODULES).exists():
        return
    inner = encoder_folder(folder).relative_to(folder)
    settings = [(place / file).as_posix() for place in (inner, Path()) for file in SETTINGS]
    yield from (file for file in settings if file in (listing or ()))
    for kind, place in later_modules(folder):
        config, *weights = ((place / file).as_posix() for file in ("config.json", *STEP_WEIGHTS))
        if kind in WITH_SETTINGS if listing is None else config in listing:
            yield config
        if kind in WITH_WEIGHTS:
            yield from [file for file in weights[: 1 + allow_pickles] if file in (listing or ())][:1]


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


def read_step(name: str, kind: str, folder: Path, allow_pickles: bool) -> SentenceStep:
    config = folder / "config.json"
    if kind in WITH_SETTINGS and not config.exists():
        raise refuse("embedding_files", model=name, file=f"{folder.name}/config.json")
    settings = read_json(config) if config.exists() else {}
    if kind not in WITH_WEIGHTS:
        return SentenceStep(kind, settings)
    return SentenceStep(kind, settings, files.read_chosen(name, folder, STEP_WEIGHTS, allow_pickles))
