"""ModernBERT: pre-norm, rotary positions, a gated feed-forward part, and local windows in most layers."""

from dataclasses import replace

from encoder.checkpoints.families.family import Family, HeadKeys, Json, Slice, activation, sizes, windows
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    reach = config["local_attention"] // 2
    return CheckpointConfig(
        **sizes(config),
        activation=activation(config, "hidden_activation"),
        eps=config["norm_eps"],
        norm="pre",
        first_norm=False,  # the embeddings were normalised just before
        final_norm=True,
        positions="rotary",  # whatever `position_embedding_type` says
        gated=True,
        attention_bias=config["attention_bias"],
        feed_forward_bias=config["mlp_bias"],
        norm_bias=config["norm_bias"],
        windows=windows(config, reach),
    )


def heads(config: Json) -> list[HeadKeys]:
    biased = {"dense": config["classifier_bias"], "norm": config["norm_bias"]}
    unbiased = tuple(part for part, has_bias in biased.items() if not has_bias)
    act = activation(config, "classifier_activation")
    tagger = HeadKeys("tagger", "classifier", dense="head.dense", activation=act, norm="head.norm", unbiased=unbiased)
    decoder = unbiased if config["decoder_bias"] else (*unbiased, "output")
    return [
        replace(tagger, kind="classifier", pooling="mean" if config.get("classifier_pooling") == "mean" else "first"),
        tagger,
        replace(tagger, kind="question-answering"),
        replace(tagger, kind="fill-mask", output="decoder", unbiased=decoder),
    ]


FAMILY = Family(
    prefix="model.",
    read_config=read_config,
    body={
        "embeddings.table": "embeddings.tok_embeddings",
        "embeddings.norm": "embeddings.norm",
        "encoder.norm_layer": "final_norm",
    },
    layer="layers.{n}",
    in_layer={
        "sublayers.0.norm": "attn_norm",
        "self_attention.query": Slice("attn.Wqkv", 0, of=3),
        "self_attention.key": Slice("attn.Wqkv", 1, of=3),
        "self_attention.value": Slice("attn.Wqkv", 2, of=3),
        "self_attention.output": "attn.Wo",
        "sublayers.1.norm": "mlp_norm",
        "feed_forward.up": Slice("mlp.Wi", 0, of=2),
        "feed_forward.gate": Slice("mlp.Wi", 1, of=2),
        "feed_forward.down": "mlp.Wo",
    },
    heads=heads,
)
