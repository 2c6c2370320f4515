"""Every declared study, in Chromium. A study that is declared later is tested here with no change to this file."""

import csv
import io
import json
import re
import shutil
import threading
from contextlib import closing
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect
from sentence_transformers import SentenceTransformer

import encoder
from encoder.analysis.attribution import relevance
from encoder.catalogue import say
from encoder.runs.readers import PictureReader
from encoder.service import uploads
from encoder.service.host import Host
from encoder.service.state import View
from encoder.studies.blame.training_index import TrainingIndexes
from encoder.ui.tabs.explain import matches, methods
from encoder.ui.web.server import Demo
from tests.pages import Visitor, numbers, shades, text_of, walk
from tests.pictures.test_picture_files import SHAPES_ZIP
from tests.ui.test_dataset import PAIRS, ROWS

TEXT = {"request__text": "the old cat sat on the big [MASK]", "view__source": "the old dog sat on the big [MASK]"}
TOOLS = View.model_fields["experiment"].annotation.__args__
JUDGED = [{"query": row["text"][:20], "passage": row["text"]} for row in ROWS]
TABLES = {"labelled.csv": ROWS, "contrasts.csv": PAIRS, "judged.csv": JUDGED}
CASES = [(name, False) for name in encoder.STUDIES] + [
    (name, True)
    for name, study in encoder.STUDIES.items()
    if not study.needs_text and study.fixed.get("method") in (None, *PictureReader.explanations)
]
NUMBER = re.compile(r"-?\d+\.\d+")


class Gate:
    """Holds each job after its first step with a result to show, until it is opened or the job is stopped."""

    def __init__(self, start):
        self.start = start
        self.opened = threading.Event()

    def __call__(self, job, steps):
        def held():
            with closing(steps):
                for step in steps:
                    yield step
                    while step.done and not (self.opened.wait(0.02) or job.stop_asked):
                        pass
                    if job.stop_asked:
                        yield step  # the job's own loop looks at the flag between two steps

        self.start(job, held())


@pytest.fixture(scope="module")
def hosted(tiny, tiny_picture_model, tmp_path_factory):
    """A server in this process, with a model of each kind, on which every study is a job of several steps."""
    folder = tmp_path_factory.mktemp("studies")
    SentenceTransformer(str(tiny().folder), device="cpu").save(str(folder / "embedder"), create_model_card=False)
    models = [tiny().folder, tiny("bert", "SequenceClassification").folder, folder / "embedder"]
    models += [tiny_picture_model("siglip").folder]
    shutil.copy(SHAPES_ZIP, folder / "pictures.zip")
    for name, rows in TABLES.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(folder))
        patch.setattr(matches, "MOST_WORK_AT_ONCE", 0)
        patch.setattr(methods, "AT_ONCE", {})
        patch.setattr(relevance, "layers_at_once", lambda plan: 1)
        patch.setattr(encoder.Plan, "batch_size", lambda plan, tokens=None: 4)
        patch.setattr(TrainingIndexes, "get", lambda *_: None)
        host = Host(map(str, models), device="cpu")
        patch.setattr(host.jobs, "start", Gate(host.jobs.start))
        demo = Demo(host)
        _, url, _ = demo.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
        yield host, url, folder
        demo.close(verbose=False)


def places(study):
    """Pages on which it might be offered, each with a table to upload."""
    if study.reads_table:
        return [({"view__tab": "corpus", "view__study": study.name}, table) for table in (*TABLES, "pictures.zip")]
    views = [{"view__tab": "experiment", "view__experiment": tool} for tool in TOOLS]
    views += [{"view__tab": "explain", "view__method": study.fixed.get("method", "")}]
    return [(view | {"request__pair": pair}, None) for pair in ("", "a dog ran") for view in views]


def first_that_works(host, folder, study, of_pictures):
    """A visitor without a browser who has run the study, and the table that they uploaded."""
    host.jobs.start.opened.set()
    models = [name for name in host.models.offered if name.startswith("local:") and ("siglip" in name) == of_pictures]
    for model, (state, table) in product(models, places(study)):
        visitor = Visitor(host, f"looking for {study.name}", request__model=model, **TEXT | state).wait()
        if table:
            path = uploads.keep(table, (folder / table).read_bytes(), host.limits)
            visitor.send({"do": "upload", "kind": "corpus", "value": str(path)})
            if not visitor.find(f"study-{study.name}"):
                continue
            visitor.click(f"study-{study.name}")
        if visitor.find(f"{study.name}-job"):
            job = visitor.click(f"{study.name}-job").wait().find(f"{study.name}-job")
            if job["attributes"]["data-status"] == "done":
                host.jobs.start.opened.clear()
                return visitor, table
    pytest.fail(f"No page offers {study.name} for these models and tables")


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


