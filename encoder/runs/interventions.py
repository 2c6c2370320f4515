"""Changes to the computation: parts knocked out, attention blocked, and patches hidden."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from encoder.catalogue import say
from encoder.errors import InputError, one_of, quote, refuse, whole_number
from encoder.limits import Limits
from encoder.model.config import Config, PictureConfig

LARGE = 2**20
PARTS = {  # the value that each knock-out replaces
    "head": "attention.mixed",
    "attention": "attention.output",
    "feed_forward": "feed_forward.output",
    "neuron": "feed_forward.activations",
}


def _normalise(item: object, *fields: str) -> None:
    """Checks indices, and makes plain integers of NumPy's."""
    for name in fields:
        if getattr(item, name) is not None:
            object.__setattr__(item, name, whole_number(name, getattr(item, name), 0, LARGE))


@dataclass(frozen=True)
class KnockOut:
    """Replaces a part's output with zero, or with its mean over the sentence."""

    part: str  # "head", "attention", "feed_forward" or "neuron"
    layer: int
    index: int | None = None  # of the head or the neuron
    fill: str = "zero"  # or "mean"

    def __post_init__(self) -> None:
        one_of("part", self.part, PARTS)
        one_of("fill", self.fill, ("zero", "mean"))
        whole_number("layer", self.layer, 0, LARGE)
        if (self.index is None) == (self.part in ("head", "neuron")):
            raise refuse("knock_out_index")
        _normalise(self, "layer", "index")

    @property
    def hook_name(self) -> str:
        return f"layers.{self.layer}.{PARTS[self.part]}"

    def check(self, config: Config, tokens: int) -> None:
        whole_number("layer", self.layer, 0, config.layers - 1)
        if self.index is not None:
            whole_number(self.part, self.index, 0, (config.heads if self.part == "head" else config.d_ff) - 1)

    def apply(self, value: Tensor, real_tokens: int) -> None:
        """In place, on rows of one text. Its first `real_tokens` tokens are those that are not padding."""
        if self.index is None:
            part = value
        elif self.part == "head":
            part = value[:, self.index]
        else:
            part = value[..., self.index, None]
        if self.fill == "zero":
            part.zero_()
        else:
            part.copy_(part[:, :real_tokens].mean(1, keepdim=True))  # [row, 1, width], for every token


@dataclass(frozen=True)
class Block:
    """Blocks (query, key) cells of the mask. A layer or head of None means all of them."""

    cells: tuple[tuple[int, int], ...]
    layer: int | None = None
    head: int | None = None

    def __post_init__(self) -> None:
        try:
            cells = {(whole_number("query", q, 0, LARGE), whole_number("key", k, 0, LARGE)) for q, k in self.cells}
        except (TypeError, ValueError):
            raise refuse("cells", value=quote(self.cells)) from None
        object.__setattr__(self, "cells", tuple(sorted(cells)))
        _normalise(self, "layer", "head")

    def check(self, config: Config, tokens: int) -> None:
        _check_place(self, config, max(map(max, self.cells), default=0), tokens)

    def paint(self, allowed: Tensor) -> None:
        queries, keys = torch.tensor(self.cells, dtype=torch.long).reshape(-1, 2).T
        allowed[..., queries, keys] = False


@dataclass(frozen=True)
class BlockToken:
    """No token may attend to this one."""

    token: int
    layer: int | None = None
    head: int | None = None

    def __post_init__(self) -> None:
        whole_number("token", self.token, 0, LARGE)
        _normalise(self, "token", "layer", "head")

    def check(self, config: Config, tokens: int) -> None:
        _check_place(self, config, self.token, tokens)

    def paint(self, allowed: Tensor) -> None:
        allowed[..., self.token] = False


@dataclass(frozen=True)
class Hide:
    """Paints over a picture's patches before the model sees it: in grey, or with those of the run's second picture."""

    tokens: tuple[int, ...]
    fill: str = "grey"  # or "pair"
    layer: ClassVar[None] = None  # it acts on all

    def __post_init__(self) -> None:
        one_of("fill", self.fill, ("grey", "pair"))
        if not isinstance(self.tokens, Iterable) or isinstance(self.tokens, str):
            raise refuse("intervention", value=quote(self.tokens))
        given = self.tokens.tolist() if isinstance(self.tokens, Tensor) else self.tokens
        object.__setattr__(self, "tokens", tuple(sorted({whole_number("token", each, 0, LARGE) for each in given})))

    def check(self, config: Config, tokens: int) -> None:
        if not isinstance(config, PictureConfig):
            raise refuse("only_for_pictures", name="Hide")
        for token in self.tokens:
            whole_number("token", token, len(config.leading), config.max_tokens - 1)


