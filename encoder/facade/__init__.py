"""`load`, `build` and `Model`: the front door of the Python API."""

from encoder.facade.model import Model
from encoder.facade.opening import build, check_save, is_cached, load

__all__ = ["Model", "build", "check_save", "is_cached", "load"]
