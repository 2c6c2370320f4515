"""Chooses the parts from a config. Nothing else in the model reads one."""

from typing import Any

import torch
from torch import nn

from encoder.model.attention import LocalWindow, MultiHeadedAttention
from encoder.model.config import CheckpointConfig, Config, Distances, PictureConfig
from encoder.model.distances import DisentangledBias
from encoder.model.dropout import Dropout
from encoder.model.embeddings import CheckpointEmbeddings, MaskDropout, TextEmbeddings, TutorialEmbeddings
from encoder.model.feed_forward import ACTIVATIONS, FeedForwardLayer
from encoder.model.layers import EncoderLayer, TransformerEncoder
from encoder.model.linear import Linear
from encoder.model.network import Head, Network
from encoder.model.norms import (
    NormalizationLayer,
    PostNormConnection,
    RMSNorm,
    SandwichConnection,
    SublayerConnectionWithNormalization,
)
from encoder.model.patches import PatchEmbeddings
from encoder.model.positions import (
    LearnedEncoding,
    LearnedPositions,
    LinearBias,
    PositionalEncoding,
    RelativeBias,
    RotaryEmbedding,
    clock_speeds,
)

CONNECTIONS = {"pre": SublayerConnectionWithNormalization, "post": PostNormConnection}
TUTORIAL_EPS = 1e-6


def tutorial_network(config: Config, seed: int, outputs: int = 0) -> Network:
    """Each layer has a seed of its own, so adding one leaves the others as they were."""
    d = config.d_model
    dropout = config.dropout

    def seeded(module: nn.Module, part: int) -> None:
        generator = torch.Generator().manual_seed((seed * 1_000_003 + part) % 2**32)
        for child in module.modules():
            if child is getattr(positions, "table", None):
                nn.init.normal_(child.weight, std=0.5**0.5, generator=generator)  # the waves' size
            elif isinstance(child, nn.Embedding):
                nn.init.normal_(child.weight, std=d**-0.5, generator=generator)  # √d brings it to the waves' size
            elif isinstance(child, nn.Linear):
                nn.init.xavier_uniform_(child.weight, generator=generator)
                nn.init.zeros_(child.bias)

    def norm() -> nn.Module:
        return RMSNorm(d, TUTORIAL_EPS) if config.norm_kind == "rms" else NormalizationLayer(d, TUTORIAL_EPS)

    def layer() -> EncoderLayer:
        attention = MultiHeadedAttention(
            config.heads,
            d,
            dropout,
            kv_heads=config.kv_heads,
            qk_norm_eps=TUTORIAL_EPS if config.qk_norm else None,
            rotary=usual_rotary(config),
            score_bias=LinearBias(config.heads) if config.positions == "alibi" else None,
        )
        activation = ACTIVATIONS[config.activation]()
        gate = Linear(d, config.d_ff) if config.gated else None
        feed_forward = FeedForwardLayer(d, config.d_ff, dropout, activation=activation, gate=gate)
        connections = [CONNECTIONS[config.norm](d, dropout, norm=norm()) for _ in range(2)]
        return EncoderLayer(d, attention, feed_forward, dropout, sublayers=connections)

    positions = added_positions(config)
    embeddings = TutorialEmbeddings(TextEmbeddings(config.vocab_size, d), positions)
    layers = [layer() for _ in range(config.layers)]
    head = Head(Linear(d, outputs)) if outputs else None
    for part, module in enumerate([embeddings, head or nn.Identity(), *layers]):
        seeded(module, part)
    return Network(embeddings, TransformerEncoder.from_layers(layers, norm()), head)


def added_positions(config: Config) -> nn.Module:
    """What the tutorial's encoder adds to its embeddings. Rotary positions and ALiBi act inside attention instead."""
    if config.positions is True:
        return PositionalEncoding(config.d_model, config.dropout, config.max_tokens)
    if config.positions == "learned":
        return LearnedEncoding(config.d_model, config.dropout, config.max_tokens)
    return Dropout(config.dropout)


def usual_rotary(config: Config) -> RotaryEmbedding | None:
    return RotaryEmbedding(clock_speeds(config.head_width).tolist()) if config.positions == "rotary" else None


