"""From a search on the page to why it missed a document."""

import shutil

import pytest
from sentence_transformers import SentenceTransformer

import encoder
from encoder import Similarity
from encoder.service import uploads
from encoder.service.host import Host
from tests import oracle
from tests.analysis.test_search import CORPUS, QUERIES, write_beir
from tests.pages import Visitor, shades, text_of, walk

OPTIONS = {"truncate": 12, "dimensions": 16, "layers": 2}


@pytest.fixture(scope="module")
def embedder(tiny, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("embedder"))
    prompts = {"query": "the ", "document": "a dog "}
    SentenceTransformer(str(tiny().folder), device="cpu", prompts=prompts).save(folder, create_model_card=False)
    return folder


@pytest.fixture
def collection(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    archive = shutil.make_archive(uploads.folder() / "upload" / "set", "zip", write_beir(tmp_path / "set"))
    monkeypatch.chdir(uploads.folder() / "upload")  # where a copied script looks for it
    return archive


def test_a_collection_shows_its_queries_and_its_documents(embedder, collection):
    visitor = Visitor(Host([embedder], device="cpu"), view__tab="corpus")
    visitor.send({"do": "upload", "kind": "corpus", "value": collection})
    for id_, size, text in (("preview", "queries: 12", QUERIES["q0"]), ("preview-documents", "147", CORPUS["d3"])):
        assert size in text_of(visitor.find(id_)) and text[:30] in text_of(visitor.find(id_))
    assert not visitor.send({"do": "file", "value": "sample:search.tsv"}).find("preview-documents")


def test_one_click_on_a_missed_document_explains_why_the_top_one_beat_it(embedder, collection):
    model = encoder.load(embedder, "cpu")
    expected = model.retrieve(collection, against="bm25", **OPTIONS)
    query = expected.worst_first[0]
    top, missed = query.retrieved[0], query.missed[0]
    options = {f"request__{name}": value for name, value in OPTIONS.items()}
    visitor = Visitor(Host([embedder], device="cpu"), request__text="my own cat", view__tab="corpus", **options)
    visitor.send({"do": "upload", "kind": "corpus", "value": collection})
    visitor.fill("against", "bm25").click("retrieve-job").wait()
    assert f"BM25: {expected.baseline.scores['ndcg@10'].value:.3f}" in text_of(visitor.find("score-ndcg"))
    assert text_of(visitor.find("retrieve-inputs")) == expected.basis.describe()
    _, first_row, *_ = (text_of(each) for each in walk(visitor.find("missed")) if each["tag"] == "tr")
    assert first_row.startswith(f"{missed.rank} {missed.id}: ") and f"tokens cut off: {missed.cut} · BM25" in first_row
    assert visitor.run_copied_python()["retrieve"].baseline.scores == expected.baseline.scores

    visitor.click("missed")
    for id_, document in (("rival", top), ("chosen", missed)):
        assert f"{document.score:.3f}" in text_of(visitor.find(id_))
        assert text_of(visitor.find(id_)).endswith(f"{document.cut}.")
    right, wrong = (Similarity(each.text, prompt="a dog ", same_model=True) for each in (missed, top))
    scores = model.attribute(query.text, method="lrp", metric=right - wrong, prompt="the ", **OPTIONS)
    gap = model.score(query.text, right - wrong, prompt="the ", **OPTIONS)
    assert gap == pytest.approx(missed.score - top.score, abs=1e-5)
    assert f"beat it by {-gap:.3f}" in text_of(visitor.find("rivalry")) and not visitor.errors
    words = encoder.analysis.stretches_of(model.plan(query.text, prompt="the ", **OPTIONS).text, scores)[0]
    by_word = [each.score for each in words if each.positions]
    assert shades(visitor.find("shaded")).tolist() == pytest.approx(by_word, abs=0.00051)
    oracle.assert_close(visitor.run_copied_python()["scores"], scores, 1e-6)
    assert not visitor.set(view__side=1).find("rivalry") and visitor.set(view__side=0).find("rivalry")
    assert not visitor.click("end-rivalry").find("rivalry")

    assert visitor.click("back").state["request"]["text"] == "my own cat"
    assert not visitor.click("retrieved").find("rivalry")
