"""No column, header or line is used on a guess, or passed over, without a question or a note."""

import pandas
import pytest

import encoder
from encoder.data import collection_choices, preview_collection
from encoder.data.answers import with_answers
from encoder.data.examples import read_dataset, read_texts
from encoder.data.label_rules import likeliest
from encoder.data.names import Names
from encoder.data.picture_sets import holds_pictures, read_pictures
from encoder.limits import LOCAL
from tests.data.test_collections import CORPUS, GRADES, QUERIES, ROWS, read, records, write


@pytest.mark.parametrize("names", ["topic docno annotator", "qid hit rank", "topic Q0 docno rank"])
def test_a_column_with_another_name_holds_the_grades_only_if_the_user_says_so(tmp_path, names):
    rows = records(names, [(query, "Q0", *rest) for query, *rest in ROWS] if "Q0" in names else ROWS)
    pandas.DataFrame(rows).to_csv(tmp_path / "j.csv", index=False)
    pandas.DataFrame(rows).to_json(tmp_path / "j.jsonl", orient="records", lines=True)
    for judgments in (rows, *tmp_path.iterdir()):
        with pytest.raises(encoder.InputError, match="holds the grades"):
            read(QUERIES, CORPUS, judgments)
        assert read(QUERIES, CORPUS, judgments, label=names.split()[-1]).judgments == GRADES
        assert read(QUERIES, CORPUS, judgments, label="").judgments == {"1": {"1": 1, "2": 1}, "2": {"3": 1}}


def test_a_search_names_the_columns_that_it_read_and_the_text_that_it_did_not(tiny):
    queries = records("qid query narrative", [(*each, "all about the pets") for each in QUERIES.items()])
    corpus = records("_id text headline year", [(*each, "news of the day", "1999") for each in CORPUS.items()])
    result = tiny().ours.retrieve(queries, corpus, records("topic docno rel"))
    assert "(qid, query, _id, text, topic, docno, rel)" in result.basis.describe()
    assert "were not read: narrative, headline." in repr(result)
    assert read(QUERIES, corpus, ROWS, title="headline").unread_columns == ()
    assert read(QUERIES, CORPUS, GRADES).columns == {}
    assert read(records("query passage negative", [("a", "b", "not this one")]), label="").unread_columns == (
        "negative",
    )


def test_text_pair_is_the_second_text(tiny):
    model, rows = tiny("bert", "SequenceClassification").ours, [("a cat", "the dog sat", "red")]
    ours, usual = (model.evaluate(records(names, rows)) for names in ("text text_pair label", "text_a text_b label"))
    assert ours.basis.columns["pair"] == "text_pair" and ours.table() == usual.table()
    assert model.evaluate(records("text text_pair label", rows), "text").basis.unread_columns == ("text_pair",)


def test_only_unread_columns_of_running_text_are_named(tmp_path):
    row = {"text": "a", "id": "doc 12", "when": "2024-01-02 10:00", "pos": ["DT", "NN", "VB"], "url": "a.b/c-d-e"}
    row |= {
        "reply": "so do I",
        "标题": "今天天气很好",
        "city": "北京",
        "others": ["not this one"],
        "kind": "a long name",
    }
    pandas.DataFrame([row]).to_csv(path := tmp_path / "a.csv", index=False)
    assert read_dataset([row], None, None, None, others=["kind"]).unread_columns == ("reply", "标题", "others")
    assert read_texts(path, "reply", LOCAL, None, None).unread_columns == ("标题", "kind")
    late = [{"text": "a", "note": None}] * 200 + [{"Text": "the cat sat", "Note": "it came late"}]
    assert read_dataset(late, None, None, None).unread_columns == ("note",)
    words = [{"text": "the cat sat", "tokens": ["the", "cat", "sat"], "tags": ["O"] * 3}]
    assert read_dataset(words, None, None, None).unread_columns == ()


def test_a_circuit_names_unread_text_too(tiny):
    rows = records("clean corrupt target other context", [("a cat [MASK]", "a dog [MASK]", "sat", "on", "on the mat")])
    assert tiny().ours.circuit(rows).basis.unread_columns == ("context",)


