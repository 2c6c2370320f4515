"""From token ids to the vectors that enter the first layer."""

import math

from torch import Tensor, nn

from encoder.model.hooks import Part


class TextEmbeddings(Part):
    """One learned vector for each token, scaled by √d."""

    def __init__(self, vocab_size: int, embedding_dim: int) -> None:
        super().__init__()
        self.table = nn.Embedding(vocab_size, embedding_dim)

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.hook("tokens", self.table(ids), "token unit")
        return self.hook("scaled", vectors * math.sqrt(self.table.embedding_dim), "token unit")


class TutorialEmbeddings(Part):
    """Scaled token vectors plus fixed positions. It knows nothing of segments."""

    def __init__(self, tokens: TextEmbeddings, positions: nn.Module) -> None:
        super().__init__()
        self.tokens = tokens
        self.positions = positions

    @property
    def table(self) -> nn.Embedding:
        return self.tokens.table

    def forward(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        return self.hook("output", self.positions(self.tokens(ids)), "token unit")


class CheckpointEmbeddings(Part):
    """Token, position and segment vectors, summed. Most models then normalise the sum."""

    def __init__(
        self,
        table: nn.Embedding,
        *,
        positions: nn.Module | None,
        segments: nn.Module | None,
        tasks: nn.Module | None = None,
        norm: nn.Module | None,
        projection: nn.Module,
    ) -> None:
        super().__init__()
        self.table = table
        self.positions = positions
        self.segments = segments
        self.tasks = tasks
        self.norm = norm
        self.projection = projection

    def forward(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        x = self.hook("tokens", self.table(ids), "token unit")
        if self.positions:
            x = x + self.hook("positions", self.positions(ids), "token unit")
        if self.segments:
            x = x + self.hook("segments", self.segments(segment_ids), "token unit")
        if self.tasks:
            x = x + self.hook("task", self.tasks(ids.new_zeros(ids.shape)), "token unit")
        if self.norm:
            x = self.hook_norm("norm", self.norm, x, "token unit", summed=("tokens", "positions", "segments", "task"))
        return self.hook("output", self.projection(x), "token unit")
