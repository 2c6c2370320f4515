"""Has PEFT put an adapter on its base model, and merge it into the weights that we convert."""

import re
from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from encoder.checkpoints import files
from encoder.checkpoints.classes import is_a
from encoder.checkpoints.families.family import Family, Json
from encoder.checkpoints.heads import is_library_class
from encoder.checkpoints.library import Stored, damage_named, library_turn
from encoder.checkpoints.original import Loaded
from encoder.errors import InputError, quote, refuse

# The first names a module that PEFT would import. With the others, what is added to a weight depends on the input.
REFUSED_SETTINGS = ("megatron_config", "alora_invocation_tokens", "arrow_config", "num_virtual_tokens", "xlora_depth")
TASK_CLASSES = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
}
REPEATS = re.compile(r"\.(original_module|modules_to_save)\.")  # copies of a head that is also stored plainly
WRAPPER_NAMES = re.compile(r"^base_model\.model\.|base_layer\.|modules_to_save\.|original_module\.")
# `transformers` has renamed the modules in the layers of ViT and DINOv2. PEFT cannot find those of an older adapter.
RENAMED = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
}


def check_config(config: Json) -> None:
    for setting in REFUSED_SETTINGS:
        if config.get(setting):
            raise refuse("adapter_option", option=setting, value=quote(config[setting]))


@library_turn()
def load_adapted(name: str, folder: Path, config: Json, base: Stored, allow_pickles: bool) -> Loaded:
    """Loads the base model in the shape that the adapter was trained on, and puts the adapter on it."""
    import peft

    file = files.find_weights(name, folder, files.ADAPTER_FILES, allow_pickles)
    with damage_named(file.name):
        stored = {
            WRAPPER_NAMES.sub("", key): value for key, value in peft.load_peft_weights(str(folder), "cpu").items()
        }
    loaded = load_base(base, config, stored)
    if base.family.body.get("embeddings.table"):  # a picture model has none
        grow_token_table(loaded.model, stored)
    try:
        settings = peft.PeftConfig.from_pretrained(str(folder))
        options = {"torch_device": "cpu", "key_mapping": retarget(settings, loaded.model, base.family, stored)}
        adapted = peft.PeftModel.from_pretrained(loaded.model, str(folder), config=settings, **options)
        report = adapted.load_adapter(str(folder), adapted.active_adapter, **options)  # only this call reports
    except Exception as error:  # PEFT raises nothing narrower
        if isinstance(error, KeyError) and WRAPPER_NAMES.match(key := str(error.args[0])):  # a head that it looks for
            raise refuse("adapter_head", model=name, module=WRAPPER_NAMES.sub("", key).partition(".")[0]) from error
        raise refuse("adapter_unfit", model=name, cause=quote(str(error))) from error
    if unsaved := [key for key in report.missing_keys if "modules_to_save" in key]:
        raise refuse("adapter_head", model=name, module=WRAPPER_NAMES.sub("", min(unsaved)).partition(".")[0])
    if report.missing_keys:
        raise refuse("weight_missing", key=min(report.missing_keys))
    if extra := [key for key in report.unexpected_keys if not REPEATS.search(key)]:
        raise refuse("weight_extra", key=min(extra))
    made_up = {key: never_saved(name, key, loaded, base) for key in loaded.made_up if key not in stored}
    grown = {size: getattr(loaded.model.config, size, None) for size in ("vocab_size", "num_hidden_layers")}
    sizes = {size: value for size, value in grown.items() if size in loaded.config}
    return replace(loaded, config={**loaded.config, **sizes}, made_up=made_up, peft_model=adapted)


