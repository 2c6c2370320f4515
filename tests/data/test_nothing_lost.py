"""A cell's text is never rewritten, and whatever is not scored is counted."""

import csv
import io
import json
import os
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import encoder
from encoder.cli import main
from encoder.data.cells import written_value
from encoder.data.examples import read_dataset
from encoder.data.spreadsheet import spreadsheet
from encoder.limits import LOCAL
from encoder.service import uploads
from encoder.service.host import Host
from encoder.ui import page
from encoder.ui.web import downloads
from tests.data.test_tables import WRITERS
from tests.pages import Visitor

AWKWARD = [
    *"a\",;|\t\n'\\[]{}#猫é🙂\u2028\u200b ",
    *("text", "label", "```", "NA", "null", "None", "nan", "True", "0", "007", "3.0", "500.000", "1e5", "=1+1", "#N/A"),
    *('"a"', '""', "['a', 'b']", "[0]", "{'text': 'a'}", "2024-01-02", "-1", "__label__a", "cat " * 70),
]
CELLS = st.lists(st.sampled_from(AWKWARD), max_size=3).map("".join)
LABELS = st.sampled_from(["red", "GREEN", "blue", "", "skip"])
ROWS = st.lists(st.tuples(CELLS, LABELS, CELLS), max_size=6)
PLAIN_ROW = ("a cat", "red", "x")


def as_typed_workbook(frame, path):
    """As if each cell had been typed as text. pandas would make a formula of `=1+1`, and an error of `#N/A`."""
    book = openpyxl.Workbook()
    for row in [list(frame.columns), *frame.to_numpy().tolist()]:
        book.active.append(row)
        for cell in book.active[book.active.max_row]:
            cell.data_type = "s"
    book.save(path)


def under_a_title(frame, path):
    path.write_text(f"```csv\nMy table\n\n{frame.to_csv(index=False)}```\n", encoding="utf-8")


FORMS = {
    **{name: write for name, write in WRITERS.items() if not name.endswith(".xlsx")},
    "typed.xlsx": as_typed_workbook,
    "tabs.txt": WRITERS["pandas.tsv"],
    "titled.csv": under_a_title,
    "a frame": lambda frame, _: frame,
    "records": lambda frame, _: iter(frame.to_dict("records")),
}


@pytest.fixture(scope="module")
def model(tiny):
    return encoder.load(tiny("bert", "SequenceClassification").folder, "cpu", limits=replace(LOCAL, characters=500))


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=int(os.environ.get("FUZZ", 0)) or settings().max_examples // 4)
@given(rows=ROWS, at=st.integers(0, 6))
def test_every_row_is_scored_with_its_text_intact_or_counted(model, tmp_path_factory, form, rows, at):
    rows.insert(at, PLAIN_ROW)
    frame = pandas.DataFrame(rows, columns=["text", "label", "kind"]).assign(id=[f"r{n}" for n in range(len(rows))])
    written = FORMS[form](frame, path := tmp_path_factory.getbasetemp() / form)
    result = model.evaluate(path if "." in form else written, by="kind", labels={"skip": None}, truncate=False)
    basis = result.basis
    with_text = [(index, text.strip(), label) for index, (text, label, _) in enumerate(rows) if text.strip()]
    fit = [(index, text, label.lower()) for index, text, label in with_text if label not in ("", "skip")]
    scored = [(case.index, case.text, case.label) for case in result.cases]
    assert scored == [row for row in fit if row in scored or "cat " * 60 not in row[1]]
    assert (basis.empty, basis.too_long) == (len(rows) - len(with_text), len(fit) - len(scored))
    assert [basis.unlabelled, basis.skipped_by_label] == [
        [row[2] for row in with_text].count(each) for each in ("", "skip")
    ]
    assert basis.counts == ({"not_rows": 3} if form == "titled.csv" else {})
    counts = [basis.empty, basis.too_long, basis.unlabelled, basis.skipped_by_label, *basis.counts.values()]
    assert sum("left out" in each or "not read" in each for each in result.caveats()) == sum(map(bool, counts))
    for name, part in result.slices.items():
        cells = [rows[case.index][2].strip() for case in part.cases]
        assert all(cell.casefold() == name.casefold() or cell.startswith("[") for cell in cells)


