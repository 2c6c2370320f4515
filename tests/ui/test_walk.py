"""A seeded random walk over text, embedding and picture models. Setting `WALK_SEED` takes another.

No word is typed twice, and the picture's colours are its coordinates, so the walk knows what each mark was made on.
"""

import os
import random
from itertools import count

import pytest

import encoder
from encoder.analysis import report
from encoder.service.lessons import own_lessons
from encoder.service.state import Request
from encoder.ui import marks, workspaces
from encoder.ui.events import detours
from tests.pages import text_of, walk
from tests.ui.many_models import painted, region_at, upload_ramp, word_at
from tests.ui.test_workspaces import work_of
from tests.ui.walk_studies import Holder, Studies

MODELS = ("bert", "roberta", "classifier", "embedding", "vit", "fine", "clip")
SHARES = {"edit": 6, "select": 3, "paint": 4, "erase": 1, "look": 3, "knock_out": 1, "change_model": 3}
WITH_STUDIES = SHARES | {"study": 4, "tick": 1, "compare": 1}
ROUND = ["study"] * 4 + ["compare"]
LESSON = """# Mine

## Look

Page: `{"request.model": "%s", "request.text": "a dog"}`

Read it.
"""
SEEN = ("request", "view", "pinned", "corpus_file", "source", "studies", "results")


