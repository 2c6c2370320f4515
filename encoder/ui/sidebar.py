"""The layer count, the mask, and the tutorial's architecture."""

from urllib.parse import quote

from torch.nn.functional import adaptive_max_pool2d

from encoder import Config, Recipe, Trace
from encoder.limits import MAX_SEED
from encoder.ui.screen import Screen
from encoder.ui.tree import Node, bind, checkbox, el, number, numbers, select, slider

PICTURE_CELLS = 32
MOST_LAYERS = 12
MASKS = ("full", "causal", "self", "window", "segments", "blocked")


def draw(screen: Screen, trace: Trace | None) -> Node:
    request = screen.state.request
    training = screen.view.tab == "train"
    config = request.architecture.over(Recipe.config if training else Config())
    own = training or request.model == "tutorial"
    if own:  # its layers are seeded one by one, so a shorter stack is the start of a longer one
        layers = slider(
            screen.say("layers"), bind("request.architecture.layers"), config.layers, 1, MOST_LAYERS, "#layers"
        )
    else:
        most = screen.model.config.layers
        layers = slider(
            screen.say("layers"), bind("request.layers"), screen.layers, 1, most, "#layers", f"{screen.layers} / {most}"
        )
    kind, _, reach = request.mask.partition(":")
    names = {
        request.mask if name == kind else "window:2" if name == "window" else name: screen.say(f"mask.{name}")
        for name in MASKS
    }
    longest = min(screen.model.config.max_tokens, screen.host.limits.tokens)
    return el(
        "section.card#sidebar",
        el("h2", screen.say("sidebar.train" if training else "sidebar")),
        layers,
        select(screen.say("mask"), bind("request.mask"), request.mask, names, "#mask"),
        reach.isdecimal() and number(screen.say("mask.reach"), {"do": "window"}, int(reach), 0, longest, "#reach"),
        trace and not training and mask_picture(screen, trace),
        not training
        and number(
            screen.say("pad_to"),
            bind("request.pad_to"),
            request.pad_to,
            0,
            longest,
            "#pad-to",
            placeholder=screen.say("none"),
        ),
        not training
        and checkbox(screen.say("mask_padding"), bind("request.mask_padding"), request.mask_padding, "#mask-padding"),
        architecture(screen, config) if own else [],
    )


def mask_picture(screen: Screen, trace: Trace) -> Node:
    allowed = trace.allowed(screen.layer)[screen.head].float()
    size = min(len(allowed), PICTURE_CELLS)
    side = 0.88 if size <= 20 else 1.02
    cells = "".join(
        f"M{x} {y}h{side}v{side}h-{side}z" for y, x in adaptive_max_pool2d(allowed[None], size)[0].nonzero().tolist()
    )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size} {size}"><path d="{cells}" fill="#2b83c6"/></svg>'
    )
    picture = el("img", src=f"data:image/svg+xml,{quote(svg, safe=' =/')}", alt=screen.say("mask.picture"))
    return el("#mask-picture", picture, el("small.muted", screen.say("mask.picture.read")))


def architecture(screen: Screen, config: Config) -> list[Node]:
    def choice(name: str, options: dict, value: object = None) -> Node:
        value = getattr(config, name) if value is None else value
        return select(
            screen.say(f"architecture.{name}"), bind(f"request.architecture.{name}"), value, options, f"#{name}"
        )

    request = screen.state.request
    return [
        el("h3", screen.say("architecture")),
        choice("heads", numbers([1, 2, 4, 8, 16])),
        choice("d_model", numbers([16, 32, 64, 128, 256, 512])),
        choice("d_ff", numbers([16, 32, 64, 128, 256, 512, 1024, 2048])),
        choice("norm", {kind: screen.say(f"norm.{kind}") for kind in ("pre", "post")}),
        choice("activation", numbers(Config.ACTIVATIONS)),
        choice("dropout", {0: screen.say("none")} | numbers([0.1, 0.2, 0.5]), request.architecture.dropout or 0),
        number(screen.say("seed"), bind("request.seed"), request.seed, 0, MAX_SEED, "#seed"),
        checkbox(
            screen.say("architecture.positions"), bind("request.architecture.positions"), config.positions, "#positions"
        ),
    ]
