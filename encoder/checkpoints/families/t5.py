"""T5's encoder: pre-norm by the root mean square, one relative bias for all layers, and scores that are not scaled."""

from encoder.checkpoints.families.family import Family, HeadKeys, Json, activation
from encoder.model.config import CheckpointConfig


def read_config(config: Json) -> CheckpointConfig:
    return CheckpointConfig(
        layers=config["num_layers"],
        heads=config["num_heads"],
        d_model=config["d_model"],
        d_head=config["d_kv"],
        d_ff=config["d_ff"],
        vocab_size=config["vocab_size"],
        max_tokens=config.get("n_positions", 512),  # it has no limit of its own, and was trained on this many
        activation=activation(config, "dense_act_fn"),
        gated=config["is_gated_act"],
        eps=config["layer_norm_epsilon"],
        norm="pre",
        norm_kind="rms",
        embedding_norm=False,
        final_norm=True,
        positions=False,
        relative_buckets=config["relative_attention_num_buckets"],
        relative_distance=config["relative_attention_max_distance"],
        score_scale=1,
        attention_bias=False,
        feed_forward_bias=False,
        norm_bias=False,
    )


FAMILY = Family(
    prefix="transformer.",
    read_config=read_config,
    body={
        "embeddings.table": "shared",
        "self_attention.score_bias.table": "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
        "encoder.norm_layer": "encoder.final_layer_norm",
    },
    layer="encoder.block.{n}",
    in_layer={
        "sublayers.0.norm": "layer.0.layer_norm",
        "self_attention.query": "layer.0.SelfAttention.q",
        "self_attention.key": "layer.0.SelfAttention.k",
        "self_attention.value": "layer.0.SelfAttention.v",
        "self_attention.output": "layer.0.SelfAttention.o",
        "sublayers.1.norm": "layer.1.layer_norm",
        "feed_forward.up": "layer.1.DenseReluDense.wi",
        "feed_forward.gate": "layer.1.DenseReluDense.wi_1",
        "feed_forward.down": "layer.1.DenseReluDense.wo",
    },
    heads=lambda config: [HeadKeys("tagger", output="classifier")],  # the other heads read the decoder
    respelt={"DenseReluDense.wi_0.": "DenseReluDense.wi.", "encoder.embed_tokens.": "shared."},
    has_decoder=True,
    bare_class="AutoModelForTextEncoding",
)
