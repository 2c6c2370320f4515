"""Retrieval over a test collection."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pandas
import pytest
import pytrec_eval
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

import encoder
from encoder.limits import LOCAL
from encoder.studies.common import batching
from tests import oracle
from tests.shared_data import FOLDER, needs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CORPUS = {f"d{n}": f"{oracle.LINES[n % 40]} {oracle.LINES[n // 40]}" for n in range(3, 150)}
QUERIES = {f"q{n}": line for n, line in enumerate(oracle.LINES[:12])}
JUDGMENTS = [(f"q{n}", f"d{3 + (7 * n + 13 * k) % 147}", k % 4) for n in range(12) for k in range(25)]


def grades_in(judgments):
    grades = {}
    for query, document, grade in judgments:
        grades.setdefault(query, {})[document] = int(grade)
    return grades


def by_trec_eval(rankings, judgments):
    """Each query's three scores. `trec_eval` has no MRR at ten, so that is its MRR of the first ten."""

    def measured(names, depth):
        run = {query: {id_: -float(rank) for rank, id_ in enumerate(ids[:depth])} for query, ids in rankings.items()}
        return pytrec_eval.RelevanceEvaluator(grades_in(judgments), names).evaluate(run)

    whole, top = measured({"ndcg_cut.10", "recall.100"}, 100), measured({"recip_rank"}, 10)
    return {id_: [each["ndcg_cut_10"], top[id_]["recip_rank"], each["recall_100"]] for id_, each in whole.items()}


def assert_equals_trec_eval(found, judgments):
    expected = by_trec_eval({query.id: query.ranking for query in found.queries}, judgments)
    for query in found.queries:
        assert list(query.scores.values()) == pytest.approx(expected[query.id], abs=1e-12)
    assert [each.value for each in found.scores.values()] == pytest.approx(np.mean(list(expected.values()), 0))
    assert list(found.scores) == ["ndcg@10", "mrr@10", "recall@100"] and 0 < found.scores["ndcg@10"].value < 1


def write_beir(folder):
    (folder / "qrels").mkdir(parents=True)
    for name, texts in (("queries", QUERIES), ("corpus", CORPUS)):
        records = [
            {"_id": id_, "title": text.partition(" ")[0], "text": text.partition(" ")[2]} for id_, text in texts.items()
        ]
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    for split, rows in (("test", JUDGMENTS), ("dev", JUDGMENTS[:50])):
        pandas.DataFrame(rows, columns=["query-id", "corpus-id", "score"]).to_csv(
            folder / f"qrels/{split}.tsv", sep="\t", index=False
        )
    return folder


@pytest.fixture(scope="module")
def found(tiny):
    return tiny().ours.retrieve(QUERIES, CORPUS, JUDGMENTS)


@pytest.mark.parametrize("measure", ["cosine", "dot", "euclidean", "manhattan"])
def test_searching_in_blocks_finds_what_sentence_transformers_finds(tiny, tmp_path, monkeypatch, measure):
    monkeypatch.setattr(batching, "LARGEST_WINDOW", 32)
    prompts = {"query": "the ", "document": "a dog "}
    theirs = SentenceTransformer(str(tiny().folder), device="cpu", similarity_fn_name=measure, prompts=prompts)
    theirs.save(str(tmp_path), create_model_card=False)
    found = encoder.load(tmp_path, "cpu").retrieve(QUERIES, CORPUS, JUDGMENTS)
    expected = theirs.similarity(theirs.encode_query([*QUERIES.values()]), theirs.encode_document([*CORPUS.values()]))
    for query, row in zip(found.queries, expected, strict=True):
        oracle.assert_close(torch.tensor(query.similarities), row.topk(100).values, 1e-3)
        oracle.assert_close(
            torch.tensor(query.similarities), row[[list(CORPUS).index(id_) for id_ in query.ranking]], 1e-3
        )
    assert_equals_trec_eval(found, JUDGMENTS)