@given(st.lists(CELLS.filter(lambda cell: not {"\t", "\n"} & set(cell) and "__label__" not in cell), max_size=6))
def test_every_line_of_a_text_file_is_a_text_or_counted(tmp_path_factory, lines):
    (path := tmp_path_factory.getbasetemp() / "lines.txt").write_text("\n".join(["a cat", *lines]), encoding="utf-8")
    dataset = read_dataset(path, None, None, None)
    left = dict(enumerate(["a cat", *lines], 1))
    assert all(left.pop(each.row).strip() == each.text for each in dataset.examples)
    assert sum(bool(line.strip()) for line in left.values()) == dataset.counts.get("not_rows", 0)


TEXTS = st.text("a '\"\\[],:\n猫🙂", max_size=5)
VALUES = st.lists(TEXTS | st.integers() | st.booleans() | st.none() | st.floats(-1e9, 1e9), max_size=4)


@given(VALUES, st.lists(TEXTS, max_size=4))
def test_a_printed_list_is_read_as_the_list(values, texts):
    for printed in (repr(values), json.dumps(values)):
        assert written_value(printed) == tuple(values)
    for printed in (str(np.array(texts, dtype=object)), repr([np.str_(each) for each in texts])):
        assert written_value(printed) == tuple(texts)
    assert written_value(repr({"text": np.array(texts, dtype=str), "at": values})) == {
        "text": (*texts,),
        "at": (*values,),
    }


@pytest.mark.parametrize(
    "cell", ["[citation needed]", "[1] and [2]", "[1:2]", "['a'", "[1 ... 9]", "[(]", "[" * 99, "(1)"]
)
def test_other_text_in_brackets_is_no_list(cell):
    assert written_value(cell) is None


def test_lists_of_words_or_of_tags_read_from_csv_as_from_memory(tmp_path):
    words, tags = ["Ann", "ran"], ["B-PER", "O"]
    for row in (
        {"tokens": words, "label": 1},
        {"text": "Ann ran", "tags": tags},
        {"text": "['a', 'b']", "labels": [1]},
    ):
        pandas.DataFrame([row]).to_csv(tmp_path / "a.csv", index=False)
        ours, theirs = (read_dataset(data, None, None, None).examples[0] for data in (tmp_path / "a.csv", [row]))
        assert (ours.text, ours.words) == (theirs.text, theirs.words) and ("tags" not in row or ours.label == (*tags,))


