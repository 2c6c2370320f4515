"""EuroBERT and UltraBERT: Llama's layers, trained as encoders. Most of UltraBERT's are local."""

from dataclasses import replace

from encoder.checkpoints.families import llama
from encoder.checkpoints.families.family import QUESTION_ANSWERING, HeadKeys, Json, windows
from encoder.errors import one_of
from encoder.model.config import CheckpointConfig


def read_eurobert(config: Json) -> CheckpointConfig:
    one_of("classifier_pooling", config["classifier_pooling"], ("bos", "cls", "mean", "late"))
    return replace(llama.read_llama(config), causal=False)


def read_ultrabert(config: Json) -> CheckpointConfig:
    return replace(read_eurobert(config), windows=windows(config, config["sliding_window"]))


def classifier(config: Json) -> HeadKeys:
    """With `late` pooling, the head reads every token, and its logits are averaged."""
    how = config["classifier_pooling"]
    pooling = "mean" if how in ("mean", "late") else "first"
    return HeadKeys("classifier", "classifier", pooling=pooling, pools_logits=how == "late")


def eurobert_heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys("fill-mask", "lm_head", unbiased=() if config["mlp_bias"] else ("output",)),
        replace(classifier(config), dense="dense", activation="gelu"),
        HeadKeys("tagger", "classifier"),
    ]


def ultrabert_heads(config: Json) -> list[HeadKeys]:
    fill_mask = HeadKeys(
        "fill-mask",
        "head.decoder",
        first_dense="head.linear1",
        dense="head.linear2",
        activation="gelu_tanh",
        unbiased=("output",),
    )
    return [fill_mask, classifier(config), HeadKeys("tagger", "classifier"), QUESTION_ANSWERING]


EUROBERT = replace(llama.LLAMA, read_config=read_eurobert, heads=eurobert_heads, may_be_causal=False, had_own_code=True)
ULTRABERT = replace(EUROBERT, read_config=read_ultrabert, heads=ultrabert_heads)
