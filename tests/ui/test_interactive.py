"""The view that needs no server, in Chromium with the network off."""

import io
import json
import re
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import encoder
from encoder import views
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor

MARKUP = "</script><b>a</b> &amp; \"{b}\" <!-- '$x$'"


@contextmanager
def offline(browser, file, width=1000, **options):
    """A tab on this file. Nothing else may be asked for, and the console must stay clean."""
    context = browser.new_context(viewport={"width": width, "height": 900}, offline=True, **options)
    tab = context.new_page()
    trouble = []
    tab.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    tab.on("pageerror", lambda error: trouble.append(str(error)))
    tab.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))
    tab.goto(file.as_uri())
    try:
        yield tab
    finally:
        context.close()
        assert trouble == []


@pytest.fixture
def saved(tmp_path):
    def save(trace, **keywords):
        views.interactive(trace, **keywords).write_html(tmp_path / "view.html")
        return tmp_path / "view.html"

    return save


def shows(view, layer, head, token=r"\d+"):
    expect(view.locator("body")).to_have_attribute("data-drawn", re.compile(rf"^{layer}\.{head}\.{token}$"))


def choose(view, layer, head):
    view.locator(f"#tiles [data-layer='{layer}'][data-head='{head}']").click()
    shows(view, layer, head)


def printed(view):
    return view.locator("#tokens .token > small:last-child").all_text_contents()


def as_printed(weights):
    return [f"{weight:.2f}" if weight >= 0.005 else "" for weight in weights.tolist()]


def point_at_cell(tab, query, key, count):
    tab.locator(".nsewdrag").scroll_into_view_if_needed()
    box = tab.locator(".nsewdrag").bounding_box()
    tab.mouse.move(box["x"] + box["width"] * (key + 0.5) / count, box["y"] + box["height"] * (query + 0.5) / count)


@pytest.mark.thorough
def test_it_opens_on_the_telling_head_and_every_printed_digit_is_true(browser, bert, saved):
    trace = bert.run(oracle.CAPITAL)
    with offline(browser, saved(trace)) as tab:
        shows(tab, 8, 10, 6)
        assert "paris\n0.417" in tab.inner_text("#predictions")
        assert tab.inner_text("#reads") == "“[MASK]” reads “capital” most (0.98)."
        choose(tab, 0, 3)
        assert tab.inner_text("#head h2") == "Layer 0, head 3"
        for query, row in enumerate(trace.attention[0, 3]):
            tab.hover(f"#token-{query}")
            assert printed(tab) == as_printed(row)
        for key, weight in enumerate(trace.attention[0, 3, 2].tolist()):
            point_at_cell(tab, 2, key, 9)
            expect(tab.locator(".hovertext .line")).to_have_text([f"capital → {trace.tokens[key]}", f"{weight:.3f}"])


@pytest.mark.thorough
def test_128_tokens_of_bert_weigh_under_5_mb_and_every_head_can_be_chosen(browser, bert, tmp_path):
    words = " ".join(oracle.LINES).split()
    text = next(text for count in range(80, 128) if len(bert.plan(text := " ".join(words[:count])).tokens) >= 128)
    trace = bert.run(text)
    view = views.interactive(trace)
    assert len(view._repr_html_().encode()) < 5_000_000
    view.write_html(tmp_path / "view.html")
    with offline(browser, tmp_path / "view.html") as tab:
        tab.wait_for_selector("[data-drawn]")
        tab.click("#token-70")
        lines = tab.evaluate(
            """async () => {
              const lines = [];
              for (const tile of document.querySelectorAll("#tiles [data-layer]")) {
                tile.click();
                await new Promise((drawn) => new MutationObserver(drawn).observe(document.body, {attributes: true}));
                lines.push(document.querySelector("#reads span").textContent);
              }
              return lines;
            }"""
        )
        strongest = trace.attention[:, :, 70].amax(-1).flatten().tolist()
        assert [line[-6:-2] for line in lines] == [f"{weight:.2f}" for weight in strongest]


