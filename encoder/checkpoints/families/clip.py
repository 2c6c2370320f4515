"""CLIP and SigLIP: a tower for pictures and a tower for text, trained so that a picture and its caption meet."""

from dataclasses import replace

from torch import Tensor

from encoder.checkpoints.families.family import Family, HeadKeys, Json, activation, sizes
from encoder.checkpoints.families.pictures import (
    BODY,
    PictureFamily,
    Take,
    classifier,
    projection,
    read_sizes,
    stretched,
)
from encoder.model.config import CheckpointConfig, PictureConfig

IN_LAYER = {
    "self_attention.query": "self_attn.q_proj",
    "self_attention.key": "self_attn.k_proj",
    "self_attention.value": "self_attn.v_proj",
    "self_attention.output": "self_attn.out_proj",
    "sublayers.0.norm": "layer_norm1",
    "feed_forward.up": "mlp.fc1",
    "feed_forward.down": "mlp.fc2",
    "sublayers.1.norm": "layer_norm2",
}


def read_text_config(config: Json) -> CheckpointConfig:
    """CLIP's reads from left to right. SigLIP's has no mask, and is always given as many tokens as it can take."""
    own = config["text_config"]
    is_clip = config["model_type"] == "clip"
    return CheckpointConfig(
        **sizes(own),
        activation=activation(own, "hidden_act"),
        eps=own["layer_norm_eps"],
        norm="pre",
        embedding_norm=False,
        final_norm=True,
        causal=is_clip and own.get("is_causal") is not False,
        end_token=own["eos_token_id"] if is_clip else None,
        fixed_length=not is_clip,
    )


TEXT_TOWER = Family(
    prefix="text_model.",
    read_config=read_text_config,
    body={
        "embeddings.table": "embeddings.token_embedding",
        "embeddings.positions.table": "embeddings.position_embedding",
        "encoder.norm_layer": "final_layer_norm",
    },
    layer="encoder.layers.{n}",
    in_layer=IN_LAYER,
    heads=lambda _: (),
)


def is_classifier(config: Json) -> bool:
    return "ForImageClassification" in str(config.get("architectures"))


def read_clip_config(config: Json) -> PictureConfig:
    """Its classifier reads the patches from before the final norm."""
    return read_sizes(config["vision_config"], ["[CLS]"], embedding_norm=True, final_norm=not is_classifier(config))


def clip_rewritten(take: Take, config: PictureConfig) -> dict[str, Tensor]:
    tables = {
        "ours.leading.weight": take("embeddings.class_embedding")[None],
        "ours.positions.weight": stretched(take("embeddings.position_embedding.weight"), config),
    }
    return tables | projection(take, "embeddings.patch_embedding", has_bias=False)


def siglip_rewritten(take: Take, config: PictureConfig) -> dict[str, Tensor]:
    positions = {"ours.positions.weight": stretched(take("embeddings.position_embedding.weight"), config)}
    return positions | projection(take, "embeddings.patch_embedding")


PROMPTS = HeadKeys("zero-shot", "logit_scale")
CLIP = PictureFamily(
    prefix="vision_model.",
    read_config=read_clip_config,
    body=BODY | {"embeddings.norm": "pre_layrnorm", "encoder.norm_layer": "post_layernorm"},  # as they spell it
    layer="encoder.layers.{n}",
    in_layer=IN_LAYER,
    heads=lambda _: [classifier("mean_from:1"), PROMPTS],
    spare=("post_layernorm", "head."),
    rewritten=clip_rewritten,
    norms_last_state=False,
    text_tower=TEXT_TOWER,
)
SIGLIP = replace(
    CLIP,
    read_config=lambda config: read_sizes(config["vision_config"], []),
    heads=lambda _: [classifier("mean_from:0"), PROMPTS],
    rewritten=siglip_rewritten,
    norms_last_state=True,
)
