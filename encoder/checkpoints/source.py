"""A checkpoint as its makers store it, whether that was in a folder or in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.errors import InputError

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class SentenceStep:
    """One of the modules that sentence-transformers runs after the encoder."""

    kind: str  # the name of its class, such as `Pooling` or `Dense`
    settings: Json
    tensors: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class SentenceRecipe:
    """How a sentence-transformers model makes one vector of a text."""

    steps: Sequence[SentenceStep] = ()
    settings: Json = field(default_factory=dict)  # those of the whole model and of its encoder
    refusal: InputError | None = None  # why it could not be read


@dataclass(frozen=True)
class LowRank:
    """What LoRA adds to one module's weight: `scale * up @ down`."""

    module: str
    down: Tensor  # [rank, input]
    up: Tensor  # [output, rank]
    scale: float
    is_table: bool = False  # a table of embeddings is stored as [input, output]
    lengths: Tensor | None = None  # [output]; DoRA learns each row's length apart from its direction
    bias: Tensor | None = None


@dataclass(frozen=True)
class Adapter:
    changes: Sequence[LowRank]
    whole: Tensors  # those that were trained in full, such as a new head
    task: str | None = None  # the kind of head that it was trained with, if it says; "" for none
    base_class: str = ""


@dataclass(frozen=True)
class Source:
    """The large parts are read only once the config has been judged."""

    name: str
    config: Json
    read_tensors: Callable[[], Tensors]
    read_tokenizer: Callable[[Json], Tokenizer]  # from the config
    read_processor: Callable[[Json], Any]  # likewise, for a picture model
    sentences: SentenceRecipe | None = None
    adapter: Adapter | None = None
    outer_head: str | None = None  # what a user's own module has around the encoder
