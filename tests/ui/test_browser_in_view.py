"""What a click or the pointer asks for is brought into view, on a small laptop's screen."""

import pytest
from playwright.sync_api import expect

from tests import oracle


@pytest.fixture
def laptop(open_tiny_page):
    return open_tiny_page(width=1280, height=800)


@pytest.mark.thorough
def test_a_cells_arithmetic_is_brought_into_view_and_equal_weights_are_called_equal(laptop):
    laptop.click_cell("head", 2, 3, 9, 9)
    expect(laptop.tab.locator("#cell-steps")).to_be_in_viewport(ratio=0.95)
    laptop.tab.locator("#mask").select_option(index=5)  # every cell is blocked, so each row is spread evenly
    expect(laptop.settle().tab.locator("#reads")).to_contain_text("equally")


@pytest.mark.thorough
def test_a_long_texts_head_is_square_and_names_the_chosen_word_and_a_link_leads_to_its_target(laptop, tiny):
    text = " ".join(" ".join(oracle.LINES).split()[:210])
    trace = tiny().ours.run(text)
    strongest = trace.attention.flatten(0, 1).argmax(-1)
    far = (strongest[:, :30] > len(trace.tokens) * 0.8).nonzero().tolist()
    head, query = next((head, at) for head, at in far if trace.tokens[at].isalpha())
    laptop.type(text).click(f"#tiles [role=option] >> nth={head}").click("#tab-experiment").click(f"#token-{query}")
    target = laptop.tab.locator(f"#token-{int(strongest[head, query])}")
    expect(target).not_to_be_in_viewport()
    laptop.click("#to-target")
    expect(target).to_be_in_viewport()
    area = laptop.click("#tab-attention").tab.locator("#head .nsewdrag").bounding_box()
    assert area["width"] == pytest.approx(area["height"], abs=2) and area["height"] > 250
    labels = laptop.labels("head", "y")
    assert trace.tokens[query] in labels and not {",", "."} & set(labels)


@pytest.mark.thorough
def test_undo_and_the_browsers_back_button_both_end_a_detour_and_a_reload_keeps_it(laptop):
    box = laptop.type("my own cat").tab.locator("#sentence textarea")
    laptop.from_menu("examples", "button:not(#chinese-example) >> nth=0").tab.reload()
    laptop.settle().tab.go_back()
    expect(box).to_have_value("my own cat")
    laptop.settle().from_menu("examples", "button:not(#chinese-example) >> nth=0").tab.focus("#sentence textarea")
    laptop.press("Control+z")
    expect(box).to_have_value("my own cat")
    expect(laptop.tab.locator("#back")).to_have_count(0)
