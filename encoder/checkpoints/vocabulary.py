"""Makes our tokenizer from one of `transformers` or of `tokenizers`, or trains a small one."""

import copy
from collections.abc import Iterable
from typing import Any

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokens.called import CalledTokenizer
from encoder.checkpoints.tokens.sequences import SequenceTokenizer
from encoder.errors import refuse, whole_number

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
USUAL_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
NO_LIMIT = 2**31  # `transformers` writes 1e30 for a tokenizer that has none


def length_limit(value: object) -> int | None:
    if value is None or (isinstance(value, int | float) and value >= NO_LIMIT):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number("model_max_length", value, 1, NO_LIMIT)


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
    named = {key: str(token) for key, token in original.special_tokens_map.items() if key in USUAL_ROLES}
    settings: dict[str, Any] = {
        "max_length": length_limit(original.model_max_length),
        "truncation_side": original.truncation_side,
        # ALBERT was trained with segments, though its tokenizer leaves them out.
        "has_segments": "token_type_ids" in original.model_input_names or "AlbertTokenizer" in ancestors,
    }
    backend = copy_backend(original.backend_tokenizer) if original.is_fast and not has_own_steps(original) else None
    if backend is None:
        return (SequenceTokenizer if "EsmTokenizer" in ancestors else CalledTokenizer)(original, named, **settings)
    if isinstance(model := backend.model, models.WordPiece) and model.token_to_id(model.unk_token) is None:
        raise refuse("tokenizer_unknown", token=model.unk_token)  # or else the first rare word would raise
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
        if (step := getattr(original, name)) is None:
            continue
        try:  # SentencePiece's normalizer can be copied only inside a sequence
            setattr(backend, name, copy.deepcopy(normalizers.Sequence([step]) if name == "normalizer" else step))
        except Exception:  # the library raises nothing narrower
            return None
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
