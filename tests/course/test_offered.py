"""Which lessons a server can run, and the model and the sentence on which a visit opens."""

import json

import pytest

import encoder
from encoder.catalogue import LANGUAGES
from encoder.service.host import Host
from encoder.service.lessons import course, models_of, own_lessons
from encoder.service.models import BERT, CHINESE_BERT, COURSE_MODELS, FOR_LESSONS, VIT, hub_models
from encoder.service.startup import open_host
from encoder.ui import page
from encoder.ui.examples import is_chinese
from tests.pages import Visitor, text_of, walk

OTHER = "FacebookAI/roberta-base"


def write_lesson(folder, **settings):
    state = json.dumps({name.replace("__", "."): value for name, value in settings.items()})
    (folder / "mine.md").write_text(f"# Mine\n## A\nPage: {state}")
    return folder


def menu_of(visitor):
    return [node for node in walk(visitor.find("course")) if node["tag"] == "button"]


def test_a_public_server_that_names_no_model_can_run_every_lesson(tmp_path):
    assert {name for each in LANGUAGES for name in hub_models(models_of(course(each)))} == set(COURSE_MODELS)
    host = Host(public=True, lessons=write_lesson(tmp_path, request__model=OTHER))
    assert [list(host.lessons(each)) for each in LANGUAGES] == [["own/mine", *course(each)] for each in LANGUAGES]


def test_one_name_adds_the_lessons_models_to_the_hosts_own(tmp_path, monkeypatch):
    monkeypatch.setenv("ENCODER_MODELS", f"tutorial, {FOR_LESSONS}, {VIT}")
    monkeypatch.setenv("ENCODER_LESSONS", str(write_lesson(tmp_path, request__model=OTHER)))
    assert open_host(device="cpu").models.offered[:6] == ["tutorial", *COURSE_MODELS, OTHER]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_lesson_that_cannot_run_keeps_its_place_and_names_its_model(language):
    visitor = Visitor(Host(["tutorial"], public=True, device="cpu"), language=language).wait()
    entries = menu_of(visitor)
    assert len(entries) == len(course(language)) == 20
    for number, (entry, lesson) in enumerate(zip(entries, course(language).values(), strict=True), 1):
        assert text_of(entry).startswith(f"{number}. {lesson.title}")
        assert ("disabled" in entry["attributes"]) == ("behaviour" not in entry) == (lesson.models != {"tutorial"})
        assert all(name in text_of(entry) for name in lesson.models - {"tutorial"})
    (refusal,) = visitor.send({"do": "lesson", "lesson": "distance"}).errors
    assert VIT in refusal and course(language)["distance"].title in refusal


def test_a_private_server_says_which_folder_a_lesson_needs(tmp_path):
    host = Host(["tutorial"], device="cpu", lessons=write_lesson(tmp_path, request__model="local:my-model"))
    assert "Needs local:my-model" in text_of(menu_of(Visitor(host))[0])


def test_a_lesson_whose_translation_cannot_run_says_why_it_closes(tiny, monkeypatch):
    host = Host([BERT], public=True, device="cpu")
    monkeypatch.setattr(host.models, "opener", lambda _: lambda **_: tiny().ours)
    visitor = Visitor(host).send({"do": "lesson", "lesson": "tokens"}).wait()
    (why,) = visitor.click("language").errors
    assert CHINESE_BERT in why and visitor.find("lesson") is None


@pytest.mark.parametrize(
    ("view", "needed"),
    [
        ({}, set()),
        ({"view__tab": "experiment", "view__experiment": "compare"}, {"pinned/model"}),
        ({"view__tab": "corpus", "view__study": "evaluate"}, {"against/model"}),
    ],
)
def test_a_lesson_needs_the_second_model_of_its_open_tab(tmp_path, view, needed):
    others = {"pinned": {"model": "pinned/model"}, "studies__evaluate__against": "against/model"}
    write_lesson(tmp_path, request__model="tutorial", **others, **view)
    assert own_lessons(tmp_path)["own/mine"].models == {"tutorial", *needed}


def first_request(host, **sent):
    message = page.Message.parse({"visitor": "new", "language": "zh-CN"} | sent)
    return page.state_after_events(host, message, page.first_state(host, message)).request


@pytest.mark.parametrize(
    ("named", "public", "cached", "opens_on"),
    [
        ([], False, [BERT, CHINESE_BERT], CHINESE_BERT),
        ([], False, [BERT], BERT),  # nobody asked for a download
        ([], True, [BERT], CHINESE_BERT),
        ([FOR_LESSONS], True, [], CHINESE_BERT),
        ([BERT], False, [BERT, CHINESE_BERT], BERT),
        ([OTHER, FOR_LESSONS], True, [BERT, CHINESE_BERT], OTHER),
    ],
)
def test_a_chinese_browser_opens_on_the_chinese_bert_unless_the_host_chose(
    monkeypatch, named, public, cached, opens_on
):
    monkeypatch.setattr(encoder, "is_cached", cached.__contains__)
    host = Host(named, public=public)
    assert first_request(host).model == opens_on
    assert first_request(host, language="en-GB").model == host.models.default != CHINESE_BERT


def test_a_link_a_reload_the_last_language_and_a_shared_model_go_before_the_browsers_language(small):
    teacher = Visitor(Host(["tutorial"], device="cpu"), request__text="a cat", panel="link").wait()
    link = {"do": "link", "fragment": teacher.find("copied")["behaviour"]["value"].partition("#")[2]}
    host = Host([FOR_LESSONS], public=True)
    assert is_chinese(first_request(host).text)
    for sent in ({"events": [link]}, {"state": teacher.state | {"default_model": BERT}}):
        assert (first_request(host, **sent).model, first_request(host, **sent).text) == ("tutorial", "a cat")
    assert host.models.cache.stored() == []
    english = first_request(host, remembered={"account": "", "language": "en", "course": {}})
    assert (english.model, is_chinese(english.text)) == (BERT, False)
    name = host.share_model(small)
    assert first_request(host).model == name


def test_the_first_sentence_is_chinese_only_where_the_model_reads_it(tiny):
    def first_text(model):
        visitor = Visitor(Host([model], device="cpu"))
        visitor.state, sent = None, visitor.message
        visitor.message = lambda *events: sent(*events).model_copy(update={"language": "zh-TW"})
        return visitor.wait().state["request"]["text"]

    assert (is_chinese(first_text("tutorial")), is_chinese(first_text(str(tiny().folder)))) == (True, False)
