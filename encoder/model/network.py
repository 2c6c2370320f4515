"""The whole model: embeddings, the encoder, and perhaps a head that turns its output into a prediction."""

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
        self.dense, self.activation, self.norm = (part or nn.Identity() for part in (dense, activation, norm))
        self.output = output

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.norm(self.activation(self.dense(x))))


def pool(x: Tensor, how: str) -> Tensor:
    """One vector for a sentence: [..., token, d] to [..., d]."""
    if how == "first":
        return x[..., 0, :]
    return x.amax(-2) if how == "max" else x.mean(-2)


class Network(nn.Module):
    """The head is left to the caller, who may need it for one token only."""

    def __init__(
        self, embeddings: TutorialEmbeddings | CheckpointEmbeddings, encoder: TransformerEncoder, head: Head | None
    ) -> None:
        super().__init__()
        self.embeddings, self.encoder, self.head = embeddings, encoder, head

    def forward(self, ids: Tensor, segment_ids: Tensor, mask: Masks = None, layers: int | None = None) -> Tensor:
        with scope("embeddings"):
            x = self.embeddings(ids, segment_ids)  # [batch, token] to [batch, token, d]
        return self.encoder(x, mask, layers=layers)
