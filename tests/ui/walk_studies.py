"""The random walk's studies: each is started, held at a random step, and then stopped or finished."""

import threading
import time
from contextlib import closing
from copy import copy

from encoder.catalogue import say
from tests.pages import text_of, walk
from tests.pictures.oracle import SHAPES
from tests.studies.helpers import TABLES, Report, downloaded, missing_from, upload, zipped

TEXTS, PICTURES = ("labelled.csv", TABLES["labelled.csv"][:8]), ("three.zip", zipped(SHAPES[:3], each=2))
ASKED = {  # by model: a table, and the studies to choose from
    "bert": (("contrasts.csv", TABLES["contrasts.csv"]), ["circuit"]),
    "roberta": (TEXTS, ["corpus"]),
    "classifier": (TEXTS, ["evaluate", "evaluate", "words", "stress", "prune"]),
    "embedding": (("judged.csv", TABLES["judged.csv"][:8]), ["retrieve"]),
    "vit": (PICTURES, ["evaluate", "prune"]),
    "fine": (("twelve.zip", zipped(["red", "green"], each=6)), ["probe"]),
    "clip": (PICTURES, ["evaluate"]),
}
MOST_TICKED = 2  # of the earlier results, as their report is made many times


class Holder:
    """Stands in for `Jobs.start`, and holds a job after so many steps that have measured something."""

    def __init__(self, start):
        self.start = start
        self.steps = 0
        self.is_held, self.may_go_on = threading.Event(), threading.Event()

    def __call__(self, job, steps):
        def held():
            left = self.steps
            with closing(steps):
                for step in steps:
                    yield step
                    left -= bool(step.result and step.result.basis.measured)
                    if left == 0 and step.result:
                        self.is_held.set()
                        self.may_go_on.wait()

        self.is_held.clear()
        self.may_go_on.clear()
        self.start(job, held())


class Studies:
    """The actions on the Dataset tab. They keep their own list of the results that the report must hold."""

    def __init__(self, visitor, chance, holder):
        self.visitor, self.chance, self.holder = visitor, chance, holder
        self.running = None  # the name of the study that is held
        self.made = {}  # by number: the name of each result's study
        self.ticked = set()
        self.reported = self.report = None  # the last screen, and the report that was made on it
        self.checked = set()  # the kinds of screen that have been compared with a report

    def until(self, has_happened):
        deadline = time.monotonic() + 60
        while not has_happened():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def has_ended(self):
        return not self.visitor.host.jobs.of(self.visitor.name)

    def start(self, model):
        """The study stays held while the walk goes on, unless it has fewer steps than were drawn."""
        (name, content), studies = ASKED[model]
        self.running = self.chance.choice(studies)
        self.holder.steps = self.chance.choice([0, 1, 1, 1, 2, 2, 3, 5, 9])
        upload(self.visitor.set(view__tab="corpus"), content, name).click(f"study-{self.running}")
        self.visitor.click(f"{self.running}-job")
        self.until(lambda: self.holder.is_held.is_set() or self.has_ended())
        if self.has_ended():
            self.end(stops=False)

    def end(self, stops):
        if stops:
            self.visitor.send({"do": "stop", "job": self.running})
        self.holder.may_go_on.set()
        self.until(self.has_ended)
        for job in self.visitor.host.jobs.history(self.visitor.name):
            if job.number not in self.made:
                for number in sorted(self.ticked)[: 1 - MOST_TICKED]:
                    self.tick(number)
                self.made[job.number] = self.running
                self.ticked.add(job.number)
        self.running = None
        self.visitor.set(view__tab="corpus")

    def result(self, number):
        return next(job.id for job in self.visitor.host.jobs.history(self.visitor.name) if job.number == number)

    def tick(self, number):
        self.ticked ^= {number}
        self.visitor.send({"do": "include_result", "result": self.result(number), "value": number in self.ticked})

    def go_back_and_compare(self):
        """Shows an earlier result, beside another of its study if there is one."""
        studies = list(self.made.values())
        number = self.chance.choice([each for each in self.made if studies.count(self.made[each]) > 1] or [*self.made])
        self.visitor.set(view__tab="corpus").send({"do": "show_result", "result": self.result(number)})
        if number not in self.ticked:
            self.tick(number)
        if others := [each for each in self.made if self.visitor.find(f"compare-{each}")]:
            assert self.visitor.click(f"compare-{self.chance.choice(others)}").find("comparison")

    def assert_the_report_holds_what_is_shown(self):
        if not self.ticked:
            return
        looking = self.visitor
        if looking.state["view"]["tab"] != "corpus":
            looking = copy(self.visitor).set(view__tab="corpus")
        study = looking.state["view"]["study"]
        shown = looking.find(f"{study}-result")
        now = shown, looking.find("history"), looking.state["request"]["model"], looking.selection["head"]
        if now != self.reported:  # or else the same screen is held against the same file
            self.reported, self.report = now, Report(downloaded(looking, "results"))
        report = self.report
        assert report.titles == [say(f"study.{self.made[each]}") for each in sorted(self.ticked)], "the report lacks"
        if not looking.find(f"download-{study}_csv") or shown_number(looking, self.made) not in self.ticked:
            return
        about_the_page = say("job.outdated")
        assert [each for each in missing_from(report, shown) if each != about_the_page] == [], "the report lacks"
        self.checked |= {"partial" if say("basis.partial") in text_of(shown) else "whole"}
        self.checked |= {"compared"} if looking.find("comparison") else set()


def shown_number(visitor, made):
    """The number of the result on screen, or None if it measured nothing. One result alone is not listed."""
    if not visitor.find("history"):
        return next(iter(made)) if visitor.find("download-results") else None
    marked = [each for each in walk(visitor.find("history")) if each["attributes"].get("class") == "marked"]
    return next((int(each["attributes"]["id"].removeprefix("result-")) for each in marked), None)
