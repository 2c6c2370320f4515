"""Everything that the interactive view draws, in the shapes in which the page's scripts get it from the server."""

import base64
import json
import zlib

import numpy as np
import torch

from encoder.analysis.one_trace.highlights import head_summaries, telling_link
from encoder.analysis.one_trace.tiles import HeadTiles, head_tiles
from encoder.analysis.one_trace.words import AttentionMap
from encoder.catalogue import say
from encoder.checkpoints.tokenizer import Encoded, Token
from encoder.observing.drawing import observed_tiles
from encoder.observing.observation import Observation
from encoder.runs.options import Settings
from encoder.runs.trace import Trace
from encoder.tasks.readouts import Prediction
from encoder.views import attention, style
from encoder.views.style import Spec

DECIMALS = 3
# A weight is kept as the middle of the step that it lies in. Rounding to DECIMALS or fewer only ever changes at the
# edge of a step, so every digit that is printed is the digit of the true weight.
STEP = 0.5 / 10**DECIMALS
LARGEST_WEIGHT = 16  # what 16 bits hold, in half steps
BLOCKED_WEIGHT = 65_535
TOP_LEVEL = 254  # of a tile's pixel
BLOCKED_LEVEL = 255
ONE_SCALE_UP_TO = 32  # tokens; in a longer text the weights are small, and each head gets a scale of its own


def as_trace(source: Trace | Observation) -> Trace:
    """An observation becomes a trace that has only tokens and attention. A call takes the place of a layer."""
    if isinstance(source, Trace):
        return source
    labels = source.labels(source.attention.size(-1))
    text = Encoded(tuple(Token(labels.index(label), label, word=at) for at, label in enumerate(labels)), tuple(labels))
    no_states = torch.empty(0)
    return Trace(source.name, Settings(""), text, source.attention, no_states, no_states, kept_predictions={5: []})


def numbers(source: Trace | Observation, language: str) -> Spec:
    trace = as_trace(source)
    pooled = head_tiles(source) if isinstance(source, Trace) else observed_tiles(source)
    link = telling_link(trace)
    return {
        "picture": {
            "sentence": sentence(trace, language),
            "tiles": tiles(trace, pooled, language),
            "maps": head_maps(source, language),
        },
        "opening": {"layer": link.layer, "head": link.head, "token": link.query},
        "answers": [answer(trace, each, language) for each in trace.predictions()],
        "figure": empty_figure(trace, language),
        "chart_keys": f"{say('head.selected', language)}. {say('keys', language)}",
    }


def sentence(trace: Trace, language: str) -> Spec:
    tokens = trace.text.tokens
    predictions = trace.predictions()
    tags = {each.position: each.labels[0] for each in predictions} if is_tagged(trace) else {}
    span = predictions[0].span if predictions else None
    reads = say("head.reads", language, query="{query}", key="{key}", weight="{weight}")
    return {
        "tokens": [
            {
                "label": token.label,
                "id": token.id,
                "role": token.role,
                "joined": position > 0 and tokens[position - 1].word == token.word,
                "note": tags.get(position, ""),
                "answer": span is not None and span[0] <= position <= span[1],
            }
            for position, token in enumerate(tokens)
        ],
        "reads": f"{reads} {say('answer.marked', language)}" if span else reads,
        "answer": say("answer.part", language),
    }


def is_tagged(trace: Trace) -> bool:
    """Told from the predictions, since a trace that was read from a file has no model to ask."""
    positions = {each.position for each in trace.predictions()}
    return bool(positions - {None, *trace.text.positions("mask")})


def answer(trace: Trace, prediction: Prediction, language: str) -> Spec:
    title = say("predictions.answers" if prediction.span else "predictions", language)
    hint = ""
    if prediction.position is not None and len(trace.predictions()) > 1:
        title = say("view.predictions", language, token=trace.tokens[prediction.position], position=prediction.position)
        hint = say("view.other_tags" if is_tagged(trace) else "view.other_masks", language)
    is_unnamed = prediction.is_score and prediction.labels == ("LABEL_0",)
    labels = [say("metric.score", language)] if is_unnamed else prediction.labels
    guesses = [
        {"label": label, "value": f"{value:.3f}", "share": 0 if prediction.is_score else round(value, 3)}
        for label, value in zip(labels, prediction.values, strict=True)
    ]
    return {"position": prediction.position, "title": title, "hint": hint, "guesses": guesses}


def places(trace: Trace) -> list[tuple[int, int]]:
    return [(layer, head) for layer in range(trace.layers) for head in range(trace.heads)]


def tiles(trace: Trace, pooled: HeadTiles, language: str) -> Spec:
    levels = (pooled.weights.clamp(max=1) * TOP_LEVEL).round().masked_fill(pooled.weights < 0, BLOCKED_LEVEL)
    knock_outs = trace.settings.interventions.knock_outs
    out = {(item.layer, item.index) for item in knock_outs if item.part in ("head", "attention")}
    return {
        "layers": trace.layers,
        "heads": trace.heads,
        "size": levels.size(-1),
        "levels": base64.b64encode(style.array(levels).astype("u1").tobytes()).decode(),
        "values": None,
        "scale": {"title": say("scale.weight", language), "low": 0, "high": 1, "stops": style.WEIGHT_COLOURS},
        "names": [say("name.head", language, layer=layer, head=head) for layer, head in places(trace)],
        "marks": [attention.ROLE_MARKS.get(pooled.roles.get(place, ""), "") for place in places(trace)],
        "knocked_out": [at for at, (layer, head) in enumerate(places(trace)) if {(layer, head), (layer, None)} & out],
        "click_knocks_out": False,
    }


def head_maps(source: Trace | Observation, language: str) -> Spec:
    trace = as_trace(source)
    top = 1 if len(trace.tokens) <= ONE_SCALE_UP_TO else None
    heads = {}
    for (layer, head), summary in zip(places(trace), head_summaries(trace, places(trace)), strict=True):
        shown = attention.one_map(source, layer, head, words=False, special=True, weighted=False)
        with style.without_validation():
            figure = attention.head(trace, layer, head, top=top, result=shown, language=language)
        heads[f"{layer}.{head}"] = {
            "name": say("name.head", language, layer=layer, head=head),
            "title": figure.layout.meta["title"],
            "caption": figure.layout.meta["caption"],
            "line": say(f"habit.{summary.habit}", language, share=summary.share),
            "facts": say("facts", language, entropy=summary.entropy, distance=summary.distance),
            "weights": compressed(shown),
            "unit": STEP / 2,
            "top": figure.data[0].zmax,
        }
    members = [[position] for position in range(len(trace.tokens))]
    return {"labels": trace.tokens, "members": members, "heads": heads, "decimals": DECIMALS}


def compressed(shown: AttentionMap) -> str:
    """Base64 of deflated 16-bit half steps. The high bytes go last and together, as nearly all of them are zero."""
    steps = np.floor(style.array(shown.weights).astype("f8") / STEP)
    levels = np.where(shown.blocked.cpu().numpy(), BLOCKED_WEIGHT, 2 * steps + 1).astype("<u2")
    low_then_high = levels.ravel().view("u1").reshape(-1, 2).T.tobytes()
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)  # weights repeat only in runs, so a wider search gains nothing
    return base64.b64encode(deflater.compress(low_then_high) + deflater.flush()).decode()


def empty_figure(trace: Trace, language: str) -> str:
    """The axes and the colours, which all heads share. The browser fills in the selected head."""
    with style.without_validation():
        figure = attention.head(trace, 0, 0, language=language).to_dict()
    del figure["data"][0]["z"]
    return json.dumps(figure, separators=(",", ":"), default=list)
