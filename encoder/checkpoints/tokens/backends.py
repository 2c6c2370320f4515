"""Makes a `tokenizers` pipeline from a folder's vocabulary file."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import processors

from encoder.checkpoints.tokens import added, classes
from encoder.checkpoints.tokens.classes import Settings, TokenizerClass, Vocabulary
from encoder.checkpoints.tokens.sentencepiece_file import read_sentencepiece


def from_json(path: Path) -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))


def model_in(stored: Mapping[str, Any]) -> str:
    """The kind of model in a `tokenizer.json`. Older files do not name it."""
    model = stored["model"]
    guess = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
    return model.get("type", guess)


def as_written(path: Path, stored: Mapping[str, Any], settings: Settings) -> tokenizers.Tokenizer:
    """`tokenizer.json` itself, with any tokens that the other files add."""
    backend = from_json(path)
    present = {token.content for token in backend.get_added_tokens_decoder().values()}
    numbered = added.numbered_tokens(path.parent, settings, stored.get("added_tokens", ()))
    backend.add_tokens(added.tokens_to_add(numbered, settings, present))
    return backend


def rebuilt(path: Path, stored: Mapping[str, Any], kind: TokenizerClass, given: Settings) -> tokenizers.Tokenizer:
    """The file's vocabulary, inside the steps of this class."""
    settings = {**kind.defaults, **given}
    if path.suffix == ".model":
        file = read_sentencepiece(path.read_bytes())
        scores = kind.reorder(file.scores, settings) if kind.reorder else file.scores
        vocabulary = Vocabulary(scores, character_map=file.character_map)
        settings |= {added.ADDITIONAL: file.control_tokens, "unk_id": file.unknown_id}
    else:
        vocabulary = vocabulary_in(stored) if stored else read_vocabulary(path)
    if kind is classes.T5:
        listed = settings.get(added.ADDITIONAL) or []
        if not any("<extra_id_" in added.content(token) for token in listed):
            settings[added.ADDITIONAL] = [*listed, *classes.t5_sentinels(settings)]
    if kind is classes.ROBERTA and not stored and not given:
        # Nothing describes the mask, so it takes the space before it, as in the published RoBERTa.
        settings["mask_token"] = {"content": "<mask>", "lstrip": True}
    backend = kind.build(vocabulary, settings)
    numbered = added.numbered_tokens(path.parent, given, stored.get("added_tokens", ()))
    backend.add_tokens(added.tokens_to_add(numbered, settings, present=set()))
    backend.post_processor = wrapping(backend, kind, settings)
    if kind is classes.ALBERT and stored.get("post_processor"):  # the one class that keeps the file's
        backend.post_processor = from_json(path).post_processor
    return backend


def vocabulary_in(stored: Mapping[str, Any]) -> Vocabulary:
    entries = stored["model"]["vocab"]
    merges = [
        tuple(merge.split(" ") if isinstance(merge, str) else merge) for merge in stored["model"].get("merges", ())
    ]
    normalizer = stored.get("normalizer") or {}
    maps = [step.get("precompiled_charsmap") for step in normalizer.get("normalizers", [normalizer])]
    return Vocabulary(
        [tuple(entry) for entry in entries] if isinstance(entries, list) else entries,
        merges,
        next((base64.b64decode(each) for each in maps if each), None),
    )


def read_vocabulary(path: Path) -> Vocabulary:
    """From `vocab.txt`, or from `vocab.json` and its `merges.txt`."""
    if path.name == "vocab.txt":
        return Vocabulary({line.rstrip(): id_ for id_, line in enumerate(lines_in(path))})
    lines = [line for line in lines_in(path.with_name("merges.txt")) if line and not line.startswith("#version")]
    return Vocabulary(json.loads(path.read_bytes()), [tuple(line.split(" ")) for line in lines])


def lines_in(path: Path) -> list[str]:
    # Not `splitlines`, which also breaks at characters that some vocabularies hold as tokens.
    return path.read_bytes().decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")


def wrapping(backend: tokenizers.Tokenizer, kind: TokenizerClass, settings: Settings) -> processors.PostProcessor:
    """The step that puts tokens such as `[CLS]` and `[SEP]` around the sentences."""
    ids = {token.content: id_ for id_, token in backend.get_added_tokens_decoder().items()}
    tokens = {key: (name, ids[name]) for key, name in added.named_tokens(settings).items()}
    if kind is classes.ROBERTA:  # this one also takes the space out of each token's span
        prefix_space = bool(settings.get("add_prefix_space"))
        return processors.RobertaProcessing(tokens["sep_token"], tokens["cls_token"], add_prefix_space=prefix_space)
    pair = kind.pair.split()
    return processors.TemplateProcessing(
        single=pair[: pair.index("$A") + 2],
        pair=pair,
        special_tokens=[{"id": key, "ids": [id_], "tokens": [name]} for key, (name, id_) in tokens.items()],
    )
