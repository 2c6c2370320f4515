"""A model that the user holds in memory. It is known by its classes' names, so none of their libraries is imported.

Its weights are copied, and it is left as it was.
"""

import json
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.folders import Access, tokenizer_folder
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.source import SentenceRecipe, Source, Step, Tensors
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.vocabulary import read_tokenizer, tokenizer_from_object
from encoder.errors import InputError, quote, refuse

WRAPPERS = ("DataParallel", "DistributedDataParallel", "OptimizedModule")  # the last is torch.compile's


def is_a(thing: object, library: str, name: str) -> bool:
    return any(kind.__name__ == name and is_from(kind, library) for kind in type(thing).__mro__)


def is_from(kind: type, library: str) -> bool:
    return kind.__module__.partition(".")[0] == library


def is_model(thing: object) -> bool:
    return isinstance(thing, nn.Module) or is_a(thing, "transformers", "Pipeline")


def object_source(thing: Any, access: Access) -> Source:
    if any(is_a(thing, "torch", name) for name in WRAPPERS):
        return object_source(next(thing.children()), access)
    if is_a(thing, "transformers", "Pipeline"):
        return with_tokenizer(object_source(thing.model, access), thing.tokenizer)
    if any(is_a(thing, "sentence_transformers", name) for name in ("SentenceTransformer", "CrossEncoder")):
        return sentence_source(thing, access)
    if is_a(thing, "peft", "PeftModel") and thing.active_peft_config.is_prompt_learning:
        raise refuse("option", option="peft_type", value=quote(thing.active_peft_config.peft_type.value))
    if is_a(thing, "transformers", "PreTrainedModel") and not is_own_class(thing):
        return model_source(thing, access)
    return inner_source(thing, access)


def with_tokenizer(source: Source, tokenizer: object) -> Source:
    return source if tokenizer is None else replace(source, read_tokenizer=lambda _: tokenizer_from_object(tokenizer))


def running_class(model: nn.Module) -> type:
    """The one whose `forward` it runs."""
    return next(kind for kind in type(model).__mro__ if "forward" in vars(kind))


def is_own_class(model: nn.Module) -> bool:
    return not is_from(running_class(model), "transformers")


def model_source(model: Any, access: Access) -> Source:
    config = json.loads(model.config.to_json_string(use_diff=False)) | {
        "architectures": [running_class(model).__name__]
    }
    origin = model.config.name_or_path
    name = Path(origin).name if Path(origin).is_absolute() else origin
    return Source(
        name or type(model).__name__,
        config,
        partial(tensors_of, model),
        partial(tokenizer_it_came_with, origin, access),
    )


def inner_source(outer: nn.Module, access: Access) -> Source:
    """The one `transformers` model inside PEFT's wrapper, or inside a user's own class."""
    found = outermost_models(outer)
    if len(found) != 1:
        raise refuse("inner_models", value=type(outer).__name__, count=len(found))
    inner = {id(weight) for weight in found[0].parameters()}
    others = [name.split(".") for name, weight in outer.named_parameters() if id(weight) not in inner]
    return replace(model_source(found[0], access), outer_head=others[0][-2:][0] if others else None)


def outermost_models(module: nn.Module) -> list[nn.Module]:
    found = []
    for child in module.children():
        is_theirs = is_a(child, "transformers", "PreTrainedModel") and not is_own_class(child)
        found += [child] if is_theirs else outermost_models(child)
    return found


def sentence_source(model: Any, access: Access) -> Source:
    first, *later = model.children()
    source = with_tokenizer(object_source(getattr(first, "auto_model", first), access), model.tokenizer)
    steps = [
        Step(type(module).__name__, module.get_config_dict(), tensors_of(module))
        if is_from(running_class(module), "sentence_transformers")
        else Step(f"{type(module).__module__}.{type(module).__name__}", {})
        for module in later
        if not is_from(type(module), "torch")  # a cross-encoder's sigmoid, which its raw score goes without
    ]
    settings = {name: getattr(model, name, None) for name in ("prompts", "default_prompt_name", "truncate_dim")}
    settings |= {name: getattr(first, name, None) for name in ("max_seq_length", "do_lower_case", "processing_kwargs")}
    return replace(source, sentences=SentenceRecipe(steps, settings))


def tokenizer_it_came_with(origin: str, access: Access, config: Json) -> Tokenizer:
    """From where the model was loaded, unless it has been given other tokens since."""
    try:
        folder = tokenizer_folder(origin, access) if origin else None
    except InputError:
        folder = None
    if folder is None:
        raise refuse("object_tokenizer")
    if (folder / "config.json").exists() and read_json(folder / "config.json").get("vocab_size") != config[
        "vocab_size"
    ]:
        raise refuse("object_tokenizer")
    return read_tokenizer(folder, config)


def tensors_of(model: nn.Module) -> Tensors:
    if any(weight.is_meta for weight in model.parameters()):
        raise refuse("offloaded")
    if any(is_adapter_layer(module) for module in model.modules()):
        return dict(with_adapters_merged(model).state_dict())
    return {key: on_cpu(tensor) for key, tensor in model.state_dict().items() if isinstance(tensor, Tensor)}


def on_cpu(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def is_adapter_layer(module: nn.Module) -> bool:
    return is_a(module, "peft", "BaseTunerLayer") or is_a(module, "peft", "AuxiliaryTrainingWrapper")


def with_adapters_merged(model: nn.Module) -> nn.Module:
    """A copy on the CPU, in which PEFT has merged its own layers. In half precision, merging would round them away."""
    copies = {}
    for weight in model.parameters():
        precise = on_cpu(weight).to(torch.promote_types(weight.dtype, torch.float32))
        copies[id(weight)] = nn.Parameter(precise, requires_grad=False)
    copy = deepcopy(model, copies)
    seen = set()
    for module in copy.modules():  # merging into the embeddings must not reach an output that is tied to them
        for name, weight in list(module.named_parameters(recurse=False)):
            if id(weight) in seen:
                setattr(module, name, nn.Parameter(weight.clone(), requires_grad=False))
            seen.add(id(weight))
    merge_within(copy)
    return copy


def merge_within(module: nn.Module) -> None:
    for name, child in module.named_children():
        if is_adapter_layer(child):
            child = merged(child)
            setattr(module, name, child)
        merge_within(child)


def merged(layer: Any) -> nn.Module:
    is_active = not layer.disable_adapters
    try:
        if hasattr(layer, "unload_and_optionally_merge_module"):
            return layer.unload_and_optionally_merge_module(merge=is_active, safe_merge=False, adapter_names=None)
        if is_active and not layer.merged:
            layer.merge()
        elif layer.merged and not is_active:
            layer.unmerge()
    except (NotImplementedError, RuntimeError, ValueError) as error:
        raise refuse("adapter_merge", layer=type(layer).__module__, cause=quote(str(error))) from error
    return layer.get_base_layer()
