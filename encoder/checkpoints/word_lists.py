"""A tokenizer from a list of words, or from nothing but the number of ids."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokens.chinese import HAN
from encoder.errors import quote, refuse

SPECIAL = re.compile(r"[<\[](\w+)[>\]]")  # such as `<pad>` and `[CLS]`
ROLES = {"pad": "pad_token", "unk": "unk_token", "mask": "mask_token"}
NO_WORD = "[no word]"  # stands for an unknown word if the list has no such entry. Its id is past the model's last.


def tokenizer_of_ids(size: int) -> Tokenizer:
    """Each token is written as its id, as in `1 2 3`."""
    ids = {str(id_): id_ for id_ in range(size)}
    backend = tokenizers.Tokenizer(models.WordLevel(ids | {NO_WORD: size}, NO_WORD))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return Tokenizer(backend, {"unk_token": NO_WORD})


def tokenizer_of_words(words: Sequence[str] | Mapping[str, int], size: int) -> Tokenizer:
    """From the words in the order of their ids, or from each word's id. The model has `size` ids."""
    ids = checked_ids(words, size)
    special = {word: found[1].lower() for word in ids if (found := SPECIAL.fullmatch(word))}
    named = {"unk_token": NO_WORD} | {ROLES.get(name, name): word for word, name in special.items()}
    ordinary = [word for word in ids if word not in special]
    unknown = named["unk_token"]
    vocabulary = {unknown: size} | ids
    has_chinese_words = any(len(word) > 1 and HAN.search(word) for word in ordinary)
    backend = tokenizers.Tokenizer((fewest_words if has_chinese_words else models.WordLevel)(vocabulary, unknown))
    backend.normalizer = normalizers.BertNormalizer(
        clean_text=False,
        handle_chinese_chars=not has_chinese_words and " " not in ids,
        strip_accents=False,
        lowercase=all(word == word.lower() for word in ordinary),
    )
    backend.pre_tokenizer = splitter(ordinary)
    backend.add_special_tokens(list(special))
    return Tokenizer(backend, named)


def fewest_words(ids: dict[str, int], unknown: str) -> models.Unigram:
    """Chinese has no spaces, so it is split into as few known words as will do."""
    words = {id_: word for word, id_ in ids.items()}
    entries = [(words.get(id_, f"[unused {id_}]"), -1.0) for id_ in range(max(words) + 1)]
    return models.Unigram(entries, ids[unknown])


def checked_ids(words: Sequence[str] | Mapping[str, int], size: int) -> dict[str, int]:
    entries = list(words.items() if isinstance(words, Mapping) else zip(words, range(len(words)), strict=True))
    ids: dict[str, int] = {}
    taken: set[int] = set()
    for word, id_ in entries:
        if not isinstance(word, str) or not word or not isinstance(id_, Integral) or word in ids or id_ in taken:
            raise refuse("word_list", word=quote(word))
        if not 0 <= int(id_) < size:
            raise refuse("vocabulary", id=int(id_), size=size)
        ids[word] = int(id_)
        taken.add(int(id_))
    if not ids:
        raise refuse("word_list", word=quote(words))
    return ids


def splitter(words: list[str]) -> pre_tokenizers.PreTokenizer:
    """The finest way to split a text that leaves every word of the list whole."""
    at_spaces, into_characters = pre_tokenizers.WhitespaceSplit(), pre_tokenizers.FixedLength(1)
    if all(len(word) == 1 for word in words):
        return into_characters if " " in words else pre_tokenizers.Sequence([at_spaces, into_characters])
    at_punctuation = pre_tokenizers.BertPreTokenizer()
    return at_punctuation if all(len(at_punctuation.pre_tokenize_str(word)) == 1 for word in words) else at_spaces
