"""Retrieval over a test collection."""

import json
import math
import re
import shutil
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas
import pytest
import pytrec_eval
import torch
from bm25s.stopwords import STOPWORDS_EN
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.util import truncate_embeddings
from torch.overrides import TorchFunctionMode

import encoder
from encoder.cli import main
from encoder.limits import LOCAL
from encoder.runs.forward import forward
from encoder.studies.common import batching
from encoder.studies.retrieve import embedding, searching, standings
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


def by_the_formula(query, corpus):
    """Lucene's BM25 of each document that has a word of the query, with k1 = 1.5 and b = 0.75."""

    def words(text):
        return [word for word in re.findall(r"\w+", text.lower()) if word not in STOPWORDS_EN]

    counts = {id_: Counter(words(text)) for id_, text in corpus.items()}
    mean_length = np.mean([each.total() for each in counts.values()])
    scores = Counter()
    for word in words(query):
        having = {id_: each for id_, each in counts.items() if word in each}
        rarity = math.log(1 + (len(corpus) - len(having) + 0.5) / (len(having) + 0.5))
        for id_, each in having.items():
            scores[id_] += rarity * each[word] / (each[word] + 1.5 * (0.25 + 0.75 * each.total() / mean_length))
    return scores


def assert_stands_at(rank, score, scores, tolerance):
    """Rounding may decide the order of scores that are within the tolerance of each other."""
    assert (scores > score + tolerance).sum() < rank <= (scores >= score - tolerance).sum()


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
    monkeypatch.setattr(standings, "PAIRS_AT_ONCE", 50)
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
        for each in query.missed:
            assert each.score == pytest.approx(float(row[list(CORPUS).index(each.id)]), abs=1e-3)
            assert_stands_at(each.rank, row[list(CORPUS).index(each.id)], row, 1e-5 * row.abs().max())
    assert max(each.rank for query in found.queries for each in query.missed) > 140
    assert "prompt: “the ” · documents' prompt: “a dog ”" in found.basis.describe()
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
        assert all(query.ranking[each.rank - 1] == each.id for each in query.missed if each.rank <= 100)
        assert all(each.id not in query.ranking for each in query.missed if each.rank > 100)
    assert "no prefixes" in found.basis.describe()


def test_documents_that_tie_have_their_ranks_by_id_at_any_depth(tiny, monkeypatch):
    """A cosine in one dimension is 1 or -1. The copies of one text fill several blocks."""
    monkeypatch.setattr(searching, "BLOCK_DOCUMENTS", 16)
    corpus, model = CORPUS | {f"d{n}x": "a cat" for n in range(40)} | {"q0": QUERIES["q0"]}, tiny().ours
    judgments = [*JUDGMENTS, *((query, f"d{n}x", 1) for query in QUERIES for n in (1, 25))]
    signs = dict(zip(corpus, model.embed(corpus.values())[:, 0].sign().tolist(), strict=True))
    for query in model.retrieve(QUERIES, corpus, judgments, dimensions=1).queries:
        sign = float(model.embed(query.text)[0].sign())
        expected = sorted(corpus.keys() - {query.id}, key=lambda id_: (sign * signs[id_], id_), reverse=True)
        assert query.ranking == expected[:100]
        assert [each.rank for each in query.missed] == [expected.index(each.id) + 1 for each in query.missed]


def test_no_tensor_of_a_search_has_a_number_for_each_query_and_document(monkeypatch):
    class Largest(TorchFunctionMode):
        size = 0

        def __torch_function__(self, function, types, arguments=(), keywords=None):
            value = function(*arguments, **keywords or {})
            self.size = max(self.size, value.numel() if isinstance(value, torch.Tensor) else 0)
            return value

    monkeypatch.setattr(batching, "LARGEST_WINDOW", 32)
    model = encoder.build(encoder.Config(layers=1, heads=1, d_model=4, d_ff=4), device="cpu")
    queries, corpus = ({n: f"{word} {n}" for n in range(count)} for word, count in (("a", 200), ("the", 800)))
    with Largest() as largest:
        found = model.retrieve(queries, corpus, [(n, 4 * n, 1) for n in queries])
    assert 200 * 100 <= largest.size <= 200 * 800 / 5 and found.worst_first[0].missed[0].rank > 100


