"""The selected layer as this model really builds it, stage by stage."""

import inspect
import re
import textwrap
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from types import FunctionType

from encoder import Config, NamedValue, Trace, views
from encoder.catalogue import catalogue
from encoder.model.config import CheckpointConfig
from encoder.ui.events.controls import set_view
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el
from encoder.ui.screen import Screen
from encoder.ui.tabs import cell

FORMULAS = {
    "embeddings.tokens": "E[id]",
    "embeddings.pixels": "(pixels / 255 − mean) / std",
    "embeddings.patches": "pixels · W + b",
    "embeddings.scaled": "E[id] · √d",
    "embeddings.rescaled": "where(masked, 0, E[id]) · 0.88 / (1 − masks / tokens)",
    "embeddings.positions": "P[position]",
    "embeddings.fixed": "P[position]",
    "embeddings.waves": "sin, cos(position / 10000^(2i / d))",
    "embeddings.segments": "S[sentence]",
    "embeddings.task": "T[0]",
    "input": "x",
    "attention.q": "q = x W_q + b_q",
    "attention.k": "k = x W_k + b_k",
    "attention.v": "v = x W_v + b_v",
    "attention.q_normed": "gain · q / √(mean(q²) + ε)",
    "attention.k_normed": "gain · k / √(mean(k²) + ε)",
    "attention.q_rotated": "rotate(q, position · θ)",
    "attention.k_rotated": "rotate(k, position · θ)",
    "attention.bias": "B[bucket(key − query), head]",
    "attention.masked": "where(mask, scores, lowest number)",
    "attention.weights": "softmax(masked scores)",
    "attention.mixed": "weights · v",
    "attention.output": "concat(heads) W_o + b_o",
    "attention.residual": "x + attention output",
    "feed_forward.up": "x W_up + b_up",
    "feed_forward.gate": "x W_gate + b_gate",
    "feed_forward.output": "activations · W_down + b_down",
    "feed_forward.residual": "x + feed-forward output",
    "output": "x",
    "norm_skipped": "x",
    "final_plain": "x",
}
SIDE_BY_SIDE = (
    ("tokens", "positions", "segments", "task"),
    ("q", "k", "v"),
    ("q_normed", "k_normed"),
    ("q_rotated", "k_rotated"),
    ("up", "gate"),
)


def stages(screen: Screen) -> dict[str, NamedValue]:
    """By the short names that stay the same from layer to layer, in the order computed."""
    layer = screen.layer
    return {
        "final" if name == "output" else name.removeprefix(f"layers.{layer}."): value
        for name, value in screen.model.named_values.items()
        if value.layer in (None, layer)
    }


def chosen(screen: Screen) -> str:
    return screen.view.stage if screen.view.stage in stages(screen) else "attention.weights"


def captures(screen: Screen) -> list[str]:
    return screen.in_every_layer([stages(screen)[chosen(screen)].name, *cell.captures(screen)])


NUMBERS = (cell.arithmetic,)


def draw(screen: Screen, trace: Trace) -> Node:
    present = stages(screen)
    name = chosen(screen)
    value = present[name]
    sizes = zip(value.axes, trace[value.name].shape, strict=True)
    shape = " × ".join(screen.say(f"shape.{axis}", count=size) for axis, size in sizes)
    pick = cell.picker(trace.text.groups(), cell.chosen(screen, trace)) if value.pairwise else None
    return el(
        ".inside",
        card(screen.say("diagram", layer=screen.layer), diagram(screen, name), marks="#diagram"),
        el(
            ".stack",
            card(
                screen.say(f"stage.{value.meaning}"),
                el("p", about(screen, value)),
                el(
                    "p.row",
                    el("code.formula#formula", translated(screen, formula(screen, value))),
                    el("span.muted#shape", shape),
                ),
                marks="#stage",
            ),
            parts.chart(
                screen,
                "tensor",
                lambda: views.value(trace, value.name, screen.head, language=screen.language),
                (value.name, screen.head),
                "",
                pick=pick,
            ),
            card(screen.say("source"), source(value)),
            cell.draw(screen, trace),
        ),
    )


def about(screen: Screen, value: NamedValue) -> str:
    """What happens to the stream depends on where this model has its norms."""
    config = screen.model.config
    if value.meaning == "attention.bias" and getattr(config, "distances", None):
        return screen.say("stage.attention.bias.by_words")
    if value.meaning == "attention.bias" and config.positions == "alibi":
        return screen.say("stage.attention.bias.alibi")
    if value.meaning == "embeddings.scaled" and config.positions not in (True, "learned"):
        return screen.say("stage.embeddings.scaled.alone")
    words = screen.say(f"stage.{value.meaning}.about")
    if value.meaning in ("attention.k", "attention.v") and config.heads_per_key > 1:
        return f"{words} {screen.say('stage.shared', count=config.heads_per_key)}"
    if value.meaning == "embeddings.output" or value.meaning.endswith(".residual"):
        return f"{words} {screen.say(f'stream.{config.norm}')}"
    return words


