"""ESM-2, for proteins: pre-norm and rotary positions, with a token for each amino acid. ESM-1b learns its positions."""

from dataclasses import replace

from encoder.checkpoints.families import bert, roberta
from encoder.checkpoints.families.family import Json, require, sizes
from encoder.errors import one_of
from encoder.model.config import CheckpointConfig, MaskRescaling


def read_config(config: Json) -> CheckpointConfig:
    require(config, is_folding_model=False)
    padding = config["pad_token_id"]
    plain = CheckpointConfig(
        **sizes(config),
        activation="gelu",
        eps=config["layer_norm_eps"],
        norm="pre",
        embedding_norm=bool(config["emb_layer_norm_before"]),
        final_norm=True,
        mask_rescaling=MaskRescaling(config["mask_token_id"], padding) if config["token_dropout"] else None,
    )
    if one_of("position_embedding_type", config["position_embedding_type"], ("rotary", "absolute")) == "rotary":
        return replace(plain, positions="rotary")
    return replace(plain, positions_after=padding, max_tokens=plain.max_tokens - padding - 1)


FAMILY = replace(
    bert.FAMILY,
    prefix="esm.",
    read_config=read_config,
    body=bert.EMBEDDINGS
    | {"embeddings.norm": "embeddings.layer_norm", "encoder.norm_layer": "encoder.emb_layer_norm_after"},
    in_layer={**bert.FAMILY.in_layer, "sublayers.0.norm": "attention.LayerNorm", "sublayers.1.norm": "LayerNorm"},
    heads=lambda config: roberta.heads(config)[:3],  # the library has none that answers questions
    spare=("contact_head", "embeddings.position_embeddings"),
)