def test_a_quotation_in_tsv_that_quotes_nothing_else_keeps_its_marks(tmp_path):
    for texts in (['"Never again"', "plain"], ['"Never, again"', '" stray']):
        (path := tmp_path / "a.tsv").write_text("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
        assert [each.text for each in read_dataset(path, None, None, None).examples] == texts


def test_slices_that_are_spelt_differently_stay_apart(model, tmp_path):
    names = ["3.0", "3", "3.00", "3.10", "3.1"]
    (tmp_path / "a.csv").write_text("text,label,v\n" + "".join(f"a,red,{name}\n" for name in names))
    (tmp_path / "a.jsonl").write_text("".join(f'{{"text": "a", "label": "red", "v": {name}}}\n' for name in names))
    for path in tmp_path.iterdir():
        assert sorted(model.evaluate(path, by="v").slices) == sorted(names)


def test_a_column_that_lost_to_another_usual_name_is_named(model, tmp_path):
    (path := tmp_path / "a.csv").write_text("text,sentence,label,label,gold_label\na,b,red,blue,green\n")
    assert "were not read: sentence, 3, gold_label." in repr(model.evaluate(path))
    assert not model.evaluate(path, "text", label=3).basis.unread_columns
    twice = pandas.DataFrame([["a", "red", "blue"]], columns=["text", "label", "label"])
    assert [model.evaluate(twice, label=column).cases[0].label for column in (None, 2)] == ["red", "blue"]


def test_a_field_that_first_appears_far_down_is_a_column(model):
    result = model.evaluate([{"text": "a"}] * 40 + [{"text": "b", "label": "red"}])
    assert (result.count, result.unlabelled) == (1, 40)


def test_a_workbooks_row_of_errors_is_counted(tmp_path):
    pandas.DataFrame({"text": ["a", "#NAME?"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_dataset(tmp_path / "a.xlsx", None, None, None).empty == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"text": "a"}\n{"text": "b", "text": "c"}', "Row 2: .* the key 'text' twice"),
        ('{"columns": ["text"], "data": [["a"], ["b", "c"]]}', "2 fields where 1"),
        (json.dumps({f"q{n}": {f"d{n}": 1} for n in range(200)}), "no table"),
    ],
)
def test_json_that_would_lose_a_value_is_refused(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(encoder.InputError, match=cause):
        read_dataset(tmp_path / "a.json", None, None, None)


@given(st.lists(st.text('a;=+-@"\t\n\r, ', max_size=6), min_size=1, max_size=3))
def test_no_exported_cell_is_a_formula_wherever_a_spreadsheet_splits(cells):
    content = spreadsheet([[1, *cells, "a;=3+3"]]).decode("utf-8-sig")
    for separator in ",;\t":
        split = [cell for row in csv.reader(io.StringIO(content, newline=""), delimiter=separator) for cell in row]
        assert not [cell for cell in split if cell.lstrip(" ").startswith(tuple("=+-@"))]
    (row,) = csv.reader(io.StringIO(content, newline=""))
    assert [cell.replace("'", "") for cell in row[1:]] == [*cells, "a;=3+3"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse a name that is not Unicode")
def test_a_name_or_a_slice_that_is_not_unicode_is_still_written(tiny, tmp_path, capsys):
    table = tmp_path / os.fsdecode("café.jsonl".encode("latin-1"))
    table.write_text(json.dumps({"text": "a cat", "label": "red", "kind": "\ud83d"}))
    outputs = ["--csv", str(tmp_path / "r.csv"), "--html", str(tmp_path / "r.html")]
    model = str(tiny("bert", "SequenceClassification").folder)
    assert main(["evaluate", str(table), "--model", model, "--by", "kind", *outputs]) == 0
    (row,) = csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text("utf-8-sig")))
    assert (row["slice"], json.loads(row["settings"])["data"]) == ("\\ud83d", table.name)
    assert "\\ud83d" in capsys.readouterr().out and (tmp_path / "r.html").exists()


def test_the_pages_downloads_hold_half_an_emoji(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    visitor = Visitor(Host([str(tiny("bert", "SequenceClassification").folder)], device="cpu"), view__tab="corpus")
    path = uploads.keep("a.jsonl", json.dumps({"text": "a", "label": "red", "kind": "\ud83d"}).encode(), LOCAL)
    visitor.send({"do": "upload", "kind": "corpus", "value": str(path)}).set(studies__evaluate__by="kind")
    screen = page.ready_screen(visitor.host, visitor.click("evaluate-job").wait().message())
    assert list(json.loads(downloads.make(screen, "evaluate_json"))["slices"]) == ["\ud83d"]
    assert all(b"a.jsonl" in downloads.make(screen, kind) for kind in ("evaluate_csv", "results", "report"))


def test_a_circuit_counts_the_lines_above_its_header(tiny, tmp_path):
    (path := tmp_path / "a.csv").write_text("Pairs\nclean,corrupt,target,other\na cat [MASK],a dog [MASK],sat,on\n")
    assert tiny().ours.circuit(path).basis.counts == {"not_rows": 1}


def test_an_input_under_the_home_folder_is_not_replaced(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    model.evaluate([{"text": "a", "label": "red"}]).save_csv(earlier := tmp_path / "r.csv")
    content = earlier.read_bytes()
    for given_, saved in (("~/r.csv", earlier), ("~/r.csv", "~/r.csv"), (earlier, "~/r.csv")):
        assert main(["evaluate", str(given_), "--model", "/no/model", "--csv", str(saved)]) == 2
        assert "which this command reads" in capsys.readouterr().err and earlier.read_bytes() == content
    assert main(["evaluate", "~/r.csv", "--model", "/no/model", "--csv", "~/x", "--html", str(tmp_path / "x")]) == 2
    assert "/no/model" not in capsys.readouterr().err
