"""What a student's own encoder needs beside its network: a tokenizer that pads as it does, and a head's task."""

from dataclasses import replace
from itertools import islice
from typing import Any

import tokenizers

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.tokenizer import ROLES, Tokenizer
from encoder.checkpoints.tokens.called import CalledTokenizer
from encoder.checkpoints.vocabulary import length_limit
from encoder.errors import one_of, refuse
from encoder.model.config import Task
from encoder.model.own import OwnConfig

POOLINGS = ("first", "mean", "last", "max")  # of the heads that are opened
POOLED_TASKS = ("classifier", "regression")
SAMPLE_TOKENS = 6
MOST_LABELS = 1_000


def suited(tokenizer: Tokenizer, config: OwnConfig) -> Tokenizer:
    """The tokenizer, changed so that its padding is the module's, and with a sample of its words."""
    if config.padding_id is not None:
        tokenizer.pad_id = config.padding_id
        tokenizer.roles[config.padding_id] = "special"
    elif not config.takes_mask:
        tokenizer.roles.pop(tokenizer.pad_id, None)
    ordinary = (id_ for id_ in range(config.vocab_size) if id_ not in tokenizer.roles and id_ not in tokenizer.added)
    words = (word for word in map(tokenizer.backend.id_to_token, ordinary) if word and not word.startswith("[unused"))
    masks = [tokenizer.mask_token] if tokenizer.mask_token else []
    tokenizer.sample = " ".join([*islice(words, min(SAMPLE_TOKENS, config.max_tokens) - len(masks)), *masks])
    return tokenizer


def with_head(checkpoint: Checkpoint, outputs: int, pooling: str | None) -> Checkpoint | None:
    """The checkpoint with the task of a head that reads the pooled tokens, or else each token. None if it has none."""
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    names_tokens = pooling is None and outputs == config.vocab_size
    if names_tokens and tokenizer.mask_token:
        return replace(checkpoint, task=Task("fill-mask"))
    if outputs > MOST_LABELS or (outputs == config.d_model and not names_tokens):  # the latter gives vectors
        return None
    labels = tuple(tokenizer.name(index) if names_tokens else str(index) for index in range(outputs))
    if pooling is None:
        return replace(checkpoint, task=Task("tagger", labels, independent=outputs == 1))
    task = Task("classifier" if outputs > 1 else "regression", labels)
    return replace(checkpoint, task=task, pooling=pooling, head_pooling=pooling)


def notes_to_save(checkpoint: Checkpoint) -> Json:
    """What a saved model's header must hold for such an encoder, beside its config and its task."""
    tokenizer = checkpoint.tokenizer
    if isinstance(tokenizer, CalledTokenizer):
        raise refuse("save_tokenizer", model=checkpoint.name)
    keys = {role: key for key, role in ROLES.items()}
    named = {
        "pad_token" if id_ == tokenizer.pad_id else keys.get(role, str(id_)): tokenizer.backend.id_to_token(id_)
        for id_, role in tokenizer.roles.items()
    }
    return {
        "named_tokens": {key: name for key, name in named.items() if name is not None},
        "max_length": tokenizer.max_length,
        "truncation_side": tokenizer.truncation_side,
        "pooling": checkpoint.pooling,
        "unused_head": checkpoint.unused_head,
    }


def saved_tokenizer(content: bytes, notes: Json, config: OwnConfig) -> Tokenizer:
    tokenizer = Tokenizer(
        tokenizers.Tokenizer.from_buffer(content),
        notes["named_tokens"],
        max_length=length_limit(notes["max_length"]),
        truncation_side=one_of("truncation_side", notes["truncation_side"], ("left", "right")),
    )
    return suited(tokenizer, config)


def saved_fields(notes: Json) -> dict[str, Any]:
    """The fields of a `Checkpoint` that the notes hold."""
    pooling = notes["pooling"] and one_of("pooling", notes["pooling"], POOLINGS)
    unused_head = notes["unused_head"] and str(notes["unused_head"])
    return {"pooling": pooling, "head_pooling": pooling or "first", "unused_head": unused_head}
