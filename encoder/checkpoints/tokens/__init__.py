"""The parts behind `tokenizer.py`."""
