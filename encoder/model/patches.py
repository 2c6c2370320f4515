"""A picture is a sentence of patches. These are the only parts that a picture needs and a text does not."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from encoder.model.hooks import Part


class PatchEmbeddings(Part):
    """A linear layer makes each patch's pixels into a vector. Learned tokens, such as a class token, go first."""

    def __init__(
        self, projection: nn.Linear, leading: nn.Embedding | None, positions: nn.Embedding, norm: nn.Module | None
    ) -> None:
        super().__init__()
        self.projection = projection
        self.leading = leading
        self.positions = positions
        self.norm = norm

    def forward(self, pixels: Tensor, segment_ids: Tensor | None = None) -> Tensor:
        """`pixels` is [batch, token, pixel], with zeros for the leading tokens."""
        x = self.projection(self.hook("pixels", pixels, "token unit"))
        if self.leading:
            learned = self.leading.weight[: x.size(1)].expand(len(x), -1, -1)
            x = torch.cat([learned, x[:, learned.size(1) :]], dim=1)
        x = self.hook("tokens", x, "token unit", "embeddings.patches")
        x = x + self.hook("positions", self.positions(torch.arange(x.size(1), device=x.device))[None], "token unit")
        if self.norm:
            x = self.hook_norm("norm", self.norm, x, "token unit", summed=("tokens", "positions"))
        return self.hook("output", x, "token unit")


class AttentionPooling(nn.Module):
    """SigLIP has no class token. After the last layer, one learned query, the probe, attends to the patches."""

    def __init__(self, heads: int, d_model: int, d_ff: int, activation: nn.Module, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.probe = nn.Embedding(1, d_model)
        self.query, self.key, self.value, self.output = (nn.Linear(d_model, d_model) for _ in range(4))
        self.norm = nn.LayerNorm(d_model, eps)
        self.up = nn.Linear(d_model, d_ff)
        self.activation = activation
        self.down = nn.Linear(d_ff, d_model)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, token, d] to [batch, d]."""
        # With one query it is far cheaper to blend the states first, and then project only the blends.
        states = x[:, None]
        blends = scaled_dot_product_attention(self.queries(x), states, states, scale=1)[:, 0]  # [batch, head, d]
        values = torch.einsum("bhd,hud->bhu", blends, self.by_head(self.value.weight)).flatten(1) + self.value.bias
        pooled = self.output(values)
        return pooled + self.down(self.activation(self.up(self.norm(pooled))))

    def weights(self, x: Tensor) -> Tensor:
        """[batch, head, token]: how much the probe takes from each patch."""
        return (self.queries(x)[:, 0] @ x.mT).softmax(-1)

    def queries(self, x: Tensor) -> Tensor:
        """[batch, 1, head, d]: q · (W x) is (q W) · x. A key's bias adds the same to every score, so it is left out."""
        q = self.by_head(self.query(self.probe.weight[0]))
        met_with_keys = torch.einsum("hu,hud->hd", q, self.by_head(self.key.weight)) / q.size(-1) ** 0.5
        return met_with_keys.expand(len(x), 1, -1, -1)

    def by_head(self, units: Tensor) -> Tensor:
        return units.unflatten(0, (self.heads, -1))


class CosineScale(nn.Module):
    """What turns the cosine of a picture and a prompt into a logit."""

    def __init__(self, log_scale: float, bias: float) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor([log_scale]))
        self.bias = nn.Parameter(torch.tensor([bias]))
