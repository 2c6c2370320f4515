"""CLIP and SigLIP: a tower for pictures and a tower for text, trained so that a picture and its caption meet."""

from dataclasses import replace

from torch import Tensor

from encoder.checkpoints.families.family import Family, Json, activation, sizes
from encoder.checkpoints.families.pictures import BODY, ClassKeys, PictureFamily, Take, projection, read_sizes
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
        causal=is_clip,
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


def clip_rewritten(take: Take, _: PictureConfig) -> dict[str, Tensor]:
    tables = {
        "ours.leading.weight": take("embeddings.class_embedding")[None],
        "ours.positions.weight": take("embeddings.position_embedding.weight"),
    }
    return tables | projection(take, "embeddings.patch_embedding", has_bias=False)


def siglip_rewritten(take: Take, _: PictureConfig) -> dict[str, Tensor]:
    positions = {"ours.positions.weight": take("embeddings.position_embedding.weight")}
    return positions | projection(take, "embeddings.patch_embedding")


CLIP = PictureFamily(
    prefix="vision_model.",
    read_config=read_clip_config,
    body=BODY | {"embeddings.norm": "pre_layrnorm", "encoder.norm_layer": "post_layernorm"},  # as they spell it
    layer="encoder.layers.{n}",
    in_layer=IN_LAYER,
    heads=lambda _: (),
    spare=("post_layernorm", "head."),
    rewritten=clip_rewritten,
    classifiers=lambda config: [ClassKeys(("classifier",), f"mean_from:{len(config.leading)}")],
    text_tower=TEXT_TOWER,
)
SIGLIP = replace(CLIP, read_config=lambda config: read_sizes(config["vision_config"], []), rewritten=siglip_rewritten)
