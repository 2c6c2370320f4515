"""DistilBERT: BERT without segments, under other names."""

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import QUESTION_ANSWERING, Family, HeadKeys, Json, activation
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    return CheckpointConfig(
        layers=config["n_layers"],
        heads=config["n_heads"],
        d_model=config["dim"],
        d_ff=config["hidden_dim"],
        vocab_size=config["vocab_size"],
        max_tokens=config["max_position_embeddings"],
        activation=activation(config, "activation"),
    )


def heads(config: Json) -> list[HeadKeys]:
    act = activation(config, "activation")
    return [
        HeadKeys(
            "fill-mask", dense="vocab_transform", activation=act, norm="vocab_layer_norm", output="vocab_projector"
        ),
        HeadKeys("classifier", dense="pre_classifier", activation="relu", output="classifier"),
        HeadKeys("tagger", output="classifier"),
        QUESTION_ANSWERING,
    ]


FAMILY = Family(
    prefix="distilbert.",
    read_config=read_config,
    body=bert.EMBEDDINGS,
    layer="transformer.layer.{n}",
    in_layer={
        "self_attention.query": "attention.q_lin",
        "self_attention.key": "attention.k_lin",
        "self_attention.value": "attention.v_lin",
        "self_attention.output": "attention.out_lin",
        "sublayers.0.norm": "sa_layer_norm",
        "feed_forward.up": "ffn.lin1",
        "feed_forward.down": "ffn.lin2",
        "sublayers.1.norm": "output_layer_norm",
    },
    heads=heads,
)
