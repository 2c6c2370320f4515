"""What only a browser can show of a study: that a job outlives a reload, and what a chart's saved image prints.

All studies share these controls. tests/studies/test_every_study.py takes each of them through the rest.
"""

import json
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import encoder
from encoder.catalogue import say
from encoder.ui.web.server import Demo
from tests.studies.helpers import Report, first_that_works, hosting_every_study, words_of


@pytest.fixture(scope="module")
def hosted(tiny, tiny_picture_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    with hosting_every_study(tiny, tiny_picture_model, folder) as host:
        demo = Demo(host)
        _, url, _ = demo.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
        yield host, url, folder
        demo.close(verbose=False)


def assert_every_export_names(page, name, basis, caveat=""):
    """Gives the JSON file, and the number of charts."""
    exported = json.loads(page.download(f"#download-{name}_json").read_bytes())
    texts = [" ".join(exported["notes"]), Report(page.download("#download-report").read_bytes()).text]
    charts = f"#panel figure[data-basis*={json.dumps(basis, ensure_ascii=False)}]"
    for index in range(page.tab.locator(charts).count()):
        image = page.download(f"{charts} >> nth={index} >> .saves button >> nth=0")
        texts.append("".join(ElementTree.parse(image).getroot().itertext()))
    for text in texts:
        assert words_of(basis) in words_of(text) and words_of(caveat) in words_of(text)
    return exported, len(texts) - 2


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "of_pictures"), [("evaluate", True), ("sweep", False)])
def test_a_study_can_be_stopped_reloaded_outdated_and_saved_as_an_image(name, of_pictures, hosted, open_page):
    host, url, folder = hosted
    visitor, table = first_that_works(host, folder, encoder.STUDIES[name], of_pictures)
    link = visitor.set(panel="link").find("copied")["behaviour"]["value"]
    page = open_page(f"{url}#{link.partition('#')[2]}")
    if table:
        page.tab.set_input_files("#corpus-upload", folder / table)
        expect(page.tab.locator("#corpus-file")).to_contain_text(table)
        page.settle().click(f"#study-{name}")
    job, line = page.tab.locator(f"#{name}-job"), page.tab.locator(f"#{name}-inputs")

    page.click(f"#{name}-job button")
    expect(job.locator("progress")).not_to_have_attribute("value", "0")
    page.click(f"#{name}-job button")
    expect(job).to_have_attribute("data-status", "stopped")
    assert_every_export_names(page.settle(), name, line.locator("span").inner_text(), say("basis.partial")[:-1])

    page.click(f"#{name}-job button")
    expect(job).to_have_attribute("data-status", "running")
    page.tab.reload()
    expect(page.settle().tab.locator(f"#{name}-job")).to_have_attribute("data-status", "running")
    host.jobs.start.opened.set()
    expect(job).to_have_attribute("data-status", "done", timeout=60_000)
    basis = page.settle().text(f"#{name}-inputs")

    page.choose("#mask select, select#mask", say("mask.causal"))
    assert words_of(line.inner_text()) == words_of(say("job.outdated") + basis)
    exported, charts = assert_every_export_names(page, name, basis)
    assert charts and exported["settings"]["complete"]
    assert f"{name}_steps(" in page.from_menu("share", "#copy-python").tab.input_value("#copied")
