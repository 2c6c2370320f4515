"""Sentences to try, chosen by the model's task and by the scripts that it can read."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from encoder import InputError, Model
from encoder.catalogue import ASSETS
from encoder.service.state import Request

PROBES = {"en": "The animal was too tired", "zh": "我喜欢猫很安静"}
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
MOST_TOKENS = 10  # for a probe, with its special tokens; a model that spells it out in pieces takes more
USUAL_PROMPTS = tuple(f"a photo of {each}" for each in ("a cat", "a cup of coffee", "a rocket", "an astronaut"))
_languages: WeakKeyDictionary[Model, list[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ExampleText:
    language: str
    suits: str
    text: str
    pair: str = ""
    passages: Sequence[str] = ()  # that the text, as a query, is to rank


EXAMPLES = [
    ExampleText(**each) for each in json.loads((ASSETS / "samples" / "examples.json").read_text(encoding="utf-8"))
]


def embeds_sentences(model: Model) -> bool:
    return model.readout.embeds_sentences


def run_alone(request: Request, model: Model) -> Request:
    """An embedding model's second sentence is a run of its own."""
    return request.change({"pair": ""}) if embeds_sentences(model) else request


def needs_pair(model: Model) -> bool:
    return embeds_sentences(model) or model.readout.needs_passage


def languages_of(model: Model) -> list[str]:
    if model not in _languages:
        _languages[model] = [language for language, probe in PROBES.items() if reads_well(model, probe)]
        if not _languages[model] and has_only_amino_acids(model):
            _languages[model] = ["protein"]
    return _languages[model]


def reads_well(model: Model, text: str) -> bool:
    return knows(model, text) and len(model.plan(text).tokens) <= MOST_TOKENS


def knows(model: Model, text: str) -> bool:
    with suppress(InputError):  # as from a picture model
        return not model.plan(text).text.positions("unknown")
    return False


def has_only_amino_acids(model: Model) -> bool:
    """Whether the model reads sequences, and each amino acid's letter is a token, which it is not in a model of DNA."""
    with suppress(InputError):
        return model.reader.reads_sequences and len(model.plan(AMINO_ACIDS).text.positions("text")) == len(AMINO_ACIDS)
    return False


def reads_proteins(model: Model) -> bool:
    return languages_of(model) == ["protein"]


def examples_for(model: Model, language: str) -> list[ExampleText]:
    """Those in the page's language come first."""
    if probe := model.training_notes.get("probe"):
        return [ExampleText(language, "any", str(probe))]
    kind = "score" if model.gives_score else "embedding" if embeds_sentences(model) else model.task
    kind = "replaced" if model.labels == ["replaced"] else kind
    known = languages_of(model) or ["en"]
    suited = [each for each in EXAMPLES if each.language in known and each.suits in (kind, "any")]
    if sample := model.reader.sample:  # a student's list of words may lack those of the usual examples
        suited = [each for each in suited if knows(model, each.text)] or [ExampleText(language, "any", sample)]
    return sorted(suited, key=lambda each: each.language != language)


def retrieval_example(model: Model, language: str) -> ExampleText:
    known = languages_of(model) or ["en"]
    suited = [each for each in EXAMPLES if each.passages and each.language in known]
    return min(suited, key=lambda each: each.language != language)


def is_chinese(text: str) -> bool:
    return any("一" <= character <= "鿿" for character in text)
