"""BERT, and the models stored in its shape, such as MiniLM and E5."""

from encoder.checkpoints.families.family import QUESTION_ANSWERING, Family, HeadKeys, Json, activation, require, sizes
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    require(config, position_embedding_type="absolute")
    return CheckpointConfig(
        **sizes(config),
        activation=activation(config, "hidden_act"),
        eps=config["layer_norm_eps"],
        segments=config.get("type_vocab_size", 0),  # MPNet has none
    )


def heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys(
            "fill-mask",
            dense="cls.predictions.transform.dense",
            activation=activation(config, "hidden_act"),
            norm="cls.predictions.transform.LayerNorm",
            output="cls.predictions.decoder",
            output_bias="cls.predictions.bias",
        ),
        HeadKeys("classifier", dense="pooler.dense", activation="tanh", output="classifier"),
        HeadKeys("tagger", output="classifier"),
        QUESTION_ANSWERING,
    ]


EMBEDDINGS = {
    "embeddings.table": "embeddings.word_embeddings",
    "embeddings.positions.table": "embeddings.position_embeddings",
    "embeddings.segments": "embeddings.token_type_embeddings",
    "embeddings.norm": "embeddings.LayerNorm",
}
FAMILY = Family(
    prefix="bert.",
    read_config=read_config,
    body=EMBEDDINGS,
    layer="encoder.layer.{n}",
    in_layer={
        "self_attention.query": "attention.self.query",
        "self_attention.key": "attention.self.key",
        "self_attention.value": "attention.self.value",
        "self_attention.output": "attention.output.dense",
        "sublayers.0.norm": "attention.output.LayerNorm",
        "feed_forward.up": "intermediate.dense",
        "feed_forward.down": "output.dense",
        "sublayers.1.norm": "output.LayerNorm",
    },
    heads=heads,
)
