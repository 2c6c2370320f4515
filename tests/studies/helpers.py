"""A server on which every declared study can be run, and what a visitor sees of a result."""

import csv
import io
import json
import math
import re
import shutil
import threading
import zipfile
from contextlib import closing, contextmanager
from html import unescape
from itertools import product

import pytest
from PIL import Image

import encoder
from encoder.analysis.attribution import relevance
from encoder.runs.readers import PictureReader
from encoder.service import uploads
from encoder.service.host import Host
from encoder.service.state import View
from encoder.studies.blame.training_index import TrainingIndexes
from encoder.ui import page
from encoder.ui.tabs.explain import matches, methods
from encoder.ui.web import downloads
from tests import oracle
from tests.pages import Visitor, numbers, walk
from tests.pictures.test_picture_files import SHAPES_ZIP

ROWS = [{"text": line, "label": ("red", "green", "blue")[n % 3]} for n, line in enumerate(oracle.LINES[:24])]
PAIRS = [
    {"clean": f"{word} cat [MASK]", "corrupt": f"{word} dog [MASK]", "target": "sat", "other": "on"}
    for word in ("a", "the")
]
JUDGED = [{"query": row["text"][:20], "passage": row["text"]} for row in ROWS[:12]]
TABLES = {"labelled.csv": ROWS[:12], "contrasts.csv": PAIRS, "judged.csv": JUDGED}
TEXT = {"request__text": "the old cat sat on the big [MASK]", "view__source": "the old dog sat on the big [MASK]"}
TOOLS = View.model_fields["experiment"].annotation.__args__
CASES = [(name, False) for name in encoder.STUDIES] + [
    (name, True)
    for name, study in encoder.STUDIES.items()
    if not study.needs_text and study.fixed.get("method") in (None, *PictureReader.explanations)
]


def as_csv(rows):
    csv.writer(table := io.StringIO()).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return table.getvalue().encode()


def zipped(classes, each=1):
    """A zip of class folders, each with so many plain pictures."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for (index, name), number in product(enumerate(classes), range(each)):
            colour = (20 * index, 255 - 20 * index, 90 + 25 * number)
            Image.new("RGB", (32, 32), colour).save(picture := io.BytesIO(), "PNG")
            archive.writestr(f"{name}/{number}.png", picture.getvalue())
    return content.getvalue()


def upload(visitor, content, name="mine.csv"):
    path = uploads.keep(name, content if isinstance(content, bytes) else as_csv(content), visitor.host.limits)
    return visitor.send({"do": "upload", "kind": "corpus", "value": str(path)})


def run(visitor, study):
    return visitor.set(view__study=study).click(f"{study}-job").wait()


def downloaded(visitor, kind):
    return downloads.make(page.ready_screen(visitor.host, visitor.message()), kind)


def events_in(node, kind):
    events = [each.get("behaviour", {}).get("on", {}) for each in walk(node)]
    return [event for event in events if event.get("do") == kind]


class Report:
    """A report's words, its sections' titles, and its figures."""

    def __init__(self, html):
        html = html.decode() if isinstance(html, bytes) else html
        first, *rest = html.split("<script")
        scripts, after = zip(*(each.split("</script>") for each in rest), strict=True) if rest else ((), ())
        self.html = re.sub(r"<style.*?</style>", "", first, flags=re.DOTALL) + "".join(after)
        self.text = unescape(re.sub("<[^>]*>", "", self.html))
        self.titles = [unescape(each) for each in re.findall(r'<h2 class="study"[^>]*>(.*?)</h2>', self.html)]
        self.figures = [figure_in(each) for each in scripts if len(each) < 10**6 and "Plotly.newPlot" in each]


def figure_in(script):
    data, end = json.JSONDecoder().raw_decode(script, script.index("[", script.index("Plotly.newPlot")))
    return {"data": data, "layout": json.JSONDecoder().raw_decode(script, script.index("{", end))[0]}


def drawn_in(figure):
    """Each series' numbers and labels, and each axis's title and ticks."""

    def plain(values):
        values = numbers(values).tolist() if isinstance(values, dict) else values
        if isinstance(values, list):
            return list(map(plain, values))
        if isinstance(values, float):
            return None if math.isnan(values) else round(values, 5)
        return str(values) if isinstance(values, int) else values  # Plotly's checks make a hover text's count a string

    series = [[plain(each.get(key)) for key in ("name", "x", "y", "z", "text")] for each in figure["data"]]
    axes = [figure["layout"].get(name, {}) for name in ("xaxis", "yaxis")]
    return series, [(axis.get("title", {}).get("text") or "", axis.get("ticktext")) for axis in axes]


def words_of(text):
    """Lines are broken in other places in an export."""
    return "".join(text.split())


def is_control(node, is_in_table):
    """Whether an element only offers an action. A button that is a row's text, a name or a heading is a result."""
    classes = str(node["attributes"].get("class", "")).split()
    if node["tag"] == "button":
        is_result = is_in_table or {"example", "sentence", "word", "guess", "token"} & set(classes)
        return not is_result or "blame" in classes
    return node["tag"] in ("label", "summary") or bool({"cause", "job"} & set(classes))


