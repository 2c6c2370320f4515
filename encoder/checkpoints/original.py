"""A checkpoint as its own library holds it. Our encoder is converted from this, and proved against it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from encoder.checkpoints.families.family import Json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.errors import InputError


@dataclass(frozen=True)
class Loaded:
    """A `transformers` model on the CPU, in full precision. Nobody else holds it, so its tensors may be taken."""

    model: Any
    config: Json  # as `config.json` spells it
    made_up: Mapping[str, InputError] = field(default_factory=dict)  # the weights that no file gave, and why not
    left_over: Collection[str] = ()  # the weights in the file for which the model's class has no place
    peft_model: Any = None  # PEFT's wrapper around the model, if it has one


@dataclass(frozen=True)
class Original:
    """The library's model, with what reads its input and what follows its output."""

    name: str
    loaded: Loaded
    read_tokenizer: Callable[[Json], Tokenizer]  # It is given the model's config.
    read_processor: Callable[[Json], Any]  # The same, for a picture model.
    sentence_model: Any = None  # the `SentenceTransformer` or `CrossEncoder`, if the checkpoint is one
    has_other_tokenizer: bool = False  # whether the user named a tokenizer in place of the sentence model's
    no_embedding: InputError | None = None  # why the checkpoint's own sentence embedding cannot be given
    outer_head: str | None = None  # the name of a part that is known to follow the encoder, and was not loaded
    hooked_module: str | None = None  # the name of a module on which the user has registered a hook
