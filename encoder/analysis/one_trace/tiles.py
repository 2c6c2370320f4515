"""Every head's map at once, each reduced to the few cells that it gets on a screen."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from encoder.analysis.one_trace.heads import head_roles, real_queries, role_shares
from encoder.analysis.one_trace.patches import picture_of
from encoder.analysis.one_trace.words import layer_maps, units
from encoder.errors import whole_number
from encoder.runs.trace import Trace

TILE = 24  # cells across one head
BLOCKED = -1


@dataclass(frozen=True)
class HeadTiles:
    """A small tile for every head, as `views.overview` draws them.

    Attributes:
        weights: The tiles, `[layer, head, query, key]`. A cell that the mask keeps at zero holds -1.
        roles: What `head_roles` gives for the same heads.
        seen_from: The token whose view of a picture each tile shows, if `head_views` made them. The last two axes are
            then the picture's rows and columns.
    """

    weights: Tensor
    roles: dict[tuple[int, int], str]
    seen_from: int | None = None


def head_tiles(trace: Trace, *, words: bool = False, special: bool = True, weighted: bool = False) -> HeadTiles:
    """Shrinks every head's map to at most 24 cells each way, each the largest of the weights that it stands for.

    Args:
        trace: The trace of a run.
        words: Whether to merge the pieces of each word.
        special: Whether to keep special tokens such as `[CLS]`.
        weighted: Whether to multiply each weight by the length of the vector that it carries.

    Returns:
        A `HeadTiles`, which `views.overview` takes as `result=`.
    """
    shown = units(trace.text, words, special)

    def marked(layer: int) -> Tensor:
        weights, blocked = layer_maps(trace, layer, shown, weighted)
        return weights if blocked is None else weights.masked_fill(blocked, BLOCKED)

    blocks_nothing = trace.plan_if_any is not None and trace.plan.blocks_nothing and set(trace.windows) <= {None}
    if blocks_nothing and weighted is False and shown.are_the_tokens(len(trace.text)):
        maps = trace.attention  # all layers at once takes half the time
    else:
        maps = torch.stack([shrink_rows(marked(layer)) for layer in range(trace.layers)])
    tiles = shrink(maps).to("cpu", torch.float32, copy=True)
    return HeadTiles(tiles, head_roles(role_shares(trace, real_queries(trace))))


def head_views(trace: Trace, token: int, weighted: bool = False) -> HeadTiles:
    """Shows what one token reads of a picture in every head. Each head is scaled to its own largest weight.

    Args:
        trace: The trace of a picture.
        token: The token's position in `trace.tokens`.
        weighted: Whether to multiply each weight by the length of the vector that it carries.

    Returns:
        A `HeadTiles`, which `views.overview` takes as `result=`.
    """
    picture, token = picture_of(trace), whole_number("token", token, 0, len(trace.text) - 1)
    shown = units(trace.text)
    layers = []
    for layer in range(trace.layers):
        weights, blocked = layer_maps(trace, layer, shown, weighted)
        view = picture.on_grid(weights[:, token])
        view = view / view.amax((1, 2), keepdim=True).clamp(min=1e-30)
        layers.append(view if blocked is None else view.masked_fill(picture.on_grid(blocked[:, token]), BLOCKED))
    side = max(picture.grid)  # a tile is square
    return HeadTiles(interpolate(torch.stack(layers), (side, side), mode="nearest-exact").cpu(), {}, token)


def shrink(maps: Tensor) -> Tensor:
    """[..., query, key] to at most TILE cells each way."""
    return shrink_rows(shrink_rows(maps).mT.contiguous()).mT.contiguous()


def shrink_rows(maps: Tensor) -> Tensor:
    """[..., row, column] to at most TILE rows. Taking the largest keeps a sharp head visible."""
    if maps.size(-2) <= TILE:
        return maps
    edges = [n * maps.size(-2) // TILE for n in range(TILE + 1)]
    # Whole rows at a time is several times quicker than torch's pooling.
    return torch.stack([maps[..., start:end, :].amax(-2) for start, end in pairwise(edges)], dim=-2)