def test_a_loaded_trace_works_by_keyboard_with_its_mask_and_its_knock_outs(browser, tiny, saved, tmp_path):
    trace = tiny().ours.run("the [MASK] sat on the [MASK]", mask="causal", knock_out=[(1, 2)])
    encoder.save_trace(trace, tmp_path / "trace")
    link = encoder.analysis.telling_link(trace)
    with offline(browser, saved(encoder.load_trace(tmp_path / "trace"))) as tab:
        shows(tab, link.layer, link.head, link.query)
        assert "mask: Causal" in tab.inner_text("#basis")
        expect(tab.locator("#tiles [data-out]")).to_have_id("head-1-2")
        for key in ["Tab", "End", "ArrowLeft", "Tab", *["ArrowUp"] * 2, *["ArrowRight"] * 3]:
            tab.keyboard.press(key)
        last_mask = len(trace.tokens) - 2
        shows(tab, 2, 3, last_mask)
        assert printed(tab) == as_printed(trace.attention[2, 3, last_mask])
        expect(tab.locator("#tokens [data-blocked]")).to_have_id(f"token-{last_mask + 1}")
        assert tab.locator(".guess > span").all_text_contents() == list(trace.predictions()[1].labels)
        for key in ["Tab", "ArrowUp", "ArrowUp", "ArrowRight", "Enter"]:
            tab.keyboard.press(key)
        shows(tab, 2, 3, last_mask - 1)
        weight = trace.attention[2, 3, last_mask - 1, 1]
        assert tab.inner_text("#cell") == f"{trace.tokens[last_mask - 1]} → the: {weight:.3f}"


@pytest.mark.thorough
def test_views_in_one_notebook_keep_to_themselves_take_its_theme_and_show_markup_as_text(browser, small, tmp_path):
    first = small.run("a cat sat")
    tokens = tuple(replace(token, label=MARKUP) for token in first.text.tokens)
    second = replace(first, model_name=MARKUP, text=replace(first.text, tokens=tokens))
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<!doctype html><style>span { display: none !important }</style><h2 id='head'>Cells</h2>")
    with offline(browser, notebook) as tab:
        title_size = tab.locator("h2").bounding_box()["height"]
        for trace in (first, second):  # as JupyterLab adds an output
            tab.evaluate(
                "html => document.body.insertAdjacentHTML('beforeend', html)", views.interactive(trace)._repr_html_()
            )
        one, other = (tab.locator("iframe").nth(index).content_frame for index in range(2))
        choose(one, 0, 1)
        choose(other, 2, 3)
        shows(one, 0, 1)
        assert other.locator("#token-1 > span").inner_text() == other.locator("#input h2").inner_text() == MARKUP
        assert tab.locator("h2").bounding_box()["height"] == title_size
        expect(one.locator("body")).not_to_have_class("dark")
        tab.evaluate("document.body.style.color = 'white'")
        expect(one.locator("body")).to_have_class("dark")
        tab.set_viewport_size({"width": 500, "height": 900})
        fits = "frame => innerWidth < 600 && Math.abs(frame.clientHeight - frame.contentDocument.body.offsetHeight) < 2"
        tab.wait_for_function(f"[...document.querySelectorAll('iframe')].every({fits})")


