"""The parts behind `tokenizer.py` and `vocabulary.py`."""
