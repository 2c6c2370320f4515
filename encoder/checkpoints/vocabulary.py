"""Builds a tokenizer from whichever files a checkpoint ships or from a user's object, or trains a small one."""

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokens import added, backends, chinese, classes
from encoder.checkpoints.tokens.backends import from_json as from_json
from encoder.checkpoints.tokens.called import CalledTokenizer
from encoder.checkpoints.tokens.classes import Settings, TokenizerClass
from encoder.errors import InputError, one_of, quote, refuse, whole_number

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# Each file that holds a whole vocabulary, the best first, with the kind of model that it is for.
VOCABULARY_FILES = {
    "tokenizer.json": None,
    "vocab.txt": "WordPiece",
    "vocab.json": "BPE",
    **dict.fromkeys(["spm.model", "spiece.model", "sentencepiece.bpe.model"], "Unigram"),
}
USUAL_CLASS = {"vocab.txt": classes.BERT, "vocab.json": classes.ROBERTA, "spm.model": classes.DEBERTA}
SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
TOKENIZER_FILES = (*VOCABULARY_FILES, "merges.txt", *SETTINGS_FILES)
UNSUPPORTED_SETTINGS = ("auto_map", "fast_tokenizer_files", "fix_mistral_regex", "init_inputs")
NO_LIMIT = 2**31  # `transformers` writes 1e30 for a tokenizer that has none


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in VOCABULARY_FILES)


def read_tokenizer(folder: Path, config: Mapping[str, Any] | None = None) -> Tokenizer:
    """It gives the ids that `AutoTokenizer` gives. `config` is the model's `config.json`."""
    files = [name for name in VOCABULARY_FILES if (folder / name).is_file()]
    if not files:
        raise refuse("no_tokenizer")
    try:
        tokenizer = from_files(folder, files, config or {})
    except InputError:
        raise
    except Exception as error:  # the library raises nothing narrower
        read = [name for name in (*files, *SETTINGS_FILES) if (folder / name).is_file()]
        raise refuse("file_damaged", file=" / ".join(read), cause=repr(error)[:200]) from error
    if tokenizer.backend.token_to_id("喜") is not None:  # a model for Chinese: now, and not at the first keystroke
        chinese.segmenter()
    return tokenizer


def from_files(folder: Path, files: list[str], config: Mapping[str, Any]) -> Tokenizer:
    settings = added.read_settings(folder)
    class_name = settings.get("tokenizer_class") or config.get("tokenizer_class")
    kind = choose_class(class_name, config.get("model_type"))
    if not class_name and kind is classes.MPNET and files[0] == "vocab.txt" and not has_piece(folder, "<s>"):
        kind = classes.BERT  # it was trained on BERT's vocabulary, and has no vectors for MPNet's own markers
    for name in UNSUPPORTED_SETTINGS:
        if settings.get(name):
            raise refuse("tokenizer_setting", name=name, value=quote(settings[name]))
    stored = read_json(folder / "tokenizer.json") if "tokenizer.json" in files else {}
    if kind is None and stored.get("padding"):
        settings.setdefault("pad_token", stored["padding"]["pad_token"])
    if stored and (kind is None or kind.model != backends.model_in(stored)):
        backend = backends.as_written(folder / "tokenizer.json", stored, settings)
        has_segments = kind is not None or not class_name
    else:
        file, kind = ("tokenizer.json", kind) if stored and kind else choose_file(files, kind)
        if kind is classes.ALBERT and not stored:
            for name in {"add_bos_token", "add_eos_token"} & settings.keys():
                raise refuse("tokenizer_setting", name=name, value=quote(settings[name]))
        backend = backends.rebuilt(folder / file, stored, kind, settings)
        settings, has_segments = {**kind.defaults, **settings}, kind.has_segments
    backend.encode_special_tokens = bool(settings.get("split_special_tokens"))
    if "model_input_names" in settings and kind is not classes.ALBERT:
        has_segments = "token_type_ids" in settings["model_input_names"]
    return Tokenizer(
        backend,
        added.named_tokens(settings),
        max_length=length_limit(settings.get("model_max_length", settings.get("max_len"))),
        truncation_side=truncation_side(settings, stored),
        has_segments=has_segments,
    )


