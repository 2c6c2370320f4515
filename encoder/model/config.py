"""The settings from which an encoder is assembled."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from encoder.errors import one_of, quote, refuse, whole_number

SIZES = {"layers": 96, "heads": 128, "d_model": 16_384, "d_ff": 65_536, "vocab_size": 2**21, "max_tokens": 2**17}


@dataclass(frozen=True)
class Config:
    """The tutorial's encoder. The defaults are those of its example."""

    ACTIVATIONS: ClassVar[tuple[str, ...]] = ("relu", "gelu", "gelu_tanh", "silu")

    layers: int = 4
    heads: int = 8
    d_model: int = 512
    d_ff: int = 64
    dropout: float = 0.2
    norm: str = "pre"  # or "post": where each sublayer normalises
    activation: str = "relu"
    positions: bool = True
    vocab_size: int = 10_000
    max_tokens: int = 512

    def __post_init__(self) -> None:
        for name, most in SIZES.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1, most))  # NumPy's are not JSON
        one_of("norm", self.norm, ("pre", "post"))
        one_of("activation", self.activation, self.ACTIVATIONS)
        if not isinstance(self.positions, bool):
            raise refuse("choice", name="positions", value=quote(self.positions), choices="True, False")
        if not isinstance(self.dropout, int | float) or not 0 <= self.dropout < 1:
            raise refuse("dropout", value=quote(self.dropout))
        if self.d_model % self.heads and not getattr(self, "d_head", None):
            raise refuse("divisible", d_model=self.d_model, heads=self.heads)

    @property
    def parameters(self) -> int:
        """Roughly how many weights there are, known before any is allocated."""
        layer = 4 * self.d_model**2 + 2 * self.d_model * self.d_ff
        return self.layers * layer + (self.vocab_size + self.max_tokens) * self.d_model


@dataclass(frozen=True, kw_only=True)
class Distances:
    """How vectors for the distances between tokens take part in the scores."""

    farthest: int
    buckets: int  # rows of their table each way, if far distances share rows
    as_keys: bool
    as_queries: bool
    own_projections: bool  # or they go through the words' own
    norm: bool


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig(Config):
    """What a checkpoint adds. Here `positions` means a learned table of them."""

    ACTIVATIONS: ClassVar = (*Config.ACTIVATIONS, "quick_gelu")

    dropout: float = 0.0
    norm: str = "post"
    eps: float = 1e-12
    d_embedding: int | None = None  # narrower embeddings, projected up to d_model
    segments: int = 0
    positions_after: int | None = None  # positions skip this padding id, and count on from it
    tasks: int = 0  # rows in a table of task vectors, whose first is added to every token
    d_head: int | None = None  # where it is not d_model / heads
    score_scale: float | None = None  # what q · k is divided by, where that is not √d_head
    relative_buckets: int = 0
    relative_distance: int = 128  # from which on the last bucket is used
    distances: Distances | None = None
    rotary_thetas: tuple[float, ...] = ()  # one for each layer
    windows: tuple[int | None, ...] = ()  # tokens each way, for each layer; None sees all
    gated: bool = False
    shared_layer: bool = False
    attention_bias: bool = True
    feed_forward_bias: bool = True
    norm_bias: bool = True
    rms_norm: bool = False  # the mean is not taken away
    embedding_norm: bool = True
    first_norm: bool = True  # whether layer 0's attention has its norm
    final_norm: bool = False  # one more, after the last layer
    causal: bool = False  # unless a run is given another mask
    fixed_length: bool = False  # every text is padded to `max_tokens`, and the padding is read
    end_token: int | None = None  # pooling stops at the first token with this id, as in CLIP's text tower

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("segments", "d_embedding", "positions_after", "tasks", "d_head", "relative_buckets"):
            whole_number(name, getattr(self, name) or 0, 0, SIZES["vocab_size"])
        if not isinstance(self.eps, int | float) or self.eps <= 0:
            raise refuse("option", option="eps", value=quote(self.eps))


@dataclass(frozen=True, kw_only=True)
class PictureConfig(CheckpointConfig):
    """Its vocabulary and its length follow from the rest: a patch's pixels, and the tokens of the grid."""

    norm: str = "pre"
    embedding_norm: bool = False
    final_norm: bool = True
    patch: int  # pixels along a patch's side
    grid: tuple[int, int]  # rows and columns of patches
    leading: tuple[str, ...]  # the learned tokens before the patches
    qkv_bias: bool = True
    stretches_positions: bool = False  # so it takes pictures of another size than it was trained on
    trained_grid: tuple[int, int] | None = None  # the grid that the positions were trained on, if they were stretched

    def __post_init__(self) -> None:
        object.__setattr__(self, "vocab_size", 3 * self.patch**2)
        object.__setattr__(self, "max_tokens", len(self.leading) + self.grid[0] * self.grid[1])
        super().__post_init__()


@dataclass(frozen=True)
class Task:
    """What a model's head predicts."""

    kind: Literal["fill-mask", "tagger", "classifier", "cross-encoder", "regression", "question-answering", "zero-shot"]
    labels: tuple[str, ...] = ()  # none where the choice is among tokens or spans
    independent: bool = False  # each label is a yes or no of its own: sigmoid, not softmax
