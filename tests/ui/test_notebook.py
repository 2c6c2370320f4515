"""The whole page on a model in memory, and the example notebook."""

import gc
import sys
import weakref
from types import SimpleNamespace

import nbformat
import psutil
import pytest
import torch
from nbclient import NotebookClient
from playwright.sync_api import expect

import encoder
from encoder.ui import notebook
from tests import oracle
from tests.live import ROOT
from tests.pages import Visitor

TEXT = "the cat sat"


@pytest.fixture(autouse=True)
def closing_every_page():
    yield
    for page in list(notebook.notebook_server().pages.values()):
        page.close()


def build(seed):
    """They all have the same name."""
    return encoder.build(encoder.Config(layers=2, heads=2, d_model=16, d_ff=16), seed, "cpu")


def listening():
    found = psutil.Process().net_connections("tcp")
    return {tuple(each.laddr) for each in found if each.status == psutil.CONN_LISTEN}


def visit(page):
    visitor = Visitor(notebook.notebook_server().host, page.key)
    visitor.state = None  # as a browser arrives
    return visitor.send(page.opening.model_dump(), {"do": "select", "layer": 0, "head": 0})


@pytest.mark.thorough
def test_two_pages_in_one_notebook_each_keep_their_own_model_and_text(browser, tmp_path):
    models = [build(0), build(1)]
    pages = [notebook.explore(model, TEXT) for model in models]
    (tmp_path / "notebook.html").write_text(
        "".join(f'<iframe src="{page.url}" width=1000 height=640></iframe>' for page in pages)
    )
    with browser.new_context(viewport={"width": 1100, "height": 1400}) as context:
        tab = context.new_page()
        tab.goto((tmp_path / "notebook.html").as_uri())
        frames = tab.main_frame.child_frames

        def assert_shows(index, text):
            frame = frames[index]
            expect(frame.locator("#sentence textarea")).to_have_value(text, timeout=60_000)
            frame.wait_for_selector("[data-busy=false]")
            frame.click("#head-1-0")
            frame.click("#token-1")
            row = models[index].run(text).attention[1, 0, 1]
            printed = frame.locator("#tokens .token > small:last-child").all_text_contents()
            assert [float(each or 0) for each in printed] == pytest.approx(row.tolist(), abs=0.006)

        assert_shows(0, TEXT)
        frames[0].fill("#sentence textarea", "a dog")
        assert_shows(0, "a dog")
        assert_shows(1, TEXT)
        models[0].network.encoder.encoder_layers[1].self_attention.query.weight.data *= -4
        tab.wait_for_timeout(1_000)  # as long as running another cell takes, at the least
        with tab.expect_response("**/update"):
            frames[0].hover("#map")
        assert_shows(0, "a dog")
        tab.reload()  # as when a notebook puts its output back
        frames = tab.main_frame.child_frames
        assert_shows(0, "a dog")
        pages[0].close()
        frames[0].goto(pages[0].url)
        expect(frames[0].locator("#trouble")).to_contain_text("This page is closed", timeout=60_000)


def test_pages_share_one_local_server_which_stops_with_the_last_and_lets_the_models_go(capsys):
    before = listening()
    frozen = gc.get_freeze_count()
    pages = [notebook.explore(build(seed), TEXT) for seed in range(notebook.MOST_MODELS + 1)]
    assert pages[0].url in capsys.readouterr().out
    assert listening() - before == {("127.0.0.1", pages[0].port)}
    assert gc.get_freeze_count() == frozen
    assert [page.closed.is_set() for page in pages] == [True] + [False] * notebook.MOST_MODELS
    assert "no longer open" in visit(pages[0]).errors[0]
    weights = weakref.ref(notebook.explored(pages[1].model_name).network)
    visit(pages[1])
    for page in pages[:-1]:
        page.close()
    gc.collect()
    assert weights() is None
    assert listening() != before
    pages[-1].close()
    assert listening() == before


def test_new_weights_never_show_old_numbers_and_the_copied_script_finds_its_own_model():
    first, second = build(0), build(1)
    visitors = [visit(notebook.explore(model, TEXT)) for model in (first, second)]
    for model, visitor in zip((first, second), visitors, strict=True):
        expected = model.run(TEXT).attention[0, 0]
        oracle.assert_close(visitor.send().weights, expected, 1e-4)
        oracle.assert_close(visitor.run_copied_python()["head"].weights, expected, 1e-6)
    with torch.no_grad():
        for weight in first.network.parameters():
            weight.mul_(2)
    edited = visit(notebook.explore(first, TEXT)).weights
    oracle.assert_close(edited, first.run(TEXT).attention[0, 0], 1e-4)
    assert (edited - visitors[0].weights).abs().max() > 0.01


def test_colab_is_shown_the_port_through_its_own_proxy_on_an_example_that_suits(monkeypatch, tiny):
    """Colab itself cannot run here, so these stand in for its shell and its one function."""
    shown = []
    shell = type("Shell", (), {"__module__": "google.colab._shell", "kernel": None})()
    output = SimpleNamespace(serve_kernel_port_as_iframe=lambda port, path, height: shown.append((port, path, height)))
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setitem(sys.modules, "google.colab.output", output)
    page = notebook.explore(tiny(head="SequenceClassification").ours, height=640)
    assert shown == [(page.port, page.path, 640)]
    assert "[MASK]" not in visit(page).tokens


@pytest.mark.parametrize("keywords", [{"text": 3}, {"pair": "alone"}, {"height": "tall"}, {"model": "tutorial"}])
def test_bad_arguments_are_refused_before_a_server_starts(small, keywords):
    with pytest.raises(encoder.InputError):
        notebook.explore(**{"model": small} | keywords)
    assert notebook.notebook_server().app is None


@pytest.mark.thorough
def test_the_example_notebook_runs_and_its_story_holds(tmp_path):
    oracle.require("google/bert_uncased_L-2_H-128_A-2")
    example = nbformat.read(ROOT / "docs" / "fine-tune.ipynb", 4)
    assert not any(cell.get("outputs") for cell in example.cells)
    claims = """
assert max(old.predictions()[0].probabilities) < 0.65
assert new.predictions()[0].labels[0] == "praise" and new.predictions()[0].probabilities[0] > 0.8
reads = [trace.attention[1, 0, 0, trace.tokens.index("wonderful")] for trace in (old, new)]
assert reads[1] > 2 * reads[0], reads
print(page.url)
"""
    example.cells.append(nbformat.v4.new_code_cell(claims))
    resources = {"metadata": {"path": tmp_path}}
    NotebookClient(example, timeout=300, shutdown_kernel="immediate", resources=resources).execute()
    outputs = [output for cell in example.cells for output in cell.get("outputs", ())]
    frames = [html for output in outputs if "<iframe" in (html := output.get("data", {}).get("text/html", ""))]
    assert ["srcdoc" in html for html in frames] == [True, True, False]
    assert outputs[-1].text.strip() in frames[-1]
