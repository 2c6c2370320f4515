"""From a keystroke to the paint, in Chromium: `python -m benchmarks.keystroke`."""

import sys
from statistics import median

import gradio as gr
from playwright.sync_api import sync_playwright

import encoder
from benchmarks.common import BERT, describe_machine, seconds, sentence, verdict
from tests.live import CHROMIUM, Page, serving

LETTERS = "bcdefghij"
# Each promise resolves once the frame that follows the change has been painted.
STOPWATCH = """
const pressed = new Promise((done) => addEventListener("keydown", (key) => done(key.timeStamp), true));
const shown = (wait) => new Promise(wait)
  .then(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))))
  .then(async () => performance.now() - await pressed);
const when = (holds) => shown((done) => new MutationObserver(() => holds() && done())
  .observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ["data-busy"] }));
"""
OURS = """window.times = Promise.all([shown((done) => addEventListener("painted", done, { once: true })),
  when(() => document.querySelector("[data-busy=false]"))]);"""
EMPTY = """
window.times = Promise.all([when(() => document.querySelector("#echo").textContent.trim() === letter)]);"""


def press(tab, box, letter, watch):
    """Replaces the first letter, which keeps the number of tokens."""
    tab.bring_to_front()
    tab.eval_on_selector(box, "box => { box.focus(); box.setSelectionRange(0, 1) }")
    tab.wait_for_timeout(300)
    tab.evaluate(f"letter => {{ {STOPWATCH} {watch} }}", letter)
    tab.keyboard.press(letter)
    return tab.evaluate("window.times")


def empty_event():
    with gr.Blocks(analytics_enabled=False) as app:
        box = gr.Textbox(elem_id="box", lines=2)
        box.input(lambda text: text, box, gr.HTML(elem_id="echo"), trigger_mode="always_last", show_progress="hidden")
    theme = gr.themes.Base(font=["system-ui"], font_mono=["monospace"])
    return app.launch(prevent_thread_lock=True, quiet=True, run_history=False, theme=theme)[1]


def main(*lengths):
    describe_machine()
    model = encoder.load(BERT, "cpu")
    with serving("--model", BERT, "--device", "cpu") as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = Page(browser, server.url)
        plain = browser.new_page()
        replies = []
        plain.goto(empty_event())
        page.tab.on("response", lambda response: "component_server" in response.url and replies.append(response))
        for tokens in map(int, lengths or (16, 128, 512)):
            text = "a " + sentence(tokens - 1)
            rows = []
            page.type(text)
            for letter in LETTERS:
                in_sight, everything = press(page.tab, "#sentence textarea", letter, OURS)
                (empty,) = press(plain, "#box textarea", letter, EMPTY)
                plain.wait_for_timeout(300)  # so that the model is timed on a quiet machine
                rows.append(
                    (in_sight, everything, empty, 1e3 * seconds(lambda text=text: model.run(text).predictions()))
                )
            in_sight, everything, empty, own = (median(column) for column in zip(*rows[2:], strict=True))
            print(f"{tokens} tokens: painted in {in_sight:.0f} ms ({everything:.0f} with the charts out of sight)")
            print(f"  the model alone {own:.0f} ms; an empty event {empty:.0f}")
            print(f"  beyond the model, in empty events: {verdict((in_sight - own) / empty, 2.5)}")
            print(f"  MB before compression: {verdict(len(replies[-1].body()) / 1e6, 0.5 if tokens <= 128 else 2)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
