"""From token ids to the vectors that enter the first layer."""

import math

from torch import Tensor, nn

from encoder.model.hooks import hook


class TextEmbeddings(nn.Module):
    """One learned vector for each token, scaled by √d."""

    def __init__(self, vocab_size: int, embedding_dim: int) -> None:
        super().__init__()
        self.table = nn.Embedding(vocab_size, embedding_dim)

    def forward(self, ids: Tensor) -> Tensor:
        vectors = hook("tokens", self.table(ids))  # [batch, token, d]
        return hook("scaled", vectors * math.sqrt(self.table.embedding_dim))


class TutorialEmbeddings(nn.Module):
    """Scaled token vectors plus fixed positions. It knows nothing of segments."""

    def __init__(self, tokens: TextEmbeddings, positions: nn.Module) -> None:
        super().__init__()
        self.tokens, self.positions = tokens, positions

    @property
    def table(self) -> nn.Embedding:
        return self.tokens.table

    def forward(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        return hook("output", self.positions(self.tokens(ids)))


class CheckpointEmbeddings(nn.Module):
    """Token, position and segment vectors, summed and normalised."""

    def __init__(
        self,
        table: nn.Embedding,
        norm: nn.Module,
        *,
        positions: nn.Module | None,
        segments: nn.Module | None,
        projection: nn.Module,
    ) -> None:
        super().__init__()
        self.table, self.positions, self.segments = table, positions, segments
        self.norm, self.projection = norm, projection

    def forward(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        x = hook("tokens", self.table(ids))  # [batch, token, d]
        if self.positions:
            x = x + hook("positions", self.positions(ids))
        if self.segments:
            x = x + hook("segments", self.segments(segment_ids))
        x = hook("norm", self.norm(x))
        return hook("output", self.projection(x))
