"""A mark stays with its word or its region, or is left out with a notice."""

import json
from dataclasses import replace

import pytest

import encoder
from encoder.service.host import Host
from encoder.ui import page
from tests import oracle
from tests.pages import Visitor, text_of
from tests.test_formats import FROZEN, INTERVENTIONS
from tests.ui.many_models import model_of, painted, region_at, upload_ramp

BRUSH = {"view__tab": "experiment", "view__brush": "token"}


def block(visitor, word, nth=0):
    position = [at for at, token in enumerate(visitor.tokens) if token == word][nth]
    return visitor.send({"do": "paint", "cells": [[0, position]], "first": True})


def blocked(visitor):
    return [visitor.tokens[at] for at in painted(visitor)]


def selected(visitor):
    return visitor.tokens[visitor.selection["token"]]


def test_a_hidden_square_is_the_same_region_on_another_grid(visit_many):
    visitor = upload_ramp(visit_many("vit"))
    visitor.send({"do": "paint", "cells": [[1, 1], [1, 2], [2, 1], [2, 2]], "first": True})
    made = visitor.state["request"]["interventions"]
    visitor.go("fine")
    assert len(visitor.state["request"]["interventions"]) == 1
    middles = {at: [sum(region_at(visitor, at)[axis::2]) / 2 for axis in (0, 1)] for at in range(1, 65)}
    assert painted(visitor) == [at for at, middle in middles.items() if all(63 < each < 192 for each in middle)]
    assert visitor.go("bert").state["request"]["interventions"] == []
    assert visitor.go("clip").go("vit").state["request"]["interventions"] == made


def test_paint_follows_to_a_model_that_was_visited_before_it_was_made(visit_many):
    visitor = upload_ramp(visit_many("fine")).go("vit").send({"do": "paint", "cells": [[1, 1]], "first": True})
    assert painted(visitor.go("fine"))


def test_a_region_that_a_model_crops_away_is_named_and_comes_back(visit_many):
    visitor = upload_ramp(visit_many("vit")).send({"do": "paint", "cells": [[0, 0]], "first": True})
    assert not painted(visitor.go("clip")) and "outside what this model sees" in text_of(visitor.find("missing-marks"))
    assert visitor.click("missing-marks").find("missing-marks") is None
    assert painted(visitor.go("vit")) == [1]


def test_another_picture_keeps_the_selected_patch_and_says_that_the_paint_went(visit_many):
    visitor = visit_many("fine", view__token=20).send({"do": "paint", "cells": [[1, 1]], "first": True})
    visitor.click("first-rocket")
    assert (visitor.selection["token"], painted(visitor)) == (20, [])
    assert "Patches hidden: 1" in text_of(visitor.find("changes"))


def test_a_block_and_the_selection_stay_on_their_word_while_another_is_typed_in_front(visit_many):
    visitor = block(visit_many("bert", request__text="river is old", **BRUSH), "river")
    visitor.send({"do": "select_cell", "query": 3, "key": 1}).set(view__to=2)
    for typed in ("t", "th", "the"):  # the word is not whole meanwhile
        assert not blocked(visitor.type(f"{typed}river is old")) and "“river”" in text_of(visitor.find("missing-marks"))
    visitor.type("the river is old")
    view = visitor.state["view"]
    assert (blocked(visitor), selected(visitor), view["key"], view["to"]) == (["river"], "old", 2, 3)
    assert visitor.find("missing-marks") is None


@pytest.mark.parametrize(
    ("edited", "position"),
    [
        ("the the cat saw the dog", 5),
        ("the cat saw the old dog", 4),
        ("a big cat saw the dog run", None),  # looked up below, as the tokenizer may split the new words
        ("the cat saw dog", 0),
        ("the cat saw them dog", 0),
        ("a river near the sea", 0),
        ("she fed the dog at noon", 0),
    ],
)
def test_a_mark_on_a_repeated_word_goes_to_no_other_of_its_spelling(visit_many, edited, position):
    visitor = block(visit_many("bert", request__text="the cat saw the dog", **BRUSH), "the", 1).type(edited)
    position = visitor.tokens.index("the") if position is None else position
    assert painted(visitor) == ([position] if position else [])
    assert bool(visitor.find("missing-marks")) == (not position)


def test_a_dismissed_mark_does_not_come_back(visit_many):
    visitor = block(visit_many("bert", request__text="the cat", **BRUSH), "cat").type("the dog").click("missing-marks")
    assert not painted(visitor.type("the cat"))


def test_a_block_covers_every_piece_of_its_word_under_another_tokenizer(visit_many):
    visitor = block(visit_many("bert", request__text="the morning [MASK]", **BRUSH), "morning")
    visitor.send({"do": "paint", "cells": [[0, 3], [0, 4]], "first": True}).go("roberta")
    assert "".join(blocked(visitor)).replace(" ", "") == "morning<mask></s>" and len(blocked(visitor)) > 3
    assert blocked(visitor.go("bert")) == ["morning", "[MASK]", "[SEP]"]


def test_a_chinese_character_keeps_its_mark_when_more_are_typed_beside_it(visit_many):
    visitor = visit_many("bert", request__text="我喜欢猫", view__token=4)
    assert selected(visitor.type("我很喜欢小猫")).startswith("猫")


