"""The map of the whole model: a picture of the stack, and the control for its layers and heads."""

from itertools import takewhile

from encoder import Trace, analysis, views
from encoder.ui.events.controls import Bind, Select
from encoder.ui.events.interventions import Toggle
from encoder.ui.panels import architecture, outcome, run_controls
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, select
from encoder.ui.screen import Screen

TILES_WIDTH = 276  # pixels, which the rows' height follows from
ROW_HEIGHTS = range(14, 41)
SQUARE_ROWS = 16  # more layers make the map taller, and not its tiles smaller
MOST_NUMBERED = 12  # of more heads only every other one has room for its number
STATISTICS = ("entropy", "distance", "previous", "next", "same", "separator", "special", "punctuation")
OF_WORDS = ("separator", "punctuation")
OF_SPECIAL_TOKENS = ("separator", "special")


def guesses(screen: Screen, trace: Trace) -> list[tuple[str, float]]:
    """The model's answer at each depth, if it has one."""
    if not trace.plan.readout.predicted_positions(trace.text):
        return []
    position = screen.token if screen.model.readout.labels_each_token else None

    def read_lens() -> list[tuple[str, float]]:
        plain = outcome.plain_trace(screen, trace)
        answers = analysis.answers_by_depth(trace, position, beside=[plain] if plain else [])
        return [(top.shown_labels(screen.language)[0], top.values[0]) for top in answers]

    return screen.computed(("guesses", position, screen.language), read_lens)


def statistics(screen: Screen, trace: Trace) -> dict | None:
    if screen.view.colour not in STATISTICS:
        return None
    return screen.computed("statistics", lambda: analysis.head_statistics(trace))


NUMBERS = (guesses, statistics)


def draw(screen: Screen, trace: Trace | None) -> Node:
    """After the open tab, whose result may colour it."""
    colour = screen.view.colour
    is_coloured_by_tab = screen.map_colours is not None
    if trace and not is_coloured_by_tab and (found := statistics(screen, trace)):
        parts.colour_map(screen, lambda: views.statistic(found, colour, language=screen.language))
    useless = set(OF_WORDS if screen.is_of_picture else ())
    if trace and not screen.is_of_picture and not any(token.special for token in trace.text.tokens):
        useless = set(OF_SPECIAL_TOKENS) - {colour}
    offered = [name for name in STATISTICS if name not in useless]
    options = {"": screen.say("map.attention")} | {name: screen.say(f"statistic.{name}") for name in offered}
    chooser = select(screen.say("map.colour"), Bind(field="view.colour"), colour, options, "#colour")
    return el(
        "section.card#map",
        el(".heading", el("h2", screen.say("map")), not is_coloured_by_tab and chooser),
        stack(screen, trace),
        el("#legend", widget="legend") if trace else None,
        el("p.muted", screen.say("map.read.coloured" if screen.map_colours else "map.read")),
        run_controls.mask_and_padding(screen, trace),
    )


def first_words_in_common(prompts: list[str]) -> str:
    by_place = zip(*(prompt.split(" ")[:-1] for prompt in prompts), strict=False)
    return "".join(f"{words[0]} " for words in takewhile(lambda words: len(set(words)) == 1, by_place))


def stack(screen: Screen, trace: Trace | None) -> Node:
    config = screen.model.config
    # The tutorial's layers are seeded one by one, so a shorter stack is the start of a longer one.
    is_tutorial = screen.request.model == "tutorial"
    rows = architecture.MOST_LAYERS if is_tutorial else config.layers
    height = max(ROW_HEIGHTS[0], min(ROW_HEIGHTS[-1], TILES_WIDTH // max(config.heads, min(rows, SQUARE_ROWS))))
    numbered = range(0, config.heads, 1 if config.heads <= MOST_NUMBERED else 2)
    answers = guesses(screen, trace) if trace else []
    out = {item.layer for item in screen.request.interventions.knock_outs if item.part == "feed_forward"}
    edited = {item.layer for item in screen.request.interventions.knock_outs if item.part == "neuron"}

    # Prompts often begin alike, and there is room only for what tells them apart.
    shared_start = first_words_in_common(screen.labels) if screen.model.takes_prompts else ""

    def guess(depth: int) -> Node:
        if depth >= len(answers):
            return el("span")
        label, value = answers[depth]
        if screen.model.gives_score:
            return el("span.layer-guess", f"{value:.2f}")
        shown = f"{value:.0%}" if len(screen.labels) == 1 else label.removeprefix(shared_start)
        return el("span.layer-guess", shown, title=f"{label} {value:.3f}", style=f"--share: {value:.0%}")

    def layer_row(layer: int) -> Node:
        if layer >= screen.layers:
            return el(".layer.cut", el("span.index", layer), el("span.unused"), el("span"), el("span"))
        words = screen.say("knock.feed_forward", layer=layer)
        return el(
            ".layer",
            button(layer, Select(layer=layer), ".index", tabindex=-1, aria_label=f"{screen.say('layer')} {layer}"),
            el("span"),
            button(
                "",
                Toggle(part="feed_forward", layer=layer),
                ".feed-forward.edited" if layer in edited else ".feed-forward",
                title=words,
                aria_label=words,
                aria_pressed=layer in out,
                tabindex=-1,  # the Experiment tab has this button too, which spares the keyboard twelve stops
            ),
            guess(layer + 1),
        )

    count = el(
        "input#layers",
        type="range",
        min=1,
        max=rows,
        value=screen.layers,
        on=Bind(field="request.architecture.layers" if is_tutorial else "request.layers"),
        aria_label=screen.say("layers"),
        aria_orientation="vertical",
        title=screen.say("map.layers"),
    )
    heads = el("#tiles", widget="map", tabindex=0, role="listbox", aria_label=screen.say("map.keys"))
    readout = screen.say(f"map.readout.{screen.model.task or 'none'}")
    return el(
        ".model#overview",
        el("span.count", screen.say("map.count", count=screen.layers, most=rows)),
        el(
            ".layer.end",
            el("span"),
            el("span.block", readout),
            el("span"),
            el("b", answers and guess(len(answers) - 1)),
        ),
        count,
        el(".layers", [layer_row(layer) for layer in reversed(range(rows))], heads if trace else None),
        el(
            ".layer.axis",
            el("span"),
            el("span.head-numbers", [el("span", head if head in numbered else "") for head in range(config.heads)]),
            el("span", screen.say("map.feed_forward")),
            el("span", bool(answers) and screen.say("map.guess")),
            aria_hidden=True,
        ),
        config.heads_per_key > 1 and shared_keys(screen),
        el(".layer.end", el("span"), el("span.block", screen.say("part.embeddings")), el("span"), guess(0)),
        style=f"--height: {height}px; --heads: {config.heads}; --rows: {rows}; --layers: {screen.layers}",
    )


def shared_keys(screen: Screen) -> Node:
    """A bracket under each group of heads that share a key and a value."""
    heads, sharers = screen.model.config.heads, screen.model.config.heads_per_key
    brackets = [
        el("span", title=screen.say("cell.sharers", first=first, last=first + sharers - 1))
        for first in range(0, heads, sharers)
    ]
    return el(
        ".layer.axis#shared-keys", el("span"), el("span.brackets", brackets), el("span", screen.say("map.shared"))
    )
