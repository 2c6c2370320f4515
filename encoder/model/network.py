"""The whole model: embeddings, the encoder, and perhaps a head that turns its output into a prediction."""

from torch import Tensor, nn

from encoder.model.embeddings import CheckpointEmbeddings, TutorialEmbeddings
from encoder.model.hooks import scope
from encoder.model.layers import Masks, TransformerEncoder
from encoder.model.patches import AttentionPooling, CosineScale, PatchEmbeddings

Embeddings = TutorialEmbeddings | CheckpointEmbeddings | PatchEmbeddings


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


class Network(nn.Module):
    """The head is left to the caller, who may need it for one token only."""

    probe: AttentionPooling | None  # pools the output, in a model that has learned how to
    cosine_scale: CosineScale | None  # in a model whose head is made from prompts

    def __init__(self, embeddings: Embeddings, encoder: TransformerEncoder, head: Head | None) -> None:
        super().__init__()
        self.embeddings = embeddings
        self.encoder = encoder
        self.head = head
        self.after_pooling: nn.Module = nn.Identity()  # what a sentence-embedding model does to its pooled vector
        self.probe = self.cosine_scale = None

    def forward(self, tokens: Tensor, segment_ids: Tensor, mask: Masks = None, layers: int | None = None) -> Tensor:
        """`tokens` is a text's ids [batch, token], or a picture's patches [batch, token, pixel]."""
        with scope("embeddings"):
            x = self.embeddings(tokens, segment_ids)  # [batch, token, d]
        return self.encoder(x, mask, layers=layers)