def _check_place(block: Block | BlockToken, config: Config, last_token: int, tokens: int) -> None:
    whole_number("layer", block.layer or 0, 0, config.layers - 1)
    whole_number("head", block.head or 0, 0, config.heads - 1)
    whole_number("token", last_token, 0, tokens - 1)


Intervention = KnockOut | Block | BlockToken | Hide
KINDS: dict[str, type[Intervention]] = {"knock_out": KnockOut, "block": Block, "block_token": BlockToken, "hide": Hide}


class Interventions(tuple[Intervention, ...]):
    """The one value that Python, the command line, HTTP and share links all carry.

    It is built from interventions, or from their JSON form: `[{"kind": "block_token", "token": 3}]`.
    """

    def __new__(cls, items: Iterable[Intervention | dict[str, Any]] = ()) -> "Interventions":
        if not isinstance(items, Iterable) or isinstance(items, str | dict):
            raise refuse("intervention", value=quote(items))
        return super().__new__(cls, dict.fromkeys(map(_parse, items)))

    @property
    def knock_outs(self) -> tuple[KnockOut, ...]:
        """These need no token positions, so they apply to any text."""
        return tuple(item for item in self if isinstance(item, KnockOut))

    @property
    def blocks(self) -> tuple[Block | BlockToken, ...]:
        """Those that change the mask."""
        return tuple(item for item in self if isinstance(item, Block | BlockToken))

    def check_count(self, limits: Limits) -> None:
        cells = sum(len(item.cells) for item in self if isinstance(item, Block))
        if len(self) > limits.interventions or cells > limits.painted_cells:
            raise refuse("too_many_interventions", limit=limits.interventions, cells=limits.painted_cells)

    def to_json(self) -> list[dict[str, Any]]:
        names = {kind: name for name, kind in KINDS.items()}
        return [{"kind": names[type(item)], **asdict(item)} for item in self]

    def fit(self, config: Config, tokens: int = LARGE) -> tuple["Interventions", "Interventions"]:
        """Those that apply to this model and length, and those that do not. Painted cells go one by one."""
        kept: list[Intervention] = []
        dropped: list[Intervention] = []
        for item in self:
            if isinstance(item, Block) and (outside := tuple(cell for cell in item.cells if max(cell) >= tokens)):
                dropped.append(replace(item, cells=outside))
                item = replace(item, cells=tuple(cell for cell in item.cells if max(cell) < tokens))
                if not item.cells:
                    continue
            try:
                item.check(config, tokens)
                kept.append(item)
            except InputError:
                dropped.append(item)
        return Interventions(kept), Interventions(dropped)


def _parse(item: Any) -> Intervention:
    if isinstance(item, Intervention):
        return item
    try:
        fields = {**item}
        return KINDS[fields.pop("kind")](**fields)
    except (TypeError, KeyError):
        raise refuse("intervention", value=quote(item)) from None


def describe(item: Intervention, tokens: Sequence[str] = (), *, language: str = "en") -> str:
    """An intervention in a few words."""
    if isinstance(item, KnockOut):
        part = say(f"knocked.{item.part}", language, layer=item.layer, index=item.index)
        return say(f"knocked.{item.fill}", language, part=part)
    if isinstance(item, Hide):
        return say(f"hidden.{item.fill}", language, count=len(item.tokens))
    scope = "all" if item.layer is None and item.head is None else "layer" if item.head is None else "head"
    where = say(f"where.{scope}", language, layer="*" if item.layer is None else item.layer, head=item.head)
    if isinstance(item, Block):
        return say("blocked.cells", language, count=len(item.cells), where=where)
    token = f"{item.token} “{tokens[item.token]}”" if item.token < len(tokens) else item.token
    return say("blocked.token", language, token=token, where=where)
