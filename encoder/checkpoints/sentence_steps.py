"""Makes our own parts from the modules that sentence-transformers runs after the encoder."""

import torch
from torch import nn

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.source import SentenceRecipe, Step
from encoder.checkpoints.weights import Weights
from encoder.errors import InputError, quote, refuse
from encoder.model.linear import Linear
from encoder.model.pooling import FirstUnits, UnitLength

# Their name for a pooling, their older name, and ours. Several are joined in this order.
POOLINGS = (
    ("cls", "cls_token", "first"),
    ("max", "max_tokens", "max"),
    ("mean", "mean_tokens", "mean"),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "root_mean"),
    ("weightedmean", "weightedmean_tokens", "weighted_mean"),
    ("lasttoken", "lasttoken", "last"),
)
ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}
SENTENCE = "sentence_embedding"


def pooling_and_after(recipe: SentenceRecipe, d_model: int) -> tuple[str, nn.Module]:
    """The name of the pooling, and what is then done to its vector."""
    if recipe.refusal:
        raise recipe.refusal
    settings = recipe.settings
    if (settings.get("prompts") or {}).get(settings.get("default_prompt_name")):
        raise unimplemented("default_prompt_name", settings["default_prompt_name"])
    if settings.get("processing_kwargs"):
        raise unimplemented("processing_kwargs", settings["processing_kwargs"])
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


def part_for(step: Step, width: int) -> tuple[nn.Module, int]:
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
            activation = str(step.settings.get("activation_function", "torch.nn.Tanh"))
            library, _, kind = activation.rpartition(".")
            if not library.startswith("torch.nn") or kind not in ACTIVATIONS:
                raise unimplemented("activation_function", activation)
            outputs = len(step.tensors.get("linear.weight", [0]))
            with torch.device("meta"):
                dense = Linear(width, outputs, bias=step.settings.get("bias", True))
            return nn.Sequential(filled(dense, step, "linear"), ACTIVATIONS[kind]()), outputs
    raise unimplemented("module", step.kind)


def filled(part: nn.Module, step: Step, their_name: str) -> nn.Module:
    Weights(step.tensors).fill(part, lambda leaf: f"{their_name}.{leaf}")
    return part


def unimplemented(setting: str, value: object) -> InputError:
    return refuse("embedding_setting", setting=setting, value=quote(value))
