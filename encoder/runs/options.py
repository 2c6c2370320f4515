"""A run's options, declared once. Python, the command line, HTTP, share links and copied scripts all read this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from torch import Tensor

from encoder.errors import one_of, quote, refuse
from encoder.runs.interventions import Intervention, Interventions, KnockOut

NO_INTERVENTIONS = Interventions()


def described(kind: Any, about: str) -> dict[str, Any]:
    """`kind` is the option's type where it travels as JSON or as a flag."""
    return {"kind": kind, "about": about}


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """HTTP also takes these by position, so a new one goes last."""

    pair: str | None = field(default=None, metadata=described(str, "a second sentence"))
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


OPTION_NAMES = tuple(each.name for each in fields(Options))


@dataclass(frozen=True, eq=False)
class Settings(Options):
    """What to run: a text and its options."""

    text: str

    @classmethod
    def of(
        cls,
        text: str,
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
        return cls(text, interventions=Interventions([*Interventions(interventions or ()), *heads]), **options)
