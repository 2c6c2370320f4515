"""A seeded random walk through the page. `WALK_SEED=7 pytest --thorough -k random_walk` takes another."""

import os
import random

import pytest

ACTIONS = 300
WORDS = ["the", "cat", "saw", "a", "dog", "[MASK]", ",", "猫", "<b>", "unflappable"]
# A link holds no job, download, language or message, so the walk leaves those controls alone.
CLICKS = [
    "[role=tab]",
    "#tiles [role=option]",
    "#tokens .token",
    ".layer button",
    "#pair-toggle, #padding, .sample",
    "#panel :is(input[type=checkbox], .segments button, .stage, button.token, button.guess, button.word)"
    ":not(#choose-occlusion, #choose-integrated_gradients)",
    "#panel :is(button[id^=knock], #pin, #undo, #redo, #reset), #changes .chip",
]
SCREEN = """() => {
  const page = document.querySelector('.explorer');
  const all = (selector) => [...page.querySelectorAll(selector)];
  return {
    words: all('#header, #input, #side, .tabs, #panel').map((part) => part.innerText),
    controls: all('input, select, textarea').map((each) => [each.id, each.value, each.checked]),
    chosen: all('[aria-selected=true], [aria-pressed=true], [data-out]').map((each) => each.id || each.innerText),
    charts: all('.js-plotly-plot').map((plot) => JSON.stringify(plot.data)),
    pictures: all('canvas').map((canvas) => canvas.toDataURL()),
  };
}"""


def seed():
    return int(os.environ.get("WALK_SEED", 0))


class Walker:
    def __init__(self, page, seed):
        self.page = page
        self.tab = page.tab
        self.chance = random.Random(seed)

    def any_of(self, selector):
        found = self.tab.locator(selector)
        return found.nth(self.chance.randrange(found.count())) if found.count() else None

    def type(self):
        if not (box := self.any_of(".boxes textarea, #prompts")):
            return self.any_of("#picture .sample").click()
        if self.chance.random() < 0.6:
            box.fill(" ".join(self.chance.choices(WORDS, k=self.chance.choice([0, 1, 4, 7, 7, 40]))))
        else:
            box.press_sequentially(f" {self.chance.choice(WORDS)}")

    def type_at_the_cursor(self):
        self.tab.keyboard.type(f" {self.chance.choice(WORDS)}")

    def click(self):
        if target := self.any_of(self.chance.choice(CLICKS)):
            target.click()

    def click_a_chart(self):
        if area := self.any_of(":is(#head, #painter, #tensor, .patches) .nsewdrag"):
            area.scroll_into_view_if_needed()
            box = area.bounding_box()
            self.tab.wait_for_timeout(320)  # two quick clicks would be a double click
            self.tab.mouse.click(box["x"] + box["width"] * self.chance.random(), box["y"] + box["height"] / 2)

    def switch(self):
        choice = self.any_of(":is(#side, #panel) select:not(#architecture select)")
        choice.select_option(index=self.chance.randrange(choice.locator("option").count()))

    def cut_layers(self):
        self.tab.fill("#layers", str(self.chance.randint(1, int(self.tab.get_attribute("#layers", "max")))))

    def change_model(self):
        self.tab.click("#model summary")
        self.any_of("#model .items > button").click()

    def undo(self):
        self.tab.focus("#sentence textarea, #picture .sample")
        self.tab.keyboard.press(self.chance.choice(["Control+z", "Control+z", "Control+Shift+z"]))

    def reload(self):
        self.tab.reload()


@pytest.mark.thorough
def test_a_random_walk_raises_no_error_and_ends_on_the_screen_of_its_own_link(
    open_page, serve, tiny, tiny_picture_model
):
    models = [
        tiny().folder,
        tiny("roberta", "TokenClassification").folder,
        tiny("modernbert", "SequenceClassification").folder,
        tiny_picture_model("siglip").folder,
    ]
    first = seed() % len(models)
    models = models[first:] + models[:first]
    url = serve(*models, public=True)
    page = open_page(url)
    fresh = open_page(url).leave()
    walker = Walker(page, seed())
    shares = {"type": 12, "click": 50, "click_a_chart": 8, "switch": 14, "cut_layers": 4, "undo": 8}
    shares |= {"change_model": 2, "reload": 2}
    actions = walker.chance.choices(list(shares), list(shares.values()), k=ACTIONS - len(shares)) + list(shares)
    walker.chance.shuffle(actions)
    for count, action in enumerate(actions, 1):
        getattr(walker, action)()
        if action in ("type", "undo") and walker.chance.random() < 0.5:
            # While the last reply is still on its way. That of an undo may take any box away.
            (walker.type if action == "type" else walker.type_at_the_cursor)()
        assert "failed inside" not in page.settle().text("#page")
        assert page.text("#trouble") == ""
        if count % 60 == 0:
            assert_same_as_its_link(page, fresh)


def assert_same_as_its_link(page, fresh):
    while page.tab.locator("#changes .notice button").count():
        page.click("#changes .notice button")
    fresh.reopen(page.share_link())
    page.tab.mouse.move(0, 0)
    walked, opened = (each.settle().tab.evaluate(SCREEN) for each in (page, fresh))
    for part in walked:
        assert walked[part] == opened[part]
    fresh.leave()
