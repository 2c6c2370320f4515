"""The files that users bring, read as examples."""
