"""A test collection is read whole: whatever could change a score is used, counted or asked about."""

import errno
import json
import shutil
import zipfile
from collections import namedtuple
from dataclasses import replace

import numpy as np
import pandas
import pytest
import pytrec_eval
import torch
from sentence_transformers import SentenceTransformer

import encoder
from encoder.cli import main
from encoder.data.collection_columns import Reading
from encoder.data.collections import read_collection
from encoder.limits import LOCAL, PUBLIC
from encoder.service import uploads
from encoder.service.host import Host
from encoder.studies.common import batching
from tests import oracle
from tests.pages import Visitor, text_of

QUERIES = {"1": "a cat", "2": "the dog"}
CORPUS = {"1": "a cat sat", "2": "on the mat", "3": "the dog sat"}
ROWS = [("1", "1", 2), ("1", "2", 0), ("2", "3", 1)]
GRADES = {"1": {"1": 2, "2": 0}, "2": {"3": 1}}


def read(data, corpus=None, judgments=None, split=None, limits=LOCAL, **columns):
    return read_collection(data, corpus, judgments, split, Reading(limits, columns=columns))


def records(names, rows=ROWS):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def write(folder, **files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def beir(folder, **files):
    return write(folder / "set", **{"queries.json": QUERIES, "corpus.json": CORPUS} | files)


def ndcg(result):
    return result.scores["ndcg@10"].value


def by_beir(query, similarities, grades):
    """Its `evaluate` drops the document that has the query's id, and gives the other scores to `trec_eval`."""
    run = {query: {id_: value for id_, value in similarities.items() if id_ != query}}
    return pytrec_eval.RelevanceEvaluator(grades, {"ndcg_cut.10"}).evaluate(run)[query]["ndcg_cut_10"]


def test_a_query_that_is_in_the_corpus_does_not_find_itself(tiny):
    model = tiny().ours
    corpus = {str(n): f"{oracle.LINES[n % 40]} {oracle.LINES[n // 40]}" for n in range(120)}
    queries = {id_: corpus[id_] for id_ in "012"}
    vectors = torch.nn.functional.normalize(model.embed(list(corpus.values())), dim=-1)
    similarities = {id_: dict(zip(corpus, (vectors @ vectors[int(id_)]).tolist(), strict=True)) for id_ in queries}
    grades = {id_: {sorted(row, key=row.get)[-2]: 1} for id_, row in similarities.items()}
    result = model.retrieve(queries, corpus, grades)
    assert ndcg(result) == np.mean([by_beir(id_, row, grades) for id_, row in similarities.items()]) == 1
    assert all(len(each.ranking) == 100 and each.id not in each.ranking for each in result.queries)
    assert result.basis.counts["itself"] == 3


def test_ids_that_only_coincide_still_count_and_so_does_a_query_that_is_judged_to_answer_itself():
    assert read(QUERIES, CORPUS, {"2": {"3": 1}}).itself == {}
    assert read(CORPUS, CORPUS, {"1": {"1": 1}, "2": {"3": 1}}).itself == {"2": "2"}
    assert read({"1": "sat"}, {"1": {"title": "a cat", "text": "sat"}, "2": "a"}, {"1": ["2"]}).itself == {"1": "1"}
    assert read(records("question1 question2", [("a", "b"), ("b", "c")])).itself == {"2": "1"}


@pytest.mark.parametrize("names", ["d{:02}", "d{}"])
def test_equal_documents_are_ranked_as_trec_eval_ranks_them(tiny, tmp_path, names):
    corpus, grades = {names.format(n): "a cat sat" for n in range(16)}, {"q": {"d15": 1}}
    expected = by_beir("q", dict.fromkeys(corpus, 0.5), grades)
    assert expected == pytest.approx(1 if names == "d{:02}" else 1 / np.log2(10))
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    for reranker in (None, encoder.load(tmp_path, "cpu")):
        assert ndcg(tiny().ours.retrieve({"q": "a cat"}, corpus, grades, reranker=reranker)) == pytest.approx(expected)


def test_different_texts_that_tie_keep_the_highest_ids_from_block_to_block(tiny, monkeypatch):
    monkeypatch.setattr(batching, "LARGEST_WINDOW", 32)
    corpus = {f"d{n}": f"cat {n % 130}" for n in range(260)}
    one_axis = {"output": lambda states: torch.zeros_like(states).index_fill(-1, torch.tensor([0]), 1)}
    (query,) = tiny().ours.retrieve({"q": "a"}, corpus, {"q": {"d99"}}, hooks=one_axis).queries
    assert query.ranking == sorted(corpus, reverse=True)[:100]


def test_judgments_in_memory_have_the_limit_of_a_file_and_are_never_cut(tmp_path):
    corpus = {str(n): "a" for n in range(2_500)}
    rows = [(str(query), id_, 1) for query in range(1, 5) for id_ in corpus]
    queries = dict.fromkeys("1234", "b")
    pandas.DataFrame(rows).to_csv(path := tmp_path / "qrels.tsv", sep="\t", header=False, index=False)
    for judgments in (rows, iter(rows), pandas.DataFrame(rows), dict.fromkeys(queries, corpus.keys()), path):
        assert sum(map(len, read(queries, corpus, judgments, limits=PUBLIC).judgments.values())) == 10_000
    for judgments in (rows * 4, [{}] * 30_001 + rows):
        with pytest.raises(encoder.InputError, match="'judgments' has more than 30,000 rows"):
            read(queries, corpus, judgments, limits=PUBLIC)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.qrels", "1 0 1 2\n1 0 2 0\n2 0 3 1\n"),
        ("qrels.test.txt", "1 Q0 1\t2\n1\tQ0\t2\t0\n2  Q0  3 1"),
        ("qrels_test.tsv", "1 0\t1\t2\n1 0\t2\t0\n2 0\t3\t1\n"),
        ("qrels.test", "1 0.5 1 2\n1 4 2 0\n2 4.5 3 1\n"),
        ("qrels/test.tsv", "query-id corpus-id\tscore\n1\t1\t2\n1 2 0\n2\t3 1\n"),
        ("qrels/test.csv", "Grade, doc_id, qid\n2, 1, 1\n0, 2, 1\n1, 3, 2\n"),
        ("qrels/test.csv", "qid,pid,relevance_score\n1.0,1.0,2\n1.0,2.0,0\n2.0,3.0,1\n"),
        ("qrels/test.json", GRADES),
        ("qrels/test.json", ROWS),
        ("qrels/test.json", pandas.DataFrame(records("qid pid rel")).to_json()),
        ("qrels/test.json", pandas.DataFrame(records("qid pid rel")).to_json(orient="index")),
    ],
)
def test_judgments_read_alike_from_every_kind_of_file(tmp_path, name, content):
    folder = beir(tmp_path, **{name: content})
    for parts in ([folder], [shutil.make_archive(folder, "zip", folder)], [QUERIES, CORPUS, folder / name]):
        assert read(*parts).judgments == GRADES
    assert read(folder).part == "test"


