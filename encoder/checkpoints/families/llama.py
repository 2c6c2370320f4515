"""Llama and Mistral: pre-norm by the root mean square, rotary positions, shared keys and a gated feed-forward part.

They were trained as decoders. Embedders and classifiers that are made from them read the last token, which alone has
seen the whole text.
"""

from dataclasses import replace

from encoder.checkpoints.families.family import QUESTION_ANSWERING, Family, HeadKeys, Json, activation, sizes
from encoder.model.config import SIZES, CheckpointConfig


def read_config(config: Json, activation_option: str = "hidden_act") -> CheckpointConfig:
    longest = min(config["max_position_embeddings"], SIZES["max_tokens"])  # some state a million
    return CheckpointConfig(
        **sizes({**config, "max_position_embeddings": longest}),
        d_head=config.get("head_dim"),
        kv_heads=config["num_key_value_heads"],
        activation=activation(config, activation_option),
        gated=True,
        positions="rotary",
        norm="pre",
        norm_kind="rms",
        eps=config["rms_norm_eps"],
        embedding_norm=False,
        final_norm=True,
        attention_bias=False,
        feed_forward_bias=False,
        norm_bias=False,
        causal=bool(config.get("is_causal", True)),
    )


def read_llama(config: Json) -> CheckpointConfig:
    return replace(read_config(config), attention_bias=config["attention_bias"], feed_forward_bias=config["mlp_bias"])


def read_mistral(config: Json) -> CheckpointConfig:
    plain = read_config(config)
    return replace(plain, windows=(reach(config),) * plain.layers)


def reach(config: Json) -> int | None:
    """How many other tokens a local layer sees. A causal window's size counts the token itself."""
    size = config["sliding_window"]
    return size and (size - 1 if config.get("is_causal", True) else size)


def heads(config: Json) -> list[HeadKeys]:
    return [
        HeadKeys("classifier", "score", pooling="last", unbiased=("output",)),
        HeadKeys("tagger", "score", unbiased=() if config.get("token_classification_bias", True) else ("output",)),
        QUESTION_ANSWERING,
    ]


PROJECTIONS = {
    "self_attention.query": "self_attn.q_proj",
    "self_attention.key": "self_attn.k_proj",
    "self_attention.value": "self_attn.v_proj",
    "self_attention.output": "self_attn.o_proj",
    "feed_forward.up": "mlp.gate_proj",  # their gate is the projection that is activated, and ours is the other
    "feed_forward.gate": "mlp.up_proj",
    "feed_forward.down": "mlp.down_proj",
}
HEAD_NORMS = {"self_attention.q_norm": "self_attn.q_norm", "self_attention.k_norm": "self_attn.k_norm"}
LLAMA = Family(
    prefix="model.",
    read_config=read_llama,
    body={"embeddings.table": "embed_tokens", "encoder.norm_layer": "norm"},
    layer="layers.{n}",
    in_layer=PROJECTIONS | {"sublayers.0.norm": "input_layernorm", "sublayers.1.norm": "post_attention_layernorm"},
    heads=heads,
    respelt={"transformer.": ""},  # the body's name in a model that answers questions
    may_be_causal=True,
)
MISTRAL = replace(LLAMA, read_config=read_mistral)
