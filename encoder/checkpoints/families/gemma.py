"""Gemma 3's text model, as in EmbeddingGemma: Llama with a norm after each sublayer too, and mostly local layers."""

from dataclasses import replace

from encoder.checkpoints.families import llama
from encoder.checkpoints.families.family import Json, require, windows
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    require(config, attn_logit_softcapping=None)
    plain = llama.read_config(config, "hidden_activation")
    sees_both_ways = config["use_bidirectional_attention"]
    return replace(
        plain,
        causal=plain.causal and not sees_both_ways,
        windows=windows(config, config["sliding_window"] // 2 if sees_both_ways else llama.reach(config)),
        score_scale=config["query_pre_attn_scalar"] ** 0.5,
        attention_bias=config["attention_bias"],
        qk_norm=True,
        output_norms=True,
        scaled_embeddings=True,
    )


NORMS = {
    "sublayers.0.norm": "input_layernorm",
    "sublayers.0.output_norm": "post_attention_layernorm",
    "sublayers.1.norm": "pre_feedforward_layernorm",
    "sublayers.1.output_norm": "post_feedforward_layernorm",
}
FAMILY = replace(
    llama.LLAMA,
    read_config=read_config,
    in_layer=llama.PROJECTIONS | llama.HEAD_NORMS | NORMS,
    heads=lambda config: llama.heads(config)[:1],  # the library has only its classifier
    stores_gain_less_one=True,
)
