"""Every declared study, on the page but without a browser. One that is declared later is tested with no change here."""

import copy
import csv
import io
import json
import re
import time
from functools import cache
from itertools import product

import numpy as np
import pytest

import encoder
from encoder.catalogue import say
from encoder.service import work
from encoder.service.jobs import Job
from tests.pages import numbers, shades, text_of, walk
from tests.studies.helpers import (
    CASES,
    TEXT,
    Report,
    downloaded,
    first_that_works,
    hosting_every_study,
    missing_from,
    shown_in,
    words_of,
)

NUMBER = re.compile(r"-?\d+\.\d+")
# The quick run stops each study of a table of texts. A picture is read by the same code, and the report of a study of
# one input is made from the page's own tree.
EVERY_CASE = [
    pytest.param(
        name, of_pictures, marks=[pytest.mark.thorough] * (of_pictures or not encoder.STUDIES[name].reads_table)
    )
    for name, of_pictures in CASES
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="module")
def having_run(tiny, tiny_picture_model, folder):
    """`having_run(name, of_pictures)` gives a visitor who has run that study, and their table."""
    with hosting_every_study(tiny, tiny_picture_model, folder) as host:
        yield cache(lambda name, of_pictures: first_that_works(host, folder, encoder.STUDIES[name], of_pictures))


def on_the_same_page(visitor, name):
    """Another visitor, who has the same page and no results."""
    other = copy.copy(visitor)
    other.name = name
    return other.send()


def series_shown(visitor):
    """Each chart's series, the shaded words' scores, and each card's numbers as they are written."""
    for node in walk(visitor.find("panel")):
        if figure := node.get("behaviour", {}).get("figure"):
            for series, axis in product(json.loads(figure)["data"], "xyz"):
                values = series.get(axis, [])
                values = numbers(values).ravel().tolist() if isinstance(values, dict) else values
                yield [each for each in values if isinstance(each, float) and each % 1]
        elif node["attributes"].get("id") == "shaded":
            yield shades(node).tolist()
        elif node["tag"] == "section":
            yield [float(each) for each in NUMBER.findall(text_of(node))]


def assert_every_export_names(visitor, name, basis, caveat=""):
    """A chart's saved image prints its `data-basis`, which tests/ui/test_studies.py checks in a browser."""
    exported = json.loads(downloaded(visitor, f"{name}_json"))
    first_row = next(csv.DictReader(io.StringIO(downloaded(visitor, f"{name}_csv").decode("utf-8-sig"))))
    assert json.loads(first_row["settings"]) == exported["settings"] | {"notes": exported["notes"]}
    printed = [node["attributes"].get("data-basis", "") for node in walk(visitor.find("panel"))]
    charts = [each for each in printed if basis in each]
    for text in (" ".join(exported["notes"]), Report(downloaded(visitor, "report")).text, *charts):
        assert words_of(basis) in words_of(text) and words_of(caveat) in words_of(text)
    return exported, len(charts)


def job_of(visitor, name):
    return visitor.find(f"{name}-job")


def until(visitor, name, has_happened):
    for _ in range(3_000):
        if has_happened(job_of(visitor.send(), name)):
            return
        time.sleep(0.02)
    raise TimeoutError


def has_progress(job):
    return any(node["tag"] == "progress" and node["behaviour"]["value"] for node in walk(job))


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "of_pictures"), CASES)
def test_a_study_can_be_stopped_outdated_and_exported(name, of_pictures, having_run, folder, capsys, monkeypatch):
    first, table = having_run(name, of_pictures)
    gate = first.host.jobs.start
    gate.opened.clear()
    visitor = on_the_same_page(first, f"stopping {name} {of_pictures}")

    # Stopped, it says so wherever it has something to show.
    until(visitor.click(f"{name}-job"), name, has_progress)
    assert job_of(visitor.click(f"{name}-job").wait(), name)["attributes"]["data-status"] == "stopped"
    if line := visitor.find(f"{name}-inputs"):
        assert_every_export_names(visitor, name, text_of(line), say("basis.partial")[:-1])

    # It runs on while the page asks again, as it does after a reload.
    until(visitor.click(f"{name}-job"), name, has_progress)
    assert job_of(on_the_same_page(visitor, visitor.name), name)["attributes"]["data-status"] == "running"
    gate.opened.set()
    assert job_of(visitor.wait(), name)["attributes"]["data-status"] == "done"
    basis = text_of(visitor.find(f"{name}-inputs"))
    assert basis.startswith("Computed on") and "mask: Full" in basis
    assert (table or ("cat.jpg" if of_pictures else TEXT["request__text"])) in basis
    exported, charts = assert_every_export_names(visitor, name, basis)
    assert charts and exported["settings"]["complete"] and "Partial" not in text_of(visitor.find("panel"))

    # Once an input has changed, it is flagged, and still names what it was computed on.
    visitor.set(request__mask="causal").wait()
    assert words_of(text_of(visitor.find(f"{name}-inputs"))) == words_of(say("job.outdated") + basis)
    assert assert_every_export_names(visitor, name, basis)[0] == exported

    # The copied script repeats that result, and prints it.
    monkeypatch.chdir(folder)
    assert json.loads(json.dumps(visitor.run_copied_python()[name].to_json())) == exported
    values = np.array([float(each) for each in NUMBER.findall(capsys.readouterr().out.partition(basis)[2])])
    shown = [series for series in series_shown(first) if len(series) > 1]
    assert any(all(np.abs(values - each).min() < 6e-4 for each in series) for series in shown)


def stopped_at(step, job):
    job.stop_asked = True
    yield step


@pytest.mark.parametrize(("name", "of_pictures"), EVERY_CASE)
def test_stopped_at_any_step_the_report_holds_every_number_and_label_on_screen(name, of_pictures, having_run):
    """Steps that leave the result's blocks and numbers as they were are drawn once."""
    first, _ = having_run(name, of_pictures)
    host, study = first.host, encoder.STUDIES[name]
    done = host.jobs.find(first.name, name)
    last, most_shown = None, 0
    for count, step in enumerate(work.study(host.model(done.about.request), done.about)):
        if step.result is None or (now := json.dumps(step.result.to_json())) == last:
            continue
        last = now
        job = Job(f"{name} {of_pictures} at {count}", name, done.about, origin=done.origin)
        host.jobs.start.start(job, stopped_at(step, job))
        visitor = on_the_same_page(first, job.visitor).wait()
        assert job.status == "stopped" and not visitor.errors
        if study.reads_table and not step.result.basis.measured:
            assert step.result.table() == [] and not visitor.find("download-results")  # no zeros stand for them
            continue
        shown = visitor.find(f"{name}-result" if study.reads_table else "panel")
        report = Report(downloaded(visitor, "results" if study.reads_table else "report"))
        assert missing_from(report, shown) == [], count
        most_shown = max(most_shown, len(list(shown_in(shown))))
    assert most_shown > 2


def test_the_comparison_with_the_screen_finds_a_lost_column_and_a_lost_chart(having_run):
    visitor, _ = having_run("words", False)
    html, shown = downloaded(visitor, "results").decode(), visitor.find("words-result")
    assert missing_from(Report(html.replace(say("words.labels"), "")), shown) == [say("words.labels")]
    assert len(missing_from(Report(html.replace("Plotly.newPlot", "")), shown)) == 1
