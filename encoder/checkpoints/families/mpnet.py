"""MPNet: RoBERTa without segments, plus one relative bias that all layers share."""

from dataclasses import replace

from encoder.checkpoints.families import bert, roberta
from encoder.checkpoints.families.family import Json, require
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    require(config, relative_attention_num_buckets=32, pad_token_id=1)  # the reference code fixes both
    return replace(roberta.read_config(config), segments=0, relative_buckets=32)


FAMILY = replace(
    roberta.FAMILY,
    prefix="mpnet.",
    read_config=read_config,
    body={**bert.EMBEDDINGS, "self_attention.score_bias.table": "encoder.relative_attention_bias"},
    in_layer={
        **bert.FAMILY.in_layer,
        "self_attention.query": "attention.attn.q",
        "self_attention.key": "attention.attn.k",
        "self_attention.value": "attention.attn.v",
        "self_attention.output": "attention.attn.o",
        "sublayers.0.norm": "attention.LayerNorm",
    },
)