def translated(screen: Screen, text: str) -> str:
    """A formula's words are in the catalogue, each as `formula.<word>`. Its symbols are the same in every language."""
    words = sorted((key.removeprefix("formula.") for key in catalogue("en") if key.startswith("formula.")), key=len)
    pattern = rf"(?:\b|(?<=[Wb]_))({'|'.join(reversed(words))})\b"  # a weight's subscript may be a word too
    return re.sub(pattern, lambda word: screen.say(f"formula.{word[0]}"), text)


def formula(screen: Screen, value: NamedValue) -> str:
    """As this model computes it, which depends on which other values it has."""
    present = stages(screen)
    config = screen.model.config
    is_tutorial = getattr(config, "tutorial_norm", not isinstance(config, CheckpointConfig))
    summands = ["scaled" if present.keys() & {"embeddings.scaled", "embeddings.rescaled"} else "tokens"]
    summands += [part for part in ("positions", "segments", "task") if f"embeddings.{part}" in present]
    match value.meaning:
        case "norm_pre" | "norm_post" | "norm_output" | "final" if config.norm_kind == "rms":
            return "gain · x / √(mean(x²) + ε)"
        case "norm_pre" | "norm_post" | "norm_output" | "final":
            text = "gain · (x − mean) / (std + ε)" if is_tutorial else "gain · (x − mean) / √(variance + ε)"
            return f"{text} + bias" if getattr(config, "norm_bias", True) else text
        case "embeddings.norm":
            return f"norm({' + '.join(summands)})"
        case "embeddings.output" if getattr(config, "d_embedding", None):
            return "x W + b"
        case "embeddings.output":
            return "x" if "embeddings.norm" in present else " + ".join(summands)
        case "attention.scores":
            return f"q kᵀ{divided(config)}" + (" + bias" if "attention.bias" in present else "")
        case "attention.bias" if distances := getattr(config, "distances", None):
            terms = {"q · k(distance)": distances.as_keys, "q(distance) · k": distances.as_queries}
            return f"({' + '.join(term for term, is_used in terms.items() if is_used)}){divided(config)}"
        case "attention.bias" if config.positions == "alibi":
            return "−slope[head] · |key − query|"
        case "attention.residual" | "feed_forward.residual" if "attention.output_norm" in present:
            return "x + norm({})".format(FORMULAS[value.meaning].removeprefix("x + "))
        case "feed_forward.activations":
            return f"{config.activation}(up) · gate" if "feed_forward.gate" in present else f"{config.activation}(up)"
    return FORMULAS[value.meaning] if has_bias(config, value) else FORMULAS[value.meaning].partition(" + b_")[0]


def has_bias(config: Config, value: NamedValue) -> bool:
    own = {"attention.output": "output_bias", "feed_forward.output": "down_bias"}.get(value.meaning, "")
    of_its_part = getattr(config, f"{value.meaning.partition('.')[0]}_bias", True)
    return of_its_part if getattr(config, own, None) is None else getattr(config, own)


def divided(config: Config) -> str:
    """How this model scales its scores."""
    scale = getattr(config, "score_scale", None)
    if scale == 1:
        return ""
    terms, rest = divmod(round(scale**2), config.head_width) if scale else (1, 0)
    if scale and rest:
        return f" / √{round(scale**2)}"
    return " / √d_head" if terms == 1 else f" / √({terms} d_head)"


def diagram(screen: Screen, selected: str) -> Node:
    """The stream is the spine. Each sublayer branches off it, and is added back."""
    present = stages(screen)

    def branch(name: str) -> str:
        part, _, leaf = name.rpartition(".")
        on_spine = leaf == "residual" or present[name].meaning == "norm_post"
        return "" if on_spine or name == "embeddings.output" else part

    def row(name: str) -> object:
        return next((group for group in SIDE_BY_SIDE if name.rpartition(".")[2] in group), name)

    def node(name: str) -> Node:
        return button(
            screen.say(f"stage.{present[name].meaning}"),
            set_view(stage=name),
            ".stage",
            aria_pressed=name == selected,
            data_stage=name,
        )

    blocks = []
    for part, names in groupby(present, key=branch):
        rows = [el(".stages", [node(name) for name in group]) for _, group in groupby(names, key=row)]
        blocks.append(
            el(f".branch.{part}", el("small", screen.say(f"part.{part}")), rows) if part else el(".spine", rows)
        )
    return el(".diagram", blocks)


@lru_cache(maxsize=256)
def source(value: NamedValue) -> Node:
    """The method in which the value's part names it, with that line marked."""
    call = re.compile(rf'self\.hook(_norm)?\("{value.name.rpartition(".")[2]}"')
    methods = (member for _, member in inspect.getmembers(value.part, inspect.isfunction))
    method = next(each for each in methods if is_in_the_model(each) and call.search(inspect.getsource(each)))
    lines, first = inspect.getsourcelines(method)
    lines = textwrap.dedent("".join(lines)).splitlines(keepends=True)
    marked = next(index for index, line in enumerate(lines) if call.search(line))
    place = "/".join(Path(inspect.getfile(method)).parts[-3:])
    shown = [el("mark" if index == marked else "span", line) for index, line in enumerate(lines)]
    return el(".source", el("small.muted", f"{place}:{first + marked}"), el("pre#source", shown, tabindex=0))


def is_in_the_model(function: FunctionType) -> bool:
    return function.__module__.startswith("encoder.")
