"""Changing the model, or opening something on top of one's work, takes nothing away."""

from pathlib import Path

import pytest

from encoder.catalogue import say
from encoder.service import uploads
from encoder.ui.state import MOST_DETOURS, OUTLIVES_A_DETOUR
from tests.pages import text_of, walk
from tests.studies.helpers import ROWS, upload, zipped
from tests.ui.many_models import upload_ramp


def work_of(visitor):
    """All that Back must restore. The row that was opened stays marked in its table."""
    kept = {name: value for name, value in visitor.state.items() if name not in OUTLIVES_A_DETOUR}
    return kept | {"results": {name: value for name, value in kept["results"].items() if "opened" not in name}}


def first_event(visitor, kind):
    events = (node.get("behaviour", {}).get("on", {}) for node in walk(visitor.tree))
    return next(event for event in events if event.get("do") == kind)


def test_each_model_keeps_its_selection_and_settings(visit_many):
    visitor = visit_many("fine", view__tab="activations", view__token=21, view__depth=1, view__layer=2)
    visitor.send({"do": "knock_out", "part": "head", "layer": 1, "index": 2}).set(request__layers=2)
    before = visitor.state["request"], visitor.state["view"], visitor.state["corpus_file"]
    visitor.go("embedding")
    assert (visitor.state["view"]["depth"], visitor.state["request"]["interventions"]) == (None, [])
    assert say("dropped.knock_outs", count=1) in text_of(visitor.find("changes"))
    visitor.set(view__depth=2, view__token=1).go("fine")
    assert (visitor.state["request"], visitor.state["view"], visitor.state["corpus_file"]) == before
    assert (visitor.go("embedding").state["view"]["depth"], visitor.selection["token"]) == (2, 1)


def test_a_models_selection_follows_its_word_through_edits_made_under_another(visit_many):
    visitor = visit_many("bert", request__text="the cat sat", view__token=2).go("roberta").type("then the cat sat")
    assert visitor.go("bert").tokens[visitor.selection["token"]] == "cat"


def test_an_example_that_gave_way_comes_back_with_its_model(visit_many):
    visitor = visit_many("bert")
    example = visitor.state["request"]["text"]
    assert visitor.go("classifier").state["request"]["text"] != example
    assert visitor.go("clip").go("bert").state["request"] == visit_many("bert").state["request"]


def test_a_table_of_texts_gives_way_to_pictures_and_each_comes_back_with_its_kind_of_model(visit_many):
    def chosen():
        return Path(visitor.state["corpus_file"]).name, visitor.state["source"]["cut"], visitor.state["view"]["study"]

    visitor = upload(visit_many("classifier", view__tab="corpus"), ROWS).fill("truncate", False).click("study-words")
    assert visitor.go("vit") and chosen() == ("sample:shapes.zip", True, "evaluate")
    assert visitor.go("clip").go("classifier") and chosen() == ("mine.csv", False, "words")
    upload(visitor.go("vit"), zipped(["red", "green"]), "mine.zip")
    assert visitor.go("classifier") and chosen() == ("mine.csv", False, "evaluate")
    assert visitor.go("clip") and chosen() == ("mine.zip", True, "evaluate")


def test_a_model_that_fails_to_load_leaves_everything_as_it_was(visit_many, tmp_path):
    visitor = (
        visit_many("bert")
        .go("classifier")
        .set(view__token=2, request__interventions=[{"kind": "block_token", "token": 3}])
    )
    before = visitor.state["request"], visitor.state["view"]
    assert visitor.send({"do": "model", "value": str(tmp_path)}).wait().errors
    assert (visitor.state["request"], visitor.state["view"]) == before


def test_an_example_lies_on_top_of_ones_own_text_and_needs_no_way_back_to_another_example(visit_many):
    assert visit_many("bert").click("examples").find("back") is None
    visitor = visit_many("bert", request__text="my own cat", view__token=2)
    before = work_of(visitor)
    visitor.click("examples").send({"do": "example", "text": "a dog"}).type("a big dog").go("roberta")
    assert work_of(visitor.click("back").wait()) == before
    assert visitor.click("examples").click("stay").find("back") is None


def test_a_link_lies_on_top_of_ones_own_text(visit_many):
    link = visit_many("vit", panel="link").find("copied")["behaviour"]["value"].partition("#")[2]
    visitor = visit_many("bert", request__text="my own cat")
    before = work_of(visitor)
    assert visitor.send({"do": "link", "fragment": link}).wait().find("picture")
    assert work_of(visitor.click("back").wait()) == before


def test_a_pictures_error_and_then_its_prompt_leave_the_users_picture_and_prompts(visit_many, monkeypatch):
    visitor = upload_ramp(visit_many("clip", request__prompts="mine\nyours"))
    visitor.set(view__tab="corpus", view__study="evaluate").click("evaluate-job").wait()
    before = work_of(visitor)
    on_the_error = work_of(visitor.send(first_event(visitor, "open_example")))
    assert on_the_error["request"]["member"] and "mine" not in on_the_error["request"]["prompts"]
    used = []
    monkeypatch.setattr(uploads, "note_use", used.append)
    assert visitor.click("open-prompt").wait().find("sentence") and before["request"]["picture"] in used
    assert work_of(visitor.click("back").wait()) == on_the_error
    assert work_of(visitor.click("back")) == before


@pytest.mark.parametrize(
    ("model", "sample", "study", "opening"),
    [
        ("embedding", "search.tsv", "retrieve", "open_query"),
        ("bert", "grammar.tsv", "evaluate", "open_example"),
        ("bert", "agreement.tsv", "corpus", "open_sentence"),
    ],
)
def test_a_query_or_a_row_leaves_the_users_text_and_passages(visit_many, model, sample, study, opening):
    visitor = visit_many(model, request__text="my own cat", view__passages="my passage", view__tab="corpus")
    visitor.send({"do": "file", "value": f"sample:{sample}"}).set(view__study=study).click(f"{study}-job").wait()
    before = work_of(visitor)
    if opening == "open_query":
        opening = {"do": opening, "row": visitor.host.jobs.find(visitor.name, study).result.queries[0].row}
    else:
        opening = first_event(visitor, opening)
    assert visitor.send(opening).state["request"]["text"] != "my own cat"
    assert work_of(visitor.click("back")) == before
    for _ in range(MOST_DETOURS + 2):  # the oldest but one gives way, and never the user's own work
        visitor.send(opening).click("tab-corpus")
    while visitor.find("back"):
        visitor.click("back")
    assert work_of(visitor) == before


def test_a_blamed_row_leaves_the_users_sentence(visit_many):
    visitor = visit_many("classifier", request__text="my own cat", view__tab="corpus")
    table = uploads.keep("mine.csv", b"text,label\na cat,red\na dog,green\nthe sea,blue\n", visitor.host.limits)
    visitor.send({"do": "upload", "kind": "corpus", "value": str(table)}).click("evaluate-job").wait()
    before = work_of(visitor)
    visitor.send(first_event(visitor, "ask_about_row"))
    assert work_of(visitor.click("back")) == before