def test_fewer_dimensions_are_scored_beside_the_whole_embedding_from_one_pass(tiny, found, monkeypatch):
    embedded = []
    monkeypatch.setattr(embedding, "forward", lambda batch: embedded.append(len(batch)) or forward(batch))
    narrow = tiny().ours.retrieve(QUERIES, CORPUS, JUDGMENTS, dimensions=5)
    assert narrow.baseline.queries == found.queries and narrow.baseline.basis.dimensions is None
    assert narrow.by_dimensions == found.by_dimensions | {5: narrow.scores} and narrow.basis.dimensions == 5
    assert list(narrow.by_dimensions) == [32, 16, 8, 5, 4] and found.by_dimensions[32] == found.scores
    theirs = SentenceTransformer(str(tiny().folder), device="cpu")
    expected = theirs.similarity(*(theirs.encode([*texts.values()], truncate_dim=5) for texts in (QUERIES, CORPUS)))
    oracle.assert_close(torch.tensor([each.similarities for each in narrow.queries]), expected.topk(100).values, 1e-4)
    assert sum(embedded) == len(QUERIES) + len(set(CORPUS.values()))


def test_a_missed_document_counts_its_lost_tokens_even_past_the_characters_that_a_run_takes(tiny):
    model = encoder.load(tiny().folder, "cpu", limits=replace(LOCAL, characters=400))
    corpus = dict(list(CORPUS.items())[:30]) | {"short": "cat", "long": "cat " * 30, "endless": "cat " * 300}
    judgments = [(query, id_, 1) for query in QUERIES for id_ in ("short", "long", "endless", "gone")]
    found = model.retrieve(QUERIES, corpus, judgments, truncate=12)
    for search, expected in ((found, (0, 20, 290, 0)), (found.baseline, (0, 0, 200, 0))):
        for query in search.queries:
            cuts = {each.id: each.cut for each in (*query.retrieved, *query.missed)}
            assert (cuts["short"], cuts["long"], cuts["endless"], cuts["gone"]) == expected
    assert (found.basis.truncate, found.baseline.basis.truncate) == (12, True)
    (query,) = model.retrieve({"q0": "a cat"}, corpus, judgments, truncate=False).queries
    assert {each.id for each in query.missed if each.rank is None} == {"endless", "gone"}


def test_bm25_is_the_formulas_and_every_document_says_whether_it_was_found_by_it(tiny, found):
    beside = tiny().ours.retrieve(QUERIES, CORPUS, JUDGMENTS, against="bm25")
    for query, baseline in zip(found.queries, beside.baseline.queries, strict=True):
        expected = by_the_formula(query.text, CORPUS)
        assert baseline.similarities == pytest.approx(sorted(expected.values(), reverse=True)[:100], abs=1e-5)
        assert baseline.similarities == pytest.approx([expected[id_] for id_ in baseline.ranking], abs=1e-5)
        for each in (*query.retrieved, *query.missed):
            assert each.found_by_bm25 == (each.id in baseline.ranking[:10])
            if each.id in expected:
                assert_stands_at(each.bm25_rank, expected[each.id], np.array([*expected.values()]), 1e-5)
            else:
                assert each.bm25_rank is None
    assert_equals_trec_eval(beside.baseline, JUDGMENTS)
    assert (beside.queries, beside.basis.against) == (found.queries, "BM25")
    assert beside.difference.value == pytest.approx(
        found.scores["ndcg@10"].value - beside.baseline.scores["ndcg@10"].value
    )
    rescued = sum(each.found_by_bm25 for query in found.queries for each in query.missed)
    assert rescued and f"in BM25's first ten: {rescued}." in found.report()


