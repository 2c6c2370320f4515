"""A number for each token, shown where the tokens are: along the sentence, or on the picture."""

from collections.abc import Sequence
from typing import Literal

import torch

from encoder import Picture, Trace, views
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import el, strip
from encoder.ui.screen import Screen


def by_token(
    screen: Screen, trace: Trace, values: Sequence[float], marks: str, digits: str = ".2f", least_top: float = 0
) -> Node:
    if trace.picture is None:
        return strip(trace.tokens, values, marks, digits, least_top)
    scores = torch.tensor(values, dtype=torch.float32)
    top = max(least_top, views.pictures.scale_end(trace.picture.on_grid(scores)))
    words = screen.say("tinted.read" if scores.min() < 0 else "tinted.read.sizes", top=format(top, digits))
    image = views.pictures.data_address(views.pictures.tinted(trace.picture, scores, top))
    return el(f".tinted{marks}", el("img", src=image, alt=words), el("p.muted", words))


def picker(picture: Picture, action: Literal["token", "take_out", "paint"], marked: int | None = None) -> Pick:
    """Makes the patches of a chart clickable."""
    rows, columns = picture.grid
    pick = Pick(action=action, rows=rows, columns=columns, first_patch=picture.leading)
    if marked is not None and marked >= picture.leading:
        row, column = divmod(marked - picture.leading, columns)
        pick["at"] = [column, row]
    return pick
