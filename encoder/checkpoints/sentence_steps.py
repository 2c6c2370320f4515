"""Makes our own parts and settings from those of a sentence-transformers model."""

from dataclasses import replace

import torch
from torch import nn

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.sentences import SentenceSettings
from encoder.checkpoints.source import SentenceRecipe, SentenceStep
from encoder.checkpoints.weights import Weights
from encoder.errors import InputError, quote, refuse
from encoder.model.linear import Linear
from encoder.model.pooling import ACTIVATIONS, SIMILARITIES, FirstUnits, UnitLength

# Their name for a pooling, their older name, and ours. Several are joined in this order.
POOLINGS = (
    ("cls", "cls_token", "first"),
    ("max", "max_tokens", "max"),
    ("mean", "mean_tokens", "mean"),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "root_mean"),
    ("weightedmean", "weightedmean_tokens", "weighted_mean"),
    ("lasttoken", "lasttoken", "last"),
)
UNIMPLEMENTED = ("processing_kwargs", "query_length", "document_length", "query_expansion")
SENTENCE = "sentence_embedding"


def with_recipe(checkpoint: Checkpoint, recipe: SentenceRecipe | None, config: Json) -> Checkpoint:
    """A fault in how it embeds spoils only the embedding, so it is kept for whoever asks for one."""
    is_classifier = checkpoint.pooling is not None
    # Older cross-encoders have no files of their own, and keep their activation in the model's config.
    older = config.get("sbert_ce_default_activation_function")
    if is_classifier and (older or isinstance(config.get("sentence_transformers"), dict)) and not recipe:
        recipe = SentenceRecipe(settings={"activation_fn": older, **(config.get("sentence_transformers") or {})})
    if recipe is None:
        return checkpoint
    if isinstance(length := recipe.settings.get("max_seq_length"), int):
        checkpoint.tokenizer.max_length = length
    if recipe.settings.get("do_lower_case"):
        checkpoint.tokenizer.lower_case = True
    if not (recipe.steps or recipe.refusal):
        return replace(checkpoint, sentences=read_settings(recipe))  # a cross-encoder
    try:
        pooling, checkpoint.network.after_pooling = pooling_and_after(recipe, checkpoint.config.d_model)
        return replace(checkpoint, pooling=pooling, sentences=read_settings(recipe))
    except InputError as error:
        return replace(checkpoint, no_embedding=error.without_traceback())


def read_settings(recipe: SentenceRecipe) -> SentenceSettings:
    settings = recipe.settings
    for name in UNIMPLEMENTED:
        if settings.get(name):
            raise unimplemented(name, settings[name])
    prompts = settings.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(isinstance(prefix, str | None) for prefix in prompts.values()):
        raise unimplemented("prompts", prompts)
    if (similarity := str(settings.get("similarity_fn_name") or "cosine")) not in SIMILARITIES:
        raise unimplemented("similarity_fn_name", similarity)
    activation = activation_named("activation_fn", settings.get("activation_fn") or "torch.nn.Identity")
    return SentenceSettings(
        prompts={name: prefix for name, prefix in prompts.items() if prefix is not None},
        default_prompt=prompts.get(str(settings.get("default_prompt_name"))) or "",
        pools_prompt=all(step.settings.get("include_prompt", True) for step in recipe.steps),
        similarity=similarity,
        activation=None if activation == "Identity" else activation,
        is_cut=True,
    )


def pooling_and_after(recipe: SentenceRecipe, d_model: int) -> tuple[str, nn.Module]:
    """The name of the pooling, and what is then done to its vector."""
    if recipe.refusal:
        raise recipe.refusal
    settings = recipe.settings
    if settings.get("model_type") not in (None, "SentenceTransformer"):
        raise refuse("sentence_class", name=quote(settings["model_type"]))
    first, *later = [step for step in recipe.steps if step.kind != "Dropout"] or recipe.steps
    if first.kind != "Pooling":
        raise unimplemented("module", first.kind)
    poolings = poolings_of(first.settings)
    width = d_model * len(poolings)
    parts = []
    for step in later:
        part, width = part_for(step, width)
        parts.append(part)
    if isinstance(units := settings.get("truncate_dim"), int):
        parts.append(FirstUnits(units))
    return "+".join(poolings), nn.Sequential(*parts)


def poolings_of(settings: Json) -> list[str]:
    ours = {newer: name for newer, _, name in POOLINGS}
    modes = settings.get("pooling_mode")
    if modes is None:
        return [name for _, older, name in POOLINGS if settings.get(f"pooling_mode_{older}")] or ["mean"]
    modes = modes if isinstance(modes, list | tuple) else [modes]
    if not modes or not all(isinstance(mode, str) and mode in ours for mode in modes):
        raise unimplemented("pooling_mode", modes)
    return [ours[mode] for mode in modes]


def part_for(step: SentenceStep, width: int) -> tuple[nn.Module, int]:
    """With the width of its output."""
    usual = {"module_input_name": SENTENCE, "module_output_name": SENTENCE, "use_residual": False}
    for setting, value in usual.items():
        if step.settings.get(setting) not in (value, None):
            raise unimplemented(setting, step.settings[setting])
    match step.kind:
        case "Normalize":
            return UnitLength(), width
        case "LayerNorm":
            return filled(nn.LayerNorm(width), step, "norm"), width
        case "Dense":
            kind = activation_named("activation_function", step.settings.get("activation_function", "torch.nn.Tanh"))
            outputs = len(step.tensors.get("linear.weight", [0]))
            with torch.device("meta"):
                dense = Linear(width, outputs, bias=step.settings.get("bias", True))
            return nn.Sequential(filled(dense, step, "linear"), ACTIVATIONS[kind]()), outputs
    raise unimplemented("module", step.kind)


def activation_named(setting: str, path: object) -> str:
    """From a class's path, such as `torch.nn.modules.activation.Tanh`. It is looked up, and never imported."""
    library, _, kind = str(path).rpartition(".")
    if not library.startswith("torch.nn") or kind not in ACTIVATIONS:
        raise unimplemented(setting, path)
    return kind


def filled(part: nn.Module, step: SentenceStep, their_name: str) -> nn.Module:
    Weights(step.tensors).fill(part, lambda leaf: f"{their_name}.{leaf}")
    return part


def unimplemented(setting: str, value: object) -> InputError:
    return refuse("embedding_setting", setting=setting, value=quote(value))
