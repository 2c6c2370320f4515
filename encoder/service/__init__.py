"""What lets one process serve many visitors: checked requests, bounded caches, and fair turns at the processor."""
