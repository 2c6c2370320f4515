"""The files that users bring, and the tables that they take away."""

from encoder.catalogue import ASSETS
from encoder.data.collections import is_collection, preview_collection
from encoder.data.examples import Preview, preview
from encoder.data.label_sets import has_every_label
from encoder.data.lines import read_text
from encoder.data.opening import FILE_ENDINGS
from encoder.data.packed import sheets

SAMPLES = ASSETS / "samples"  # the folder of the tables that the page offers

__all__ = [
    "FILE_ENDINGS",
    "SAMPLES",
    "Preview",
    "has_every_label",
    "is_collection",
    "preview",
    "preview_collection",
    "read_text",
    "sheets",
]
