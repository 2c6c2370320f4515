"""From a keystroke or a click to the paint, in Chromium: `python -m benchmarks.keystroke`."""

import sys
from statistics import median

import gradio as gr
from playwright.sync_api import sync_playwright

import encoder
from benchmarks.common import BERT, describe_machine, seconds, sentence, verdict
from tests.live import CHROMIUM, Page, serving

LETTERS = "bcdefghijklmn"
WARM_UP = 2
ALL_HEADS_UP_TO = 32
# The usual server, which also writes a line for each pass of the network.
COUNTING_SERVER = """
import sys
from encoder.cli import main
from encoder.model.network import Network
forward = Network.forward
Network.forward = lambda *arguments: print("a pass") or forward(*arguments)
main(["serve", *sys.argv[1:]])
"""
# Each promise resolves once the frame that follows the change has been painted.
STOPWATCH = """
const began = new Promise((done) => ["keydown", "click"].forEach(
  (type) => addEventListener(type, (event) => done(event.timeStamp), { capture: true, once: true })));
const shown = (wait) => new Promise(wait)
  .then(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))))
  .then(async () => performance.now() - await began);
const changed = (holds) => shown((done) => new MutationObserver((_, observer) => holds() && done(observer.disconnect()))
  .observe(document.body, { subtree: true, childList: true, characterData: true }));
const painted = (holds) => shown((done) => addEventListener("painted", () => holds() && done()));
const words = (selector) => document.querySelector(selector).textContent.trim();
"""
TYPED = """[changed(() => words("#token-1 > span") === wanted),
  painted(() => words("#token-1 > span") === wanted && !document.querySelector("[data-early]"))]"""
HEAD_CHOSEN = """[painted(() => words("#head h2") === wanted)]"""
TOKEN_CHOSEN = """[painted(() => document.querySelector(`${wanted}[aria-selected=true]`))]"""
ECHOED = """[changed(() => words("#echo") === wanted)]"""


def timed(tab, watch, wanted, act):
    """Milliseconds from the key or the click to each paint that is watched for."""
    tab.wait_for_timeout(300)
    tab.evaluate(f"wanted => {{ {STOPWATCH} window.times = Promise.all({watch}) }}", wanted)
    act()
    return tab.evaluate("window.times")


def press(tab, box, letter, watch):
    """Replaces the first letter, which keeps the number of tokens."""
    tab.bring_to_front()
    tab.eval_on_selector(box, "box => { box.focus(); box.setSelectionRange(0, 1) }")
    return timed(tab, watch, letter, lambda: tab.keyboard.press(letter))


def empty_event():
    with gr.Blocks(analytics_enabled=False) as app:
        box = gr.Textbox(elem_id="box", lines=2)
        box.input(lambda text: text, box, gr.HTML(elem_id="echo"), trigger_mode="always_last", show_progress="hidden")
    theme = gr.themes.Base(font=["system-ui"], font_mono=["monospace"])
    return app.launch(prevent_thread_lock=True, quiet=True, run_history=False, theme=theme)[1]


def medians(rows):
    return [median(column) for column in zip(*rows[WARM_UP:], strict=True)]


def typing(page, plain, model, tokens):
    text = "a " + sentence(tokens - 1)
    page.type(text)
    rows = []
    for letter in LETTERS:
        with page.tab.expect_response(lambda reply: '"update"' in (reply.request.post_data or "")) as reply:
            early, painted = press(page.tab, "#sentence textarea", letter, TYPED)
        page.settle()
        (empty,) = press(plain, "#box textarea", letter, ECHOED)
        plain.wait_for_timeout(300)  # so that the model is timed on a quiet machine
        own = 1e3 * seconds(lambda: model.run(text).predictions())
        rows.append((early, painted, empty, own, len(reply.value.body()) / 1e6))
    early, painted, empty, own, megabytes = medians(rows)
    print(f"{tokens} tokens: the model alone takes {own:.0f} ms, and an empty event {empty:.0f}")
    print(f"  a keystroke: its tokens in {early:.0f} ms, and all in sight in {painted:.0f}")
    print(f"    beyond the model, in empty events: {verdict((painted - own) / empty, 2 if tokens <= 128 else 4)}")
    print(f"    MB before compression: {verdict(megabytes, 0.5 if tokens <= 128 else 2)}")
    return empty


def choosing(page, server, tokens, empty):
    def click(selector, watch, wanted):
        page.tab.hover(selector)
        (time,) = timed(page.tab, watch, wanted, lambda: page.tab.click(selector))
        page.settle()
        return time

    page.tab.bring_to_front()
    passes = server.log.read_text().count("a pass")
    requests = len(page.requested)
    assert passes, "the server's passes are not being counted"
    rows = [
        (
            click(f"#head-{n}-{n}", HEAD_CHOSEN, f"Layer {n}, head {n}"),
            click(f"#token-{n}", TOKEN_CHOSEN, f"#token-{n}"),
        )
        for n in range(12)
    ]
    requests = sum(not url.startswith(("data:", "blob:")) for url in page.requested[requests:])
    for name, time in zip(("a head", "a token"), medians(rows), strict=True):
        share = verdict(time / empty, 0.5) if tokens <= ALL_HEADS_UP_TO else f"{time / empty:.2f}"
        print(f"  choosing {name}: {time:.0f} ms; in empty events: {share}")
    print(f"    requests for 24 choices: {verdict(requests, 0) if tokens <= ALL_HEADS_UP_TO else requests}")
    print(f"    passes of the model: {verdict(server.log.read_text().count('a pass') - passes, 0)}")


def main(*lengths):
    describe_machine()
    model = encoder.load(BERT, "cpu")
    command = (sys.executable, "-c", COUNTING_SERVER)
    with serving("--model", BERT, "--device", "cpu", command=command) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = Page(browser, server.url, 1366, 768)
        plain = browser.new_page()
        plain.goto(empty_event())
        for tokens in map(int, lengths or (16, 32, 128, 512)):
            choosing(page, server, tokens, typing(page, plain, model, tokens))


if __name__ == "__main__":
    main(*sys.argv[1:])
