"""The numbers that the browser needs in order to answer a hover or a click by itself."""

import base64
import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from encoder import Plan, Prediction, Trace, analysis, views
from encoder.ui.rendering.protocol import HeadMap, HeadMaps, Scale, Sentence, Tiles, Token
from encoder.ui.screen import Screen

ALL_HEADS_UP_TO = 32  # tokens; at this length BERT's 144 heads weigh 0.4 MB
ROLE_MARKS = {"previous": "←", "next": "→", "separator": "S"}


@dataclass(frozen=True)
class SentHeads:
    places: list[tuple[int, int | None]]  # None is a layer's mean
    maps: analysis.AttentionMap  # with [place, query, key] tensors
    summaries: list[analysis.HeadSummary | None]

    @property
    def nbytes(self) -> int:
        return self.maps.weights.nbytes + self.maps.blocked.nbytes


def switches(screen: Screen) -> dict[str, bool]:
    """They stand on the Attention tab, and act only there: a painter, for one, needs every token."""
    view = screen.view
    if view.tab != "attention":
        return {"words": False, "special": True, "weighted": False}
    return {"words": view.words, "special": not view.hide_special, "weighted": view.weighted}


def sends_every_head(screen: Screen, trace: Trace) -> bool:
    return len(trace.text) <= ALL_HEADS_UP_TO and not screen.selection()["mean"]


def pooled_heads(screen: Screen, trace: Trace) -> analysis.HeadTiles:
    how = switches(screen)
    return screen.computed(("tiles", *how.values()), lambda: analysis.head_tiles(trace, **how))


def sent_heads(screen: Screen, trace: Trace) -> SentHeads:
    how = switches(screen)

    def every_head() -> SentHeads:
        places = [(layer, head) for layer in range(trace.layers) for head in range(trace.heads)]
        return SentHeads([*places], analysis.attention_maps(trace, **how), [*analysis.head_summaries(trace, places)])

    def one_head(layer: int, head: int | None) -> SentHeads:
        one = analysis.attention_map(trace, layer, head, **how)
        maps = analysis.AttentionMap(one.labels, one.weights[None], one.blocked[None], one.members)
        summary = None if head is None else analysis.head_summaries(trace, [(layer, head)])[0]
        return SentHeads([(layer, head)], maps, [summary])

    if sends_every_head(screen, trace):
        return screen.computed(("heads", *how.values()), every_head)
    place = screen.layer, None if screen.selection()["mean"] else screen.head
    return screen.once("head", lambda: one_head(*place))


NUMBERS = (pooled_heads, sent_heads)


def sentence(screen: Screen, plan: Plan, trace: Trace | None = None) -> Sentence:
    """Without a trace, it is what can be shown before the model has run."""
    notes = {}
    if screen.view.ids:
        notes = {position: str(token.id) for position, token in enumerate(plan.text.tokens)}
    elif trace and screen.model.task == "tagger":
        notes = {each.position or 0: tag_of(each) for each in trace.predictions()}
    span = trace.predictions()[0].span if trace and trace.predictions() else None
    words = [token.word for token in plan.text.tokens]
    tokens = [
        Token(
            label=token.label,
            id=token.id,
            role=token.role,
            joined=position > 0 and words[position - 1] == token.word,
            note=notes.get(position, ""),
            answer=span is not None and span[0] <= position <= span[1],
        )
        for position, token in enumerate(plan.text.tokens)
    ]
    reads = screen.say("head.reads", query="{query}", key="{key}", weight="{weight}")
    if span:
        reads += " " + screen.say("answer.marked")
    return Sentence(tokens=tokens, reads=reads, answer=screen.say("answer.part"))


def tag_of(prediction: Prediction) -> str:
    """A head with one label says nothing by naming it, so its probability is shown."""
    return prediction.labels[0] if len(prediction.labels) > 1 else f"{prediction.probabilities[0]:.0%}"


def tiles(screen: Screen, trace: Trace) -> Tiles:
    pooled = pooled_heads(screen, trace)
    is_weighted = switches(screen)["weighted"]
    top = max(float(pooled.weights.max()), 1e-30) if is_weighted else 1.0
    levels = (pooled.weights / top * 254).round().masked_fill(pooled.weights < 0, 255)
    places = [(layer, head) for layer in range(trace.layers) for head in range(trace.heads)]
    title = screen.say("scale.weighted" if is_weighted else "scale.weight")
    scale = Scale(title=title, low=0, high=top, stops=list(views.WEIGHT_COLOURS))
    values = None
    if screen.map_colours:
        rows, scale = screen.map_colours
        known = {(layer, head): value for layer, row in enumerate(rows) for head, value in enumerate(row)}
        values = [None if math.isnan(value := known.get(place, math.nan)) else value for place in places]
    knock_outs = screen.request.interventions.knock_outs
    out = {(item.layer, item.index) for item in knock_outs if item.part in ("head", "attention")}
    return Tiles(
        layers=trace.layers,
        heads=trace.heads,
        size=levels.size(-1),
        levels=packed(as_numbers(levels, "u1")),
        values=values,
        scale=scale,
        names=[screen.say("name.head", layer=layer, head=head) for layer, head in places],
        marks=["" if values else ROLE_MARKS.get(pooled.roles.get(place, ""), "") for place in places],
        knocked_out=[index for index, (layer, head) in enumerate(places) if {(layer, head), (layer, None)} & out],
        click_knocks_out=screen.view.tool == "knock_out",
    )


def head_maps(screen: Screen, trace: Trace) -> HeadMaps:
    sent = sent_heads(screen, trace)
    how = switches(screen)
    weights = sent.maps.weights.cpu().nan_to_num()
    tops = weights.amax((1, 2)).clamp(min=1e-30)
    units = tops / 65_534
    levels = (weights / units[:, None, None]).round().clamp(min=0).masked_fill(sent.maps.blocked.cpu(), 65_535)
    heads = {}
    rows = zip(sent.places, sent.summaries, as_numbers(levels, "<u2"), units.tolist(), tops.tolist(), strict=True)
    for (layer, head), summary, its_levels, unit, top in rows:
        name = screen.say("name.mean" if head is None else "name.head", layer=layer, head=head)
        facts = [screen.say("facts", entropy=summary.entropy, distance=summary.distance)] if summary else []
        if not how["special"]:
            facts.append(screen.say("facts.special", share=analysis.special_share(trace, layer, head)))
        heads[f"{layer}.{'mean' if head is None else head}"] = HeadMap(
            name=name,
            title=screen.say("chart.weighted" if how["weighted"] else "chart.head", name=name),
            line=screen.say(f"habit.{summary.habit}", share=summary.share) if summary else "",
            facts=" · ".join(facts),
            weights=packed(its_levels),
            unit=unit,
            top=top if how["weighted"] and sends_every_head(screen, trace) else None,
        )
    return HeadMaps(labels=sent.maps.labels, members=sent.maps.members, heads=heads, decimals=4)


def as_numbers(levels: Tensor, kind: str) -> np.ndarray:
    return levels.numpy().astype(kind)


def packed(numbers: np.ndarray) -> str:
    return base64.b64encode(numbers.tobytes()).decode()