def test_unread_text_does_not_reopen_which_column_has_the_answers():
    rows = records("question context answers answer", [("who", "a cat sat", "cat", "it was a cat")])
    assert with_answers(read_dataset(rows, None, None, "answers")).dataset.unread_columns == ("answer",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("queries.csv", "topic,need\n1,a cat\n2,the dog\n"),
        ("queries.txt", "编号\t需求\n1\ta cat\n2\tthe dog\n"),
        ("queries.tsv", "topic\tinformation need\n1\ta cat sat\n2\tthe dog sat\nlast\ton the mat\n"),
    ],
)
def test_two_columns_under_unknown_names_are_asked_about_by_those_names(tmp_path, name, content):
    folder = write(tmp_path, **{name: content, "corpus.json": CORPUS, "qrels.json": GRADES})
    names = content.splitlines()[0].replace(",", "\t").split("\t")
    assert preview_collection(folder).columns == collection_choices(folder)[1].options == names
    with pytest.raises(encoder.InputError, match=f"It has '{', '.join(names)}'"):
        read(folder)
    assert read(folder, query_id=names[0], text=names[1]).unjudged == ("last" in content)


def test_two_columns_of_judgments_may_have_a_header_too(tmp_path):
    write(tmp_path, **{"headed.csv": "topic,hit\n1,1\n", "bare.csv": "cats,one\ndogs,two\n"})
    with pytest.raises(encoder.InputError, match="It has 'topic, hit'"):
        read(QUERIES, CORPUS, tmp_path / "headed.csv")
    assert len(read({"cats": "a", "dogs": "b"}, {"one": "c", "two": "d"}, tmp_path / "bare.csv").queries) == 2


@pytest.mark.parametrize("content", ["1\tcats\n2\twhere do dogs sit\n", "a\tcats\nb\tdogs\n", "a\tcats\n"])
def test_a_first_row_that_is_like_the_others_is_no_header(tmp_path, content):
    path = write(tmp_path, **{"q.tsv": content}) / "q.tsv"
    assert read(path, CORPUS, {content[0]: ["1"]}).queries[0].text == "cats"


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ('text,label\n"good film,red\nbad,blue\nnice 5",red\nawful,blue\n', 1),
        ('text,label\n"good, long film,red\n\nnice 5",red\n', 1),
        ('label;text\nred;"good\nblue;nice 5"\nred;"bad\nblue;6"\n', 2),
        ('text,label,\n"good,red,\nbad,blue,\nnice 5",red,\n', 1),
        ('text,label\n"good film\nbad, they say\nnice",red\n"ends, here\n",blue\n', 1),
        ('text,label\n"good film\nbad, they say\nnice",red\n"a, b\nc, d, e",blue\n', 0),
    ],
)
def test_a_quoted_cell_whose_lines_are_whole_rows_is_counted(tiny, tmp_path, content, count):
    result = tiny("bert", "SequenceClassification").ours.evaluate(write(tmp_path, **{"a.csv": content}) / "a.csv")
    assert result.basis.counts.get("joined_rows", 0) == count
    assert (f"look like a whole row: {count}." in repr(result)) == ("多余的引号" in result.report("zh")) == bool(count)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ("loose.jpg", "'loose.jpg' is at another level than 'hat/a.jpg'"),
        ("hat/old/b.jpg", "'hat/old/b.jpg' is at another level than 'hat/a.jpg'"),
        ("x/y/hat/a.jpg x/y/shoes/a.jpg x/y/cap/a.jpg", "'hat/a.jpg' is at another level than 'x/y/cap/a.jpg'"),
    ],
)
def test_the_picture_that_is_out_of_place_is_named(tmp_path, others, message):
    write(tmp_path, **dict.fromkeys(["hat/a.jpg", "shoes/z.jpg", *others.split()], ""))
    with pytest.raises(encoder.InputError, match=message):
        read_pictures(tmp_path)
    assert holds_pictures(tmp_path)


def test_two_class_folders_of_one_name_are_named(tmp_path):
    write(tmp_path, **dict.fromkeys(["test/cap/a.jpg", "test/hat/a.jpg", "train/hat/a.jpg", "train/shoes/a.jpg"], ""))
    with pytest.raises(encoder.InputError, match="'test/hat' and 'train/hat' have the same name"):
        read_pictures(tmp_path)


@pytest.mark.parametrize("others", [0, 998])
def test_a_hat_is_not_offered_a_hatchet(others):
    labels = Names(["hatchet", "cowboy hat, ten-gallon hat", *(f"class {n}" for n in range(others))])
    assert likeliest("hat", labels) == "…"
    assert likeliest("neg", Names(["NEGATIVE", "POSITIVE"])) == "NEGATIVE"