def test_bm25_reads_chinese_by_its_words_and_retrieves_nothing_without_a_word_in_common(tiny):
    corpus = {"校": "清华大学在北京。", "字": "学大人说话", "机": "ＧＰＵ显卡很贵", "点": "……"}
    queries = {"大学": "哪所大学好？", "gpu": "买gpu", "无": "猫", "符号": "？"}
    found = tiny().ours.retrieve(queries, corpus, [(query, "校", 1) for query in queries], against="BM25")
    assert [each.ranking for each in found.baseline.queries] == [["校"], ["机"], [], []]
    wordless = tiny().ours.retrieve({"q": "a cat"}, {"d": "..."}, [("q", "d", 1)], against="bm25")
    assert wordless.baseline.scores["ndcg@10"].value == 0


def test_the_command_takes_bm25_and_dimensions(tiny, tmp_path, capsys):
    flags = ["--model", str(tiny().folder), "--device", "cpu", "--against", "bm25", "--dimensions", "8", "--json"]
    folder = write_beir(tmp_path / "set")
    assert main(["retrieve", str(folder), *flags]) == 0
    expected = tiny().ours.retrieve(folder, against="bm25", dimensions=8).to_json()
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(expected))
    assert (expected["settings"]["dimensions"], expected["baseline"]["settings"]["model"]) == (8, "BM25")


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
        assert all(query.ranking[each.rank - 1] == each.id for each in query.missed if each.rank <= 100)
        assert [each for each in query.missed if each.rank > 15] == [each for each in before.missed if each.rank > 15]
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
        ([folder], {"against": "bm52"}, 'give "bm25"'),
        ([folder], {"dimensions": 33}, "dimensions must be a whole number from 1 to 32"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            model.retrieve_steps(*parts, **keywords)


@pytest.mark.thorough
@needs("cranfield")
def test_minilm_on_cranfield_equals_trec_eval_and_sentence_transformers():
    """Each side embeds the corpus once, and only the start of each text, which is what keeps this quick."""
    folder = FOLDER / "cranfield"
    found = oracle.load_or_skip(MINILM).retrieve(folder, truncate=32, dimensions=96, against="bm25")
    judgments = [line.split("\t") for line in (folder / "qrels/test.tsv").read_text().splitlines()[1:]]
    assert_equals_trec_eval(found, judgments)
    assert_equals_trec_eval(found.baseline, judgments)
    queries, corpus = (
        pandas.read_json(folder / f"{name}.jsonl", lines=True, dtype=str).set_index("_id").text.loc[lambda s: s != ""]
        for name in ("queries", "corpus")
    )
    theirs = SentenceTransformer(MINILM, device="cpu")
    theirs.max_seq_length = 32
    documents = theirs.encode(list(corpus))
    similarities = {
        width: theirs.similarity(
            theirs.encode(list(queries), truncate_dim=width), truncate_embeddings(documents, width)
        )
        for width in (384, 192, 96, 48)
    }
    for width, each in similarities.items():
        best = each.topk(100).indices.tolist()
        rankings = {id_: list(corpus.index[row]) for id_, row in zip(queries.index, best, strict=True)}
        expected = np.mean(list(by_trec_eval(rankings, judgments).values()), 0)
        assert [each.value for each in found.by_dimensions[width].values()] == pytest.approx(expected, abs=1e-4)
    assert found.scores == found.by_dimensions[96] and found.count == 100
    lengths = dict(zip(corpus.index, map(len, theirs.tokenizer(list(corpus)).input_ids), strict=True))
    for query, row in zip(found.queries, similarities[96], strict=True):
        for each in (document for document in query.missed if document.text):
            score = row[corpus.index.get_loc(each.id)]
            assert (each.score, each.cut) == (pytest.approx(float(score), abs=1e-5), max(0, lengths[each.id] - 32))
            assert_stands_at(each.rank, score, row, 1e-5)
