"""The whole course, taken in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from encoder.service.lessons import course, plain_text
from encoder.ui.panels.model_map import STATISTICS
from encoder.ui.panels.run_controls import MASKS
from tests.course.sharing import finished_jobs, host, require  # noqa: F401
from tests.live import hosting

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
# Its middle and the middle of each edge must be what a finger would touch there: not scrolled away, cut off or covered.
IS_IN_VIEW = """element => {
  const { left, right, top, bottom, width, height } = element.getBoundingClientRect();
  const [x, y] = [left + width / 2, top + height / 2];
  const points = [[x, y], [x, top + 1], [x, bottom - 1], [left + 1, y], [right - 1, y]];
  return height > 0 && points.every(point => element.contains(document.elementFromPoint(...point)));
}"""
OUT_OF_VIEW = f"""selectors => selectors.filter(selector => {{
  const elements = [...document.querySelectorAll(selector)];
  return !(elements.length && elements.every({IS_IN_VIEW}));
}})"""
CHARTS_FIT = """() => [...document.querySelectorAll("#step-evidence .js-plotly-plot")].every(
  plot => plot.layout.width === plot.parentElement.clientWidth && plot.layout.height === plot.parentElement.clientHeight
)"""
# A lesson gives a decimal as the page prints it, unless it says that this is a bound or is rounded.
HEDGED = re.compile(r"(?:about|below|above|than|between [\d.]+ and|between|约为?|不到|在|到) [\d.]+|[\d.]+ 以上")
MENUS = {  # of the Architecture panel
    "norm": ["pre", "post"],
    "norm_kind": ["layer", "rms"],
    "positions": [True, "learned", "rotary", "alibi", False],
    "activation": ["relu", "gelu", "gelu_tanh", "silu"],
    "kv_heads": [None, 2, 1],
}
DECIMAL = re.compile(r"\d+\.\d+%?")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The page, on the host whose models and finished jobs the lessons' claims use too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        with hosting(host()) as demo:
            yield demo


def control_for(step, path):
    """What a reader would use to change one setting of the goal."""
    view, value = step.ending.view, step.goal[path]
    match name := path.rpartition(".")[2]:
        case "text":
            return "#sentence textarea"
        case "token" | "key" if "view.key" in step.goal:
            return "#head .plot"
        case "token":
            return f"#token-{value}"
        case "interventions" if step.page.request.picture:
            return "#painter .plot"
        case "layer" | "head" if "verified" in step.look_at:
            return "#verified tbody tr:first-child button"
        case "layer" | "head":
            return f"#head-{view.layer}-{view.head}"
        case "stage":
            return f"[data-stage='{value}']"
        case "depth" if "contexts" in step.look_at:
            return "#shared-depth"
        case "other_words":
            return "#other-words"
        case "interventions" if "steering" in step.look_at:
            return {"steer": "#steer-by", "erase": "#erase"}[value[-1].kind]
        case "interventions":
            return f"#knock-{value[-1].part}"
        case _ if path.startswith("request.architecture.") and name != "layers":
            return f"#architecture-{name}"
    return f"#{name}"


def do_by_hand(page, step):
    """With the control that a reader would use, so a goal that the page cannot reach fails."""
    for path, value in step.goal.items():
        control = control_for(step, path)
        match path.rpartition(".")[2]:
            case "key":
                tokens = page.tab.locator("#tokens .token").count()
                page.click_cell("head", value, step.ending.view.token, tokens, tokens)
            case "token" if "view.key" in step.goal:
                pass
            case "text" | "layers" | "depth":
                page.fill(control, str(value))
            case "target":
                page.fill(control, value).press("Enter")
            case "to":
                page.tab.select_option(control, index=value + 1)
            case "interventions" if step.page.request.picture:
                page.drag("painter", (1, 1), (6, 12), 14)
            case "interventions" if control == "#steer-by":
                page.fill(control, f"{value[-1].by:g}")
            case "colour":
                page.tab.select_option(control, index=1 + STATISTICS.index(value))
            case "mask":
                page.tab.select_option(control, index=MASKS.index(value.partition(":")[0]))
            case name if name in MENUS:
                page.tab.select_option(control, index=MENUS[name].index(value))
                page.settle()
            case _:
                page.click(control)
    if step.job:
        page.settle().click(f"#{step.job}-job button")


def out_of_view(page, step, is_done=True):
    """Those of the lesson's words and buttons, its controls and its evidence that the window does not show."""
    selectors = ["#lesson :is(h2, .prose, button:not(#show-me))", *(control_for(step, path) for path in step.goal)]
    selectors += [f"#{step.job}-job button"] if step.job else []
    for place in step.look_at:  # a result that the task makes has its place kept for it
        selectors.append(f"#{place}" if is_done or page.tab.locator(f"#{place}").count() else "#awaited")
    return [(step.title, page.tab.viewport_size["width"], each) for each in page.tab.evaluate(OUT_OF_VIEW, selectors)]