def test_the_worst_query_is_first_beside_what_it_retrieved_and_missed(found):
    values = [query.scores["ndcg@10"] for query in found.worst_first]
    assert values == sorted(values) and len(values) == 12
    for query in found.queries:
        grades = grades_in(JUDGMENTS)[query.id]
        assert [(each.id, each.text, each.grade) for each in query.retrieved] == [
            (id_, CORPUS[id_], grades.get(id_)) for id_ in query.ranking[:10]
        ]
        assert {each.id for each in query.missed} == {id_ for id_, grade in grades.items() if grade} - {
            *query.ranking[:10]
        }
        assert all(each.rank is None or query.ranking[each.rank - 1] == each.id for each in query.missed)


def test_every_form_of_a_collection_gives_the_same_scores(tiny, found, tmp_path):
    folder = write_beir(tmp_path / "set")
    tables = [pandas.DataFrame(texts.items(), columns=["ID", "Text"]) for texts in (QUERIES, CORPUS)]
    for name, table in zip(("q.tsv", "c.tsv"), tables, strict=True):
        table.to_csv(tmp_path / name, sep="\t", header=False, index=False)
    tables[1].to_excel(tmp_path / "c.xlsx", index=False)
    (tmp_path / "trec.txt").write_text(
        "".join(f"{query} 0 {document} {grade}\n" for query, document, grade in JUDGMENTS)
    )
    (tmp_path / "bare.csv").write_text(
        "".join(f"{query};{document};{grade}\r\n" for query, document, grade in JUDGMENTS)
    )
    reordered = pandas.DataFrame([row[::-1] for row in JUDGMENTS], columns=["Relevance", "doc_id", "query_id"])
    for parts in [
        [folder],
        [shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "set")],
        [*tables, reordered],
        [QUERIES, CORPUS, grades_in(JUDGMENTS)],
        [QUERIES, tmp_path / "c.xlsx", iter(JUDGMENTS)],
        [tmp_path / "q.tsv", tmp_path / "c.tsv", tmp_path / "trec.txt"],
        [QUERIES, CORPUS, tmp_path / "bare.csv"],
    ]:
        assert tiny().ours.retrieve(*parts).scores == found.scores, parts
    assert (dev := tiny().ours.retrieve(folder, split="dev")).count == 2 and dev.basis.unjudged == 10


def test_one_table_of_pairs_is_a_collection_of_its_own_passages(tiny):
    rows = [
        {"query": QUERIES[query], "passage": CORPUS[document], "score": grade} for query, document, grade in JUDGMENTS
    ]
    used = {document: CORPUS[document] for _, document, _ in JUDGMENTS}
    assert tiny().ours.retrieve(rows).scores == tiny().ours.retrieve(QUERIES, used, JUDGMENTS).scores


def test_what_is_left_out_is_counted_and_a_missing_document_is_missed(tiny):
    judgments = [*JUDGMENTS, ("q0", "gone", 3), ("q0", "blank", 1), ("nothing relevant", "d5", 0)]
    queries = QUERIES | {"unjudged": "a cat", "nothing relevant": "a dog"}
    found = tiny().ours.retrieve(queries, CORPUS | {"blank": " ", "long": "cat " * 400}, judgments)
    assert (found.basis.unjudged, found.basis.absent, found.basis.empty, found.basis.cut) == (1, 2, 1, 1)
    assert [each[-2] for each in found.caveats() if "pooling" not in each] == list("1211")
    assert_equals_trec_eval(found, judgments)


