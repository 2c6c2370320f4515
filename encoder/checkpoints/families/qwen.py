"""Qwen2 is Llama with biases on q, k and v. Qwen3 drops those, and normalises each head's q and k."""

from dataclasses import replace

from encoder.checkpoints.families import llama
from encoder.checkpoints.families.family import Json, windows
from encoder.model.config import CheckpointConfig


def read_qwen2(config: Json) -> CheckpointConfig:
    local = windows(config, llama.reach(config))
    return replace(llama.read_config(config), windows=local, attention_bias=True, output_bias=False)


def read_qwen3(config: Json) -> CheckpointConfig:
    return replace(read_qwen2(config), attention_bias=config["attention_bias"], output_bias=None, qk_norm=True)


QWEN2 = replace(llama.LLAMA, read_config=read_qwen2)
QWEN3 = replace(llama.LLAMA, read_config=read_qwen3, in_layer={**llama.LLAMA.in_layer, **llama.HEAD_NORMS})
