"""Whatever comes in, out comes a right result or an InputError. `scripts/fuzz.sh` runs these for longer."""

import json
from contextlib import contextmanager
from typing import get_args

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import encoder
from encoder import api
from encoder.catalogue import ASSETS
from encoder.service.host import Host
from encoder.ui import events, page
from encoder.ui.web import downloads
from tests import strategies
from tests.pages import Visitor
from tests.strategies import anything, mostly, texts

MODELS = [
    ("bert", "MaskedLM"),
    ("roberta", "TokenClassification"),
    ("modernbert", "SequenceClassification"),
    ("mpnet", ""),
]


@pytest.fixture(scope="module")
def host(tiny):
    return Host([str(tiny(*model).folder) for model in MODELS], public=True, device="cpu")


class Outcomes:
    def __init__(self):
        self.answered = 0
        self.refused = 0

    @contextmanager
    def answered_or_refused(self):
        try:
            yield
            self.answered += 1
        except encoder.InputError as error:
            assert error.key != "internal"
            assert "\n" not in error.message("en") + error.message("zh")
            self.refused += 1


@pytest.fixture
def outcomes():
    """Counts over all of a test's examples, since code that refused everything would pass each of them."""
    outcomes = Outcomes()
    yield outcomes
    assert outcomes.answered >= 0.15 * (outcomes.answered + outcomes.refused), vars(outcomes)
    assert outcomes.refused


def assert_sound(attention):
    torch.testing.assert_close(attention.sum(-1), torch.ones(attention.shape[:-1]))


def damaged(content):
    """The content with a stretch of it replaced."""
    edits = st.tuples(
        st.integers(0, len(content)),
        st.integers(0, 9),
        st.binary(max_size=4) | st.sampled_from([b"\n", b"\t", b'"', b"9", b"-", b","]),
    )
    return edits.map(lambda edit: content[: edit[0]] + edit[2] + content[edit[0] + edit[1] :])


@given(
    st.sampled_from(MODELS),
    texts,
    st.none() | texts,
    mostly(strategies.masks, anything),
    mostly(st.just([]), strategies.interventions),
)
def test_text_and_masks(tiny, outcomes, model, text, pair, mask, interventions):
    with outcomes.answered_or_refused():
        trace = tiny(*model).ours.run(text, pair, mask, interventions=interventions)
        assert_sound(trace.attention)
        assert trace.output.isfinite().all()
        assert all(trace.tokens)


@given(
    st.fixed_dictionaries(
        {"text": mostly(texts, anything)},
        optional={
            "model": mostly(st.none(), anything),
            "pair": mostly(texts, anything),
            "mask": mostly(strategies.masks, anything),
            "layers": mostly(st.integers(1, 3), anything),
            "interventions": mostly(st.just([]), strategies.interventions | anything),
            "pad_to": mostly(st.integers(90, 99), anything),
            "knock_out": mostly(st.just([[0, 1]]), anything),
            "mask_padding": mostly(st.booleans(), anything),
            "dropout_seed": mostly(st.none(), anything),
        },
    )
)
@settings(max_examples=max(60, settings().max_examples))  # with so many fields, the first few are nearly all refused
def test_http_arguments(host, outcomes, arguments):
    with outcomes.answered_or_refused():
        answer = api.answer(host, **arguments)
        assert_sound(torch.tensor(json.loads(json.dumps(answer, allow_nan=False))["attention"]))


def assert_page_stands(visitor):
    assert visitor.find("sentence")
    assert not any("failed inside" in error for error in visitor.errors)


@given(
    st.data(),
    st.sampled_from(["", "link", "python"]),
    st.sampled_from(["head", "overview", "trace", "model", "corpus_csv", "evaluate_csv", "circuit_json"]),
)
def test_any_state_draws_and_downloads(host, outcomes, data, panel, kind):
    visitor = Visitor(host, panel=panel, **data.draw(strategies.states(host.models.offered)))
    assert_page_stands(visitor)
    request = visitor.state["request"]
    if request["text"].strip().isalnum() and not request["pair"] and request["model"] != "tutorial":
        assert visitor.tokens
    with outcomes.answered_or_refused():
        assert downloads.make(page.ready_screen(host, visitor.message()), kind)


