"""Ways to get the same numbers sooner. A student of the encoder can skip all of this folder."""
