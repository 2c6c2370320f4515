"""Tells the libraries' objects by the names of their classes, so that asking imports none of the libraries."""

from torch import nn


def is_a(thing: object, library: str, name: str) -> bool:
    return any(kind.__name__ == name and is_from(kind, library) for kind in type(thing).__mro__)


def is_from(kind: object, library: str) -> bool:
    return str(getattr(kind, "__module__", "")).partition(".")[0] == library


def running_class(module: nn.Module) -> type:
    """The class whose `forward` the module runs."""
    return next(kind for kind in type(module).__mro__ if "forward" in vars(kind))


def is_library_model(module: nn.Module) -> bool:
    """Whether the module is a `transformers` model that runs the library's own `forward`."""
    return is_a(module, "transformers", "PreTrainedModel") and is_from(running_class(module), "transformers")


def library_class(model: nn.Module) -> type:
    """The model's class in `transformers`, of which a user's may be a subclass."""
    return next(kind for kind in type(model).__mro__ if is_from(kind, "transformers"))
