"""Has `transformers` load a folder. Left to itself it would make up a weight that is missing, so it is asked which."""

import logging
import pickle
import shutil
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from encoder.checkpoints import files
from encoder.checkpoints.checkpoint import Placement
from encoder.checkpoints.configs import classes_of, judge, library_config, no_model_type, stated_type
from encoder.checkpoints.families.family import Family, Json
from encoder.checkpoints.heads import find_head, kind_of_class
from encoder.checkpoints.original import Loaded
from encoder.errors import InputError, refuse

# No code is fetched or run, whether the model's own or a kernel from the hub, and a pickle may hold only tensors.
SAFELY = {"trust_remote_code": False, "local_files_only": True, "use_kernels": False, "weights_only": True}
WRAPPED_KEYS = {r"^module\._orig_mod\.": "", r"^module\.": "", r"^_orig_mod\.": ""}  # by DataParallel, or torch.compile
ENCODER_CLASSES = ("EncoderModel", "ForTokenClassification")  # those of T5's that have no decoder

_turn = threading.RLock()


@contextmanager
def library_turn() -> Iterator[None]:
    """The libraries patch their own classes and torch's while they load, so only one load may run at a time.

    Their bars and reports are silenced, since we say what matters ourselves. The caller's random numbers are kept.
    """
    from transformers.utils.logging import set_tqdm_hook

    with _turn, torch.random.fork_rng(devices=[]), warnings.catch_warnings(), ExitStack() as afterwards:
        warnings.simplefilter("ignore")
        bars = set_tqdm_hook(lambda make, given, options: make(*given, **options | {"disable": True}))
        afterwards.callback(set_tqdm_hook, bars)
        for logger in map(logging.getLogger, ("transformers", "sentence_transformers")):
            afterwards.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@contextmanager
def damage_named(file: str) -> Iterator[None]:
    """Turns whatever a library raises for a file of weights into a refusal that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can raise almost anything
        if ".bin" in file and isinstance(error, pickle.UnpicklingError | ValueError | TypeError):
            raise refuse("not_only_tensors", file=file) from None  # torch's own message advises loading it unsafely
        raise refuse("file_damaged", file=file, cause=repr(error)[:200]) from error


@dataclass(frozen=True)
class Stored:
    """A model in a folder, whose config has been judged and whose file of weights may be opened."""

    name: str
    weights: Path  # the file that holds the weights, or lists the files that do
    family: Family
    config: Json
    has_stated_type: bool
    precision: torch.dtype

    @classmethod
    def of(
        cls, name: str, folder: Path, config: Json, place: Placement, allow_pickles: bool, file: str | None = None
    ) -> "Stored":
        """`file` is the file of weights that the user pointed at, if they did."""
        family, whole_config, _ = judge(name, config, place)
        file = file or config.get("transformers_weights")
        weights = files.find_weights(name, folder, [str(file)] if file else files.MODEL_FILES, allow_pickles)
        whole_config = {key: value for key, value in whole_config.items() if key != "transformers_weights"}
        return cls(name, weights, family, whole_config, bool(stated_type(config)), place.precision)

    @property
    def is_safetensors(self) -> bool:
        return self.weights.name.removesuffix(".index.json").endswith(".safetensors")

    def load(self) -> Loaded:
        """Loads the class that has the checkpoint's head. The config may name a wrong class, so the keys decide."""
        classes, heads = classes_of(self.config), self.family.heads(self.config)
        stated = [head.library_class for head in heads if head.kind in map(kind_of_class, classes)]
        tried = stated[0] if stated else self.family.bare_class
        loaded = self.load_as(tried)
        head = find_head({self.family.spelling(key) for key in stored_keys(loaded)}, heads, classes)
        if (right := head.library_class if head else self.family.bare_class) != tried:
            del loaded  # so that two are never held at once
            loaded = self.load_as(right)
        if head and head.kind != "fill-mask" and (outputs := stored_outputs(loaded, head.output)):
            loaded = self.load_as(right, num_labels=outputs)
        if self.family.has_decoder and not all(name.endswith(ENCODER_CLASSES) for name in classes):
            loaded = replace(loaded, left_over=[*loaded.left_over, "decoder"])  # the library does not report it
        return self.with_own_bias(loaded)

    def with_own_bias(self, loaded: Loaded) -> Loaded:
        """A fill-mask head has two names for its bias. ALBERT's file, among others, has zeros under the one in use."""
        weights = dict(loaded.model.named_parameters(remove_duplicate=False))
        for head in self.family.heads(self.config):
            used, spare = f"{head.output}.bias", head.output_bias
            is_there = used in weights and spare in weights and spare not in loaded.made_up
            if is_there and (used in loaded.made_up or not weights[used].any()):
                weights[used].data = weights[spare].data
                return replace(loaded, made_up={key: why for key, why in loaded.made_up.items() if key != used})
        return loaded

    @library_turn()
    def load_as(self, library_class: str, **changes: object) -> Loaded:
        import transformers

        config = library_config(self.config, **{"num_labels": label_count(self.config), "architectures": []} | changes)
        with damage_named(self.weights.name), folder_with_only(self.weights) as folder:
            model, report = getattr(transformers, library_class).from_pretrained(
                folder,
                config=config,
                dtype=self.precision,
                attn_implementation="eager",
                use_safetensors=self.is_safetensors,
                key_mapping=WRAPPED_KEYS,
                ignore_mismatched_sizes=True,  # so that they are reported, and not raised
                output_loading_info=True,
                **SAFELY,
            )
        made_up = {key: refuse("weight_missing", key=key) for key in report["missing_keys"]}
        if not self.has_stated_type and len(made_up) > len(list(model.parameters())) / 2:
            raise no_model_type(self.name)
        for key, found, expected in report["mismatched_keys"]:
            made_up[key] = refuse("weight_shape", key=key, found=list(found), expected=list(expected))
        own_class = {"architectures": [type(model).__name__]}
        return Loaded(model, {**self.config, **own_class}, made_up, report["unexpected_keys"])


def label_count(config: Json) -> int:
    return len(labels) if isinstance(labels := config.get("id2label"), Mapping) and labels else 2


def stored_keys(loaded: Loaded) -> set[str]:
    """The names of the weights that the file holds, whether or not they fit."""
    missing = {key for key, refusal in loaded.made_up.items() if refusal.key == "weight_missing"}
    return {*loaded.model.state_dict(), *loaded.left_over} - missing


def stored_outputs(loaded: Loaded, module: str) -> int | None:
    """How many outputs a head has in the file, where that is not how many the config has labels for."""
    refusal: Any = loaded.made_up.get(f"{module}.weight")
    return refusal.values["found"][0] if refusal and refusal.values.get("found") else None


@contextmanager
def folder_with_only(weights: Path) -> Iterator[Path]:
    """A folder in which the library finds these weights and no adapter. That is their own folder, or else a copy."""
    usual_name = files.usual_name(weights.name)
    first_found = next((name for name in files.MODEL_FILES if (weights.parent / name).exists()), None)
    if weights.name == first_found and not (weights.parent / files.ADAPTER_CONFIG).exists():
        yield weights.parent
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as copy:
        for name in {weights.name, *files.parts_of(weights)}:
            shutil.copyfile(weights.with_name(name), Path(copy, usual_name if name == weights.name else name))
        yield Path(copy)
