"""Nomic, GTE and Jina 3: BERT's post-norm layers with rotary positions. The first two have a gated feed-forward part.

Each was published with code of its own, whose settings `transformers` ignores. Those that would change the numbers
must agree with what the library reads.
"""

from dataclasses import replace

from encoder.checkpoints.families import bert, llama, roberta
from encoder.checkpoints.families.family import Family, HeadKeys, Json, activation, require, sizes
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    return CheckpointConfig(
        **sizes(config),
        d_head=config.get("head_dim"),
        activation=activation(config, "hidden_act"),
        eps=config["layer_norm_eps"],
        segments=config["type_vocab_size"],
        positions="rotary",
    )


def read_nomic(config: Json) -> CheckpointConfig:
    plain = read_config(config)
    require(config, n_head=plain.heads, layer_norm_epsilon=plain.eps, activation_function="swiglu")
    require(config, rotary_emb_base=config["rope_parameters"]["rope_theta"], rotary_emb_scale_base=None)
    require(config, rotary_emb_fraction=1, rotary_emb_interleaved=False, prenorm=False, causal=False, num_experts=0)
    require(config, use_rms_norm=False, parallel_block=False)
    return replace(plain, gated=True, attention_bias=False, feed_forward_bias=False)


def read_gte(config: Json) -> CheckpointConfig:
    require(config, position_embedding_type="rope", layer_norm_type="layer_norm", logn_attention_scale=False)
    return replace(read_config(config), gated=True, feed_forward_bias=False, down_bias=True)


def read_jina(config: Json) -> CheckpointConfig:
    require(config, rotary_emb_base=config["rope_parameters"]["rope_theta"])
    return read_config(config)


def nomic_heads(config: Json) -> list[HeadKeys]:
    fill_mask, classifier, tagger, _ = bert.heads(config)
    return [replace(fill_mask, norm="cls.predictions.transform.layer_norm"), classifier, tagger]


def gte_heads(config: Json) -> list[HeadKeys]:
    return [replace(roberta.heads(config)[0], output_bias=None), *nomic_heads(config)[1:]]


LAYER = llama.PROJECTIONS | {"sublayers.0.norm": "post_attention_layernorm", "sublayers.1.norm": "post_mlp_layernorm"}
NOMIC = Family(
    prefix="nomic_bert.",
    read_config=read_nomic,
    body=bert.EMBEDDINGS,
    layer="layers.{n}",
    in_layer=LAYER,
    heads=nomic_heads,
    had_own_code=True,
)
GTE = replace(NOMIC, prefix="gte.", read_config=read_gte, heads=gte_heads)
JINA = replace(
    NOMIC,
    prefix="roberta.",
    read_config=read_jina,
    in_layer=LAYER | {"feed_forward.up": "mlp.fc1", "feed_forward.down": "mlp.fc2"},
    heads=roberta.heads,
)