def checkpoint_network(config: CheckpointConfig) -> Network:
    """The body of a checkpoint, still to be filled with its weights."""
    # One table of biases serves every layer.
    score_bias: nn.Module | None = LinearBias(config.heads) if config.positions == "alibi" else None
    if config.relative_buckets:
        score_bias = RelativeBias(empty_table(config.relative_buckets, config.heads), config.relative_distance)
    if config.shared_layer:
        one_layer = checkpoint_layer(config, 0, score_bias)
        layers = [one_layer for _ in range(config.layers)]
    else:
        layers = [checkpoint_layer(config, index, score_bias) for index in range(config.layers)]
    if config.distances:
        add_distances([layer.self_attention for layer in layers], config, config.distances)
    final_norm = layer_norm(config, config.d_model) if config.final_norm else nn.Identity()
    embeddings = patch_embeddings(config) if isinstance(config, PictureConfig) else checkpoint_embeddings(config)
    return Network(embeddings, TransformerEncoder.from_layers(layers, final_norm), None)


def patch_embeddings(config: PictureConfig) -> PatchEmbeddings:
    d = config.d_model
    return PatchEmbeddings(
        projection=Linear(3 * config.patch**2, d),
        leading=empty_table(len(config.leading), d) if config.leading else None,
        positions=empty_table(config.max_tokens, d),
        norm=layer_norm(config, d) if config.embedding_norm else None,
    )


def checkpoint_embeddings(config: CheckpointConfig) -> CheckpointEmbeddings:
    width = config.d_embedding or config.d_model
    rescaling = config.mask_rescaling
    positions = None
    if config.positions == "learned":
        skipped = 0 if config.positions_after is None else config.positions_after + 1
        positions = LearnedPositions(empty_table(skipped + config.max_tokens, width), config.positions_after)
    return CheckpointEmbeddings(
        empty_table(config.vocab_size, width),
        is_scaled=config.scaled_embeddings,
        mask_dropout=MaskDropout(rescaling.mask_id, rescaling.pad_id) if rescaling else None,
        positions=positions,
        segments=empty_table(config.segments, width) if config.segments else None,
        tasks=empty_table(config.tasks, width) if config.tasks else None,
        norm=layer_norm(config, width) if config.embedding_norm else None,
        projection=Linear(width, config.d_model) if config.d_embedding else nn.Identity(),
    )


def checkpoint_layer(config: CheckpointConfig, index: int, score_bias: nn.Module | None) -> EncoderLayer:
    d = config.d_model
    reach = config.windows[index] if config.windows else None
    rotation = config.rotations[index] if config.rotations else None
    attention = MultiHeadedAttention(
        config.heads,
        d,
        dropout=0,
        d_head=config.d_head,
        kv_heads=config.kv_heads,
        scale=config.score_scale,
        bias=config.attention_bias,
        output_bias=config.output_bias,
        qk_norm_eps=config.eps if config.qk_norm else None,
        rotary=RotaryEmbedding(rotation.speeds, rotation.gain) if rotation else usual_rotary(config),
        score_bias=score_bias,
        window=None if reach is None else LocalWindow(reach),
    )
    feed_forward = FeedForwardLayer(
        d,
        config.d_ff,
        dropout=0,
        activation=ACTIVATIONS[config.activation](),
        gate=Linear(d, config.d_ff, config.feed_forward_bias) if config.gated else None,
        bias=config.feed_forward_bias,
        down_bias=config.down_bias,
    )
    attention_norm = layer_norm(config, d) if index > 0 or config.first_norm else nn.Identity()
    connections = [connection(config, norm) for norm in (attention_norm, layer_norm(config, d))]
    return EncoderLayer(d, attention, feed_forward, 0, sublayers=connections)


def connection(config: CheckpointConfig, norm: nn.Module) -> nn.Module:
    if config.output_norms:
        return SandwichConnection(config.d_model, norm=norm, output_norm=layer_norm(config, config.d_model))
    return CONNECTIONS[config.norm](config.d_model, 0, norm=norm)


def add_distances(attentions: list[Any], config: CheckpointConfig, distances: Distances) -> None:
    """One table of vectors serves every layer, and each layer projects them in its own way."""
    table = empty_table(2 * (distances.buckets or distances.farthest), config.d_model)
    norm = layer_norm(config, config.d_model) if distances.norm else nn.Identity()

    def projection(for_words: Linear) -> Linear:
        return Linear(config.d_model, for_words.out_features) if distances.own_projections else for_words

    for attention in attentions:
        attention.score_bias = DisentangledBias(
            table,
            norm,
            query=projection(attention.query) if distances.as_queries else None,
            key=projection(attention.key) if distances.as_keys else None,
            scale=attention.scale,
            farthest=distances.farthest if distances.buckets else None,
        )


def layer_norm(config: CheckpointConfig, width: int) -> nn.Module:
    if config.norm_kind == "rms":
        return RMSNorm(width, config.eps)
    return nn.LayerNorm(width, config.eps, bias=config.norm_bias)


def empty_table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width))
