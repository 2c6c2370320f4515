"""Builds a tokenizer from whichever files a checkpoint ships, or trains a small one."""

from collections.abc import Iterable
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from encoder.checkpoints.files import VOCABULARIES, read_json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.errors import refuse

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def read_tokenizer(folder: Path) -> Tokenizer:
    file = next((name for name in VOCABULARIES if (folder / name).exists()), None)
    if file is None:
        raise refuse("no_tokenizer")
    settings = read_json(folder / "tokenizer_config.json") if (folder / "tokenizer_config.json").exists() else {}
    try:
        backend = from_json(folder / file) if file == "tokenizer.json" else from_vocabulary(folder / file, settings)
    except Exception as error:  # the library raises nothing narrower
        raise refuse("file_damaged", file=file, cause=error) from error
    if isinstance(backend.normalizer, normalizers.BertNormalizer) and "do_lower_case" in settings:
        backend.normalizer.lowercase = bool(settings["do_lower_case"])
    return Tokenizer(backend)


def from_json(path: Path) -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))


def from_vocabulary(path: Path, settings: dict) -> tokenizers.Tokenizer:
    if path.name == "vocab.txt":
        pieces = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
        backend = tokenizers.Tokenizer(models.WordPiece({piece: id_ for id_, piece in enumerate(pieces)}))
        backend.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
        )
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        backend = tokenizers.Tokenizer(models.BPE.from_file(str(path), str(path.with_name("merges.txt"))))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=settings.get("add_prefix_space", False))
        backend.decoder = decoders.ByteLevel()
    if path.name == "vocab.json" or "MPNet" in settings.get("tokenizer_class", ""):
        backend.add_special_tokens(
            [name for name in (*ROBERTA_TOKENS, "[UNK]") if backend.token_to_id(name) is not None]
        )
        end, start = ((name, backend.get_vocab()[name]) for name in ("</s>", "<s>"))
        backend.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=False)
    else:
        wrap_like_bert(backend)
    if (extra := path.with_name("added_tokens.json")).exists():
        added = read_json(extra)
        backend.add_tokens([name for name in sorted(added, key=added.get) if backend.token_to_id(name) is None])
    return backend


def wrap_like_bert(backend: tokenizers.Tokenizer) -> None:
    """`[CLS] first [SEP] second [SEP]`."""
    backend.add_special_tokens(SPECIAL_TOKENS)
    end, start = ((name, backend.get_vocab()[name]) for name in ("[SEP]", "[CLS]"))
    backend.post_processor = processors.BertProcessing(end, start)


def train_tokenizer(lines: Iterable[str], size: int, alphabet: Iterable[str] = ()) -> tokenizers.Tokenizer:
    """Byte-pair encoding over lower-cased words. Each digit and each Chinese character stands alone."""
    backend = tokenizers.Tokenizer(models.BPE(unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(strip_accents=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Digits(True)])
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL_TOKENS, initial_alphabet=list(alphabet), show_progress=False
    )
    backend.train_from_iterator(lines, trainer)
    wrap_like_bert(backend)
    return backend
