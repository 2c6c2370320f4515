"""DeBERTa's way with positions: each distance has a vector, which is matched against the words as a word would be."""

import torch
from torch import Tensor, nn

from encoder.model.masks import offsets


class DisentangledBias(nn.Module):
    """Adds to a score (q · the distance's key) + (the distance's query · k), scaled as the score is."""

    def __init__(
        self,
        table: nn.Embedding,
        norm: nn.Module,
        *,
        query: nn.Module | None,
        key: nn.Module | None,
        scale: float,
        farthest: int | None,
    ) -> None:
        """With `farthest`, distances up to that share the table's rows. Without it, each has a row of its own."""
        super().__init__()
        self.table = table
        self.norm = norm
        self.query = query
        self.key = key
        self.scale = scale
        self.farthest = farthest

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        heads, tokens, d_head = q.shape[-3:]
        rows = self.rows(tokens)  # [query, key]
        first = int(rows.min())
        vectors = self.norm(self.table.weight[first : int(rows.max()) + 1])  # only those that this text needs
        rows = (rows - first).to(q.device).expand(*q.shape[:-1], tokens)

        def by_head(projection: nn.Module) -> Tensor:
            return projection(vectors).unflatten(-1, (heads, d_head)).permute(1, 2, 0)  # [head, d_head, distance]

        bias = q.new_zeros(rows.shape)
        if self.key:
            bias = bias + (q @ by_head(self.key)).gather(-1, rows)
        if self.query:
            bias = bias + (k @ by_head(self.query)).mT.gather(-2, rows)
        return bias / self.scale

    def rows(self, tokens: int) -> Tensor:
        """Near distances have a row each. Far ones share, in steps that grow with the distance."""
        offset = -offsets(tokens)
        side = self.table.num_embeddings // 2
        if self.farthest:
            near = side // 2
            growth = torch.tensor((self.farthest - 1) / near).log()
            far = near + ((offset.abs().clamp(min=near) / near).log() / growth * (near - 1)).ceil().long()
            offset = torch.where(offset.abs() <= near, offset, far * offset.sign())
        return (offset + side).clamp(0, 2 * side - 1)
