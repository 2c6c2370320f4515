"""Tables as people really have them."""

import csv
import io
import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import encoder
from encoder.data.examples import read_dataset
from encoder.data.opening import open_table
from encoder.limits import LOCAL

ROWS = [{"text": "One, two.", "label": "1"}, {"text": 'She said "猫"; yes', "label": "0"}]
TSV = 'One, two.\t1\nShe said "猫"; yes\t0\n'


def found(data, text=None, pair=None, label=None, limits=LOCAL):
    return read_dataset(data, text, pair, label, limits)


def as_rows(dataset):
    return [{"text": each.text, "label": str(each.label)} for each in dataset.examples]


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.txt", TSV, {}),
        ("a.txt", '1\tOne, two.\n0\tShe said "猫"; yes\n', {}),
        ("a.txt", "Sentence\tLABEL\n" + TSV, {}),
        ("a.tsv", TSV, {"text": 0, "label": 1}),
        ("a.tsv", "text\tlabel\n" + TSV, {"text": "0", "label": np.int64(1)}),
        ("a.csv", '"One, two.",1\n"She said ""猫""; yes",0\n', {"text": 0, "label": 1}),
        (
            "a.csv",
            'My reviews\n\nReview;Stars\nOne, two.;1\n"She said ""猫""; yes";0\n',
            {"text": "review", "label": 1},
        ),
        ("a.tsv", "```tsv\ntext\tlabel\n" + TSV + "```\n", {}),
        ("a.md", "```\ntext\tlabel\n" + TSV + "```", {}),
        ("a.json", "\n".join(map(json.dumps, ROWS)), {}),
        ("a.json", json.dumps(ROWS), {}),
        ("a.json", json.dumps([list(row.values()) for row in ROWS]), {"text": 0, "label": 1}),
        ("a.json", "\ufeff\n" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"), {}),
    ],
)
def test_a_text_file_gives_its_texts_and_labels(file, name, content, columns):
    assert as_rows(found(file(name, content), **columns)) == ROWS