def load_base(base: Stored, config: Json, stored: dict[str, Tensor]) -> Loaded:
    """The base gets the kind of head that the adapter was trained with, if it says, and as many outputs."""
    named = str((config.get("auto_mapping") or {}).get("base_model_class"))
    task_classes = TASK_CLASSES | {"FEATURE_EXTRACTION": base.family.bare_class}
    library_class = task_classes.get(str(config.get("task_type"))) or (is_library_class(named) and named)
    if not library_class and any(key.startswith(base.family.prefix) for key in stored):
        return base.load()
    library_class = library_class or base.family.bare_class  # only a class with a head puts a prefix on its keys
    heads = [f"{head.output}.weight" for head in base.family.heads(base.config) if head.kind != "fill-mask"]
    outputs = next(({"num_labels": len(stored[key])} for key in heads if key in stored), {})
    loaded = base.with_own_bias(base.load_as(library_class, **outputs))
    # The base's own head, which the adapter has replaced, is no loss worth telling of.
    of_the_body = [key for key in loaded.left_over if base.family.spelling(key).startswith(base.family.body_parts)]
    return replace(loaded, left_over=of_the_body)


def grow_token_table(model: Any, stored: dict[str, Tensor]) -> None:
    """An adapter that was trained with new tokens holds the whole table of embeddings."""
    table = model.get_input_embeddings()
    for name, module in model.named_modules(remove_duplicate=False):
        if module is table and f"{name}.weight" in stored:
            model.resize_token_embeddings(len(stored[f"{name}.weight"]), mean_resizing=False)
            return


def retarget(settings: Any, model: nn.Module, family: Family, keys: Collection[str]) -> dict[str, str]:
    """Points an older LoRA adapter at the modules' new names, and returns the patterns that rename its keys."""
    if (
        settings.peft_type != "LORA"
        or settings.alpha_pattern
        or not any(".o_proj." in key for key in model.state_dict())
    ):
        return {}
    layer = family.layer.format(n=r"\1")
    renamed = {rf"encoder\.layer\.(\d+)\.{re.escape(old)}\b": f"{layer}.{new}" for old, new in RENAMED.items()}
    old_targets = targets = {key.partition(".lora_")[0] for key in keys if ".lora_" in key}
    for pattern, replacement in renamed.items():
        targets = {re.sub(pattern, replacement, target) for target in targets}
    if targets != old_targets:
        settings.target_modules = targets
    return renamed


def never_saved(name: str, key: str, loaded: Loaded, base: Stored) -> InputError:
    """The refusal for a weight that is in neither the base's file nor the adapter's."""
    own_name = base.family.spelling(key)
    if own_name.startswith(base.family.body_parts):
        return loaded.made_up[key]
    return refuse("adapter_head", model=name, module=own_name.partition(".")[0])


def merged_weights(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """A model's weights with its adapters merged, under the names that they would have without any."""
    if is_a(module, "peft", "AuxiliaryTrainingWrapper") or is_a(module, "peft", "BaseTunerLayer"):
        return merged_weights(merged_layer(module), prefix)
    if is_a(module, "torch", "OptimizedModule"):
        return merged_weights(next(module.children()), prefix)
    weights = {f"{prefix}{name}": weight.detach() for name, weight in module.named_parameters(recurse=False)}
    for name, child in module.named_children():
        weights |= merged_weights(child, f"{prefix}{name}.")
    return weights


def merged_layer(layer: Any) -> nn.Module:
    """PEFT merges a copy, since the proof still needs the layer as it is, and its weight may be tied to another."""
    is_wrapper = is_a(layer, "peft", "AuxiliaryTrainingWrapper")  # such as a head that was trained whole
    if is_wrapper and layer.disable_adapters:
        return layer.original_module
    if not is_wrapper and layer.merged != layer.disable_adapters:  # its weight already holds just what is switched on
        return layer.get_base_layer()
    copy = deepcopy(layer)
    try:
        if hasattr(copy, "unload_and_optionally_merge_module"):
            return copy.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
        (copy.unmerge if copy.disable_adapters else copy.merge)()
    except (NotImplementedError, RuntimeError, ValueError) as error:
        raise refuse("adapter_merge", layer=type(layer).__module__, cause=quote(str(error))) from error
    return copy.get_base_layer()