def has_piece(folder: Path, piece: str) -> bool:
    return piece in (folder / "vocab.txt").read_text(encoding="utf-8-sig").split("\n")


def choose_class(class_name: object, model_type: object) -> TokenizerClass | None:
    """None where `tokenizer.json` is to be run as it is written."""
    if not class_name:
        return classes.BY_MODEL_TYPE.get(str(model_type))
    name = str(class_name).removesuffix("Fast")
    if name not in classes.BY_NAME and name not in classes.GENERIC:
        raise refuse("tokenizer_class", name=quote(class_name))
    # ModernBERT checkpoints often name the wrong class, so `transformers` does not believe them.
    return None if model_type == "modernbert" else classes.BY_NAME.get(name)


def choose_file(files: list[str], kind: TokenizerClass | None) -> tuple[str, TokenizerClass]:
    """The class's own file. A model may also have been trained on another family's vocabulary, which its name shows."""
    for file in files:
        if kind and VOCABULARY_FILES[file] == kind.model:
            return file, kind
    if files[0] not in USUAL_CLASS:
        raise refuse("tokenizer_unnamed", file=files[0])
    return files[0], USUAL_CLASS[files[0]]


def length_limit(value: object) -> int | None:
    if value is None or (isinstance(value, int | float) and value >= NO_LIMIT):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number("model_max_length", value, 1, NO_LIMIT)


def truncation_side(settings: Settings, stored: Mapping[str, Any]) -> str:
    saved = (stored.get("truncation") or {}).get("direction", "right").lower()
    return one_of("truncation_side", settings.get("truncation_side", saved), ("right", "left"))


def tokenizer_from_object(tokenizer: object) -> Tokenizer:
    """From a `transformers` tokenizer or a `tokenizers.Tokenizer`, which is left as it was."""
    if isinstance(tokenizer, tokenizers.Tokenizer):
        if (backend := copy_backend(tokenizer)) is None:
            raise refuse("not_tokenizer", kind="tokenizers.Tokenizer (custom)")
        return Tokenizer(backend, truncation_side=(tokenizer.truncation or {}).get("direction", "right"))
    ancestors = [each.__name__ for each in type(tokenizer).__mro__]
    if "PreTrainedTokenizerBase" not in ancestors:
        raise refuse("not_tokenizer", kind=type(tokenizer).__name__)
    original: Any = tokenizer
    named = {key: str(token) for key, token in original.special_tokens_map.items() if key in added.NAMED}
    settings: dict[str, Any] = {
        "max_length": length_limit(original.model_max_length),
        "truncation_side": original.truncation_side,
        # ALBERT was trained with segments, though its tokenizer leaves them out.
        "has_segments": "token_type_ids" in original.model_input_names or "AlbertTokenizer" in ancestors,
    }
    backend = copy_backend(original.backend_tokenizer) if original.is_fast and not has_own_steps(original) else None
    if backend is None:
        return CalledTokenizer(original, named, **settings)
    backend.encode_special_tokens = bool(getattr(original, "split_special_tokens", False))
    return Tokenizer(backend, named, **settings)


def has_own_steps(tokenizer: object) -> bool:
    """Whether a user's subclass does something to the text on its way to the backend."""
    own_classes = [each for each in type(tokenizer).__mro__ if not each.__module__.startswith("transformers.")]
    return any({"__call__", "_encode_plus", "_batch_encode_plus"} & vars(each).keys() for each in own_classes)


def copy_backend(original: tokenizers.Tokenizer) -> tokenizers.Tokenizer | None:
    """None if one of its steps is written in Python."""
    # The model is shared, and only read. A copy would pass through JSON, which rounds a Unigram's scores.
    backend = tokenizers.Tokenizer(original.model)
    for name in ("normalizer", "pre_tokenizer", "post_processor", "decoder"):
        try:
            step = copy.deepcopy(getattr(original, name))
        except Exception:  # the library raises nothing narrower
            return None
        if step is not None:
            setattr(backend, name, step)
    backend.add_tokens([token for _, token in sorted(original.get_added_tokens_decoder().items())])
    backend.encode_special_tokens = original.encode_special_tokens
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
