"""Opens a checkpoint by hub id or path, or builds the tutorial's encoder."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from encoder.catalogue import ASSETS
from encoder.checkpoints import files, saved
from encoder.checkpoints.checkpoint import Checkpoint, check_size, make_ready
from encoder.checkpoints.families import FAMILIES
from encoder.checkpoints.families.family import Family, Json, require
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.vocabulary import from_json, read_tokenizer
from encoder.checkpoints.weights import Weights, fill_body, find_head, load_head, unused_head
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.limits import MAX_SEED, Limits
from encoder.model.assembly import checkpoint_network, tutorial_network
from encoder.model.config import CheckpointConfig, Config
from encoder.progress import OnProgress
from encoder.storage import latest_file

TUTORIAL = "tutorial"
DECODERS = ("CausalLM", "LMHeadModel", "ConditionalGeneration")
POOLINGS = {"cls_token": "first", "mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "max_tokens": "max"}


@cache
def tutorial_tokenizer() -> Tokenizer:
    return Tokenizer(from_json(ASSETS / "tokenizer.json"))


def build_tutorial(config: Config, seed: int, device: torch.device, dtype: torch.dtype, limits: Limits) -> Checkpoint:
    check_size(TUTORIAL, config, dtype, limits)
    tokenizer = tutorial_tokenizer()
    whole_number("vocab_size", config.vocab_size, tokenizer.backend.get_vocab_size(), 2**21)
    whole_number("d_model", config.d_model, 2, 2**21)  # one number has no deviation to normalise by
    network = tutorial_network(config, whole_number("seed", seed, 0, MAX_SEED))
    return Checkpoint(TUTORIAL, config, make_ready(network, device, dtype), tokenizer, limits=limits)


def open_path(path: Path, device: torch.device, dtype: torch.dtype, limits: Limits) -> Checkpoint:
    if os.path.isfile(path):
        return saved.read_zip(path, device, dtype, limits)
    if not os.path.isfile(latest_file(path, "config.json")):
        raise refuse("no_config", model=path)
    return open_folder(path.resolve().name, path, device, dtype, limits)


def open_hub(
    hub_id: str, device: torch.device, dtype: torch.dtype, limits: Limits, on_progress: OnProgress | None = None
) -> Checkpoint:
    def check_config(folder: Path) -> None:
        config = files.read_json(folder / "config.json")
        if not saved.is_ours(config):
            check_size(hub_id, translate(hub_id, config)[1], dtype, limits)

    folder = files.cached_folder(hub_id) or files.download(hub_id, check_config, on_progress)
    return open_folder(hub_id, folder, device, dtype, limits)


def open_folder(name: str, folder: Path, device: torch.device, dtype: torch.dtype, limits: Limits) -> Checkpoint:
    config = files.read_json(latest_file(folder, "config.json"))
    if saved.is_ours(config):
        return saved.read(name, lambda file: latest_file(folder, file).read_bytes(), device, dtype, limits)
    family, body = translate(name, config)
    check_size(name, body, dtype, limits)
    files.check_weights_listed(name, [path.name for path in folder.iterdir()])
    tokenizer = read_tokenizer(folder)
    with torch.device("meta"):  # shapes only: the file supplies the numbers
        network = checkpoint_network(body)
    weights = Weights.read(folder, family.prefix)
    fill_body(network, weights, family)
    checkpoint = Checkpoint(name, body, network, tokenizer, pooling=sentence_pooling(folder), limits=limits)
    if keys := find_head(weights, family, config):
        network.head, task = load_head(keys, weights, network, config, body)
        pooling = keys.pooling if keys.kind == "classifier" else checkpoint.pooling
        checkpoint = replace(checkpoint, task=task, pooling=pooling)
    make_ready(network, device, dtype)
    return replace(checkpoint, unused_head=unused_head(weights))


def translate(name: str, config: Json) -> tuple[Family, CheckpointConfig]:
    architecture = str(config.get("architectures"))
    kind = str(config.get("model_type"))
    if config.get("is_decoder") or config.get("is_encoder_decoder") or any(word in architecture for word in DECODERS):
        raise refuse("decoder", model=name)
    if kind not in FAMILIES:
        raise refuse("family", model=name, kind=quote(kind), families=", ".join(FAMILIES))
    require(config, add_cross_attention=False, quantization_config=None, pruned_heads={}, auto_map=None)
    try:
        return FAMILIES[kind], FAMILIES[kind].read_config(config)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise refuse("file_damaged", file="config.json", cause=repr(error)) from error


def sentence_pooling(folder: Path) -> str | None:
    """How a sentence-transformers checkpoint pools, if pooling (and perhaps scaling) is all that it adds."""
    if not (folder / "modules.json").exists() or not (folder / "1_Pooling/config.json").exists():
        return None
    modules = {str(module.get("type")).rpartition(".")[2] for module in files.read_json(folder / "modules.json", list)}
    settings = files.read_json(folder / "1_Pooling/config.json")
    modes = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    if not modules <= {"Transformer", "Pooling", "Normalize"} or len(modes) > 1:
        return None
    if modes:
        return POOLINGS.get(modes[0])
    return {"cls": "first", "mean": "mean", "max": "max"}.get(str(settings.get("pooling_mode")))
