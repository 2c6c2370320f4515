"""The offline report of a dataset's results, and the commands that write it."""

import json
import pickle
import re
from html import unescape

import pandas
import pytest

import encoder
from encoder import analysis
from encoder.cli import main
from tests import oracle

HOSTILE = "<img src=x onerror=alert(1)></script> the cat"
ROWS = [
    {"text": line, "label": ("red", "green", "blue")[n % 3], "source": ["<b>web", "print"][n % 2]}
    for n, line in enumerate([HOSTILE, HOSTILE, *oracle.LINES[:22]])
]
PAIRS = [{"clean": "a cat [MASK]", "corrupt": "a dog [MASK]", "target": "sat", "other": "on"}] * 2
JUDGED = [{"query": row["text"][:30], "passage": row["text"]} for row in ROWS]


def body_of(path):
    return re.sub(r"<script.*?</script>", "", path.read_text(), flags=re.DOTALL)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_result_of_a_dataset_writes_a_page_with_its_basis_in_which_text_stays_text(tiny, tmp_path, language):
    model, bert = tiny("bert", "SequenceClassification").ours, tiny().ours
    results = {
        "evaluate": model.evaluate(ROWS, by="source", layers=1),
        "words": model.words(ROWS),
        "stress": model.stress(ROWS, ["add:<i>no", "typos"], layers=1),
        "blame": model.blame(HOSTILE, ROWS),
        "retrieve": bert.retrieve(JUDGED, layers=2),
        "prune": model.prune(ROWS, halves=True),
        "circuit": bert.circuit(PAIRS, halves=True),
        "probe": model.probe(ROWS),
        "corpus": model.corpus(ROWS),
    }
    assert results.keys() == {name for name, study in encoder.STUDIES.items() if study.reads_table}
    first, *more = results.values()
    first.write_html(path := tmp_path / "report.html", *more, language=language)
    sections = body_of(path).split("<section>")[1:]
    for result, section in zip(results.values(), sections, strict=True):
        assert all(note in unescape(section) for note in result.notes(language)) and "plotly-graph-div" in section
    assert not re.search('<img|<b>|<i>|src="http', body_of(path)) and "<img src=x" not in path.read_text()


def test_the_worst_errors_are_shaded_by_the_relevance_for_the_wrong_answer(tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "red", 1: "green"})
    model = encoder.load(tmp_path, "cpu")
    result = model.evaluate([row for row in ROWS[2:] if row["label"] != "blue"], knock_out=[(0, 1)])
    result.write_html(path := tmp_path / "report.html")
    cases = body_of(path).split('<div class="case">')[1:]
    errors = [case for case in result.worst_first if not case.is_right][:10]
    for case, shown in zip(errors, cases, strict=True):
        trace = model.run(case.text, knock_out=[(0, 1)])
        scores = analysis.relevance(trace, metric=encoder.LogitDifference(case.predicted, case.label)).scores
        expected = [each.score for each in analysis.shaded_words(trace, scores)[0] if each.positions]
        assert [float(each) for each in re.findall(r'title="([-+\d.]+)"', shown)] == pytest.approx(expected, abs=1e-3)
    assert errors
    pickle.loads(pickle.dumps(result)).write_html(path)  # an earlier report may be replaced
    assert "not shaded" in body_of(path) and errors[0].text in unescape(body_of(path))


@pytest.mark.parametrize(
    "head, rows",
    [
        (
            "TokenClassification",
            [{"tokens": ["the", "cat"], "tags": tags} for tags in (["red", "red"], ["blue", "red"])],
        ),
        ("QuestionAnswering", [{"question": "who sat", "context": "the cat sat there", "answer": "dog"}]),
        ("", [{"sentence1": line, "sentence2": "a cat", "score": n} for n, line in enumerate(oracle.LINES[:4])]),
    ],
)
def test_other_tasks_errors_are_shaded_too(tiny, tmp_path, head, rows):
    tiny("bert", head).ours.evaluate(rows).write_html(path := tmp_path / "report.html")
    assert any(float(each) for each in re.findall(r'title="([-+\d.]+)"', body_of(path)))


@pytest.mark.thorough
def test_the_commands_print_and_save_what_python_gives(tiny, tmp_path, capsys):
    model, _, folder = tiny("bert", "SequenceClassification")
    pandas.DataFrame(ROWS).to_csv(table := tmp_path / "rows.csv", index=False)
    pandas.DataFrame(JUDGED).to_csv(judged := tmp_path / "judged.csv", index=False)
    pandas.DataFrame(PAIRS).to_csv(pairs := tmp_path / "pairs.csv", index=False)
    for flags, expected in [
        (["evaluate", table, "--by", "source"], model.evaluate(table, by="source")),
        (["words", table], model.words(table)),
        (
            ["stress", table, "--change", "add:so", "--change", "typos", "--seed", "3"],
            model.stress(table, ["add:so", "typos"], seed=3),
        ),
        (["blame", "a cat", table], model.blame("a cat", table)),
        (["retrieve", judged], tiny().ours.retrieve(judged)),
        (["prune", table], model.prune(table, halves=True)),
        (["probe", table, "--most", "15"], model.probe(table, most=15)),
        (["circuit", pairs, "--no-halves"], tiny().ours.circuit(pairs)),
    ]:
        command = [
            *map(str, flags),
            "--model",
            str(tiny().folder if flags[0] in ("retrieve", "circuit") else folder),
            "--device",
            "cpu",
        ]
        assert main([*command, "--html", str(tmp_path / "r.html"), "--csv", str(tmp_path / "r.csv")]) == 0
        assert capsys.readouterr().out == expected.report() + "\n"
        assert (tmp_path / "r.csv").read_bytes() == expected.to_csv()
        assert expected.basis.describe() in unescape(body_of(tmp_path / "r.html"))
        assert main([*command, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["settings"] == json.loads(json.dumps(expected.settings))


def test_a_report_never_replaces_a_file_of_the_users(tiny, tmp_path, capsys):
    model, _, folder = tiny("bert", "SequenceClassification")
    (mine := tmp_path / "mine.html").write_text("<html>mine</html>")
    with pytest.raises(encoder.InputError, match="choose a new name"):
        model.evaluate(ROWS).write_html(mine)
    assert main(["words", "absent.csv", "--model", str(folder), "--html", str(mine)]) == 2
    assert "choose a new name" in capsys.readouterr().err and mine.read_text() == "<html>mine</html>"
