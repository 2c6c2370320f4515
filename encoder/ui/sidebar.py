"""The layer count, the mask, and the tutorial's architecture."""

from urllib.parse import quote

from torch.nn.functional import adaptive_max_pool2d

from encoder.model.config import ACTIVATIONS, MAX_SEED, Config
from encoder.model.masks import NAMES
from encoder.runs.trace import Trace
from encoder.training.loop import SMALL
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, bind, checkbox, el, number, numbers, select, slider

PICTURE_CELLS, MOST_LAYERS = 32, 12


def draw(scene: Scene, trace: Trace | None) -> Node:
    request, training = scene.state.request, scene.view.tab == "train"
    config = request.architecture.over(SMALL if training else Config())
    own = training or request.model == "tutorial"
    if own:  # its layers are seeded one by one, so a shorter stack is the start of a longer one
        layers = slider(
            scene.say("layers"), bind("request.architecture.layers"), config.layers, 1, MOST_LAYERS, "#layers"
        )
    else:
        most = scene.model.config.layers
        layers = slider(
            scene.say("layers"), bind("request.layers"), scene.layers, 1, most, "#layers", f"{scene.layers} / {most}"
        )
    kind, _, reach = request.mask.partition(":")
    names = {
        request.mask if name == kind else "window:2" if name == "window" else name: scene.say(f"mask.{name}")
        for name in NAMES
    }
    longest = scene.checkpoint.max_tokens
    return el(
        "section.card#sidebar",
        el("h2", scene.say("sidebar.train" if training else "sidebar")),
        layers,
        select(scene.say("mask"), bind("request.mask"), request.mask, names, "#mask"),
        reach.isdecimal() and number(scene.say("mask.reach"), {"do": "window"}, int(reach), 0, longest, "#reach"),
        trace and not training and mask_picture(scene, trace),
        not training
        and number(
            scene.say("pad_to"),
            bind("request.pad_to"),
            request.pad_to,
            0,
            longest,
            "#pad-to",
            placeholder=scene.say("none"),
        ),
        not training
        and checkbox(scene.say("mask_padding"), bind("request.mask_padding"), request.mask_padding, "#mask-padding"),
        architecture(scene, config) if own else [],
    )


def mask_picture(scene: Scene, trace: Trace) -> Node:
    allowed = trace.allowed(scene.layer)[scene.head].float()
    size = min(len(allowed), PICTURE_CELLS)
    side = 0.88 if size <= 20 else 1.02
    cells = "".join(
        f"M{x} {y}h{side}v{side}h-{side}z" for y, x in adaptive_max_pool2d(allowed[None], size)[0].nonzero().tolist()
    )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size} {size}"><path d="{cells}" fill="#2b83c6"/></svg>'
    )
    picture = el("img", src=f"data:image/svg+xml,{quote(svg, safe=' =/')}", alt=scene.say("mask.picture"))
    return el("#mask-picture", picture, el("small.muted", scene.say("mask.picture.read")))


def architecture(scene: Scene, config: Config) -> list[Node]:
    def choice(name: str, options: dict, value: object = None) -> Node:
        value = getattr(config, name) if value is None else value
        return select(
            scene.say(f"architecture.{name}"), bind(f"request.architecture.{name}"), value, options, f"#{name}"
        )

    request = scene.state.request
    return [
        el("h3", scene.say("architecture")),
        choice("heads", numbers([1, 2, 4, 8, 16])),
        choice("d_model", numbers([16, 32, 64, 128, 256, 512])),
        choice("d_ff", numbers([16, 32, 64, 128, 256, 512, 1024, 2048])),
        choice("norm", {kind: scene.say(f"norm.{kind}") for kind in ("pre", "post")}),
        choice("activation", numbers(ACTIVATIONS)),
        choice("dropout", {0: scene.say("none")} | numbers([0.1, 0.2, 0.5]), request.architecture.dropout or 0),
        number(scene.say("seed"), bind("request.seed"), request.seed, 0, MAX_SEED, "#seed"),
        checkbox(
            scene.say("architecture.positions"), bind("request.architecture.positions"), config.positions, "#positions"
        ),
    ]
