"""Trains the tutorial's encoder, keeping snapshots of its attention as it forms."""