def shown_in(node, is_in_table=False):
    """Each text and each figure that is a part of the result."""
    if isinstance(node, str):
        yield from [node] if node.strip() else []
    elif figure := node.get("behaviour", {}).get("figure"):
        yield json.loads(figure)
    elif not is_control(node, is_in_table):
        for child in node["children"]:
            yield from shown_in(
                child, is_in_table or node["tag"] == "table" or node["attributes"].get("class") == "score"
            )


def missing_from(report, node):
    """The texts and the figures on screen that the report lacks."""
    text, figures = words_of(report.text), list(map(drawn_in, report.figures))
    shown = list(shown_in(node))
    lacking = [each for each in shown if isinstance(each, str) and words_of(each) not in text]
    return lacking + [drawn_in(each) for each in shown if isinstance(each, dict) and drawn_in(each) not in figures]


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
                    while step.done and not (self.opened.wait(0.005) or job.stop_asked):
                        pass
                    if job.stop_asked:
                        yield step  # the job's own loop looks at the flag between two steps

        self.start(job, held())


@contextmanager
def hosting_every_study(tiny, tiny_picture_model, folder):
    """A server in this process, with a model of each kind, on which every study is a job of several steps."""
    shutil.copytree(tiny().folder, folder / "embedder")
    oracle.add_pooling(folder / "embedder", {"pooling_mode_mean_tokens": True})
    models = [tiny().folder, tiny("bert", "SequenceClassification").folder, folder / "embedder"]
    models += [tiny_picture_model("siglip").folder]
    shutil.copy(SHAPES_ZIP, folder / "pictures.zip")
    for name, rows in TABLES.items():
        (folder / name).write_bytes(as_csv(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(folder))
        patch.setattr(matches, "MOST_WORK_AT_ONCE", 0)
        patch.setattr(methods, "AT_ONCE", {})
        patch.setattr(relevance, "layers_at_once", lambda plan: 1)
        patch.setattr(encoder.Plan, "batch_size", lambda plan, tokens=None: 4)
        patch.setattr(TrainingIndexes, "get", lambda *_: None)
        host = Host(map(str, models), device="cpu")
        patch.setattr(host.jobs, "start", Gate(host.jobs.start))
        yield host


def places(study):
    """Pages on which it might be offered, each with a table to upload."""
    if study.reads_table:
        return [({"view__tab": "corpus", "view__study": study.name}, table) for table in (*TABLES, "pictures.zip")]
    views = [{"view__tab": "explain", "view__method": study.fixed.get("method", "")}]
    views += [{"view__tab": "experiment", "view__experiment": tool} for tool in TOOLS]
    return [(view | {"request__pair": pair}, None) for pair in ("", "a dog ran") for view in views]


def first_that_works(host, folder, study, of_pictures):
    """A visitor who has run the study, and the table that they uploaded."""
    host.jobs.start.opened.set()
    models = [name for name in host.models.offered if name.startswith("local:") and ("siglip" in name) == of_pictures]
    if study.reads_table:  # a classifier's results have the most to show
        models.sort(key=lambda name: "Classification" not in name)
    for model, (state, table) in product(models, places(study)):
        if table and table.endswith(".zip") != of_pictures:
            continue
        visitor = Visitor(host, f"looking for {study.name} {of_pictures}", request__model=model, **TEXT | state).wait()
        if table:
            if not upload(visitor, (folder / table).read_bytes(), table).find(f"study-{study.name}"):
                continue
            visitor.click(f"study-{study.name}")
        if visitor.find(f"{study.name}-job"):
            job = visitor.click(f"{study.name}-job").wait().find(f"{study.name}-job")
            if job["attributes"]["data-status"] == "done":
                host.jobs.start.opened.clear()
                return visitor, table
    pytest.fail(f"No page offers {study.name} for these models and tables")
