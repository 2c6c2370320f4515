"""From a checkpoint to a network and its tokenizer.

`transformers`, sentence-transformers and PEFT read the files, and we convert the object that they make. Those libraries
are imported only then, and they are never allowed to run code that came with a model.
"""