def test_judgments_read_alike_from_every_form_in_memory():
    qrel = namedtuple("Qrel", "query_id doc_id relevance iteration")
    for judgments in ([qrel(*row, "0") for row in ROWS], records("qid pid relevance_score"), records("q d g")):
        assert read(QUERIES, CORPUS, judgments).judgments == GRADES
    for judgments in ({"1": {"1"}}, {"1": ["1"]}, {1: 1}, [("1", "1")], records("qid docid", [(1, 1)])):
        assert read(QUERIES, CORPUS, judgments).judgments == {"1": {"1": 1}}


def test_an_id_is_kept_as_it_was_written(tmp_path):
    corpus = {"3": "a", "3.0": "b", "03": "c", "my doc": "d"}
    write(
        tmp_path, **{"a.tsv": "1\t3.0\t1\n1\t3\t2\n", "a.json": "[[1, 3.0, 1], [1, 3, 2]]", "b.tsv": "1\tmy doc\t1\n"}
    )
    for name in ("a.tsv", "a.json"):
        assert read(QUERIES, corpus, tmp_path / name).judgments == {"1": {"3.0": 1, "3": 2}}
    assert read(QUERIES, corpus, tmp_path / "b.tsv").judgments == {"1": {"my doc": 1}}


def test_a_column_that_could_hold_the_grades_is_used_or_asked_about():
    pairs = [("a", "b", 1), ("a", "c", 0)]
    graded, all_relevant = {"1": {"1": 1, "2": 0}}, {"1": {"1": 1, "2": 1}}
    assert read(records("query passage is_selected", pairs)).judgments == graded
    assert read(records("question context answers", pairs)).judgments == all_relevant
    for names in ("stars note", "label answers", "score rel"):
        table = records(f"question context {names}", [(*row, "x") for row in pairs])
        with pytest.raises(encoder.InputError, match=r"holds the grades\?.*label="):
            read(table)
        assert (read(table, label=names.split()[0]).judgments, read(table, label="").judgments) == (
            graded,
            all_relevant,
        )
    with pytest.raises(encoder.InputError, match="'judgments' holds the grades"):
        read(QUERIES, CORPUS, records("qid pid stars"))
    assert read(QUERIES, CORPUS, records("qid pid stars"), label="stars").judgments == GRADES
    four = [(query, f"{document}00", grade, 7) for query, document, grade in ROWS]
    with pytest.raises(encoder.InputError, match="judged_query="):
        read(QUERIES, CORPUS, four)


