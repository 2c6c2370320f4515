"""What the interactive view holds in place of a server: the scene of every head, compressed, and the predictions."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from encoder.analysis.one_trace.highlights import telling_link
from encoder.analysis.one_trace.tiles import head_tiles
from encoder.analysis.one_trace.words import AttentionMap, attention_maps
from encoder.catalogue import say
from encoder.checkpoints.tokenizer import Encoded, Token
from encoder.observing.drawing import observed_map, observed_tiles
from encoder.observing.observation import Observation
from encoder.runs.options import Settings
from encoder.runs.trace import Trace
from encoder.tasks.readouts import Prediction
from encoder.views import scene, style
from encoder.views.style import Spec

DECIMALS = 3
# A weight is kept as the middle of the step that it lies in. Rounding to DECIMALS or fewer only ever changes at the
# edge of a step, so every digit that is printed is the digit of the true weight.
STEP = 0.5 / 10**DECIMALS
LARGEST_WEIGHT = 16  # what 16 bits hold, in half steps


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
    if isinstance(source, Trace):
        pooled, maps = head_tiles(source), attention_maps(source)
    else:
        weights = trace.attention.flatten(0, 1)
        pooled, maps = (
            observed_tiles(source),
            replace(observed_map(source, 0, 0), weights=weights, blocked=weights == 0),
        )
    heads = scene.Heads.of_every_place(trace, maps)
    predictions = trace.predictions()
    tags = scene.tags(predictions) if is_tagged(trace) else {}
    link = telling_link(trace)
    with style.without_validation():
        figure = scene.empty_head(trace, heads, language).to_dict()
    return {
        "scene": {
            "sentence": scene.sentence(trace.text, predictions, tags, language),
            "tiles": scene.tiles(trace, pooled, language),
            "maps": scene.head_maps(trace, heads, language, pack=compressed, decimals=DECIMALS),
        },
        "opening": {"layer": link.layer, "head": link.head, "token": link.query},
        "answers": [answer(trace, each, language) for each in predictions],
        "figure": json.dumps(figure, separators=(",", ":"), default=list),
        "chart_keys": f"{say('head.selected', language)}. {say('keys', language)}",
    }


def is_tagged(trace: Trace) -> bool:
    """Told from the predictions, since a trace that was read from a file has no model to ask."""
    positions = {each.position for each in trace.predictions()}
    return bool(positions - {None, *trace.text.positions("mask")})


def answer(trace: Trace, prediction: Prediction, language: str) -> Spec:
    title = say("predictions.answers" if prediction.span or prediction.abstains else "predictions", language)
    hint = prediction.scale_note(language)
    if prediction.position is not None and len(trace.predictions()) > 1:
        title = say("view.predictions", language, token=trace.tokens[prediction.position], position=prediction.position)
        hint = say("view.other_tags" if is_tagged(trace) else "view.other_masks", language)
    guesses = [
        {"label": label, "value": f"{value:.3f}", "share": 0 if prediction.is_score else round(value, 3)}
        for label, value in zip(prediction.shown_labels(language), prediction.values, strict=True)
    ]
    return {"position": prediction.position, "title": title, "hint": hint, "guesses": guesses}


def compressed(maps: AttentionMap) -> Iterator[tuple[bytes, float]]:
    """Each head as deflated 16-bit half steps. The high bytes go last and together, as nearly all of them are zero."""
    for weights, blocked in zip(maps.weights, maps.blocked, strict=True):
        steps = np.floor(style.array(weights).astype("f8") / STEP)
        levels = np.where(blocked.cpu().numpy(), scene.BLOCKED_WEIGHT, 2 * steps + 1).astype("<u2")
        low_then_high = levels.ravel().view("u1").reshape(-1, 2).T.tobytes()
        deflater = zlib.compressobj(strategy=zlib.Z_RLE)  # weights repeat only in runs, so a wider search gains nothing
        yield deflater.compress(low_then_high) + deflater.flush(), STEP / 2
