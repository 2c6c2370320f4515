"""The Architecture panel: presets for the configurable encoder, the switches that they set, and its sizes."""

from collections.abc import Mapping
from typing import Any

from encoder import Config
from encoder.limits import MAX_SEED
from encoder.model.presets import PRESETS, SWITCHES, switches_of
from encoder.training.tasks import MaskedWords
from encoder.ui.events.controls import Bind, SetNumber
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, checkbox, el, numbers, select
from encoder.ui.screen import Screen

MOST_LAYERS = 12
POSITIONS = {True: "waves", "learned": "learned", "rotary": "rotary", "alibi": "alibi", False: "none"}


def draw(screen: Screen) -> Node:
    """For the untrained encoder that is on the map. The map's slider sets its layers."""
    config = screen.state.request.architecture.over(Config())
    return panel(screen, config, screen.say("architecture.weights", count=config.parameters))


def draw_for_training(screen: Screen) -> Node:
    recipe = screen.state.recipe()
    wording = "architecture.weights.words" if recipe.task == "words" else "architecture.weights"
    layers = choice(screen, "layers", recipe.config.layers, numbers(range(1, MOST_LAYERS + 1)))
    return panel(
        screen, recipe.config, screen.say(wording, count=recipe.parameters, tokens=MaskedWords.VOCABULARY), layers
    )


def panel(screen: Screen, config: Config, weights: str, layers: Node | None = None) -> Node:
    presets = [
        button(
            screen.say(f"preset.{name}"),
            Bind(field="request.architecture.preset", value=name),
            f"#preset-{name}",
            aria_pressed=not differences(config, name),
        )
        for name in PRESETS
    ]
    return el(
        "section.card#architecture",
        el(".heading", el("h2", screen.say("architecture")), el("b#weight-count", weights)),
        el("#presets", presets, role="group", aria_label=screen.say("presets")),
        el(".fields", switches(screen, config)),
        el(".fields.sizes", layers, sizes(screen, config)),
    )


def differences(config: Config, preset: str) -> dict[str, Any]:
    """The config's switches that are not the preset's. As many keys as heads is the same as no sharing."""
    ours = {name: getattr(config, name) for name in SWITCHES}
    theirs = switches_of(preset, config.heads)
    if (ours["kv_heads"] or config.heads) == (theirs["kv_heads"] or config.heads):
        del ours["kv_heads"]
    return {name: value for name, value in ours.items() if value != theirs[name]}


def in_brief(screen: Screen, config: Config, usual: Config) -> list[str]:
    """The nearest preset, unless it is the tutorial's, and then each setting that differs from it or from `usual`."""
    preset = min(PRESETS, key=lambda name: len(differences(config, name)))
    sizes = {name: size for name, size in vars(config).items() if name not in SWITCHES and size != getattr(usual, name)}
    changed = [f"{name}={value}" for name, value in (differences(config, preset) | sizes).items()]
    return changed if preset == "tutorial" else [screen.say(f"preset.{preset}"), *changed]


def switches(screen: Screen, config: Config) -> list[Node]:
    def named(name: str, values: Mapping[Any, str]) -> Node:
        options = {value: screen.say(f"{name}.{word}") for value, word in values.items()}
        return choice(screen, name, getattr(config, name), options)

    def tick(name: str) -> Node:
        event = Bind(field=f"request.architecture.{name}")
        return checkbox(screen.say(f"architecture.{name}"), event, getattr(config, name), f"#architecture-{name}")

    sharing = {
        count: screen.say("kv_heads.shared", heads=config.heads // count)
        for count in range(config.heads - 1, 0, -1)
        if config.heads % count == 0
    }
    kv_heads = config.kv_heads if config.kv_heads in sharing else None
    return [
        named("positions", POSITIONS),
        choice(screen, "kv_heads", kv_heads, {None: screen.say("kv_heads.own"), **sharing}),
        named("norm", {"pre": "pre", "post": "post"}),
        choice(screen, "norm_kind", config.norm_kind, {"layer": "LayerNorm", "rms": "RMSNorm"}),
        choice(screen, "activation", config.activation, numbers(Config.ACTIVATIONS)),
        el(".ticks", tick("gated"), tick("qk_norm")),
    ]


def sizes(screen: Screen, config: Config) -> list[Node]:
    request = screen.state.request
    rates = {0: screen.say("none")} | numbers([0.1, 0.2, 0.5])
    set_seed = SetNumber(field="request.seed", label=screen.say("seed"), low=0, high=MAX_SEED, if_blank=0)
    return [
        choice(screen, "heads", config.heads, numbers([1, 2, 4, 8, 16])),
        choice(screen, "d_model", config.d_model, numbers([16, 32, 64, 128, 256, 512])),
        choice(screen, "d_ff", config.d_ff, numbers([16, 32, 64, 128, 256, 512, 1024, 2048])),
        choice(screen, "dropout", request.architecture.dropout or 0, rates),
        parts.number(screen, set_seed, request.seed, "#seed"),
    ]


def choice(screen: Screen, name: str, value: object, options: Mapping[Any, object]) -> Node:
    event = Bind(field=f"request.architecture.{name}")
    return select(screen.say(f"architecture.{name}"), event, value, options, f"#architecture-{name}")
