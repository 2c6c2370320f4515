"""ELECTRA: BERT's layers, perhaps over narrow embeddings. Its own head says which tokens were replaced."""

from dataclasses import replace

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import QUESTION_ANSWERING, HeadKeys, Json, activation
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    width = config["embedding_size"]
    return replace(bert.read_config(config), d_embedding=None if width == config["hidden_size"] else width)


def heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys(
            "tagger",
            dense="discriminator_predictions.dense",
            activation=activation(config, "hidden_act"),
            output="discriminator_predictions.dense_prediction",
            labels=("replaced",),
            loaded_by="AutoModelForPreTraining",
        ),
        HeadKeys(
            "fill-mask",
            dense="generator_predictions.dense",
            activation="gelu",
            norm="generator_predictions.LayerNorm",
            output="generator_lm_head",
        ),
        HeadKeys("classifier", dense="classifier.dense", activation="gelu", output="classifier.out_proj"),
        HeadKeys("tagger", output="classifier"),
        QUESTION_ANSWERING,
    ]


FAMILY = replace(
    bert.FAMILY,
    prefix="electra.",
    read_config=read_config,
    body={**bert.EMBEDDINGS, "embeddings.projection": "embeddings_project"},
    heads=heads,
    spare=("embeddings_project",),  # some files hold one even where the two widths are equal
)
