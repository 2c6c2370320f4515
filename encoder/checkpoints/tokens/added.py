"""Tokens that are matched whole before a text is split, such as `[SEP]` or a user's own `[E1]`.

Four files can describe them. Which one wins, and the order that gives new tokens their ids, follow `transformers` 5.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from encoder.checkpoints.json_files import read_json

NAMED = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
EXTRA, ADDITIONAL = "extra_special_tokens", "additional_special_tokens"  # the newer and the older name of one list
Described = str | Mapping[str, Any]  # a token's text alone, or its text and its flags


def read_settings(folder: Path) -> dict[str, Any]:
    """`tokenizer_config.json`, with what older checkpoints keep in `special_tokens_map.json`."""
    settings = optional_json(folder / "tokenizer_config.json")
    if ADDITIONAL in settings and not settings.get(EXTRA):
        settings[EXTRA] = settings.pop(ADDITIONAL)
    name_extra_tokens(settings)
    if "added_tokens_decoder" not in settings:
        for key, value in optional_json(folder / "special_tokens_map.json").items():
            if key == EXTRA and isinstance(value, list):
                value = [*(settings.get(EXTRA) or ()), *value]
            settings[key] = value
        name_extra_tokens(settings)
    return settings


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def name_extra_tokens(settings: dict[str, Any]) -> None:
    """Extra tokens may come with names, as in `{"entity_token": "[E1]"}`. They then count as settings of their own."""
    if isinstance(settings.get(EXTRA), dict):
        settings |= {f"{key.removesuffix('_token')}_token": token for key, token in settings.pop(EXTRA).items()}


def content(token: Described) -> str:
    return token if isinstance(token, str) else token["content"]


def named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    """Such as `{"mask_token": "[MASK]"}`."""
    return {key: content(settings[key]) for key in NAMED if settings.get(key)}


def numbered_tokens(folder: Path, settings: Mapping[str, Any], stored: Sequence[Mapping[str, Any]]) -> list[Described]:
    """Those that were saved with an id, in that order. `stored` is the list in `tokenizer.json`."""
    if "added_tokens_decoder" in settings:
        tokens = {int(id_): token for id_, token in settings["added_tokens_decoder"].items()}
    else:
        special = {*named_tokens(settings).values(), *map(content, settings.get(EXTRA) or ())}
        tokens = {
            id_: {"content": name, "special": name in special, "normalized": name not in special}
            for name, id_ in optional_json(folder / "added_tokens.json").items()
        }
        tokens |= {token["id"]: token for token in stored}
    return [tokens[id_] for id_ in sorted(tokens)]


def tokens_to_add(numbered: Sequence[Described], settings: Mapping[str, Any], present: set[str]) -> list[AddedToken]:
    """The numbered tokens, then any special token that is neither among them nor `present` already."""
    own_names = [key for key in settings if key.endswith("_token") and key not in NAMED]
    named = [settings[key] for key in (*NAMED, *own_names) if isinstance(settings.get(key), str | dict)]
    extra = settings.get(EXTRA, settings.get(ADDITIONAL)) or []
    if not isinstance(extra, list):
        raise TypeError(f"{ADDITIONAL} is not a list")
    special = {content(token) for token in named}
    tokens = {content(token): added_token(token, content(token) in special) for token in numbered}
    for token in (*named, *extra):
        if content(token) not in present:
            tokens.setdefault(content(token), added_token(token, special=True))
    return list(tokens.values())


def added_token(token: Described, special: bool) -> AddedToken:
    flags = {} if isinstance(token, str) else {flag: token[flag] for flag in FLAGS if flag in token}
    return AddedToken(content(token), **flags | ({"special": True} if special else {}))
