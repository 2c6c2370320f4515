"""A request carries everything, so the server needs to remember nothing about a visitor to answer it."""

from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError

from encoder.errors import InputError, quote, refuse
from encoder.model.config import MAX_SEED, Config
from encoder.runs.interventions import Interventions

Index = Annotated[int, Field(ge=0, le=2**20)]
Name = Annotated[str, Field(max_length=300)]
Tab = Literal["attention", "inside", "activations", "explain", "experiment", "corpus", "train"]
Self = TypeVar("Self", bound="Frozen")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls: type[Self], data: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
                raise cause from None
            name = quote(".".join(map(str, first["loc"])))
            raise refuse("setting", name=name, value=quote(first["input"]), cause=first["msg"]) from None

    def change(self: Self, changes: dict[str, Any]) -> Self:
        """A checked copy. A name such as `request.text` reaches into a part."""
        fields = dict(self)
        for path, value in changes.items():
            name, _, rest = path.partition(".")
            part = fields.get(name)
            fields[name if isinstance(part, Frozen) else path] = (
                part.change({rest: value}) if rest and isinstance(part, Frozen) else value
            )
        return self.parse(fields)


class Architecture(Frozen):
    """What the sidebar changes in the tutorial's encoder. None leaves a setting as it is."""

    layers: Annotated[int, Field(ge=1, le=12)] | None = None
    heads: Annotated[int, Field(ge=1, le=16)] | None = None
    d_model: Annotated[int, Field(ge=2, le=512)] | None = None
    d_ff: Annotated[int, Field(ge=1, le=2048)] | None = None
    norm: Literal["pre", "post"] | None = None
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None
    positions: bool | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None

    def over(self, base: Config) -> Config:
        return replace(base, **self.model_dump(exclude_none=True))


class Request(Frozen):
    model: Name
    text: str = ""
    pair: str = ""
    mask: Name = "full"
    layers: Index | None = None
    pad_to: Index | None = None
    mask_padding: bool = True
    interventions: Annotated[Interventions, PlainValidator(Interventions), PlainSerializer(Interventions.to_json)] = (
        Interventions()
    )
    architecture: Architecture = Architecture()
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] = 0

    @property
    def model_key(self) -> str | tuple[Config, int]:
        """Equal for requests that run the same weights."""
        return (self.architecture.over(Config()), self.seed) if self.model == "tutorial" else self.model

    def options(self) -> dict[str, Any]:
        """The keywords for `Model.run`. Choosing a dropout rate for the tutorial's encoder switches dropout on."""
        return {
            "pair": self.pair if self.pair.strip() else None,
            **{name: getattr(self, name) for name in ("mask", "layers", "pad_to", "mask_padding", "interventions")},
            "dropout_seed": self.seed if self.model == "tutorial" and self.architecture.dropout else None,
        }


class View(Frozen):
    """What is looked at, which does not change the run."""

    tab: Tab = "attention"
    layer: Index = 0
    head: Index = 0
    token: Index | None = None
    key: Index | None = None
    neuron: Index | None = None
    mean: bool = False
    words: bool = False
    hide_special: bool = False
    weighted: bool = False
    stage: Name = "attention.weights"
    depth: Index | None = None
    target: Name = ""
    experiment: Literal["paint", "knock_out", "sweep", "patch", "compare"] = "paint"
    scope: Literal["all", "layer", "head"] = "all"
    brush: Literal["cells", "token"] = "cells"
    fill: Literal["zero", "mean"] = "zero"
    source: str = ""
    statistic: Name = "entropy"
    task: Literal["reverse", "sort", "copy", "words"] = "reverse"
    steps: Index | None = None
    lesson: Name = ""


class Shared(Frozen):
    """All that a share link holds. Its fields are a stored format: add to them, and never change one."""

    request: Request
    view: View = View()
    pinned: Request | None = None
