"""A seeded random walk over text, embedding and picture models. Setting `WALK_SEED` takes another.

No word is typed twice, and the picture's colours are its coordinates, so the walk knows what each mark was made on.
"""

import os
import random
from itertools import count

import pytest

from encoder.ui import marks, workspaces
from encoder.ui.events import detours
from tests.pages import text_of, walk
from tests.ui.many_models import painted, region_at, upload_ramp, word_at
from tests.ui.test_workspaces import work_of

MODELS = ("bert", "roberta", "classifier", "embedding", "vit", "fine", "clip")
SHARES = {"edit": 6, "select": 3, "paint": 4, "erase": 1, "look": 3, "knock_out": 1, "change_model": 3}
SEEN = ("request", "view", "pinned", "corpus_file", "source", "studies", "results")


class Walker:
    def __init__(self, visitor, seed):
        self.visitor, self.chance = visitor, random.Random(seed)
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

    def assert_a_round_trip_restores(self):
        visitor = self.visitor
        before = {name: visitor.state[name] for name in SEEN}, visitor.selection
        if self.chance.random() < 0.5:
            other = self.chance.choice(MODELS)
            visitor.go(other).go(self.model)
            self.selected.setdefault(other, self.selected.get(self.model, set()))
        else:
            whole = work_of(visitor)
            visitor.send(self.any_detour()).wait().type("a cat").send({"do": "select", "token": 1, "head": 3})
            assert work_of(visitor.send({"do": "back"}).wait()) == whole, "not restored"
        assert ({name: visitor.state[name] for name in SEEN}, visitor.selection) == before, "not restored"

    def any_detour(self):
        events = [node.get("behaviour", {}).get("on", {}) for node in walk(self.visitor.tree)]
        lesson = {"do": "lesson", "lesson": "masks"}
        offered = [each for each in events if each.get("do") in ("example", "open_prompt") and not each.get("model")]
        return self.chance.choice([lesson, *offered[:3]])

    def take(self, actions):
        for action in self.chance.choices(list(SHARES), list(SHARES.values()), k=actions):
            getattr(self, action)()
            assert not self.visitor.errors
            self.assert_marks_are_in_place()
            self.assert_a_round_trip_restores()


def is_among(found, made_on):
    """A word must be one of these, and a patch must overlap one of these regions."""
    if not isinstance(found, tuple):
        return found in made_on
    regions = [each for each in made_on if isinstance(each, tuple)]
    return any(
        all(found[axis] <= each[axis + 2] and each[axis] <= found[axis + 2] for axis in (0, 1)) for each in regions
    )


@pytest.mark.parametrize("actions", [30, pytest.param(150, marks=pytest.mark.thorough)])
def test_after_every_action_the_marks_are_in_place_and_a_round_trip_restores_the_state(visit_many, actions):
    Walker(visit_many("bert"), int(os.environ.get("WALK_SEED", actions))).take(actions)


@pytest.mark.parametrize(
    ("module", "name", "fault", "complaint"),
    [
        (marks, "tokenised_from", lambda state: (state.request.model,), "a mark"),
        (workspaces, "OF_A_MODEL", tuple(each for each in workspaces.OF_A_MODEL if "head" not in each), "not restored"),
        (detours, "OUTLIVES_A_DETOUR", (*detours.OUTLIVES_A_DETOUR, "view"), "not restored"),
    ],
    ids=["positions outlive their text", "a model forgets its head", "Back forgets the view"],
)
def test_the_walk_finds_a_planted_fault(visit_many, monkeypatch, module, name, fault, complaint):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        Walker(visit_many("bert"), 0).take(60)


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