def test_spreadsheets_and_tables_in_memory_give_the_same(tmp_path):
    frame = pandas.DataFrame(ROWS).astype({"label": int})
    frame.to_parquet(tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes on this workbook"])
    sheet = book.create_sheet("Data")
    for row in [["My reviews"], [], ["Text", "Label"], *frame.to_numpy().tolist()]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    for data in (tmp_path / "a.parquet", str(tmp_path / "a.xlsx"), frame, ROWS, iter(ROWS)):
        assert as_rows(found(data)) == ROWS
    in_book = found(tmp_path / "a.xlsx")
    assert (in_book.name, [each.row for each in in_book.examples]) == ("a.xlsx, Data", [4, 5])


def test_a_hugging_face_table_brings_the_names_of_its_classes(tiny):
    class Table(list):
        features = {"label": SimpleNamespace(names=["blue", "RED"]), "text": SimpleNamespace()}  # noqa: RUF012

    result = tiny("bert", "SequenceClassification").ours.evaluate(Table({"text": "a", "label": n} for n in (0, 1)))
    assert [case.label for case in result.cases] == ["blue", "red"]


def test_a_quote_that_never_closes_leaves_one_example_on_each_line(file):
    texts = ['" We shall see , he said .', "plain", 'ends in one "', '" and again', '"a" or "b"']
    dataset = found(file("a.tsv", "sentence\tlabel\n" + "".join(f"{text}\t{n}\n" for n, text in enumerate(texts))))
    assert [(each.row, each.text, each.label) for each in dataset.examples] == [
        (n + 2, text, str(n)) for n, text in enumerate(texts)
    ]


@given(
    st.lists(st.text(' a",;|\n猫', min_size=1, max_size=8).map("x{}y".format), min_size=1, max_size=5),
    st.sampled_from("\t,;"),
)
def test_whatever_a_spreadsheet_writes_is_read_back_with_its_lines(tmp_path_factory, texts, separator):
    csv.writer(written := io.StringIO(), delimiter=separator).writerows(
        [["text", "label"], *([each, 1] for each in texts)]
    )
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_text(written.getvalue(), "utf-8", newline="")
    lines = np.cumsum([2, *(1 + each.count("\n") for each in texts)]).tolist()
    assert [(each.row, each.text) for each in found(path).examples] == list(zip(lines, texts, strict=False))


def test_tagged_sentences_are_read_whole(file):
    content = "-DOCSTART- -X- -X- O\n\nEU NNP B-NP B-ORG\nrejects VBZ B-VP O\n\nPeter NNP B-NP B-PER\n"
    dataset = found(file("a.txt", content))
    assert [(each.row, each.text, each.label) for each in dataset.examples] == [
        (3, "EU rejects", ("B-ORG", "O")),
        (6, "Peter", ("B-PER",)),
    ]
    assert found(file("a.txt", content), label="pos").examples[0].label == ("NNP", "VBZ")


def test_an_empty_text_is_skipped_and_counted_and_labels_stay_with_their_rows(file):
    frame = pandas.DataFrame({"text": ["a", None, " ", "NA"], "label": [1, 2, 3, 4]})
    lines = frame.to_json(orient="records", lines=True)
    for data, rows in [(frame, [1, 4]), (file("a.csv", frame.to_csv()), [2, 5]), (file("a.jsonl", lines), [1, 4])]:
        dataset = found(data)
        assert [(each.row, each.text, int(each.label)) for each in dataset.examples] == [
            (rows[0], "a", 1),
            (rows[1], "NA", 4),
        ]
        assert dataset.empty == 2


def test_a_huge_cell_is_only_a_row_that_is_too_long(tiny, file):
    path = file("a.csv", f'text,label\na cat,0\n"{"a, " * 70_000}",1\n,1\n')
    model = tiny("bert", "SequenceClassification").ours
    result, report = model.evaluate(path), model.corpus(path)
    assert (result.count, result.too_long_rows, result.empty) == (1, [3], 1)
    assert (report.sentences, report.too_long_lines, report.empty) == (1, [3], 1)


def test_the_usual_pair_is_found_unless_a_text_is_named():
    rows = [{"Premise": "a", "Hypothesis": "b", "gold_label": "x"}]
    assert (found(rows).examples[0].pair, found(rows, "premise").examples[0].pair) == ("b", None)


def test_the_preview_shows_the_last_rows_too(file):
    path = file("a.csv", "Review,Stars\n" + "".join(f"text {n},{n}\n" for n in range(9)) + "Total,36\n")
    shown = encoder.data.preview(path)
    assert (shown.columns, shown.count, shown.usual.text) == (["Review", "Stars"], 10, None)
    assert [row for row, _ in shown.rows] == [2, 3, 4, 10, 11]
    assert shown.rows[-1][1] == ["Total", "36"]
    assert encoder.data.preview(path, header=False).rows[0] == (1, ["Review", "Stars"])


@pytest.mark.parametrize(
    ("data", "columns", "cause"),
    [
        ({"text": ["a"]}, {}, "no table"),
        (["a", 7], {}, "Row 2 is 7"),
        ([], {}, "holds no sentences"),
        (ROWS, {"text": 7}, "text, label"),
        (ROWS, {"text": 1.5}, "no column"),
        (ROWS, {"label": "text"}, "chosen twice"),
    ],
)
def test_what_is_no_table_or_no_column_is_refused(data, columns, cause):
    with pytest.raises(encoder.InputError, match=cause):
        found(data, **columns)


def test_a_small_file_that_unpacks_to_a_large_one_is_refused(tmp_path):
    pandas.DataFrame({"text": ["a" * 100_000] * 100}).to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 3_000_000)
    for name in ("a.parquet", "a.xlsx"):
        assert (tmp_path / name).stat().st_size < 30_000
        with pytest.raises(encoder.InputError, match="more than 2 MB"):
            found(tmp_path / name, limits=replace(LOCAL, table_bytes=2_000_000))


