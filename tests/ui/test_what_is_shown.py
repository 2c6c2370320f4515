"""A report, a script, a file or a button says what the screen says."""

import csv
import io
import json
import re

import pytest

from encoder.catalogue import say
from encoder.ui import frame, page
from encoder.ui.web import downloads
from tests import oracle
from tests.pages import text_of, walk

COMPARING = {"view__tab": "experiment", "view__experiment": "compare"}


def downloaded(visitor, kind):
    return downloads.make(page.ready_screen(visitor.host, visitor.message()), kind).decode("utf-8-sig")


def test_the_report_of_a_comparison_names_its_heads(visit_many):
    visitor = visit_many("bert", request__text="the cat sat", **COMPARING).click("pin").type("the dog sat")
    rows = [each["children"] for each in walk(visitor.find("changed-heads")) if each["tag"] == "tr"][1:]
    in_report = re.findall(r"<tr><td>(?:<span[^>]*>)(.*?)</span></td><td>(.*?)</td>", downloaded(visitor, "report"))
    assert in_report == [tuple(map(text_of, row)) for row in rows] != []


def test_a_heads_csv_has_its_basis(visit_many):
    visitor = visit_many("bert", request__text="the cat sat", request__mask="causal", view__layer=1, view__head=2)
    header, first, *rest = csv.reader(io.StringIO(downloaded(visitor, "head")))
    assert header[1:-1] == visitor.tokens and all(row[-1] == "" for row in rest)
    assert {"text": "the cat sat", "mask": "causal", "layer": 1, "head": 2}.items() <= json.loads(first[-1]).items()


def test_the_copied_python_prints_both_runs_where_they_cannot_be_lined_up(visit_many):
    visitor = visit_many("bert", request__text="the cat sat", **COMPARING).click("pin").type("a dog ran far away")
    assert visitor.find("incomparable")
    oracle.assert_close(visitor.run_copied_python()["pinned_head"], visitor.drawn("run-a"), 1e-5)


def test_the_copied_python_has_the_second_picture(visit_many):
    visitor = visit_many("fine", view__tab="activations", view__token=9, view__depth=2).click("second-rocket")
    script = visitor.run_copied_python()
    oracle.assert_close(
        script["second"].picture.on_grid(script["second_cosines"]), visitor.drawn("second-cosines"), 1e-4
    )


def test_the_copied_python_has_the_chosen_cell_and_the_ranking_of_heads(visit_many):
    visitor = visit_many("bert", view__to=2).send({"do": "select_cell", "query": 3, "key": 1})
    script = visitor.run_copied_python()
    assert f"{script['cell'].dot:.4f}" in text_of(visitor.find("cell"))
    assert f"{script['links'][0].weight:.3f}" in text_of(visitor.find("ranking"))


def test_a_passage_that_is_too_long_to_rank_has_a_button_to_cut_it(visit_many):
    visitor = visit_many(
        "embedding", request__text="a cat", view__tab="explain", view__passages="a dog\n" + "a cat " * 30
    )
    assert [error for error in visitor.errors if "Passage 2" in error and "truncate" not in error]
    ranked = text_of(visitor.click("cut-passages").find("ranked"))
    assert all(f"{score:.3f}" in ranked for score in visitor.run_copied_python()["ranking"].scores.tolist())
    assert not visitor.errors and visitor.click("uncut-passages").find("cut-passages")


@pytest.mark.parametrize(
    ("view", "part"),
    [
        ({"tab": "activations"}, "neuron"),
        *(({"tab": "experiment", "experiment": "knock_out"}, part) for part in ("neuron", "attention")),
    ],
)
def test_a_second_click_puts_back_what_the_first_knocked_out(visit_many, view, part):
    visitor = visit_many("bert", view=view).click(f"knock-{part}")
    (item,) = visitor.state["request"]["interventions"]
    assert text_of(visitor.find(f"knock-{part}")) == say(f"knock.{part}.undo", **item)
    assert visitor.click(f"knock-{part}").state["request"]["interventions"] == []


@pytest.mark.parametrize("tab", [tab for tab in frame.TABS if tab not in frame.WITHOUT_SENTENCE])
def test_the_self_mask_shows_no_negative_zero(visit_many, tab):
    visitor = visit_many("bert", request__mask="self", view__tab=tab, view__key=1)
    assert "Entropy 0.00" in visitor.head["facts"]
    assert not re.findall(r"-0\.0+\b", text_of(visitor.tree))
