"""Whatever comes in, out comes a right result or an InputError. `scripts/fuzz.sh` runs these for longer."""

import json
from contextlib import contextmanager

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import encoder
from encoder import api
from encoder.catalogue import ASSETS
from encoder.checkpoints import saved
from encoder.service.host import Host
from encoder.ui import actions, downloads, page
from tests import strategies
from tests.pages import Visitor
from tests.strategies import anything, texts

MODELS = [
    ("bert", "MaskedLM"),
    ("roberta", "TokenClassification"),
    ("modernbert", "SequenceClassification"),
    ("mpnet", ""),
]


@pytest.fixture(scope="module")
def host(tiny):
    return Host([str(tiny(*model).folder) for model in MODELS], public=True, device="cpu")


@contextmanager
def refusals_allowed():
    try:
        yield
    except encoder.InputError as error:
        assert error.key != "internal"
        assert "\n" not in error.message("en") + error.message("zh")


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


@given(st.sampled_from(MODELS), texts, st.none() | texts, strategies.masks | anything, strategies.interventions)
def test_text_and_masks(tiny, model, text, pair, mask, interventions):
    with refusals_allowed():
        trace = tiny(*model).ours.run(text, pair, mask, interventions=interventions)
        assert_sound(trace.attention)
        assert trace.output.isfinite().all()
        assert all(trace.tokens)


@given(
    st.fixed_dictionaries(
        {"text": texts | anything},
        optional=dict.fromkeys(["model", "pair", "mask", "layers", "interventions", "pad_to"], anything),
    )
)
def test_http_arguments(host, arguments):
    with refusals_allowed():
        answer = api.answer(host, **{"model": None, "mask": None} | arguments)
        assert_sound(torch.tensor(json.loads(json.dumps(answer, allow_nan=False))["attention"]))


def assert_page_stands(visitor):
    assert visitor.find("sentence")
    assert not any("failed inside" in error for error in visitor.errors)


@given(st.data(), st.sampled_from(["", "link", "python"]), st.sampled_from(["head", "trace", "model", "corpus_csv"]))
def test_any_state_draws_and_downloads(host, data, panel, kind):
    visitor = Visitor(host, panel=panel, **data.draw(strategies.states(host.shelf.offered)))
    assert_page_stands(visitor)
    with refusals_allowed():
        assert downloads.make(page.ready_scene(host, visitor.message()), kind)


@given(
    st.data(),
    st.sampled_from([name for name in vars(actions.Actions) if name.startswith("do_") and name != "do_train"]),
)
def test_events_and_links(host, data, name):
    parameters = getattr(actions.Actions, name).__annotations__.keys() - {"return"}
    fields = st.sampled_from(
        [
            "request.mask",
            "request.layers",
            "request.pad_to",
            "request.architecture.heads",
            "view.tab",
            "pinned",
            "run",
            "request.seed",
        ]
    )
    event = {parameter: data.draw(fields if parameter == "field" else anything) for parameter in sorted(parameters)}
    assert_page_stands(
        Visitor(host, request__architecture={"d_model": 16}).send({"do": name.removeprefix("do_"), **event}).wait()
    )


UPLOADS = {
    "a.conllu": (ASSETS / "samples" / "treebank.conllu").read_bytes()[:600].rpartition(b"\n\n")[0],
    "a.csv": b'id,text\n1,"a, cat"\n2,dog\n',
    "a.jsonl": b'{"text": "a cat"}\n{"text": "\\u732b"}\n',
    "a.txt": "a cat\n猫\n".encode(),
}


@given(st.data(), st.sampled_from(list(UPLOADS)), st.sampled_from(MODELS))
def test_corpus_uploads(tiny, tmp_path_factory, data, name, model):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data.draw(damaged(UPLOADS[name]) | st.binary(max_size=30)))
    with refusals_allowed():
        assert json.dumps(tiny(*model).ours.corpus(path).to_json(), allow_nan=False)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, model = (
        tmp_path_factory.mktemp("stored"),
        encoder.train("copy", encoder.Config(1, 1, 4, 4), steps=1, device="cpu").model,
    )
    model.save(folder / "model")
    encoder.save_trace(model.run("12"), folder / "trace")
    return folder, saved.contents(model._checkpoint) | {
        "zip": saved.zipped(model._checkpoint),
        "trace": (folder / "trace").read_bytes(),
    }


@given(st.data(), st.sampled_from(["config.json", "tokenizer.json", "zip", "trace"]))
def test_saved_files(stored, data, name):
    folder, contents = stored
    for file in ("config.json", "tokenizer.json"):
        (folder / "model" / file).write_bytes(contents[file])
    path = folder / "model" / name if name.endswith(".json") else folder / name
    path.write_bytes(data.draw(damaged(contents[name])))
    with refusals_allowed():
        if name == "trace":
            assert repr(encoder.load_trace(path))
        else:
            assert_sound(encoder.load(path if name == "zip" else path.parent, "cpu").run("12 x").attention)