@pytest.mark.parametrize("kind", [list, np.array])
def test_lists_of_words_and_tags_outlast_pandas_csv(tmp_path, kind):
    words, tags = ["it", "'s", '"', "[1],", "\\"], [0, 1, 2, 10, 0]
    pandas.DataFrame({"tokens": [kind(words)], "tags": [kind(tags)]}).to_csv(tmp_path / "tagged.csv")
    (example,) = read_dataset(tmp_path / "tagged.csv", None, None, None).examples
    assert (example.words, example.label) == (tuple(words), tuple(tags))


def test_the_header_that_pandas_numbers_is_no_example(file):
    assert [each.text for each in read_dataset(file("a.csv", "0,1\ngood,1\n"), 0, None, 1).examples] == ["good"]


def texts_of(data, **reading):
    return [each.text for each in read_dataset(data, None, None, None, **reading).examples]


def write_with_csv(separator, quoting=csv.QUOTE_MINIMAL):
    def write(frame, path):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator, quoting=quoting).writerows([frame.columns, *frame.to_numpy()])

    return write


WRITERS = {
    "pandas.csv": lambda frame, path: frame.to_csv(path, index=False),
    "with its index.csv": lambda frame, path: frame.to_csv(path),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "pandas.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "writer.csv": write_with_csv(","),
    "bars.csv": write_with_csv("|"),
    "writer.tsv": write_with_csv("\t"),
    "all quoted.tsv": write_with_csv("\t", csv.QUOTE_ALL),
    "pandas.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, force_ascii=False),
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lists.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("columns", "records", "index", "split", "table")
    },
    "indented.json": lambda frame, path: frame.to_json(path, indent=2),
}
PIECES = [*"a \",;|\t\n猫'\\[é", "text", "label", "```", "\n```\n", "NA", "0", "1.0", '""', "\u2028"]
CELLS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).filter(lambda cell: cell == cell.strip())


@pytest.mark.parametrize("name", WRITERS)
@given(rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4))
def test_a_written_table_reads_back_cell_for_cell(tmp_path_factory, name, rows):
    frame = pandas.DataFrame(rows, columns=["text", "note", "label"])
    WRITERS[name](frame, path := tmp_path_factory.getbasetemp() / name)
    records = [record for _, record in open_table(path).records()]
    assert [tuple(record[column] for column in frame.columns) for record in records] == rows


@pytest.mark.parametrize("columns", ["review,type,label", "review,type,stars"])
def test_a_cell_that_reads_text_does_not_make_its_row_the_header(file, columns):
    shown = encoder.data.preview(file("a.csv", f"{columns}\ngood,video,1\nbad,text,0\nfine,video,1\n"))
    assert (shown.columns, shown.count) == (columns.split(","), 3)


def test_notes_as_wide_as_the_table_may_stand_above_its_header(file):
    assert texts_of(file("a.csv", "Exported,2024\ntext,label\ngood,1\n")) == ["good"]
    assert found(file("a.csv", "Exported,2024\nreview,stars\ngood,1\n"), "review").examples[0].text == "good"


def test_quotes_that_balance_by_chance_join_no_rows(file):
    assert texts_of(file("a.tsv", 'text\tlabel\n" We shall see\t0\nplain\t1\nhe said "\t1\n')) == [
        '" We shall see',
        "plain",
        'he said "',
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "0\tAnn\tB-PER\n1\tran\tO\n\n0\tRome\tB-LOC\n"),
        ("a.tsv", "1\tAnn\tB-PER\n2\tran\tO\n\n1\tRome\tB-LOC\n"),
        ("a.iob2", "# sent_id = 1\n1\tAnn\tB-PER\t-\t-\n2\tran\tO\t-\t-\n\n# text = Rome\n1\tRome\tB-LOC\t-\t-\n"),
        ("a.conll", "1 Ann B-PER O\n2 ran O O\n\n1 Rome B-LOC O\n"),
        ("a.tsv", "Word\tTag\nAnn\tB-PER\nran\tO\n\nRome\tB-LOC\n"),
        (
            "a.jsonl",
            '{"text": "Ann ran", "tokens": ["Ann", "ran"], "tags": ["B-PER", "O"]}\n'
            '{"text": "Rome", "tokens": ["Rome"], "tags": ["B-LOC"]}',
        ),
        ("a.bmes", "Ann B-PER\nran O\n\nRome B-LOC\n"),
        ("a.dev", "Ann NNP B-NP B-PER\nran VBD B-VP O\n\nRome NNP B-NP B-LOC\n"),
    ],
)
def test_a_tagged_file_gives_its_words_and_not_their_numbers(file, name, content):
    examples = found(file(name, content)).examples
    assert [(each.words, each.label) for each in examples] == [
        (("Ann", "ran"), ("B-PER", "O")),
        (("Rome",), ("B-LOC",)),
    ]


