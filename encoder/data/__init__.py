"""The files that users bring, and the tables that they take away."""

from encoder.data.readers import FILE_ENDINGS, read_text

__all__ = ["FILE_ENDINGS", "read_text"]