class Walker:
    def __init__(self, visitor, seed, holder):
        self.visitor, self.chance = visitor, random.Random(seed)
        self.studies = Studies(visitor, self.chance, holder)
        self.words = (f"{'abcdefgh'[n % 8]}{n}" for n in count(1))  # each falls into two or three pieces
        self.boxes = {"text": [next(self.words) for _ in range(4)], "pair": [next(self.words)]}
        self.model = "bert"
        self.selected = {}  # by model: what its token was chosen on
        self.paint_on = {False: set(), True: set()}  # words, and regions
        upload_ramp(visitor.go("vit")).go("bert")
        for box, words in self.boxes.items():
            visitor.type(" ".join(words), box)

    @property
    def is_of_picture(self):
        return self.model in ("vit", "fine", "clip")

    def at(self, position, is_shown=True):
        return region_at(self.visitor, position) if self.is_of_picture else word_at(self.visitor, position, is_shown)

    def any_position(self):
        return self.chance.randrange(len(self.visitor.tokens))

    def edit(self):
        box = self.chance.choice(["text", "text", "pair"])
        words = self.boxes[box]
        if len(words) > 3 or (len(words) > (box == "text") and self.chance.random() < 0.3):
            words.pop(self.chance.randrange(len(words)))
        else:
            words.insert(self.chance.randint(0, len(words)), next(self.words))
        if self.chance.random() < 0.2:
            self.visitor.type("", box)
        self.visitor.type(" ".join(words), box)

    def select(self):
        position = self.any_position()
        self.visitor.send({"do": "select", "token": position, "layer": self.chance.randrange(3)})
        self.selected[self.model] = {self.at(position)}

    def paint(self):
        if self.is_of_picture:
            cells = [[self.chance.randrange(4), self.chance.randrange(4)]]
        else:
            cells = [[self.any_position(), self.any_position()]]
        brush = {"do": "set", "values": {"view.brush": self.chance.choice(["cells", "token"])}}
        self.visitor.send(brush, {"do": "paint", "cells": cells, "first": True})
        self.paint_on[self.is_of_picture] = self.painted()  # the older paint was checked after the last action

    def erase(self):
        if painted(self.visitor):
            self.visitor.set(request__interventions=[], request__other_paint=[])
            self.paint_on[self.is_of_picture] = set()

    def look(self):
        choices = {"tab": ["attention", "activations", "experiment"], "side": [0, 1], "depth": [1, 2], "neuron": [3]}
        name = self.chance.choice(list(choices))
        self.visitor.set(**{f"view__{name}": self.chance.choice(choices[name])})

    def knock_out(self):
        self.visitor.send({"do": "knock_out", "part": "head", "layer": 0, "index": self.chance.randrange(4)})

    def change_model(self):
        last, self.model = self.model, self.chance.choice(MODELS)
        self.visitor.go(self.model)
        self.selected.setdefault(self.model, self.selected.get(last, set()))  # on a first visit it comes along

    def study(self):
        if self.studies.running:
            self.studies.end(stops=self.chance.random() < 0.6)
        else:
            self.studies.start(self.model)

    def tick(self):
        if self.studies.made:
            self.studies.tick(self.chance.choice(list(self.studies.made)))

    def compare(self):
        if self.studies.made:
            self.studies.go_back_and_compare()

    def painted(self):
        fields = {"interventions": True, "other_paint": False}
        return {self.at(at, is_shown) for field, is_shown in fields.items() for at in painted(self.visitor, field)}

    def assert_marks_are_in_place(self):
        visitor, made_on = self.visitor, self.paint_on[self.is_of_picture]
        assert all(is_among(each, made_on) for each in self.painted()), "a mark has strayed"
        if not (self.is_of_picture or visitor.find("missing-marks") or visitor.find("torn-paint")):
            assert self.painted() - {None} == made_on - {None}, "a mark went without a notice"
        if (token := visitor.state["view"]["token"]) is not None and not visitor.state["token_is_default"]:
            assert is_among(self.at(token), self.selected[self.model]), "a mark has strayed"

    def work(self):
        """The state that must come back. A lesson names the result that is shown, where a blank meant the latest."""
        visitor, work = self.visitor, work_of(self.visitor)
        latest = visitor.host.jobs.find(visitor.name, work["view"]["study"])
        return work | {"results": work["results"] | {"shown": work["results"]["shown"] or (latest and latest.id)}}

    def seen(self):
        """The part of that state which another model and back must restore, and the selection."""
        work = self.work()
        return {name: work[name] for name in SEEN} | {"selection": self.visitor.selection}

    def assert_a_round_trip_restores(self):
        visitor = self.visitor
        before = self.seen()
        if self.chance.random() < 0.5:
            other = self.chance.choice(MODELS)
            visitor.go(other).go(self.model)
            self.selected.setdefault(other, self.selected.get(self.model, set()))
        else:
            whole = self.work()
            visitor.send(self.any_detour()).type("a cat").send({"do": "select", "token": 1, "head": 3})
            visitor.send({"do": "back"})
            assert differences(self.work(), whole) == {}, "not restored"
        assert differences(self.seen(), before) == {}, "not restored"

    def any_detour(self):
        events = [node.get("behaviour", {}).get("on", {}) for node in walk(self.visitor.tree)]
        lesson = {"do": "lesson", "lesson": next(iter(self.visitor.host.own_lessons))}
        offered = [each for each in events if each.get("do") in ("example", "open_prompt") and not each.get("model")]
        return self.chance.choice([lesson, *offered[:3]])

    def drawn(self, count, shares=SHARES):
        return self.chance.choices(list(shares), list(shares.values()), k=count)

    def with_studies(self, count):
        """Even a short walk has results to compare, as it takes a few studies early on."""
        actions, at = self.drawn(count - len(ROUND), WITH_STUDIES), self.chance.randrange(12)
        return [*actions[:at], *ROUND, *actions[at:]]

    def take(self, actions):
        for action in actions:
            getattr(self, action)()
            assert not self.visitor.errors
            self.assert_marks_are_in_place()
            self.assert_a_round_trip_restores()
            self.studies.assert_the_report_holds_what_is_shown()
        return self


def differences(now, before):
    """The innermost values that differ, which a failure then names."""
    if not (isinstance(now, dict) and isinstance(before, dict)):
        return {"now": now, "before": before}
    keys = [key for key in now.keys() | before.keys() if now.get(key, ...) != before.get(key, ...)]
    return {key: differences(now.get(key), before.get(key)) for key in keys}


def is_among(found, made_on):
    """A word must be one of these, and a patch must overlap one of these regions."""
    if not isinstance(found, tuple):
        return found in made_on
    regions = [each for each in made_on if isinstance(each, tuple)]
    return any(
        all(found[axis] <= each[axis + 2] and each[axis] <= found[axis + 2] for axis in (0, 1)) for each in regions
    )