SETTINGS = "request.mask request.layers request.pad_to request.architecture.heads request.seed view.tab pinned run"
EVENT_FIELDS = {
    "field": st.sampled_from(SETTINGS.split()),
    "value": strategies.indices | strategies.masks,
    "part": st.sampled_from(["head", "neuron"]),
    "first": st.booleans(),
    "cells": st.lists(st.lists(strategies.indices, min_size=2, max_size=2), min_size=1, max_size=3),
    **dict.fromkeys(["layer", "index", "query", "key", "token", "step", "low", "high", "if_blank"], strategies.indices),
    **dict.fromkeys(["text", "pair", "label"], texts),
    "head": strategies.optional,
    **dict.fromkeys(["row", "count", "true", "predicted"], strategies.indices),
    "job": st.sampled_from(list(encoder.STUDIES)),
    "study": st.sampled_from(["corpus", "evaluate", "blame"]),
    "result": st.just(""),
    "language": st.sampled_from(["en", "zh"]),
    "lesson": st.just("positions"),
}


@given(
    st.data(),
    st.sampled_from(get_args(events.ServerEvent)),
)
def test_events_and_links(host, outcomes, data, kind):
    names = sorted(kind.model_fields.keys() - {"do"})
    event = {name: data.draw(mostly(EVENT_FIELDS.get(name, anything), anything)) for name in names}
    visitor = Visitor(host, request__architecture={"d_model": 16})
    if "result" in names and not host.jobs.history(visitor.name):
        visitor.set(corpus_file="sample:search.tsv").send({"do": "start", "job": "corpus"}).wait()
    assert_page_stands(visitor.send({"do": kind.model_fields["do"].default, **event}).wait())
    if visitor.errors:
        outcomes.refused += 1
    else:
        outcomes.answered += 1


UPLOADS = {
    "a.conllu": (ASSETS / "samples" / "treebank.conllu").read_bytes()[:600].rpartition(b"\n\n")[0],
    "a.csv": b'id,text\n1,"a, cat"\n2,dog\n',
    "a.jsonl": b'{"text": "a cat"}\n{"text": "\\u732b"}\n',
    "a.txt": "a cat\n猫\n".encode(),
}


@given(st.data(), st.sampled_from(list(UPLOADS)), st.sampled_from(MODELS))
def test_corpus_uploads(tiny, outcomes, tmp_path_factory, data, name, model):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data.draw(damaged(UPLOADS[name]) | st.binary(max_size=30)))
    with outcomes.answered_or_refused():
        assert json.dumps(tiny(*model).ours.corpus(path).to_json(), allow_nan=False)


LABELLED = {
    "b.csv": b'text,label\n"a, cat",red\ndog,Blue\n',
    "b.tsv": b'sentence1\tsentence2\tlabel\n"a cat\tsat\t0\ndog\tran\t2\n',
    "b.json": b'[{"text": "a cat", "label": 1}, {"text": "\\u732b", "label": 2}]',
    "b.conll": b"a red\ncat green\n\ndog blue\n",
}


@given(st.data(), st.sampled_from(list(LABELLED)))
def test_labelled_uploads(tiny, outcomes, tmp_path_factory, data, name):
    model = tiny("bert", "TokenClassification" if name == "b.conll" else "SequenceClassification").ours
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data.draw(mostly(damaged(LABELLED[name]), st.just(LABELLED[name]))))
    with outcomes.answered_or_refused():
        assert json.dumps(model.evaluate(path).to_json(), allow_nan=False)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    model = encoder.train("copy", encoder.Config(1, 1, 4, 4), steps=1, device="cpu").model
    model.save(folder / "model")
    model.save(folder / "model.zip")
    encoder.save_trace(model.run("12"), folder / "trace")
    return folder, {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@given(st.data(), st.sampled_from(["config.json", "tokenizer.json", "model.zip", "trace"]))
def test_saved_files(stored, outcomes, data, name):
    folder, contents = stored
    for file in ("config.json", "tokenizer.json"):
        (folder / "model" / file).write_bytes(contents[file])
    path = folder / "model" / name if name.endswith(".json") else folder / name
    path.write_bytes(data.draw(mostly(damaged(contents[name]), st.just(contents[name]))))
    with outcomes.answered_or_refused():
        if name == "trace":
            assert repr(encoder.load_trace(path))
        else:
            assert_sound(encoder.load(path if name == "model.zip" else path.parent, "cpu").run("12 x").attention)