def test_a_reranker_reorders_the_first_documents_as_its_own_library_scores_them(tiny, found, tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    reranked = tiny().ours.retrieve(QUERIES, CORPUS, JUDGMENTS, reranker=encoder.load(tmp_path, "cpu"), rerank=15)
    theirs = CrossEncoder(str(tmp_path), device="cpu", activation_fn=torch.nn.Identity())
    for query, before in zip(reranked.queries, found.queries, strict=True):
        assert ({*query.ranking[:15]}, query.ranking[15:]) == ({*before.ranking[:15]}, before.ranking[15:])
        expected = theirs.predict([(query.text, CORPUS[id_]) for id_ in query.ranking[:15]])
        assert query.similarities[:15] == pytest.approx(sorted(expected, reverse=True), abs=1e-4) == expected.tolist()
    assert_equals_trec_eval(reranked, JUDGMENTS)
    assert reranked.baseline.scores == found.scores and reranked.basis.complete
    assert reranked.difference.value == pytest.approx(reranked.scores["ndcg@10"].value - found.scores["ndcg@10"].value)


def test_a_changed_model_is_compared_with_the_plain_one_and_a_stopped_search_has_no_scores(tiny, found):
    for keywords in ({"layers": 1}, {"layers": 1, "against": tiny().ours}):
        result = tiny().ours.retrieve(QUERIES, CORPUS, JUDGMENTS, **keywords)
        assert result.baseline.scores == found.scores != result.scores
    *parts, whole = (step.result for step in tiny().ours.retrieve_steps(QUERIES, CORPUS, JUDGMENTS))
    assert all(not part.scores and "Partial" in part.notes()[0] for part in parts) and whole.basis.complete


def test_mistakes_are_named(tiny, tmp_path):
    folder = write_beir(tmp_path / "set")
    with zipfile.ZipFile(bomb := tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("queries.jsonl", "corpus.jsonl", "qrels/test.tsv"):
            archive.writestr(name, " " * 2_000_000)
    (damaged := tmp_path / "damaged.zip").write_bytes(bomb.read_bytes()[:100])
    model = encoder.load(tiny().folder, "cpu", limits=replace(LOCAL, table_bytes=1_000_000))
    classifier = tiny("bert", "SequenceClassification").ours
    for parts, keywords, message in [
        ([QUERIES, CORPUS], {}, "all three"),
        ([QUERIES, CORPUS, [(b, a, c) for a, b, c in JUDGMENTS]], {}, "query's id, then a document's"),
        ([QUERIES, CORPUS, [("q0", "d5", "high")]], {}, "high"),
        ([QUERIES, [{"id": 1, "text": "a"}, {"id": 1.0, "text": "b"}], JUDGMENTS], {}, "used before"),
        ([tmp_path], {}, "no test collection"),
        ([[{"text": "a"}]], {}, "no test collection"),
        ([folder], {"split": "train"}, "dev, test"),
        ([bomb], {}, "1 MB"),
        ([damaged], {}, "damaged.zip"),
        ([folder], {"reranker": classifier}, "choose a reranker"),
        ([folder], {"against": classifier}, "cannot search"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.retrieve_steps(*parts, **keywords)


@pytest.mark.thorough
@needs("cranfield")
def test_minilm_on_cranfield_equals_trec_eval_and_sentence_transformers():
    folder = FOLDER / "cranfield"
    found = oracle.load_or_skip(MINILM).retrieve(folder)
    judgments = [line.split("\t") for line in (folder / "qrels/test.tsv").read_text().splitlines()[1:]]
    assert_equals_trec_eval(found, judgments)
    queries, corpus = (
        pandas.read_json(folder / f"{name}.jsonl", lines=True, dtype=str) for name in ("queries", "corpus")
    )
    theirs = SentenceTransformer(MINILM, device="cpu")
    best = theirs.similarity(*(theirs.encode(list(each.text)) for each in (queries, corpus))).topk(100).indices
    rankings = {id_: list(corpus["_id"][row.tolist()]) for id_, row in zip(queries["_id"], best, strict=True)}
    expected = np.mean(list(by_trec_eval(rankings, judgments).values()), 0)
    assert [each.value for each in found.scores.values()] == pytest.approx(expected, abs=0.002) and found.count == 100
