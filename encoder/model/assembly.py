"""Chooses the parts from a config. Nothing else in the model reads one."""

import torch
from torch import nn

from encoder.model.attention import LocalWindow, MultiHeadedAttention
from encoder.model.config import Blueprint, Config
from encoder.model.dropout import Dropout
from encoder.model.embeddings import CheckpointEmbeddings, TextEmbeddings, TutorialEmbeddings
from encoder.model.feed_forward import ACTIVATIONS, FeedForwardLayer
from encoder.model.layers import EncoderLayer, TransformerEncoder, clones
from encoder.model.linear import Linear
from encoder.model.network import Head, Network
from encoder.model.norms import PostNormConnection, SublayerConnectionWithNormalization
from encoder.model.positions import LearnedPositions, PositionalEncoding, RelativeBias, RotaryEmbedding

CONNECTIONS = {"pre": SublayerConnectionWithNormalization, "post": PostNormConnection}


def tutorial_network(config: Config, seed: int, outputs: int = 0) -> Network:
    """Each layer has a seed of its own, so adding one leaves the others as they were."""
    d, dropout = config.d_model, config.dropout

    def seeded(module: nn.Module, part: int) -> None:
        generator = torch.Generator().manual_seed((seed * 1_000_003 + part) % 2**32)
        for child in module.modules():
            if isinstance(child, nn.Embedding):
                nn.init.normal_(child.weight, std=d**-0.5, generator=generator)  # √d brings it to the waves' size
            elif isinstance(child, nn.Linear):
                nn.init.xavier_uniform_(child.weight, generator=generator)
                nn.init.zeros_(child.bias)

    def layer() -> EncoderLayer:
        attention = MultiHeadedAttention(config.heads, d, dropout)
        feed_forward = FeedForwardLayer(d, config.d_ff, dropout, activation=ACTIVATIONS[config.activation]())
        connections = list(clones(CONNECTIONS[config.norm](d, dropout), 2))
        return EncoderLayer(d, attention, feed_forward, dropout, sublayers=connections)

    positions = PositionalEncoding(d, dropout, config.max_tokens) if config.positions else Dropout(dropout)
    embeddings = TutorialEmbeddings(TextEmbeddings(config.vocab_size, d), positions)
    layers = [layer() for _ in range(config.layers)]
    head = Head(Linear(d, outputs)) if outputs else None
    for part, module in enumerate([embeddings, head or nn.Identity(), *layers]):
        seeded(module, part)
    return Network(embeddings, TransformerEncoder.from_layers(layers), head)


def checkpoint_network(config: Blueprint) -> Network:
    """The body of a checkpoint, still to be filled with its weights."""
    d, d_embedding = config.d_model, config.d_embedding or config.d_model
    pre_norm = config.norm == "pre"
    score_bias = RelativeBias(empty_table(config.relative_buckets, config.heads)) if config.relative_buckets else None

    def norm(width: int = d) -> nn.Module:
        return nn.LayerNorm(width, config.eps, bias=config.norm_bias)

    def layer(index: int) -> EncoderLayer:
        reach = config.windows[index] if config.windows else None
        attention = MultiHeadedAttention(
            config.heads,
            d,
            0,
            bias=config.attention_bias,
            rotary=RotaryEmbedding(config.rotary_thetas[index]) if config.rotary_thetas else None,
            score_bias=score_bias,
            window=None if reach is None else LocalWindow(reach),
        )
        bias = config.feed_forward_bias
        gate = Linear(d, config.d_ff, bias) if config.gated else None
        feed_forward = FeedForwardLayer(
            d, config.d_ff, 0, activation=ACTIVATIONS[config.activation](), gate=gate, bias=bias
        )
        first = nn.Identity() if pre_norm and index == 0 else norm()  # the embeddings were normalised just now
        connections = [CONNECTIONS[config.norm](d, 0, norm=part) for part in (first, norm())]
        return EncoderLayer(d, attention, feed_forward, 0, sublayers=connections)

    rows = config.max_tokens + (0 if config.positions_after is None else config.positions_after + 1)
    embeddings = CheckpointEmbeddings(
        empty_table(config.vocab_size, d_embedding),
        norm(d_embedding),
        positions=LearnedPositions(empty_table(rows, d_embedding), config.positions_after)
        if config.positions
        else None,
        segments=empty_table(config.segments, d_embedding) if config.segments else None,
        projection=Linear(d_embedding, d) if config.d_embedding else nn.Identity(),
    )
    layers = [layer(0)] * config.layers if config.shared_layer else [layer(index) for index in range(config.layers)]
    return Network(embeddings, TransformerEncoder.from_layers(layers, norm() if pre_norm else nn.Identity()), None)


def empty_table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width))
