"""A study that is written in one module, with no other change, is found everywhere."""

import json
import re
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import encoder
from encoder import studies
from encoder.catalogue import catalogue, say
from encoder.cli import main
from encoder.service import lessons
from encoder.service.host import Host
from encoder.studies.declaration import WithStudies
from encoder.studies.methods import StudyMethods
from tests.live import ROOT
from tests.pages import Visitor, text_of
from tests.studies.helpers import Report, downloaded, missing_from

SAMPLE = encoder.data.SAMPLES / "reviews.tsv"
LINES = [line.partition("\t")[0] for line in SAMPLE.read_text(encoding="utf-8").splitlines()[1:]]


@pytest.fixture(scope="module")
def added():
    """As if `added/lengths.py` had been put into `encoder/studies/`."""
    studies.__path__.append(str(Path(__file__).parent / "added"))
    studies.import_every_study()
    yield
    studies.__path__.pop()
    del encoder.STUDIES["lengths"], sys.modules["encoder.studies.lengths"], studies.lengths
    del WithStudies.lengths, WithStudies.lengths_steps
    for cached in (catalogue, lessons.course):
        cached.cache_clear()


@pytest.fixture(scope="module")
def share(tiny):
    """Of the sample's rows that have more than 20 tokens."""
    counts = [len(tiny().ours.run(line, layers=1).tokens) for line in LINES]
    assert min(counts) <= 20 < max(counts)
    return sum(count > 20 for count in counts) / len(counts)


def test_it_runs_from_python_with_its_setting_in_the_basis(added, tiny, share):
    result = tiny().ours.lengths(SAMPLE, longer_than=20, mask="causal")
    assert result.summary() == {"share": share}
    assert (result.basis.longer_than, result.settings["longer_than"], result.basis.mask) == (20, 20, "causal")
    assert "longer_than: 20" in result.basis.describe()
    assert not next(tiny().ours.lengths_steps(SAMPLE)).result.basis.complete
    with pytest.raises(encoder.InputError, match="longer_than"):
        tiny().ours.lengths(SAMPLE, longer_than=-1)


def test_it_has_a_command_with_a_flag_and_exports(added, tiny, share, tmp_path, capsys):
    command = ["lengths", str(SAMPLE), "--longer-than", "20", "--model", str(tiny().folder), "--device", "cpu"]
    assert main([*command, "--json", "--csv", str(tmp_path / "r.csv"), "--html", str(tmp_path / "r.html")]) == 0
    assert json.loads(capsys.readouterr().out)["share"] == share
    assert (tmp_path / "r.csv").read_bytes() == tiny().ours.lengths(SAMPLE, longer_than=20).to_csv()
    report = Report((tmp_path / "r.html").read_bytes())
    assert report.titles == ["How long are the rows?"] and f"{share:.3f}" in report.text and len(report.figures) == 1


def test_it_is_on_the_page_in_the_report_in_a_link_and_in_the_script(added, tiny, share):
    host = Host([str(tiny().folder)], device="cpu")
    visitor = Visitor(host, view__tab="corpus", corpus_file="sample:reviews.tsv").click("study-lengths")
    assert "Long is more than" in text_of(visitor.find("study-settings"))
    visitor.fill("longer-than", 20).click("lengths-job").wait()
    assert f"{share:.3f}" in text_of(visitor.find("long-share")) and visitor.find("lengths")
    assert missing_from(Report(downloaded(visitor, "results")), visitor.find("lengths-result")) == []
    assert json.loads(downloaded(visitor, "lengths_json"))["share"] == share
    assert visitor.run_copied_python()["lengths"].summary() == {"share": share}

    link = visitor.set(panel="link").find("copied")["behaviour"]["value"]
    reader = Visitor(host, "reader", language="zh").send({"do": "link", "fragment": link.partition("#")[2]})
    assert f"较长的行 {share:.3f}" in text_of(reader.click("lengths-job").wait().find("long-share"))
    assert say("job.outdated") not in text_of(visitor.find("lengths-inputs"))
    assert visitor.fill("longer-than", 5).find("lengths-inputs")["children"][0]["attributes"]["class"] == "flag"


def test_a_study_is_named_in_few_files():
    sources = {path: path.read_text(encoding="utf-8") for path in (ROOT / "encoder").rglob("*.py")}
    naming = [path.relative_to(ROOT / "encoder") for path, text in sources.items() if re.search("stress", text, re.I)]
    assert 0 < len(naming) <= 5
    assert not [path for path in naming if path.parts[0] in ("service", "ui", "cli", "views", "facade")]


def test_editors_are_told_of_each_built_in_studys_methods_and_results():
    hints = get_type_hints(StudyMethods)
    built_in = [name for name, study in encoder.STUDIES.items() if study.reads_table and name != "lengths"]
    assert hints.keys() - {"_checkpoint"} == {name + ending for name in built_in for ending in ("", "_steps")}
    assert [get_args(hints[name])[1].presentation.title for name in built_in] == [f"study.{each}" for each in built_in]