def odd_collection(folder):
    """No column has a name that settles it, and there is no split `test`. Also gives the choices that read it."""
    files = {
        "queries.csv": "number,wording,note\n1,a cat,x\n2,the dog,y\n",
        "corpus.csv": "id,question,passage,heading\n1,why,cat sat,a\n2,how,the mat,on\n3,who,dog sat,the\n",
        "qrels/dev.csv": "stars,topic,hit\n2,1,1\n0,1,2\n1,2,3\n9,7,1\n",
        "qrels/train.csv": "stars,topic,hit\n2,1,3\n",
    }
    chosen = {"split": "dev", "query_id": "number", "text": "wording", "pair": "passage"}
    return write(folder / "odd", **files), chosen | {
        "judged_query": "topic",
        "judged_document": "hit",
        "label": "stars",
    }


def test_each_open_column_is_asked_about_in_turn_in_python_and_in_the_command(tiny, tmp_path, capsys):
    folder, chosen = odd_collection(tmp_path)
    model, given = tiny().ours, {}
    for keyword, column in chosen.items():
        with pytest.raises(encoder.InputError, match=rf"{column}.*{keyword}= \(or --{keyword.replace('_', '-')}"):
            model.retrieve(folder, **given)
        given[keyword] = column
    result = model.retrieve(folder, title="heading", **given)
    assert result.table() == model.retrieve(QUERIES, CORPUS, GRADES).table()
    assert result.queries[0].similarities == model.retrieve(QUERIES, CORPUS, GRADES).queries[0].similarities
    flags = [f"--{keyword.replace('_', '-')}={column}" for keyword, column in (given | {"title": 3}).items()]
    html = tmp_path / "report.html"
    assert main(["retrieve", str(folder), "--model", str(tiny().folder), "--html", str(html), *flags]) == 0
    printed = capsys.readouterr().out
    assert f"{ndcg(result):.3f}" in printed
    for shown in (printed, html.read_text(), repr(result), str(result.summary()), result.to_csv().decode()):
        assert "table lacks, and so were not scored: 1." in shown


