"""What only a browser can show of a study: that a job outlives a reload, and what a chart's saved image prints.

tests/studies/test_every_study.py takes each study through the rest.
"""

import json
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import encoder
from encoder.catalogue import say
from tests.live import hosting
from tests.studies.helpers import Report, first_that_works, hosting_every_study, words_of


@pytest.fixture(scope="module")
def hosted(tiny, tiny_picture_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    with hosting_every_study(tiny, tiny_picture_model, folder) as host, hosting(host) as demo:
        yield host, demo.url, folder


@pytest.fixture
def open_study(hosted, open_page):
    """Opens a page on which this study's button is ready."""
    host, url, folder = hosted

    def open_one(name, of_pictures):
        visitor, table = first_that_works(host, folder, encoder.STUDIES[name], of_pictures)
        link = visitor.set(panel="link").find("copied")["behaviour"]["value"]
        page = open_page(f"{url}#{link.partition('#')[2]}")
        if table:
            page.tab.set_input_files("#corpus-upload", folder / table)
            page.tab.wait_for_selector(f"#corpus-file:has-text('{table}')")
            page.settle().click(f"#study-{name}")
        return page

    return open_one


def assert_every_chart_names(page, basis, caveat=""):
    """Saves the result's charts as SVG, and gives their number."""
    charts = f"#panel figure[data-basis*={json.dumps(basis, ensure_ascii=False)}]"
    count = page.tab.locator(charts).count()
    for index in range(count):
        image = page.download(f"{charts} >> nth={index} >> .saves button >> nth=0")
        text = "".join(ElementTree.parse(image).getroot().itertext())
        assert words_of(basis) in words_of(text) and words_of(caveat) in words_of(text)
    return count


def assert_every_export_names(page, name, basis, caveat=""):
    """Gives the JSON file, and the number of charts."""
    exported = json.loads(page.download(f"#download-{name}_json").read_bytes())
    for text in (" ".join(exported["notes"]), Report(page.download("#download-report").read_bytes()).text):
        assert words_of(basis) in words_of(text) and words_of(caveat) in words_of(text)
    return exported, assert_every_chart_names(page, basis, caveat)


def finish(page, name, host):
    """Lets the job run to its end, and gives what the page says that it was computed on."""
    host.jobs.start.opened.set()
    page.tab.wait_for_selector(f"#{name}-job[data-status=done]", timeout=60_000)
    return page.settle().text(f"#{name}-inputs")


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "of_pictures"), [*((name, False) for name in encoder.STUDIES), ("occlusion", True)])
def test_a_study_outlives_a_reload_and_its_saved_charts_name_their_basis(name, of_pictures, hosted, open_study):
    page = open_study(name, of_pictures).click(f"#{name}-job button")
    job = page.tab.locator(f"#{name}-job")
    expect(job).to_have_attribute("data-status", "running")
    page.tab.reload()
    page.settle()
    expect(job).to_have_attribute("data-status", "running")
    assert assert_every_chart_names(page, finish(page, name, hosted[0]))


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "of_pictures"), [("evaluate", True), ("sweep", False)])
def test_the_downloads_of_a_stopped_or_outdated_study_name_their_basis(name, of_pictures, hosted, open_study):
    page = open_study(name, of_pictures)
    job, line = page.tab.locator(f"#{name}-job"), page.tab.locator(f"#{name}-inputs")

    page.click(f"#{name}-job button")
    expect(job.locator("progress")).not_to_have_attribute("value", "0")
    page.click(f"#{name}-job button")
    expect(job).to_have_attribute("data-status", "stopped")
    assert_every_export_names(page.settle(), name, line.locator("span").inner_text(), say("basis.partial")[:-1])

    basis = finish(page.click(f"#{name}-job button"), name, hosted[0])
    page.choose("#mask select, select#mask", say("mask.causal"))
    assert words_of(line.inner_text()) == words_of(say("job.outdated") + basis)
    exported, charts = assert_every_export_names(page, name, basis)
    assert charts and exported["settings"]["complete"]
    assert f"{name}_steps(" in page.from_menu("share", "#copy-python").tab.input_value("#copied")