@pytest.mark.parametrize(("name", "heads"), [("a.conll", "20"), ("a.conllu", "__")])
def test_ten_columns_are_a_treebank_with_or_without_its_heads(file, tiny, name, heads):
    lines = [f"1\tAnn\t_\tPROPN\t_\t_\t{heads[0]}\t_\t_\t_", f"2\tran\t_\tVERB\t_\t_\t{heads[1]}\t_\t_\t_"]
    (example,) = found(path := file(name, "\n".join(lines))).examples
    assert (example.words, example.label) == (("Ann", "ran"), ("PROPN", "VERB"))
    assert tiny().ours.corpus(path).sentences == 1


def test_fasttexts_lines_and_json_inside_a_wrapper(file):
    lines = "".join(f"__label__{row['label']} {row['text']}\n" for row in ROWS)
    assert as_rows(found(file("a.txt", lines))) == as_rows(found(file("a.train", lines))) == ROWS
    assert as_rows(found(file("a.json", json.dumps({"version": 2, "data": ROWS}, indent=1)))) == ROWS
    with pytest.raises(encoder.InputError, match=r"several tables.*train, test"):
        found(file("a.json", json.dumps({"train": ROWS, "test": ROWS})))


def save_book(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_one_visible_sheet_that_fits_is_read_and_of_several_none_is_guessed(tmp_path):
    old, new = ([["text", "label"], [text, 1]] for text in ("old", "new"))
    dictionary = [["column", "meaning"], ["text", "The review"], ["label", "1 if it is kind"]]
    assert texts_of(save_book(tmp_path / "a.xlsx", ["Old"], Old=old, New=new)) == ["new"]
    assert texts_of(tmp_path / "a.xlsx", sheet="old") == ["old"]
    for columns in ([None, None, None], ["text", None, "label"]):
        assert read_dataset(save_book(tmp_path / "b.xlsx", About=dictionary, Data=new), *columns).sheet == "Data"
    both = save_book(tmp_path / "c.xlsx", Train=old, Test=new)
    with pytest.raises(encoder.InputError, match=r"Train, Test.*sheet="):
        texts_of(both)
    assert texts_of(both, sheet="TEST") == texts_of(both, sheet=2) == ["new"]
    with pytest.raises(encoder.InputError, match=r"'Dev'.*Train, Test"):
        texts_of(both, sheet="Dev")
    with pytest.raises(encoder.InputError, match="has sheets"):
        texts_of(ROWS, sheet="Test")


def test_a_workbooks_escapes_errors_and_notes(tmp_path):
    rows = [["text", "label"], ["one_x000D_\ntwo", 1], ["three", "#N/A", None, "check this"], ["#REF!", 0], ["four", 0]]
    dataset = found(save_book(tmp_path / "a.xlsx", Data=rows))
    assert [(each.text, each.label) for each in dataset.examples] == [("one\ntwo", "1"), ("three", None), ("four", "0")]
    assert dataset.empty == 1


@pytest.mark.parametrize(("encoding", "text"), [("gbk", "很好看"), ("cp1252", "café “au lait”"), ("utf-16", "猫 café")])
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding, text):
    (path := tmp_path / "a.csv").write_text(f"text,label\n{text},1\n", encoding)
    with pytest.raises(encoder.InputError, match="encoding="):
        texts_of(path)
    assert texts_of(path, encoding=encoding) == [text]
    for unknown in ("gkb", "zip", 8):
        with pytest.raises(encoder.InputError, match="is no encoding"):
            texts_of(path, encoding=unknown)
