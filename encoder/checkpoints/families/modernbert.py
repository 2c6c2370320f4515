"""ModernBERT: pre-norm, rotary positions, a gated feed-forward part, and local windows in most layers."""

from dataclasses import replace

from encoder.checkpoints.families.family import Family, HeadKeys, Json, Slice, activation, require, sizes
from encoder.model.config import CheckpointConfig


def theta(config: Json, local: bool) -> float:
    """Configs spell the rotary settings in an older way and a newer one."""
    older = config.get("local_rope_theta", 10_000) if local else config.get("global_rope_theta", 160_000)
    newer = (config.get("rope_parameters") or {}).get("sliding_attention" if local else "full_attention") or {}
    require(newer, rope_type="default")
    return float(newer.get("rope_theta") or older)


def read_config(config: Json) -> CheckpointConfig:
    require(config, rope_scaling=None)
    plain = CheckpointConfig(
        **sizes(config),
        activation=activation(config, "hidden_activation"),
        eps=config.get("norm_eps", 1e-5),
        norm="pre",
        first_norm=False,  # the embeddings were normalised just before
        final_norm=True,
        positions=False,  # whatever `position_embedding_type` says
        gated=True,
        attention_bias=config.get("attention_bias", False),
        feed_forward_bias=config.get("mlp_bias", False),
        norm_bias=config.get("norm_bias", False),
    )
    kinds = config.get("layer_types")
    every = config.get("global_attn_every_n_layers", 3)
    local = [kinds[n] == "sliding_attention" if kinds else n % every != 0 for n in range(plain.layers)]
    reach = config.get("sliding_window") or config.get("local_attention", 128) // 2
    return replace(
        plain,
        rotary_thetas=tuple(theta(config, is_local) for is_local in local),
        windows=tuple(reach if is_local else None for is_local in local),
    )


def heads(config: Json) -> list[HeadKeys]:
    biased = {"dense": config.get("classifier_bias", False), "norm": config.get("norm_bias", False)}
    unbiased = tuple(part for part, has_bias in biased.items() if not has_bias)
    act = activation(config, "classifier_activation")
    tagger = HeadKeys("tagger", "classifier", dense="head.dense", activation=act, norm="head.norm", unbiased=unbiased)
    decoder = unbiased if config.get("decoder_bias", True) else (*unbiased, "output")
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
