"""A run's options, declared once. Python, the command line, HTTP, share links and copied scripts all read this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from os import PathLike
from typing import Any

from numpy import ndarray
from PIL.Image import Image
from torch import Tensor

from encoder.errors import one_of, quote, refuse
from encoder.inputs.picture import Picture
from encoder.runs.interventions import Intervention, Interventions, KnockOut

NO_INTERVENTIONS = Interventions()
AnyPicture = PathLike[str] | Image | Picture
TextOrIds = str | Sequence[int] | ndarray | Tensor | AnyPicture


def described(kind: Any, about: str) -> dict[str, Any]:
    """`kind` is the option's type where it travels as JSON or as a flag."""
    return {"kind": kind, "about": about}


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """`kind` and `about` describe each to the command line and to HTTP."""

    pair: Any = field(default=None, metadata=described(str, "a second sentence, or picture"))
    mask: str | Tensor = field(
        default="full", metadata=described(str | list, "full, causal, self, window:N, segments or blocked")
    )
    layers: int | None = field(default=None, metadata=described(int, "stop after this many layers"))
    interventions: Interventions = field(
        default=NO_INTERVENTIONS, metadata=described(list, 'such as [{"kind": "block_token", "token": 3}]')
    )
    pad_to: int | None = field(default=None, metadata=described(int, "append padding, up to this many tokens"))
    mask_padding: bool = field(default=True, metadata=described(bool, "keep attention and pooling off the padding"))
    dropout_seed: int | None = field(default=None, metadata=described(int, "switch dropout on, with this seed"))
    truncate: bool = field(default=False, metadata=described(bool, "cut a text that is too long for the model"))
    prompt: str | None = field(
        default=None, metadata=described(str, "the name of one of the model's prompts, or a prefix for the text")
    )
    prompts: tuple[str, ...] = field(default=(), metadata=described(list, "texts to compare a picture with"))


OPTION_NAMES = tuple(each.name for each in fields(Options))


@dataclass(frozen=True, eq=False)
class Settings(Options):
    """What to run: a text, its token ids or a picture, and the options."""

    text: Any

    def __post_init__(self) -> None:
        is_list = isinstance(self.prompts, Iterable) and not isinstance(self.prompts, str)
        prompts = list(self.prompts) if is_list else [self.prompts]
        if not all(isinstance(each, str) for each in prompts):
            raise refuse("not_list", value=quote(self.prompts))
        object.__setattr__(self, "prompts", tuple(dict.fromkeys(prompts)))
        if isinstance(self.text, list | tuple | range | ndarray | Tensor):
            object.__setattr__(self, "text", token_ids(self.text))

    @classmethod
    def of(
        cls,
        text: TextOrIds,
        knock_out: Iterable[tuple[int, int]] | None = (),
        interventions: Iterable[Intervention | dict[str, Any]] | None = (),
        **options: Any,
    ) -> "Settings":
        """From the keywords of `Model.run`, where `knock_out` is short for zeroed heads."""
        for name in options:
            one_of("option", name, (*OPTION_NAMES, "knock_out"))
        options = {name: value for name, value in options.items() if value is not None}  # None is the default
        try:
            pairs = [(layer, head) for layer, head in knock_out or ()]
        except (TypeError, ValueError, RuntimeError):  # an array or a tensor is neither true nor false
            raise refuse("knock_out", value=quote(knock_out)) from None
        heads = [KnockOut("head", layer, head) for layer, head in pairs]
        given: Any = text  # `__post_init__` makes a tuple of any ids
        return cls(given, interventions=Interventions([*Interventions(interventions or ()), *heads]), **options)


def token_ids(given: object) -> tuple[int, ...]:
    """From one row of whole numbers, or from a batch that holds one row."""

    def plain(value: object) -> Any:
        return value.tolist() if isinstance(value, ndarray | Tensor) else value

    row = plain(given)
    if isinstance(row, Sequence) and len(row) == 1 and isinstance(plain(row[0]), list | tuple):
        row = plain(row[0])
    ids: list[Any] = [plain(each) for each in row] if isinstance(row, Sequence) else [None]
    if not all(isinstance(each, Integral) and not isinstance(each, bool) for each in ids):
        raise refuse("token_ids", value=quote(given))
    return tuple(map(int, ids))