def resized(page, size):
    page.tab.set_viewport_size(size)
    page.tab.wait_for_function(CHARTS_FIT)
    return page


def out_of_view_with_each_choice(page, step):
    """The right choice comes last."""
    missing = []
    for index, choice in sorted(enumerate(step.choices), key=lambda each: each[1].is_right):
        page.click(f"#lesson .choices button >> nth={index}")
        expect(page.tab.locator("#response")).to_contain_text(plain_text(choice.response[0])[:8])
        missing += out_of_view(page, step)
    return missing


def printed(page, step):
    """The decimals in the step's evidence, as text or within a chart."""
    places = [f"#{place}" for place in step.look_at]
    texts = [*map(page.text, places), *page.tab.locator(f":is({', '.join(places)}) svg text").all_text_contents()]
    return set(DECIMAL.findall(" ".join(texts)))


def take(page, language, first, last=None):
    """Each step is seen undone and done, on a phone and on a laptop, and the window changes its size only twice."""
    lessons = list(course(language).values())[first:last]
    for name in {name for lesson in lessons for name in lesson.models}:
        require(name)
    page.from_menu("course", f"button >> nth={first}")
    response = page.tab.locator("#response")
    missing = []
    for step in (step for lesson in lessons for step in lesson.steps):
        assert (page.text("#lesson h2"), response.inner_text()) == (step.title, "")
        if picture := step.page.request.picture:
            assert picture == f"sample:{page.tab.get_attribute('#tokens img', 'alt')}"
        else:
            assert page.tab.input_value("#sentence textarea") == step.page.request.text
        missing += out_of_view(page, step, is_done=False)
        missing += out_of_view(resized(page, LAPTOP), step, is_done=False)
        missing += out_of_view_with_each_choice(page, step)
        if not step.choices:
            do_by_hand(page, step)
        expect(response).to_have_attribute("data-verdict", "right", timeout=300_000)
        missing += out_of_view(resized(page.settle(), LAPTOP), step)
        assert page.tab.locator(".notice.error").all_inner_texts() == []
        assert "{" not in response.inner_text()
        assert set(DECIMAL.findall(HEDGED.sub("", page.text("#lesson")))) <= printed(page, step), step.title
        if step.job == "train":  # the map and the sentence are still the untrained encoder's
            assert not page.tab.locator("#map, #tokens").first.is_visible()
        missing += out_of_view(resized(page, PHONE), step)
        missing += out_of_view_with_each_choice(page, step)
        page.click("#next-step")
    assert missing == []
    assert page.tab.locator("#course .finished").count() == len(lessons)
    return page


@pytest.mark.thorough
def test_the_first_lessons_lead_from_one_to_the_next(open_page):
    page = take(open_page(locale="zh", **PHONE), "zh", 0, 3)
    assert page.text("#lesson h2") == list(course("zh").values())[3].steps[0].title


@pytest.mark.thorough
@pytest.mark.parametrize(("language", "first"), [("en", 0), ("zh", 3)])  # the test above takes the first three
def test_the_whole_course(open_page, language, first):
    page = open_page(**PHONE)
    if language == "zh":
        page.click("#language")
    assert take(page, language, first).tab.locator("#lesson").count() == 0


@pytest.mark.thorough
def test_the_whole_page_is_one_click_away_and_the_next_step_folds_it_again(open_page):
    page = open_page(**LAPTOP).from_menu("course", "button >> nth=2")
    assert page.tab.locator("#map, #source").count() == 0
    assert page.click("#unfold").tab.locator("#map, #source").count() == 2
    assert page.tab.locator("[data-stage='embeddings.positions']").evaluate(IS_IN_VIEW)
    assert not page.tab.locator("#values").evaluate(IS_IN_VIEW)  # it is far down the tab
    assert page.click("#next-step").tab.locator("#map").count() == 0
    assert page.click("#tab-attention").tab.locator("#map, #switches").count() == 2