def test_the_page_has_a_menu_for_the_split_and_for_each_column(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    folder, chosen = odd_collection(tmp_path)
    shutil.make_archive(folder, "zip", folder)
    SentenceTransformer(str(tiny().folder), device="cpu").save(embedder := str(tmp_path / "m"), create_model_card=False)
    visitor = Visitor(Host([embedder], device="cpu"), view__tab="corpus")

    def upload(name, content):
        visitor.send({"do": "upload", "kind": "corpus", "value": str(uploads.keep(name, content, LOCAL))})

    upload("odd.zip", (tmp_path / "odd.zip").read_bytes())
    assert "Split menu" in visitor.click("retrieve-job").wait().errors[0]
    assert "still open: 6" in text_of(visitor.fill("collection-split", "dev").find("collection-columns"))
    for keyword, column in (chosen | {"title": "heading"}).items():
        visitor.fill(f"collection-{keyword.replace('_', '-')}", column)
    shown = text_of(visitor.click("retrieve-job").wait().find("retrieve-result"))
    expected = encoder.load(embedder, "cpu").retrieve(QUERIES, CORPUS, GRADES)
    assert f"{ndcg(expected):.3f}" in shown and "were not scored: 1." in shown
    upload("pairs.csv", b"asked,found,stars\na cat,a cat sat,1\na cat,the dog,0\n")
    visitor.click("study-retrieve").fill("collection-text", "asked").fill("collection-pair", "found")
    assert "holds the grades" in visitor.click("retrieve-job").wait().errors[0]
    assert "(asked, found, stars)" in text_of(
        visitor.fill("collection-label", "stars").click("retrieve-job").wait().find("retrieve-inputs")
    )


def test_a_document_of_more_characters_than_a_run_takes_is_cut(tiny, tmp_path):
    model = encoder.load(tiny().folder, "cpu", limits=replace(LOCAL, characters=2_000))
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    reranker = encoder.load(tmp_path, "cpu", limits=model.limits)
    long, short = (
        model.retrieve({"q": "a cat"}, CORPUS | {"d": "cat " * n, "e": "cat " * n}, {"q": {"d"}}, reranker=reranker)
        for n in (37_500, 400)
    )
    assert (long.basis.cut, long.basis.too_long, long.basis.counts["rerank_cut"]) == (2, 0, 1)
    for ours, theirs in ((long, short), (long.baseline, short.baseline)):
        assert ours.queries[0].similarities == theirs.queries[0].similarities and ndcg(ours) > 0
    assert model.retrieve({"q": "a"}, CORPUS | {"d": "cat " * 600}, {"q": {"d"}}, truncate=False).basis.too_long == 1


def test_every_judgment_and_file_that_is_passed_over_is_counted(tiny, tmp_path):
    judged = "My judgments\nqid\tpid\tscore\n1\t1\t0\n1\t1\t2\n1\t1\t2\n8\t1\t1\n9\t1\t1\nTotal\t\t6\n"
    result = tiny().ours.retrieve(beir(tmp_path, **{"qrels.tsv": judged, "corpus-2.jsonl": ""}))
    assert result.basis.counts == {"missing_queries": 2, "judged_twice": 1, "not_rows": 1, "without_id": 1}
    assert "were not read: corpus-2.jsonl." in repr(result) and "略去的标注：1" in result.report("zh")
    assert read(records("query passage score", [("a", "b", 1), ("a", "c", None)])).counts == {"ungraded": 1}
    with pytest.raises(encoder.InputError, match=r"both 'qrels.csv' and 'qrels.tsv'"):
        read(beir(tmp_path, **{"qrels.csv": "1,1,1"}))


def test_a_title_that_first_appears_far_down_is_read():
    corpus = [{"_id": n, "text": "cat"} for n in range(50)] + [{"_id": "late", "Title": "a", "text": "dog"}]
    assert read(QUERIES, corpus, {"1": ["late"]}).documents[-1].text == "a dog"


def test_a_refusal_names_the_file_and_the_real_cause(tiny, tmp_path, monkeypatch):
    files = {
        "bad.tsv": "1\t1\t1\n1\t2\thigh\n",
        "none.tsv": "",
        "head.tsv": "qid\tpid\tscore\n",
        "gap.txt": "1 0 1 1\n1 0 2 1\n1 0 3 1 9",
    }
    write(tmp_path, **files, **{"twice.json": '{"1": {"1": 1}, "1": {"2": 1}}', "a.csv": "query,passage\na,\nb,\n"})
    for parts, keywords, message in [
        ([QUERIES, CORPUS, tmp_path / "bad.tsv"], {}, "Row 2 of 'bad.tsv' has 'high' as its grade"),
        ([QUERIES, CORPUS, tmp_path / "none.tsv"], {}, "'none.tsv' has no rows"),
        ([QUERIES, CORPUS, tmp_path / "head.tsv"], {}, "'head.tsv' has no rows"),
        ([QUERIES, CORPUS, tmp_path / "gap.txt"], {}, "In 'gap.txt': Line 3 has 5 fields"),
        ([QUERIES, CORPUS, tmp_path / "twice.json"], {}, "'twice.json'.*the key '1' twice"),
        ([QUERIES, CORPUS, {}], {}, "'judgments' has no rows"),
        ([QUERIES, {"1": " "}, ROWS], {}, "No row of 'corpus' has text in 'text'"),
        ([tmp_path / "none.tsv"], {}, "'none.tsv' has no rows"),
        ([QUERIES, CORPUS, [("1", ["1", "2"])]], {}, "Judgment 1 is"),
        ([tmp_path / "a.csv"], {}, "No row of 'a.csv' has text in .*'passage'"),
        ([records("query score", [("a", 1)])], {}, "Which column"),
        ([QUERIES, CORPUS, ROWS], {"pair": "body"}, "'corpus' has no column 'body' for pair"),
        ([QUERIES, CORPUS, ROWS], {"label": 0}, "chosen twice"),
        ([QUERIES, CORPUS, ROWS], {"label": 1.5}, "is no column"),
        ([records("query passage", [("a", "b")])], {"title": "x"}, "takes only text, pair and label"),
    ]:
        with pytest.raises(encoder.InputError, match=message):
            read(*parts, **keywords)
    folder = beir(tmp_path, **{"qrels.json": GRADES})
    archive = shutil.make_archive(folder, "zip", folder)
    for collection in (folder, archive):
        with pytest.raises(encoder.InputError, match=r"'set(.zip)?' is a folder or a zip.*retrieve"):
            tiny("bert", "SequenceClassification").ours.prune(collection)

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "extract", fail)
    with pytest.raises(encoder.InputError, match=r"no room on the disk to unpack 'set\.zip'"):
        read(archive)
