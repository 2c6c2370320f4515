"""An observation in the forms that the attention charts draw. A call takes the place of a layer."""

import torch
from torch.nn.functional import interpolate

from encoder.analysis.one_trace.heads import head_roles
from encoder.analysis.one_trace.tiles import BLOCKED, TILE, HeadTiles, shrink
from encoder.analysis.one_trace.words import AttentionMap
from encoder.errors import refuse, whole_number
from encoder.observing.observation import Observation


def check_plain(words: bool, special: bool, weighted: bool) -> None:
    """An observation has no tokenizer behind it, and keeps no values."""
    for option, given in {"words=True": words, "special=False": not special, "weighted=True": weighted}.items():
        if given:
            raise refuse("needs_trace", option=option)


def observed_map(seen: Observation, call: int, head: int | None) -> AttentionMap:
    """One head, or the mean over heads. The mask is not known, so a weight of exactly zero is shown as blocked."""
    maps = seen.maps[whole_number("layer", call, 0, len(seen.maps) - 1)]
    weights = maps.mean(0) if head is None else maps[whole_number("head", head, 0, len(maps) - 1)]
    queries = range(len(weights))
    return AttentionMap(seen.labels(len(queries)), weights.nan_to_num(), weights == 0, [[query] for query in queries])


def observed_tiles(seen: Observation) -> HeadTiles:
    """Every map is stretched to one size of square. A head that a call does not have is shown as blocked."""
    size = min(TILE, max(max(maps.shape[1:]) for maps in seen.maps))
    shape = len(seen.maps), max(len(maps) for maps in seen.maps)
    tiles = torch.full((*shape, size, size), float(BLOCKED))
    shares = {role: torch.zeros(shape) for role in ("previous", "next", "separator")}
    for call, maps in enumerate(seen.maps):
        pooled = shrink(maps.nan_to_num().masked_fill(maps == 0, BLOCKED)).float().cpu()
        tiles[call, : len(maps)] = interpolate(pooled[None], (size, size), mode="nearest-exact")[0]
        if maps.size(1) == maps.size(2):
            for role, offset in (("previous", -1), ("next", 1)):
                shares[role][call, : len(maps)] = maps.diagonal(offset, 1, 2).sum(-1).cpu() / maps.size(1)
    return HeadTiles(tiles, head_roles(shares))