@pytest.fixture
def walker(visit_many, many_models, monkeypatch, tmp_path):
    """`walker(seed)`. Every model has been loaded, so no reply needs to be waited for."""
    host, names = many_models
    (tmp_path / "mine.md").write_text(LESSON % names["roberta"])
    monkeypatch.setattr(host, "own_lessons", own_lessons(tmp_path))
    monkeypatch.setattr(host.jobs, "start", holder := Holder(host.jobs.start))
    monkeypatch.setattr(encoder.Plan, "batch_size", lambda plan, tokens=None: 3)
    monkeypatch.setattr("plotly.io._html.get_plotlyjs", str)  # five megabytes in each report
    for name in names.values():
        host.model(Request(model=name))
    visitor = visit_many("bert")
    visitor.go = lambda model: visitor.send({"do": "model", "value": names[model]})
    yield lambda seed: Walker(visitor, seed, holder)
    host.jobs.stop(visitor.name)
    holder.may_go_on.set()


@pytest.mark.parametrize("actions", [30, pytest.param(150, marks=pytest.mark.thorough)])
def test_after_every_action_the_marks_the_state_and_the_report_hold(walker, actions):
    seed = os.environ.get("WALK_SEED")
    walking = walker(int(seed or actions))
    checked = walking.take(walking.with_studies(actions)).studies.checked
    assert seed or checked == {"whole", "partial", "compared"}


@pytest.mark.parametrize(
    ("module", "name", "fault", "complaint"),
    [
        (marks, "tokenised_from", lambda state: (state.request.model,), "a mark"),
        (workspaces, "OF_A_MODEL", tuple(each for each in workspaces.OF_A_MODEL if "head" not in each), "not restored"),
        (detours, "OUTLIVES_A_DETOUR", (*detours.OUTLIVES_A_DETOUR, "view"), "not restored"),
    ],
    ids=["positions outlive their text", "a model forgets its head", "Back forgets the view"],
)
def test_the_walk_finds_a_planted_fault(walker, monkeypatch, module, name, fault, complaint):
    monkeypatch.setattr(module, name, fault)
    walking = walker(0)
    with pytest.raises(AssertionError, match=complaint):
        walking.take(walking.drawn(60))


def test_the_walk_finds_a_table_that_the_report_has_lost(walker, monkeypatch):
    monkeypatch.setattr(report, "table", lambda block: "")
    with pytest.raises(AssertionError, match="the report lacks"):
        walker(0).take(ROUND * 2)


def controls_in(visitor):
    """An event for each button, switch and menu entry of the tabs and the map, but for those that start a job."""
    parts = filter(None, map(visitor.find, ("main", "side")))
    for node in (node for part in parts for node in walk(part) if "on" in node.get("behaviour", {})):
        behaviour = node["behaviour"]
        event = behaviour["on"]
        if "choices" in behaviour:
            yield [event | {"value": each} for each in behaviour["choices"]]
        elif "checked" in behaviour:
            yield [event | {"value": not behaviour["checked"]}]
        elif node["tag"] == "button" and event["do"] in ("set", "select", "knock_out", "remove", "pin", "picture"):
            yield [event]


@pytest.mark.thorough
def test_after_random_clicks_a_link_opens_on_the_same_screen(visit_many):
    visitor, chance = visit_many("bert"), random.Random(int(os.environ.get("WALK_SEED", 0)))
    for number in range(150):
        if number % 25 == 24:
            visitor.go(MODELS[number // 25 + 1])
        if visitor.state["view"]["tab"] in ("corpus", "train") or chance.random() < 0.2:
            visitor.set(view__tab=chance.choice(["attention", "inside", "activations", "explain", "experiment"]))
        else:
            visitor.send(chance.choice(chance.choice(list(controls_in(visitor)))))
        assert "failed inside" not in text_of(visitor.tree)
        if number % 10 == 9 and visitor.state["view"]["tab"] not in ("corpus", "train"):
            link = visitor.set(panel="link").find("copied")["behaviour"]["value"].partition("#")[2]
            opened = visit_many("bert").send({"do": "link", "fragment": link}).wait()
            assert (opened.scene, opened.selection) == (visitor.set(panel="").scene, visitor.selection)
            assert opened.find("panel") == visitor.find("panel")
