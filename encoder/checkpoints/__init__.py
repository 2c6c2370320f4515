"""From files to a network and its tokenizer. Nothing here unpickles, or runs code that came with a model."""
