"""A model that the user holds in memory. We convert and run a copy of it, so theirs is left as it was."""

import json
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from encoder.checkpoints.classes import is_a, is_from, is_library_model, library_class
from encoder.checkpoints.configs import judge
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.folders import Access, named_processor, read_config, tokenizer_folder
from encoder.checkpoints.library import library_turn
from encoder.checkpoints.original import Loaded, Original
from encoder.checkpoints.processor import processor_of_object
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokenizer_files import read_tokenizer
from encoder.checkpoints.vocabulary import tokenizer_from_object
from encoder.errors import InputError, quote, refuse

WRAPPERS = ("DataParallel", "DistributedDataParallel", "OptimizedModule")  # the last is torch.compile's


def is_model(thing: object) -> bool:
    return isinstance(thing, nn.Module) or is_a(thing, "transformers", "Pipeline")


def from_object(thing: Any, access: Access) -> Original:
    if any(is_a(thing, "torch", name) for name in WRAPPERS):
        return from_object(next(thing.children()), access)
    if is_a(thing, "transformers", "Pipeline"):
        original = with_tokenizer(from_object(thing.model, access), thing.tokenizer)
        return with_processor(original, getattr(thing, "image_processor", None))
    is_sentence_model = any(
        is_a(thing, "sentence_transformers", each) for each in ("SentenceTransformer", "CrossEncoder")
    )
    if is_a(thing, "sentence_transformers", "BaseModel") and not is_sentence_model:  # such as a `SparseEncoder`
        raise refuse("sentence_class", name=type(thing).__name__)
    model = only_library_model(thing)
    peft_model = next((part for part in thing.modules() if is_a(part, "peft", "PeftModel")), None)
    if peft_model is not None and peft_model.active_peft_config.is_prompt_learning:
        raise refuse("option", option="peft_type", value=quote(peft_model.active_peft_config.peft_type.value))
    origin = model.config.name_or_path
    name = (Path(origin).name if Path(origin).is_absolute() else origin) or type(model).__name__
    config = json.loads(model.config.to_json_string(use_diff=False)) | {
        "architectures": [library_class(model).__name__]
    }
    judge(name, config, access.place)
    if peft_model is not None and peft_model.get_base_model() is not model:  # it wraps a class of the user's own
        peft_model = None
    sentence_model = thing if is_sentence_model else None
    hooked = next((place or name for place, part in thing.named_modules() if users_hooks(part)), None)
    own_model, own_peft_model, own_sentence_model = copies([model, peft_model, sentence_model], access.place.precision)
    original = Original(
        name,
        Loaded(own_model, config, peft_model=own_peft_model),
        partial(tokenizer_it_came_with, origin, access),
        partial(named_processor, origin, access),
        sentence_model=own_sentence_model,
        outer_head=None if is_sentence_model else outer_head(thing, model),
        hooked_module=hooked,
    )
    if not is_sentence_model:
        return original
    if hasattr(inner := getattr(thing.processor, "image_processor", thing.processor), "do_resize"):
        original = with_processor(original, inner)
    return with_tokenizer(original, thing.tokenizer)


def with_tokenizer(original: Original, tokenizer: object) -> Original:
    if tokenizer is None:
        return original
    return replace(original, read_tokenizer=lambda _: tokenizer_from_object(tokenizer))


def with_processor(original: Original, processor: object) -> Original:
    """SigLIP's and CLIP's processors hold their tokenizer too."""
    if processor is None:
        return original
    original = with_tokenizer(original, getattr(processor, "tokenizer", None))
    return replace(original, read_processor=partial(processor_of_object, processor))


def only_library_model(outer: nn.Module) -> Any:
    """The module itself, or the one `transformers` model inside another library's wrapper or the user's own class."""
    found = outermost_models(outer)
    if len(found) != 1:
        raise refuse("inner_models", value=type(outer).__name__, count=len(found))
    return found[0]


def outermost_models(module: nn.Module) -> list[nn.Module]:
    if is_library_model(module):
        return [module]
    return [model for child in module.children() for model in outermost_models(child)]


def outer_head(outer: nn.Module, model: nn.Module) -> str | None:
    """The name of the first layer that the user's own class has beside the library's model."""
    inner = {id(weight) for weight in model.parameters()}
    others = (name.split(".") for name, weight in outer.named_parameters() if id(weight) not in inner)
    return next((parts[-2:][0] for parts in others), None)


def users_hooks(module: nn.Module) -> list[object]:
    """Torch has no public list of a module's hooks. `transformers` registers some of its own, which only read."""
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    return [hook for hook in hooks if not is_from(hook, "transformers")]


@library_turn()
def copies(modules: list[Any], precision: torch.dtype) -> list[Any]:
    """Copies that share among themselves what the modules share. They are on the CPU and ready for inference."""
    from accelerate.hooks import remove_hook_from_submodules

    # `deepcopy` takes an object's copy from this table if it is there, so no second copy is made on a GPU.
    made: dict[int, Any] = {}
    for part in (part for module in modules if module is not None for part in module.modules()):
        for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False)):
            if id(tensor) not in made:
                made[id(tensor)] = on_cpu(tensor, precision)
        made |= {id(shared): shared for shared in (*users_hooks(part), getattr(part, "model_card_data", None))}
        if has_rounded_angles(part):
            made[id(part)] = type(part)(part.config)
        if hasattr(part, "scalar_embed_scale"):  # Gemma's √d, which `half()` rounds too
            made[id(part.embed_scale)] = torch.tensor(part.scalar_embed_scale, dtype=precision)
        if "weight_orig" in dict(part.named_parameters(recurse=False)):
            raise refuse("reparametrised")
    try:
        copied = deepcopy(modules, made)
    except Exception as error:  # it may hold anything
        raise refuse("not_copied", cause=quote(str(error))) from error
    for module in (module for module in copied if module is not None):
        remove_hook_from_submodules(module)  # those of a `device_map` would send the input to a GPU
        if vars(module).pop("_original_forward", None):  # a `Trainer` leaves `forward` wrapped in mixed precision
            del module.forward
        module.eval()
    copied[0].set_attn_implementation("eager")
    return copied


def has_rounded_angles(part: Any) -> bool:
    """`half()` also rounds the frequencies of rotary positions. They are no weights, so they are computed afresh."""
    return any(name.endswith("inv_freq") and each.itemsize < 4 for name, each in part.named_buffers(recurse=False))


def on_cpu(tensor: torch.Tensor, precision: torch.dtype) -> torch.Tensor:
    if tensor.is_meta:
        raise refuse("offloaded")
    copy = tensor.detach().to("cpu", precision if tensor.is_floating_point() else tensor.dtype, copy=True)
    return nn.Parameter(copy, requires_grad=False) if isinstance(tensor, nn.Parameter) else copy


def tokenizer_it_came_with(origin: str, access: Access, config: Json) -> Tokenizer:
    """The tokenizer of the place that the model was loaded from, unless the model has been given other tokens since."""
    try:
        folder = tokenizer_folder(origin, access) if origin else None
    except InputError:
        folder = None
    size = config["vocab_size"]
    if folder is None or (read_config(folder) or config).get("vocab_size", size) != size:
        raise refuse("object_tokenizer")
    return read_tokenizer(folder, config)
