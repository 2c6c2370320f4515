"""`load`, `build` and `Model`: the front door of the Python API."""

from encoder.facade.datasets import Circuit, Pruning
from encoder.facade.model import Model
from encoder.facade.opening import build, check_save, is_cached, load
from encoder.facade.studies import STUDIES, Study, TableShape

__all__ = ["STUDIES", "Circuit", "Model", "Pruning", "Study", "TableShape", "build", "check_save", "is_cached", "load"]
