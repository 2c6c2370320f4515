"""Questions about a whole dataset, one in each folder. A reader who is learning the encoder can skip them all.

A study declares its settings, its steps and its result's blocks. Its method on `Model`, its command, its controls on
the page, its report, its exports, its part of a link and its copied script follow from that declaration. Every module
here is imported, so a new study needs no line anywhere else. docs/architecture.md says how to write one.
"""

from importlib import import_module
from pkgutil import iter_modules


def import_every_study() -> None:
    for module in iter_modules(__path__, f"{__name__}."):
        import_module(module.name)


import_every_study()
