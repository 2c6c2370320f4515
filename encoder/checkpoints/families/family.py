"""What a family's file must say: how to read its config, and what it calls each weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from encoder.errors import quote, refuse
from encoder.model.config import CheckpointConfig

Json = Mapping[str, Any]
ACTIVATION_NAMES = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
    "silu": "silu",
    "swish": "silu",
}
LIBRARY_CLASSES = {
    "fill-mask": "AutoModelForMaskedLM",
    "classifier": "AutoModelForSequenceClassification",
    "tagger": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "zero-shot": "AutoModel",
}


@dataclass(frozen=True)
class Slice:
    """One of several equal blocks of rows in a fused weight."""

    module: str
    index: int
    of: int


@dataclass(frozen=True)
class HeadKeys:
    """Where a task head's parts are stored."""

    kind: Literal["fill-mask", "classifier", "tagger", "question-answering", "zero-shot"]
    output: str
    dense: str | None = None
    activation: str | None = None
    norm: str | None = None
    output_bias: str | None = None  # where it is not beside the output's weight
    first_dense: str | None = None  # one more dense layer and activation, before `dense`
    pooling: str = "first"
    pools_logits: bool = False  # whether the head reads every token, and the pooling comes after it
    unbiased: tuple[str, ...] = ()  # the parts that have no bias
    labels: tuple[str, ...] = ()  # where they are not the config's
    second_output: str | None = None  # DeiT averages two classifiers, each on its own token
    loaded_by: str | None = None  # the class in `transformers` that has this head, where it is not the usual one

    @property
    def library_class(self) -> str:
        return self.loaded_by or LIBRARY_CLASSES[self.kind]


QUESTION_ANSWERING = HeadKeys("question-answering", output="qa_outputs")


@dataclass(frozen=True)
class Family:
    prefix: str  # which the body's keys may start with
    read_config: Callable[[Json], CheckpointConfig]
    body: Mapping[str, str]  # our module: theirs
    layer: str  # their name for layer {n}
    in_layer: Mapping[str, str | Slice]  # our module in a layer: theirs
    heads: Callable[[Json], Sequence[HeadKeys]]
    respelt: Mapping[str, str] = field(default_factory=dict)  # another spelling within a key: the one used above
    spare: tuple[str, ...] = ()  # modules that a file may hold without using them
    has_decoder: bool = False  # which is left out
    bare_class: str = "AutoModel"  # the class in `transformers` that has no head
    norms_last_state: bool = True  # whether the library's `last_hidden_state` has been through any final norm
    may_be_causal: bool = False  # whether it was made as a decoder, which we open without its head for generating
    had_own_code: bool = False  # whether its configs name code in `auto_map`, which the library has since taken in
    stores_gain_less_one: bool = False  # whether a norm multiplies by 1 + its stored weight

    def spelling(self, key: str) -> str:
        """The name by which one of the library's weights is known above."""
        key = key.removeprefix(self.prefix)
        for theirs, usual in self.respelt.items():
            key = key.replace(theirs, usual)
        return key

    def library_encoder(self, model: Any) -> Any:
        """The module of the library's model that runs from the input to the last layer."""
        body = getattr(model, "vision_model", model.base_model)
        return body.encoder if self.has_decoder else body

    @property
    def body_parts(self) -> tuple[str, ...]:
        """What the keys of the encoder itself start with."""
        return tuple({f"{name.split('.')[0]}." for name in (*self.body.values(), self.layer)})


def activation(config: Json, option: str) -> str:
    name = config[option]
    if name not in ACTIVATION_NAMES:
        raise refuse("option", option=option, value=quote(name))
    return ACTIVATION_NAMES[name]


def require(config: Json, **implemented: object) -> None:
    """An option that changes the arithmetic is refused, never ignored."""
    for option, value in implemented.items():
        if config.get(option, value) not in (value, None):
            raise refuse("option", option=option, value=quote(config[option]))


def sizes(config: Json) -> dict[str, Any]:
    """The sizes that most families spell as BERT does."""
    return {
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "d_model": config["hidden_size"],
        "d_ff": config["intermediate_size"],
        "vocab_size": config["vocab_size"],
        "max_tokens": config["max_position_embeddings"],
    }


def windows(config: Json, reach: int | None) -> tuple[int | None, ...]:
    """For each layer, how many tokens it sees each way: `reach` in a local layer, and None in one that sees all."""
    return tuple(reach if kind == "sliding_attention" else None for kind in config["layer_types"])
