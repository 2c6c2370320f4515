"""Every value in the encoder has a name, and a named value can be read or replaced."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from fnmatch import filter as matching
from typing import TypeVar

from torch import Tensor

from encoder.errors import quote, refuse

Listener = Callable[[str, Tensor], Tensor | None]
Hook = Callable[[Tensor], Tensor | None]
Value = TypeVar("Value")

# Context variables, not attributes of modules: one model serves many threads at once.
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())
_prefix: ContextVar[str] = ContextVar("prefix", default="")


def hook(name: str, tensor: Tensor) -> Tensor:
    """Offer a value to the listeners. Returns it, or what they put in its place."""
    for listener in _listeners.get():
        replacement = listener(_prefix.get() + name, tensor)
        if replacement is not None:
            tensor = replacement
    return tensor


def scope(name: str) -> AbstractContextManager[None]:
    """Inside `scope("layers.2")`, the value hooked as `output` is named `layers.2.output`."""
    return setting(_prefix, f"{_prefix.get()}{name}.")


def listen(*listeners: Listener) -> AbstractContextManager[None]:
    """Call each `listener(name, tensor)`, in order, on every value computed inside the block."""
    return setting(_listeners, (*_listeners.get(), *listeners))


def on(name: str, function: Hook) -> Listener:
    """A listener for one name."""
    return lambda heard, tensor: function(tensor) if heard == name else None


@contextmanager
def setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def expand(patterns: str | Iterable[str], known: Collection[str]) -> list[str]:
    """The known names that match the patterns, in which `*` stands for anything."""
    names: list[str] = []
    for pattern in [patterns] if isinstance(patterns, str) else map(str, patterns):
        found = matching(known, pattern)
        if not found:
            nearest = get_close_matches(pattern[:100], known, n=1, cutoff=0)[0]
            raise refuse("hook", name=quote(pattern), nearest=nearest)
        names += found
    return list(dict.fromkeys(names))
