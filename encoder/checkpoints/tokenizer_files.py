"""Reads a checkpoint's tokenizer with `transformers`, which is imported only then."""

import codecs
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tokenizers

from encoder.checkpoints.families import FAMILIES
from encoder.checkpoints.families.family import Json
from encoder.checkpoints.json_files import read_json
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.tokens import chinese
from encoder.checkpoints.vocabulary import tokenizer_from_object
from encoder.errors import InputError, one_of, quote, refuse, whole_number

SETTINGS = "tokenizer_config.json"
# Each file that holds a whole vocabulary, the best first, with the class that reads it where the model's own cannot.
VOCABULARIES = {
    "tokenizer.json": "TokenizersBackend",
    "vocab.txt": "BertTokenizer",
    "vocab.json": "RobertaTokenizer",
    "spm.model": "DebertaV2Tokenizer",
    **dict.fromkeys(["spiece.model", "sentencepiece.bpe.model"], ""),
}
USUAL_FILES = (*VOCABULARIES, "merges.txt", SETTINGS, "special_tokens_map.json", "added_tokens.json")
# These would run the checkpoint's code, or read a file from outside its folder.
REFUSED_SETTINGS = ("auto_map", "init_inputs", "vocab", "merges", "fast_tokenizer_files", "sp_model_kwargs")


def read_settings(folder: Path) -> dict[str, Any]:
    return read_json(folder / SETTINGS) if (folder / SETTINGS).is_file() else {}


def check_settings(settings: Json) -> None:
    for name in REFUSED_SETTINGS:
        if settings.get(name):
            raise refuse("tokenizer_setting", name=name, value=quote(settings[name]))
    one_of("truncation_side", settings.get("truncation_side", "right"), ("right", "left"))
    whole_number("extra_ids", settings.get("extra_ids", 0), 0, 100_000)


def class_named(name: object) -> Any:
    """`AutoTokenizer` would take an unknown name for its generic class, and give other ids in silence."""
    from transformers.models.auto.tokenization_auto import tokenizer_class_from_name

    found = tokenizer_class_from_name(str(name)) if "Tokenizer" in str(name) else None
    if not hasattr(found, "vocab_files_names"):
        raise refuse("tokenizer_class", name=quote(name))
    return found


def files_of_its_class(folder: Path) -> list[str]:
    """Such as BERTweet's `bpe.codes`."""
    name = read_settings(folder).get("tokenizer_class")
    return list(class_named(name).vocab_files_names.values()) if name else []


def has_tokenizer(folder: Path) -> bool:
    if any((folder / name).is_file() for name in VOCABULARIES):
        return True
    is_named = "tokenizer_class" in read_settings(folder)
    return is_named and all((folder / name).is_file() for name in files_of_its_class(folder))


def read_tokenizer(folder: Path, config: Json) -> Tokenizer:
    """`config` is the model's `config.json`."""
    if not has_tokenizer(folder):
        raise refuse("no_tokenizer")
    try:
        tokenizer = tokenizer_from_object(from_pretrained(folder, config))
    except InputError:
        raise
    except ImportError as error:
        raise refuse("tokenizer_package", cause=str(error).strip()) from error
    except Exception as error:  # the libraries raise nothing narrower
        read = [name for name in USUAL_FILES if (folder / name).is_file()]
        raise refuse("file_damaged", file=" / ".join(read), cause=repr(error)[:200]) from error
    check_is_whole(folder, tokenizer, config)
    if tokenizer.backend.token_to_id("喜") is not None:  # a model for Chinese: now, and not at the first keystroke
        chinese.segmenter()
    return tokenizer


def from_pretrained(folder: Path, config: Json) -> Any:
    """`transformers` reads a copy of the files, with the settings as we have checked them."""
    from transformers import AutoConfig, AutoTokenizer

    # A setting such as `vocab_file` is a path on the machine where the tokenizer was saved.
    settings = {name: value for name, value in read_settings(folder).items() if not name.endswith("_file")}
    check_settings(settings)
    class_name = settings.get("tokenizer_class") or config.get("tokenizer_class")
    kind = choose_class(folder, class_name, config)
    if kind.__name__ == "RobertaTokenizer" and not settings and not (folder / "tokenizer.json").is_file():
        # Nothing describes the mask, so it takes the space before it, as in the published RoBERTa.
        settings["mask_token"] = {"__type": "AddedToken", "content": "<mask>", "lstrip": True}
    with TemporaryDirectory() as copy:
        for name in {*USUAL_FILES, *kind.vocab_files_names.values()}:
            if (folder / name).is_file():  # `transformers` would take a byte order mark for part of the first token
                Path(copy, name).write_bytes((folder / name).read_bytes().removeprefix(codecs.BOM_UTF8))
        Path(copy, SETTINGS).write_text(json.dumps(settings))
        safely = {"trust_remote_code": False, "local_files_only": True}
        family = FAMILIES.get(str(config.get("model_type")))
        if family and family.may_be_causal and class_name and (folder / "tokenizer.json").is_file():
            # Many decoders name a class that does not fit their file, and `AutoTokenizer` knows which to believe.
            of_its_type = AutoConfig.for_model(config["model_type"], tokenizer_class=class_name)
            return AutoTokenizer.from_pretrained(copy, config=of_its_type, **safely)
        return kind.from_pretrained(copy, **safely)


def choose_class(folder: Path, name: object, config: Json) -> Any:
    """The class that `AutoTokenizer` chooses, unless the model was trained on another family's kind of vocabulary."""
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    usual = TOKENIZER_MAPPING_NAMES.get(str(config.get("model_type")))
    if config.get("model_type") == "modernbert":  # many name a wrong class, so `AutoTokenizer` does not believe them
        name = None
    kind = class_named(name or usual) if name or usual else None
    files = [file for file in VOCABULARIES if (folder / file).is_file()]
    if kind and (not files or reads(kind, folder, files, is_named=bool(name))):
        return kind
    if not VOCABULARIES[files[0]]:
        raise refuse("tokenizer_unnamed", file=files[0])
    return class_named(VOCABULARIES[files[0]])


def reads(kind: Any, folder: Path, files: list[str], is_named: bool) -> bool:
    if "tokenizer.json" in files and (model := getattr(kind, "model", None)):
        return isinstance(tokenizers.Tokenizer.from_str(text_of(folder / "tokenizer.json")).model, model)
    if kind.__name__ == "MPNetTokenizer" and not is_named and "vocab.txt" in files:
        return "<s>" in text_of(folder / "vocab.txt").split()  # or else it has BERT's markers, and not its own
    return any(file in kind.vocab_files_names.values() for file in files)


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def check_is_whole(folder: Path, tokenizer: Tokenizer, config: Json) -> None:
    """A `vocab.txt` that was cut short still reads, but splits common words into pieces."""
    found, rows = tokenizer.backend.get_vocab_size(), config.get("vocab_size", 0)
    spare_rows = max(128, rows // 25)  # many models round their table up
    is_list = (folder / "vocab.txt").is_file() and not (folder / "tokenizer.json").is_file()
    if (is_list and found < rows - spare_rows) or found <= len(tokenizer.added):
        raise refuse("vocabulary_short", count=found, size=rows)
