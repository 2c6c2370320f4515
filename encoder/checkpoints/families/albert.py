"""ALBERT: narrow embeddings, and one layer used again and again."""

from dataclasses import replace

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import QUESTION_ANSWERING, Family, HeadKeys, Json, activation, require
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    require(config, num_hidden_groups=1, inner_group_num=1)
    return replace(bert.read_config(config), d_embedding=config["embedding_size"], shared_layer=True)


def heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys(
            "fill-mask",
            dense="predictions.dense",
            activation=activation(config, "hidden_act"),
            norm="predictions.LayerNorm",
            output="predictions.decoder",
            output_bias="predictions.bias",  # the published `predictions.decoder.bias` is all zeros
        ),
        HeadKeys("classifier", dense="pooler", activation="tanh", output="classifier"),
        HeadKeys("tagger", output="classifier"),
        QUESTION_ANSWERING,
    ]


FAMILY = Family(
    prefix="albert.",
    read_config=read_config,
    body={**bert.EMBEDDINGS, "embeddings.projection": "encoder.embedding_hidden_mapping_in"},
    layer="encoder.albert_layer_groups.0.albert_layers.0",
    in_layer={
        "self_attention.query": "attention.query",
        "self_attention.key": "attention.key",
        "self_attention.value": "attention.value",
        "self_attention.output": "attention.dense",
        "sublayers.0.norm": "attention.LayerNorm",
        "feed_forward.up": "ffn",
        "feed_forward.down": "ffn_output",
        "sublayers.1.norm": "full_layer_layer_norm",
    },
    heads=heads,
)
