"""A model that the user holds in memory. It is known by its classes' names, so none of their libraries is imported.

Its weights are copied, and it is left as it was.
"""

import json
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.folders import Access, named_processor, read_config, tokenizer_folder
from encoder.checkpoints.processor import processor_of_object
from encoder.checkpoints.source import Adapter, LowRank, SentenceRecipe, SentenceStep, Source, Tensors
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokenizer_files import read_tokenizer
from encoder.checkpoints.vocabulary import tokenizer_from_object
from encoder.errors import InputError, quote, refuse

MODEL_SETTINGS = ("model_type", "prompts", "default_prompt_name", "truncate_dim", "similarity_fn_name")
ENCODER_SETTINGS = ("max_seq_length", "do_lower_case", "processing_kwargs", "query_length", "document_length")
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
        source = with_tokenizer(object_source(thing.model, access), thing.tokenizer)
        return with_processor(source, getattr(thing, "image_processor", None))
    if any(is_a(thing, "sentence_transformers", name) for name in ("SentenceTransformer", "CrossEncoder")):
        return sentence_source(thing, access)
    if is_a(thing, "sentence_transformers", "BaseModel"):  # such as a `SparseEncoder`
        raise refuse("sentence_class", name=type(thing).__name__)
    if is_a(thing, "peft", "PeftModel") and thing.active_peft_config.is_prompt_learning:
        raise refuse("option", option="peft_type", value=quote(thing.active_peft_config.peft_type.value))
    if is_a(thing, "transformers", "PreTrainedModel") and not is_own_class(thing):
        return model_source(thing, access)
    return inner_source(thing, access)


def with_tokenizer(source: Source, tokenizer: object) -> Source:
    return source if tokenizer is None else replace(source, read_tokenizer=lambda _: tokenizer_from_object(tokenizer))


def with_processor(source: Source, processor: object) -> Source:
    """SigLIP's and CLIP's hold their tokenizer too."""
    if processor is None:
        return source
    source = with_tokenizer(source, getattr(processor, "tokenizer", None))
    return replace(source, read_processor=partial(processor_of_object, processor))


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
        partial(named_processor, origin, access),
        adapter=adapter_of(model),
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
    activation = getattr(model, "activation_fn", None)  # a cross-encoder's
    steps = [
        SentenceStep(type(module).__name__, module.get_config_dict(), tensors_of(module))
        if is_from(running_class(module), "sentence_transformers")
        else SentenceStep(f"{type(module).__module__}.{type(module).__name__}", {})
        for module in later
        if module is not activation
    ]
    settings = {name: getattr(model, name, None) for name in MODEL_SETTINGS}
    settings |= {name: getattr(first, name, None) for name in ENCODER_SETTINGS}
    if activation is not None:
        settings["activation_fn"] = f"{type(activation).__module__}.{type(activation).__name__}"
    return replace(source, sentences=SentenceRecipe(steps, settings))


def tokenizer_it_came_with(origin: str, access: Access, config: Json) -> Tokenizer:
    """From where the model was loaded, unless it has been given other tokens since."""
    try:
        folder = tokenizer_folder(origin, access) if origin else None
    except InputError:
        folder = None
    if (
        folder is None
        or (read_config(folder) or config).get("vocab_size", config["vocab_size"]) != config["vocab_size"]
    ):
        raise refuse("object_tokenizer")
    return read_tokenizer(folder, config)


def tensors_of(module: Any, prefix: str = "") -> Tensors:
    """Copies of its weights, under the keys that they would have without PEFT's wrappers."""
    if is_a(module, "peft", "AuxiliaryTrainingWrapper"):
        return tensors_of(module.original_module, prefix)
    if is_a(module, "peft", "BaseTunerLayer"):
        return tensors_of(module.get_base_layer(), prefix)
    tensors = {f"{prefix}{name}": on_cpu(weight) for name, weight in module.named_parameters(recurse=False)}
    for name, child in module.named_children():
        tensors |= tensors_of(child, f"{prefix}{name}.")
    return tensors


def on_cpu(tensor: Tensor) -> Tensor:
    if tensor.is_meta:
        raise refuse("offloaded")
    return tensor.detach().to("cpu", copy=True)


def adapter_of(model: Any) -> Adapter | None:
    """What PEFT's layers now add to it, in the form that an adapter's folder is read into."""
    changes: list[LowRank] = []
    whole: Tensors = {}
    for name, layer in model.named_modules():
        if is_a(layer, "peft", "AuxiliaryTrainingWrapper") and not layer.disable_adapters:
            whole |= tensors_of(merged_by_peft(layer), f"{name}.")
        elif is_a(layer, "peft", "BaseTunerLayer") and not name.endswith(".token_adapter"):
            if is_plain_lora(layer):
                changes += [low_rank(name, layer, each) for each in layer.active_adapters if each in layer.r]
            elif layer.merged == layer.disable_adapters:  # its weight lacks what is on, or holds what is off
                whole |= tensors_of(merged_by_peft(layer), f"{name}.")
    return Adapter(changes, whole) if changes or whole else None


def is_plain_lora(layer: Any) -> bool:
    if not is_a(layer, "peft", "LoraLayer") or layer.merged or layer.disable_adapters:
        return False
    is_lora = type(layer).__module__ == "peft.tuners.lora.layer"
    return is_lora and all(type(variant).__name__.startswith("Dora") for variant in layer.lora_variant.values())


def low_rank(module: str, layer: Any, adapter: str) -> LowRank:
    lengths = on_cpu(layer.lora_magnitude_vector[adapter].weight) if layer.use_dora[adapter] else None
    scale = layer.scaling[adapter]
    if adapter in layer.lora_embedding_A:
        down, up = on_cpu(layer.lora_embedding_A[adapter]), on_cpu(layer.lora_embedding_B[adapter])
        return LowRank(module, down, up, scale, is_table=True, lengths=lengths)
    down, up = on_cpu(layer.lora_A[adapter].weight), on_cpu(layer.lora_B[adapter].weight)
    bias = on_cpu(layer.lora_B[adapter].bias) if layer.lora_bias[adapter] else None
    return LowRank(module, down, up, scale, lengths=lengths, bias=bias)


def merged_by_peft(layer: Any) -> nn.Module:
    """For what is not LoRA, such as IA3 or a head that was trained whole. PEFT works on a copy."""
    copy = deepcopy(layer).float()  # half precision would round a small change away
    try:
        if hasattr(copy, "unload_and_optionally_merge_module"):
            return copy.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
        (copy.unmerge if copy.disable_adapters else copy.merge)()
    except (NotImplementedError, RuntimeError, ValueError) as error:
        raise refuse("adapter_merge", layer=type(layer).__module__, cause=quote(str(error))) from error
    return copy.get_base_layer()
