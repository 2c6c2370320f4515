"""The arithmetic of one attention cell. The Attention and Inside tabs both show it."""

from typing import Any

from encoder import views
from encoder.analysis.one_trace.arithmetic import cell_arithmetic
from encoder.runs.trace import Trace
from encoder.ui.scene import Scene
from encoder.ui.tree import Node, card, el, table
from encoder.views.explain import cell_values


def captures(scene: Scene) -> list[str]:
    prefix = f"layers.{scene.layer}.attention."
    names = (prefix + part for part in ("q", "k", "v", "q_rotated", "k_rotated", "bias"))
    return [name for name in names if name in scene.checkpoint.stages]


def chosen(scene: Scene, trace: Trace) -> tuple[int, int]:
    """(query, key). Until a key is chosen, it is the one that the query attends to most."""
    query = scene.token(trace)
    if scene.view.key is None:
        return query, int(trace.attention[scene.layer, scene.head, query].argmax())
    return query, min(scene.view.key, len(trace.text) - 1)


def picker(members: list[list[int]], marked: tuple[int, int] | None) -> dict[str, Any]:
    """Makes a head's map clickable. A merged word stands for its first piece."""
    unit_of = {token: unit for unit, tokens in enumerate(members) for token in tokens}
    at = [unit_of.get(token) for token in reversed(marked)] if marked else [None]
    firsts = [tokens[0] for tokens in members]
    return {
        "event": {"do": "select_cell"},
        "size": [len(members)] * 2,
        "at": None if None in at else at,
        "values": firsts,
    }


def draw(scene: Scene, trace: Trace) -> Node:
    (query, key), tokens, language = chosen(scene, trace), trace.tokens, scene.language
    cell = cell_arithmetic(trace, scene.layer, scene.head, query, key)
    total, anything = float(cell.exponentials.sum()), bool(cell.allowed.any())
    mask = "cell.allowed" if cell.allowed[key] else "cell.blocked" if anything else "cell.row_blocked"
    steps = [
        ("dot", f"q · k = {cell.dot:.4f}"),
        ("scale", f"{cell.dot:.4f} ÷ √{len(cell.q)} = {cell.dot / cell.scale:.4f}"),
        *(
            [("bias", f"{cell.dot / cell.scale:.4f} + {cell.bias:.4f} = {cell.score:.4f}")]
            if cell.bias is not None
            else []
        ),
        ("mask", scene.say(mask)),
        (
            "exp",
            f"exp({cell.score:.4f} − {cell.scores[cell.allowed].max():.4f}) = {cell.exponentials[key]:.4f}"
            if cell.allowed[key]
            else f"{cell.exponentials[key]:.0f}",
        ),
        ("divide", f"{cell.exponentials[key]:.4f} ÷ {total:.4f} = {cell.weight:.4f}"),
    ]
    columns = zip(
        tokens,
        cell.scores.tolist(),
        cell.allowed.tolist(),
        cell.exponentials.tolist(),
        cell.weights.tolist(),
        strict=True,
    )
    rows = [
        [token, f"{score:.4f}", int(allowed), f"{power:.4f}", f"{weight:.4f}"]
        for token, score, allowed, power, weight in columns
    ]
    header = [scene.say(name) for name in ("axis.key", "cell.score", "mask", "cell.power", "scale.weight")]
    place = (scene.layer, scene.head, query, key)
    return el(
        ".wide.grid",
        card(
            scene.say("cell", query=tokens[query], key=tokens[key]),
            el("ol.steps", [el("li", el("span", scene.say(f"cell.{name}")), el("code", sum_)) for name, sum_ in steps]),
            marks="#cell",
        ),
        card(
            scene.say("cell.row"),
            table(
                scene.say("cell.row"),
                header,
                [*rows, [scene.say("sum"), "", "", f"{total:.4f}", f"{cell.weights.sum():.4f}"]],
                key,
            ),
        ),
        scene.chart("products", lambda: views.cell_products(cell, language=language), place, ".short"),
        scene.chart("values", lambda: cell_values(cell, tokens, language), place, ".short"),
    )
