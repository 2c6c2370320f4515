"""Which tokens an answer comes from."""
