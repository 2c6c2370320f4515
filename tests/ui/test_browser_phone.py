"""The page at a phone's width, in Chromium."""

import pytest

from encoder.catalogue import say

# The left edge of each cell's words, and whether they fit it.
PLACES_IN_ROW = """row => [...row.cells].map(cell => {
  const words = document.createRange();
  words.selectNodeContents(cell);
  return [words.getBoundingClientRect().left, cell.scrollWidth <= cell.clientWidth];
})"""


@pytest.mark.thorough
def test_the_examples_table_has_each_value_under_its_heading(open_tiny_page):
    page = open_tiny_page(width=390, height=844).click("#tab-corpus").choose("#corpus-file", say("corpus.grammar.tsv"))
    page.run_job("evaluate-job")
    for has_baseline in (False, True):
        if has_baseline:  # which adds a column
            page.choose("#mask", say("mask.causal")).run_job("evaluate-job").tab.wait_for_selector("#cases th >> nth=5")
        headings, *rows = (row.evaluate(PLACES_IN_ROW) for row in page.tab.locator("#cases tr").all())
        assert (len(headings), len(rows)) == (5 + has_baseline, 10)
        for row in rows:
            assert [left for left, _ in row] == pytest.approx([left for left, _ in headings], abs=2)
            assert all(fits for _, fits in [*headings, *row])
        assert page.tab.evaluate("document.documentElement.scrollWidth") == 390


def test_a_lessons_response_does_not_move_the_slider_while_it_is_dragged(open_page):
    page = open_page(width=390, height=844).from_menu("course", "button >> nth=9").click("#next-step")
    slider, mouse = page.tab.locator("#layers"), page.tab.mouse
    box = slider.bounding_box()
    for layers in range(6, 11):
        mouse.move(box["x"] + box["width"] / 2, box["y"] + 8 + (box["height"] - 16) * (12 - layers) / 11)
        if layers == 6:
            mouse.down()
        page.settle()
        assert (slider.input_value(), slider.bounding_box()) == (str(layers), box)
    mouse.up()
    assert page.tab.get_attribute("#response", "data-verdict") == "right"
    assert page.tab.eval_on_selector("#lesson", "card => card.scrollHeight <= card.clientHeight")
