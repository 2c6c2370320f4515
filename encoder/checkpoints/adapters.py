"""LoRA: each adapted weight is the base model's, plus a scaled product of two thin matrices (Hu et al. 2021)."""

import math
import re

from torch import Tensor

from encoder.checkpoints.families.family import Json, require
from encoder.checkpoints.source import Adapter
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


def check_config(config: Json) -> None:
    require(config, peft_type="LORA", revision="main")
    refused = [option for option in UNIMPLEMENTED if config.get(option)]
    if config.get("init_lora_weights", True) not in KEEP_THE_BASE:
        refused.append("init_lora_weights")
    if refused:
        raise refuse("adapter_option", option=refused[0], value=quote(config[refused[0]]))


def merge(weights: Weights, adapter: Adapter, changes: Weights) -> None:
    """Alters `weights`. `changes` holds the adapter's tensors, spelt as `weights` spells its own."""
    whole = {key: tensor for key, tensor in changes.tensors.items() if "lora_" not in key}  # such as a new head
    weights.add({key.replace(".base_layer.", "."): each for key, each in whole.items() if not REPEATS.search(key)})
    changes.unused -= whole.keys()
    for key in list(changes.tensors):
        if found := re.fullmatch(r"(.+)\.lora_(A\.weight|embedding_A)", key):
            merge_one(weights, changes, found[1], adapter, is_table=found[2] == "embedding_A")
    if changes.unused:
        raise refuse("weight_extra", key=min(changes.unused))


def merge_one(weights: Weights, changes: Weights, module: str, adapter: Adapter, is_table: bool) -> None:
    spelling = "lora_embedding_{}" if is_table else "lora_{}.weight"
    down, up = (changes.take(f"{module}.{spelling.format(matrix)}").float() for matrix in "AB")
    if down.dim() != 2 or up.shape[1:] != down.shape[:1]:
        raise refuse("weight_shape", key=f"{module}.lora_B", found=list(up.shape), expected=[-1, len(down)])
    scale = scale_of(adapter.config, (module, changes.prefix + module), rank=len(down))
    change = scale * up @ down  # [output, input]
    base = weights.peek(f"{module}.weight", (change.T if is_table else change).shape).float()
    merged = (base.T if is_table else base) + change
    if f"{module}.lora_magnitude_vector" in changes.tensors:  # DoRA learns each row's length apart from its direction
        lengths = changes.take(f"{module}.lora_magnitude_vector", merged.shape[:1])
        merged = merged * (lengths / merged.norm(dim=1))[:, None]
    altered: dict[str, Tensor] = {f"{module}.weight": merged.T.contiguous() if is_table else merged}
    if f"{module}.lora_B.bias" in changes.tensors:
        bias = changes.take(f"{module}.lora_B.bias", merged.shape[:1])
        altered[f"{module}.bias"] = weights.peek(f"{module}.bias", bias.shape).float() + scale * bias
    weights.add(altered)


def scale_of(config: Json, names: tuple[str, str], rank: int) -> float:
    patterns = config.get("alpha_pattern") or {}
    own = (alpha for pattern, alpha in patterns.items() for name in names if re.match(rf"(.*\.)?({pattern})$", name))
    return next(own, config.get("lora_alpha", 8)) / (math.sqrt(rank) if config.get("use_rslora") else rank)
