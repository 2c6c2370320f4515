"""RoBERTa, XLM-R and CamemBERT: BERT's layers, with positions counted from just above the padding id."""

from dataclasses import replace

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import QUESTION_ANSWERING, HeadKeys, Json
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    plain = bert.read_config(config)
    padding = config["pad_token_id"]
    return replace(plain, positions_after=padding, max_tokens=plain.max_tokens - padding - 1)


def heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys(
            "fill-mask",
            dense="lm_head.dense",
            activation="gelu",
            norm="lm_head.layer_norm",
            output="lm_head.decoder",
            output_bias="lm_head.bias",
        ),
        HeadKeys("classifier", dense="classifier.dense", activation="tanh", output="classifier.out_proj"),
        HeadKeys("tagger", output="classifier"),
        QUESTION_ANSWERING,
    ]


FAMILY = replace(bert.FAMILY, prefix="roberta.", read_config=read_config, heads=heads)
