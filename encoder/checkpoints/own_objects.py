"""What `load` is given for a student's own encoder: the module, and whatever stands for its tokenizer."""

import os
from collections.abc import Mapping
from typing import Any

from torch import nn

from encoder.checkpoints.classes import is_a, is_from
from encoder.checkpoints.folders import Access, named_tokenizer
from encoder.checkpoints.objects import WRAPPERS, outermost_models
from encoder.checkpoints.own import suited
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.vocabulary import tokenizer_from_object
from encoder.checkpoints.word_lists import tokenizer_of_ids, tokenizer_of_words
from encoder.model.own import OwnConfig


def own_module(source: object) -> nn.Module | None:
    """The source without torch's wrappers, if it is a module that the user wrote, and holds no library's model."""
    if not isinstance(source, nn.Module) or outermost_models(source) or is_from(type(source), "sentence_transformers"):
        return None
    return own_module(next(source.children())) if any(is_a(source, "torch", name) for name in WRAPPERS) else source


def own_tokenizer(given: Any, config: OwnConfig, access: Access) -> Tokenizer:
    if given is None:
        tokenizer = tokenizer_of_ids(config.vocab_size)
    elif isinstance(given, list | tuple | Mapping):
        tokenizer = tokenizer_of_words(given, config.vocab_size)
    elif isinstance(given, str | os.PathLike):
        tokenizer = named_tokenizer(given, access, {})
    else:
        tokenizer = tokenizer_from_object(given)
    return suited(tokenizer, config)
