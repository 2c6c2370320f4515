"""ERNIE: BERT, perhaps with one more embedding, which told it which task it was being trained on."""

from dataclasses import replace

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import Json
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    tasks = config["task_type_vocab_size"] if config.get("use_task_id") else 0
    return replace(bert.read_config(config), tasks=tasks)


FAMILY = replace(
    bert.FAMILY,
    prefix="ernie.",
    read_config=read_config,
    body={**bert.EMBEDDINGS, "embeddings.tasks": "embeddings.task_type_embeddings"},
    spare=("embeddings.task_type_embeddings",),
)
