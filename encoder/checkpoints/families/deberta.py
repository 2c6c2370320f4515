"""DeBERTa v2 and v3: BERT's layers, whose scores also match each word against the distance to the other."""

import math
from dataclasses import replace

from encoder.checkpoints.families import bert
from encoder.checkpoints.families.family import HeadKeys, Json, activation, require, sizes
from encoder.model.config import CheckpointConfig, Distances


def read_config(config: Json) -> CheckpointConfig:
    require(config, conv_kernel_size=0, embedding_size=config["hidden_size"])
    terms = config["pos_att_type"] or []
    d_head = config.get("attention_head_size") or config["hidden_size"] // config["num_attention_heads"]
    farthest = config["max_relative_positions"]
    distances = Distances(
        farthest=farthest if farthest > 0 else config["max_position_embeddings"],
        buckets=max(config.get("position_buckets", 0), 0),
        as_keys="c2p" in terms,
        as_queries="p2c" in terms,
        own_projections=not config.get("share_att_key", False),
        norm="layer_norm" in config.get("norm_rel_ebd", "none").lower(),
    )
    has_distances = config.get("relative_attention") and (distances.as_keys or distances.as_queries)
    return CheckpointConfig(
        **sizes(config),
        activation=activation(config, "hidden_act"),
        eps=config["layer_norm_eps"],
        segments=config["type_vocab_size"],
        positions="learned" if config["position_biased_input"] else False,
        d_head=d_head,
        score_scale=math.sqrt(d_head * (1 + distances.as_keys + distances.as_queries)),  # a score has that many terms
        distances=distances if has_distances else None,
    )


def heads(config: Json) -> list[HeadKeys]:
    older_fill_mask, _, *by_token = bert.heads(config)
    newer = "lm_predictions.lm_head"
    newer_fill_mask = replace(
        older_fill_mask, dense=f"{newer}.dense", norm=f"{newer}.LayerNorm", output_bias=f"{newer}.bias"
    )
    return [
        older_fill_mask if config["legacy"] else newer_fill_mask,
        HeadKeys("classifier", "classifier", dense="pooler.dense", activation=activation(config, "pooler_hidden_act")),
        *by_token,
    ]


FAMILY = replace(
    bert.FAMILY,
    prefix="deberta.",
    read_config=read_config,
    body={
        **bert.EMBEDDINGS,
        "self_attention.score_bias.table": "encoder.rel_embeddings",
        "self_attention.score_bias.norm": "encoder.LayerNorm",
    },
    in_layer={
        **bert.FAMILY.in_layer,
        "self_attention.query": "attention.self.query_proj",
        "self_attention.key": "attention.self.key_proj",
        "self_attention.value": "attention.self.value_proj",
        "self_attention.score_bias.query": "attention.self.pos_query_proj",
        "self_attention.score_bias.key": "attention.self.pos_key_proj",
    },
    heads=heads,
    spare=(
        "embeddings.position_embeddings",
        "embeddings.word_embeddings._weight",
        "encoder.rel_embeddings",
        "encoder.LayerNorm",
    ),
)
