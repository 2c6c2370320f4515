"""The files of a sentence-transformers model: which to fetch, whether they are safe to hand over, and their loading."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from encoder.checkpoints import files, tokenizer_files
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.library import SAFELY, Stored, library_turn
from encoder.checkpoints.sentence_steps import KNOWN_MODULES, activation_named, unimplemented
from encoder.errors import quote, refuse

MODULES = "modules.json"
MODEL_SETTINGS = "config_sentence_transformers.json"
ENCODER_SETTINGS = "sentence_*_config.json"
ENCODERS = ("Transformer", "CLIPModel")
WITH_WEIGHTS = ("Dense", "LayerNorm")
WITH_SETTINGS = ("Pooling", *WITH_WEIGHTS)
STEP_WEIGHTS = (files.WEIGHTS, "pytorch_model.bin")
# A model's settings may give these to `from_pretrained`. Each would lead it to files that we have not checked.
NO_OTHER_FILES = dict.fromkeys(["variant", "gguf_file", "adapter_kwargs", "kernel_config", "device_map"])


def modules(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class, and its place within the folder. A class that is not the library's keeps its whole path."""
    found: list[tuple[str, Path]] = []
    for module in read_json(folder / MODULES, list) if (folder / MODULES).exists() else []:
        if not isinstance(module, dict):
            raise refuse("file_damaged", file=MODULES, cause=quote(module))
        kind, place = str(module.get("type")), Path(str(module.get("path", "")))
        if place.is_absolute() or ".." in place.parts:
            raise refuse("file_damaged", file=MODULES, cause=quote(str(place)))
        found.append((kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind, place))
    return found


def encoder_folder(folder: Path) -> Path:
    """The oldest of these models keep the encoder one level down."""
    return folder / next((place for kind, place in modules(folder) if kind in ENCODERS), "")


def wanted_files(folder: Path, listing: Collection[str] | None, allow_pickles: bool) -> Iterator[str]:
    """The files to fetch from the repository's `listing`. Without a listing, those that every such model has."""
    for kind, place in modules(folder):
        config, *weights = ((place / file).as_posix() for file in ("config.json", *STEP_WEIGHTS))
        if kind in ENCODERS:
            settings = (MODEL_SETTINGS, (place / ENCODER_SETTINGS).as_posix())
            yield from (file for file in listing or () if any(fnmatch(file, each) for each in settings))
        elif kind in WITH_SETTINGS if listing is None else config in listing:
            yield config
        if kind in WITH_WEIGHTS:
            yield from [file for file in weights[: 1 + allow_pickles] if file in (listing or ())][:1]


def optional_json(path: Path | None) -> Json:
    return read_json(path) if path and path.exists() else {}


def encoder_settings(folder: Path) -> Json:
    return optional_json(min(encoder_folder(folder).glob(ENCODER_SETTINGS), default=None))


def config_changes(folder: Path) -> Json:
    """The settings that sentence-transformers lays over the encoder's own config."""
    settings = encoder_settings(folder) if modules(folder) else {}
    changes = settings.get("config_args") or settings.get("config_kwargs") or {}
    return changes if isinstance(changes, dict) else {}


def older_activation(config: Json) -> object:
    """An older cross-encoder has no files of its own, and names its activation in the model's config."""
    own = config.get("sentence_transformers")
    return (isinstance(own, dict) and own.get("activation_fn")) or config.get("sbert_ce_default_activation_function")


@library_turn()
def load_sentence_model(folder: Path, encoder: Stored, allow_pickles: bool) -> Any:
    """Returns the folder's `SentenceTransformer` or `CrossEncoder`, or None if it holds neither."""
    if not (modules(folder) or older_activation(encoder.config)):
        return None
    settings = optional_json(folder / MODEL_SETTINGS)
    kind = settings.get("model_type") or ("SentenceTransformer" if modules(folder) else "CrossEncoder")
    if kind not in ("SentenceTransformer", "CrossEncoder"):
        raise refuse("sentence_class", name=quote(kind))
    check_files(encoder, folder, settings, allow_pickles)
    import sentence_transformers

    options = {"dtype": encoder.precision, "attn_implementation": "eager", "use_safetensors": encoder.is_safetensors}
    try:
        model = getattr(sentence_transformers, kind)(
            str(folder),
            device="cpu",
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs=NO_OTHER_FILES | SAFELY | options,
        )
    except Exception as error:  # the library raises nothing narrower
        raise refuse("sentence_library", model=encoder.name, cause=quote(str(error))) from error
    model.model_card_data.model = None  # the card points back at the model, which would outlive the load
    # The library adds a blank `query` prompt to every model, which would hide that E5's has to be spelt out.
    model.prompts = {name: text for name, text in model.prompts.items() if name in (settings.get("prompts") or {})}
    return model


def check_files(encoder: Stored, folder: Path, settings: Json, allow_pickles: bool) -> None:
    """Refuses what would make the library open a pickle, call a function that a file names, or guess a setting."""
    activations = [older_activation(encoder.config), settings.get("activation_fn")]
    for kind, place in modules(folder):
        if kind not in (*ENCODERS, *KNOWN_MODULES):
            raise unimplemented("module", kind)
        if kind in WITH_SETTINGS and not (folder / place / "config.json").exists():
            raise refuse("embedding_files", model=encoder.name, file=f"{place.as_posix()}/config.json")
        if kind in WITH_WEIGHTS:
            files.find_weights(encoder.name, folder / place, STEP_WEIGHTS, allow_pickles)
            activations.append(read_json(folder / place / "config.json").get("activation_function"))
    for path in filter(None, activations):
        activation_named(path)
    if elsewhere := encoder_settings(folder).get("tokenizer_name_or_path"):
        raise unimplemented("tokenizer_name_or_path", elsewhere)
    tokenizer_files.check_settings(tokenizer_files.read_settings(encoder_folder(folder)))