def test_each_of_an_embedding_pair_keeps_its_own_paint_and_selection(visit_many):
    visitor = visit_many("embedding", request__text="the cat sat", request__pair="a dog ran far", **BRUSH)
    model = model_of(visitor)

    def cosine(*blocks):
        first, second = (
            model.embed(text, interventions=[encoder.BlockToken(at) for at in positions])
            for text, positions in zip(("the cat sat", "a dog ran far"), blocks, strict=True)
        )
        return f"{float(first.flatten() @ second.flatten() / first.norm() / second.norm()):.4f}"

    block(visitor, "cat").send({"do": "select", "token": 2})
    assert text_of(visitor.click("side-1").find("cosine")) == cosine([2], []) != cosine([], [])
    assert not painted(visitor) and visitor.find("other-paint") and not visitor.find("missing-marks")
    assert text_of(block(visitor, "a").find("cosine")) == cosine([2], [1])
    assert f"{float(visitor.run_copied_python()['similarity']):.4f}" == cosine([2], [1])
    link = visitor.set(panel="link").find("copied")["behaviour"]["value"].partition("#")[2]
    assert text_of(visit_many("bert").send({"do": "link", "fragment": link}).find("cosine")) == cosine([2], [1])
    assert (blocked(visitor.click("side-0")), selected(visitor)) == (["cat"], "cat")
    assert cosine([2], [1]) in text_of(visitor.set(view__experiment="compare").click("pin").find("similarity-A"))
    assert blocked(visitor.go("bert")) == ["cat", "a"]


def test_a_cell_between_two_sentences_is_left_out_with_a_notice_where_each_is_encoded_alone(visit_many):
    visitor = visit_many("bert", request__text="the cat", request__pair="a dog")
    visitor.send({"do": "paint", "cells": [[2, 5]], "first": True})
    assert not painted(visitor.go("embedding")) and visitor.find("torn-paint")
    assert painted(visitor.go("bert")) == [2, 5] and not visitor.find("torn-paint")


def test_a_token_that_the_page_chose_is_not_missed(visit_many):
    visitor = visit_many("bert", request__text="the cat saw a dog").set(view__auto_head=True)
    visitor.send({"do": "select", "layer": 1, "head": 1}).type("an old river")
    assert visitor.state["view"]["token"] in (None, 0, 4) and not visitor.find("missing-marks")


def test_a_token_that_was_chosen_on_another_tab_is_not_replaced_by_the_pages_choice(visit_many):
    visitor = visit_many("bert", request__text="the cat saw a dog").set(view__auto_head=True)
    for token in (1, 2):
        assert (
            visitor.set(view__tab="activations", view__token=token).click("tab-attention").selection["token"] == token
        )


@pytest.mark.parametrize(
    ("family", "text"), [("bert", "She was play[MASK] the piano."), ("roberta", "He is un [MASK].")]
)
def test_why_explains_the_output_that_was_predicted_and_not_another_of_its_spelling(tiny, monkeypatch, family, text):
    model = tiny(family).ours
    trace, tokenizer = model.run(text), model.reader.checkpoint.tokenizer
    position = trace.predictions()[0].position

    def is_misread(index):
        try:
            return model.plan(text).readout.target(tokenizer.name(index), trace.text).index != index
        except encoder.InputError:
            return False

    index = next(filter(is_misread, range(40, 500)))
    visitor = Visitor(Host([str(tiny(family).folder)], device="cpu"), request__text=text, view__tab="explain")
    real = encoder.Trace.predictions

    def with_it_second(*arguments, **keywords):
        (found,) = real(*arguments, **keywords)
        return [replace(found.first(2), indices=(found.indices[0], index))]

    monkeypatch.setattr(encoder.Trace, "predictions", with_it_second)
    visitor.send().click("why-1")
    assert visitor.find("why-1")["attributes"]["aria-pressed"] == "true"
    expected = encoder.analysis.relevance(trace, target=index, position=position).scores
    oracle.assert_close(visitor.run_copied_python()["scores"], expected, 1e-5)
    assert visitor.click("why-not").state["view"]["other_index"] == index
    assert visitor.fill("other", "cat").state["view"]["other_index"] is None


def test_an_answer_that_was_picked_goes_with_its_text_and_the_page_says_so(visit_many):
    visitor = visit_many("bert", request__text="the [MASK] sat", view__tab="explain").click("why-1")
    target = visitor.state["view"]["target"]
    assert visitor.go("roberta").state["view"]["target_index"] is None
    assert visitor.go("bert").state["view"]["target"] == target
    assert f"“{target}”" in text_of(visitor.type("a [MASK] ran").find("changes"))
    assert (visitor.state["view"]["target"], visitor.state["view"]["target_index"]) == ("", None)


def test_a_keystroke_tokenises_once_and_carries_little_more_than_its_text(visit_many, monkeypatch):
    text = "the cat saw a dog near the river " * 5
    visitor = visit_many("bert", request__text=text)
    plain = len(json.dumps(visitor.state))
    visitor.send({"do": "select", "token": 7}).type(f"{text}a")
    assert len(json.dumps(visitor.state)) < plain + 400
    fitted = []
    real = page.Screen.of
    monkeypatch.setattr(page.Screen, "of", lambda *arguments: fitted.append(1) or real(*arguments))
    assert visitor.type(f"a {text}a").selection["token"] == 8 and len(fitted) == 1


def test_a_frozen_link_opens_with_its_marks_and_they_follow_an_edit():
    fragment = (FROZEN / "link-1.txt").read_text().strip()
    visitor = Visitor(Host(["tutorial"])).send({"do": "link", "fragment": fragment})
    assert encoder.Interventions(visitor.state["request"]["interventions"]) == INTERVENTIONS
    before = blocked(visitor)
    assert blocked(visitor.type("a " + visitor.state["request"]["text"])) == before
