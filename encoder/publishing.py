"""Public names that a study adds to `encoder.analysis` and `encoder.views`.

Those packages import nothing from `studies/`. So a study publishes its chart or its class here, and the package
adopts what has been published for it, whichever of the two is imported first.
"""

from collections import defaultdict
from typing import Any, TypeVar

Value = TypeVar("Value")
_published: dict[str, dict[str, Any]] = defaultdict(dict)
_packages: dict[str, dict[str, Any]] = {}


def publish(package: str, name: str, value: Any) -> None:
    """Makes `value` the public `name` of the package, such as `"encoder.views"`."""
    _published[package][name] = value
    if namespace := _packages.get(package):
        adopt_published(namespace)


def adopt_published(namespace: dict[str, Any]) -> None:
    """A package calls this with its `globals()`, once it has its `__all__`."""
    _packages[namespace["__name__"]] = namespace
    published = _published[namespace["__name__"]]
    namespace |= published
    namespace["__all__"] = sorted({*namespace["__all__"], *published})


def in_analysis(kind: type[Value]) -> type[Value]:
    """A decorator that publishes a class in `encoder.analysis`."""
    publish("encoder.analysis", kind.__name__, kind)
    return kind
