"""The files that users bring, and the tables that they take away."""

from encoder.data.examples import Preview, preview
from encoder.data.lines import read_text
from encoder.data.opening import FILE_ENDINGS
from encoder.data.packed import sheets

__all__ = ["FILE_ENDINGS", "Preview", "preview", "read_text", "sheets"]