def words_of(text):
    """Lines are broken in other places in an export."""
    return "".join(text.split())


def assert_every_export_names(page, name, basis, caveat=""):
    exported = json.loads(page.download(f"#download-{name}_json").read_bytes())
    first_row = next(csv.DictReader(io.StringIO(page.download(f"#download-{name}_csv").read_text("utf-8-sig"))))
    assert json.loads(first_row["settings"]) == exported["settings"] | {"notes": exported["notes"]}
    report = ElementTree.fromstring(f"<p>{re.sub('<[^>]*>', '', without_scripts(page))}</p>").text
    texts = [" ".join(exported["notes"]), report]
    for index in range(
        page.tab.locator(charts := f"#panel figure[data-basis*={json.dumps(basis, ensure_ascii=False)}]").count()
    ):
        image = page.download(f"{charts} >> nth={index} >> .saves button >> nth=0")
        texts.append("".join(ElementTree.parse(image).getroot().itertext()))
    for text in texts:
        assert words_of(basis) in words_of(text) and words_of(caveat) in words_of(text)
    return exported, len(texts) - 2


def without_scripts(page):
    return re.sub(r"<(script|style).*?</\1>", "", page.download("#download-report").read_text(), flags=re.DOTALL)


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "of_pictures"), CASES)
def test_a_study_can_be_stopped_reloaded_outdated_and_exported(
    name, of_pictures, hosted, open_page, capsys, monkeypatch
):
    host, url, folder = hosted
    visitor, table = first_that_works(host, folder, encoder.STUDIES[name], of_pictures)
    link = visitor.set(panel="link").find("copied")["behaviour"]["value"]
    page = open_page(f"{url}#{link.partition('#')[2]}")
    if table:
        page.tab.set_input_files("#corpus-upload", folder / table)
        expect(page.tab.locator("#corpus-file")).to_contain_text(table)
        page.settle().click(f"#study-{name}")
    job, line = page.tab.locator(f"#{name}-job"), page.tab.locator(f"#{name}-inputs")

    # Stopped, it says so wherever it has something to show.
    page.click(f"#{name}-job button")
    expect(job.locator("progress")).not_to_have_attribute("value", "0")
    page.click(f"#{name}-job button")
    expect(job).to_have_attribute("data-status", "stopped")
    if page.settle() and line.count():
        assert_every_export_names(page, name, line.locator("span").inner_text(), say("basis.partial")[:-1])

    # It goes on through a reload.
    page.click(f"#{name}-job button")
    expect(job).to_have_attribute("data-status", "running")
    page.tab.reload()
    expect(page.settle().tab.locator(f"#{name}-job")).to_have_attribute("data-status", "running")
    host.jobs.start.opened.set()
    expect(job).to_have_attribute("data-status", "done", timeout=60_000)
    basis = page.settle().text(f"#{name}-inputs")
    assert (
        basis.startswith("Computed on")
        and (table or ("cat.jpg" if of_pictures else TEXT["request__text"])) in basis
        and "mask: Full" in basis
    )
    exported, charts = assert_every_export_names(page, name, basis)
    assert charts and exported["settings"]["complete"] and "Partial" not in page.text("#panel")

    # Once an input has changed, it is flagged, and still names what it was computed on.
    page.choose("#mask select, select#mask", say("mask.causal"))
    assert words_of(line.inner_text()) == words_of(say("job.outdated") + basis)
    assert assert_every_export_names(page, name, basis)[0] == exported

    # The copied script repeats that result, and prints it.
    monkeypatch.chdir(folder)
    exec(page.from_menu("share", "#copy-python").tab.input_value("#copied"), variables := {})
    assert json.loads(json.dumps(variables[name].to_json())) == exported
    printed = capsys.readouterr().out.partition(basis)[2]
    values = np.array([float(each) for each in NUMBER.findall(printed)])
    shown = [series for series in series_shown(visitor) if len(series) > 1]
    assert any(all(np.abs(values - each).min() < 6e-4 for each in series) for series in shown)
