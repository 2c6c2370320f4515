"""The whole model: embeddings, the encoder, and perhaps a head that turns its output into a prediction."""

import torch
from torch import Tensor, nn

from encoder.model.embeddings import CheckpointEmbeddings, TutorialEmbeddings
from encoder.model.hooks import scope
from encoder.model.layers import Masks, TransformerEncoder


class Head(nn.Module):
    """From vectors to logits. A part that a head lacks passes its input on."""

    def __init__(
        self,
        output: nn.Linear,
        *,
        dense: nn.Module | None = None,
        activation: nn.Module | None = None,
        norm: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.dense = dense or nn.Identity()
        self.activation = activation or nn.Identity()
        self.norm = norm or nn.Identity()
        self.output = output

    def forward(self, x: Tensor, only: list[int] | None = None) -> Tensor:
        """`only` names the logits that are wanted, which spares the work for the rest of a vocabulary."""
        x = self.norm(self.activation(self.dense(x)))
        if only is None:
            return self.output(x)
        bias = None if self.output.bias is None else self.output.bias[only]
        return nn.functional.linear(x, self.output.weight[only], bias)


def pool(x: Tensor, counted: Tensor, how: str) -> Tensor:
    """One vector for each text: [batch, token, d] to [batch, d], over the tokens that are `counted`."""
    if how == "first":
        return x[:, 0]
    left_out = ~counted[..., None]
    if how == "max":
        return x.masked_fill(left_out, -torch.inf).amax(1)
    precise = torch.promote_types(x.dtype, torch.float32)  # a sum over many tokens could overflow float16
    total = x.masked_fill(left_out, 0).sum(1, dtype=precise)
    return (total / counted.sum(1, keepdim=True)).to(x.dtype)


class Network(nn.Module):
    """The head is left to the caller, who may need it for one token only."""

    def __init__(
        self, embeddings: TutorialEmbeddings | CheckpointEmbeddings, encoder: TransformerEncoder, head: Head | None
    ) -> None:
        super().__init__()
        self.embeddings = embeddings
        self.encoder = encoder
        self.head = head

    def forward(self, ids: Tensor, segment_ids: Tensor, mask: Masks = None, layers: int | None = None) -> Tensor:
        with scope("embeddings"):
            x = self.embeddings(ids, segment_ids)  # [batch, token] to [batch, token, d]
        return self.encoder(x, mask, layers=layers)