@pytest.mark.thorough
def test_it_is_unclipped_and_accessible_in_chinese_on_a_dark_phone(browser, tiny, saved):
    trace = tiny(head="TokenClassification").ours.run("the cat sat on the mat")
    with offline(browser, saved(trace, language="zh"), width=360, color_scheme="dark") as tab:
        tab.wait_for_selector("body.dark[data-drawn]")
        assert tab.inner_text("#map h2") == "全部 12 个头"
        assert tab.locator(".note").all_text_contents()[1:-1] == [each.labels[0] for each in trace.predictions()]
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        found = Axe().run(tab, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
        assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []


@pytest.mark.thorough
def test_an_answers_tokens_are_underlined(browser, tiny, saved):
    trace = tiny(head="SequenceClassification").ours.run("who sat", pair="the cat sat")
    trace.kept_predictions[5] = [replace(trace.predictions()[0], span=(4, 5))]
    with offline(browser, saved(trace)) as tab:
        tab.wait_for_selector("[data-drawn]")
        lines = tab.eval_on_selector_all(".token > span", "all => all.map(e => getComputedStyle(e).textDecorationLine)")
        assert np.flatnonzero(np.array(lines) == "underline").tolist() == [4, 5]


@pytest.mark.parametrize("head", ["MaskedLM", "TokenClassification", "QuestionAnswering"])
def test_the_view_and_the_page_give_their_shared_scripts_the_same_scene(tiny, head):
    pair = tiny(head=head)
    text = {"text": "who [MASK] there", "pair": "the zebras sat on the mat"}
    host = Host([str(pair.folder)], device="cpu")
    page = Visitor(host, request__text=text["text"], request__pair=text["pair"], request__mask="causal").scene
    html = views.interactive(trace := pair.ours.run(**text, mask="causal")).html
    view = json.loads(re.search(r'id="numbers">(.*?)</script>', html)[1])["scene"]
    for part in ("sentence", "tiles"):
        assert view[part] | {"digest": page[part]["digest"]} == page[part]
    assert view["maps"].keys() | {"digest"} == page["maps"].keys()
    marked = [position for position, token in enumerate(page["sentence"]["tokens"]) if token["answer"]]
    assert tuple(marked[:1] + marked[-1:]) == (trace.predictions()[0].span or ())


@pytest.mark.thorough
def test_another_modules_attention_is_shown_if_its_maps_are_square(browser, saved):
    torch.manual_seed(0)
    module = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    x = torch.randn(1, 3, 8)
    later = torch.ones(3, 3, dtype=torch.bool).triu(1)
    _, weights = module(x, x, x, attn_mask=later, average_attn_weights=False)
    with offline(browser, saved(encoder.observe(module, x, x, x, attn_mask=later, tokens=["a", "b", "c"]))) as tab:
        choose(tab, 0, 1)
        tab.hover("#token-1")
        assert printed(tab) == as_printed(weights[0, 1, 1])
        assert tab.inner_text("#tokens [data-blocked]").strip() == "c"
    with pytest.raises(encoder.InputError, match="square"):
        views.interactive(encoder.observe(module, x[:, :2], x, x))


def test_a_save_replaces_an_earlier_view_and_nothing_else(small, tmp_path):
    first, second = (views.interactive(small.run(text)) for text in ("a cat", "a dog"))
    first.write_html(tmp_path / "view.html")
    second.write_html(tmp_path / "view.html")
    second.write_html(file := io.BytesIO())
    assert (tmp_path / "view.html").read_bytes() == file.getvalue() != first.html.encode()
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(encoder.InputError, match="left as it is"):
        first.write_html(tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "mine"


def test_what_it_cannot_hold_is_refused_with_what_to_do(small):
    trace = small.run("a cat")
    many_heads = replace(trace, stored_attention=trace.attention[:1, :1].expand(2000, 2000, -1, -1))
    with pytest.raises(encoder.InputError, match="shorten the text to 3 tokens"):
        views.interactive(many_heads)
    for factor in (-1, 100, torch.nan):
        with pytest.raises(encoder.InputError, match="negative, above 16 or not numbers"):
            views.interactive(replace(trace, stored_attention=trace.attention * factor))
    with pytest.raises(encoder.InputError, match="not a trace"):
        views.interactive(small)
    with pytest.raises(encoder.InputError, match="choose from en, zh"):
        views.interactive(trace, language="fr")
