"""LoRA: each adapted weight is the base model's, plus a scaled product of two thin matrices (Hu et al. 2021)."""

import math
import re

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.source import Adapter, LowRank, Tensors
from encoder.checkpoints.weights import Weights
from encoder.errors import quote, refuse

PEFT_PREFIX = "base_model.model."
REPEATS = re.compile(r"\.(original_module|modules_to_save)\.")  # copies of a head that is also stored plainly
TASKS = {"SEQ_CLS": "classifier", "TOKEN_CLS": "tagger", "QUESTION_ANS": "question-answering", "FEATURE_EXTRACTION": ""}
UNIMPLEMENTED = (
    *("alora_invocation_tokens", "arrow_config", "ensure_weight_tying", "kasa_config", "layer_replication"),
    *("monteclora_config", "target_parameters", "trainable_token_indices", "use_bdlora", "use_qalora"),
)
KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")  # the other ways to start an adapter also alter its base


def merge(weights: Weights, change: LowRank) -> None:
    """Alters `weights`."""
    module = weights.spelling(f"{change.module}.weight").removesuffix(".weight")
    down, up = change.down.float(), change.up.float()
    if down.dim() != 2 or up.shape[1:] != down.shape[:1]:
        raise refuse("weight_shape", key=f"{module}.lora_B", found=list(up.shape), expected=[-1, len(down)])
    difference = change.scale * up @ down  # [output, input]
    base = weights.peek(f"{module}.weight", (difference.T if change.is_table else difference).shape).float()
    merged = (base.T if change.is_table else base) + difference
    if change.lengths is not None:
        merged = merged * (change.lengths / merged.norm(dim=1))[:, None]
    weights.add({f"{module}.weight": merged.T.contiguous() if change.is_table else merged})
    if change.bias is not None:
        bias = weights.peek(f"{module}.bias", change.bias.shape).float()
        weights.add({f"{module}.bias": bias + change.scale * change.bias})


def check_config(config: Json) -> None:
    refused = [option for option in UNIMPLEMENTED if config.get(option)]
    if config.get("peft_type", "LORA") != "LORA":
        refused.insert(0, "peft_type")
    if config.get("init_lora_weights", True) not in KEEP_THE_BASE:
        refused.append("init_lora_weights")
    if refused:
        raise refuse("adapter_option", option=refused[0], value=quote(config[refused[0]]))


def saved_adapter(config: Json, stored: Tensors) -> Adapter:
    """From `adapter_config.json` and the tensors beside it."""
    tensors = {key.removeprefix(PEFT_PREFIX): tensor for key, tensor in stored.items() if not REPEATS.search(key)}
    whole = {key.replace(".base_layer.", "."): tensors.pop(key) for key in list(tensors) if "lora_" not in key}
    changes = []
    try:
        for found in filter(None, [re.fullmatch(r"(.+)\.lora_(A\.weight|embedding_A)", key) for key in tensors]):
            module, is_table = found[1], found[2] == "embedding_A"
            down = tensors.pop(found[0])
            up = tensors.pop(f"{module}.lora_embedding_B" if is_table else f"{module}.lora_B.weight")
            lengths, bias = (tensors.pop(f"{module}.lora_{name}", None) for name in ("magnitude_vector", "B.bias"))
            changes.append(LowRank(module, down, up, scale_of(config, module, len(down)), is_table, lengths, bias))
        base_class = str((config.get("auto_mapping") or {}).get("base_model_class", ""))
    except (KeyError, TypeError, AttributeError, ArithmeticError, re.error) as error:
        raise refuse("file_damaged", file="adapter_config.json", cause=repr(error)) from error
    if tensors:
        raise refuse("weight_extra", key=min(tensors))
    return Adapter(changes, whole, TASKS.get(str(config.get("task_type"))), base_class)


def scale_of(config: Json, module: str, rank: int) -> float:
    patterns = config.get("alpha_pattern") or {}
    own = (alpha for pattern, alpha in patterns.items() if re.match(rf"(.*\.)?({pattern})$", module))
    return next(own, config.get("lora_alpha", 8)) / (math.sqrt(rank) if config.get("use_rslora") else rank)
