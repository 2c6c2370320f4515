"""Where the documents stand for each query, kept up to date as they go by a block at a time.

A document is known by its place in the corpus. Of two documents that tie, the one with the lower place comes first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from encoder.model.pooling import all_similarities
from encoder.runs.forward import computing
from encoder.studies.retrieve.measures import DEPTH

PAIRS_AT_ONCE = 2_048  # of a query and a followed document, that are set against a block


@dataclass(frozen=True)
class Block:
    """Some documents. Those with the same text share an embedding, and so tie exactly."""

    embeddings: Tensor  # [text, dimension]
    texts: Tensor  # [document]: its row of `embeddings`
    places: Tensor  # [document], ascending


class Standings:
    """Holds each query's first documents, and for each document that it follows, a count of those that beat it.

    Nothing is held for any other pair of a query and a document. A count needs the followed document's own score, so
    every block that has such a document is given to `find_followed` before any block is given to `add`.
    """

    def __init__(self, measure: str, queries: Tensor, itself: Sequence[int], followed: Sequence[list[int]]) -> None:
        """For each query, `itself` has the place of a document to pass over, or -1, and `followed` a list of places."""
        self.measure = measure
        self.queries = queries  # [query, dimension]; the documents are cut to as many dimensions
        self.itself = torch.tensor(itself, device=queries.device)
        self.best = queries.new_zeros(len(queries), 0)  # [query, 100 at most]: the highest similarities, in no order
        self.best_places = self.itself.new_zeros(len(queries), 0)
        # These four are [pair], with a pair for each query and each document that it follows.
        self.pair_queries = self.itself.new_tensor([query for query, places in enumerate(followed) for _ in places])
        self.pair_places = self.itself.new_tensor([place for places in followed for place in places])
        self.pair_scores = queries.new_full(self.pair_places.shape, math.nan)
        self.pair_ranks = torch.ones_like(self.pair_places)

    def similarities(self, block: Block) -> Tensor:
        """[query, document]."""
        embeddings = block.embeddings[:, : self.queries.size(1)]
        similarities = all_similarities(self.measure, self.queries, embeddings)[:, block.texts]
        return similarities.masked_fill(self.itself[:, None] == block.places, -math.inf)

    @computing()
    def find_followed(self, block: Block) -> None:
        if (is_here := torch.isin(self.pair_places, block.places)).any():
            columns = torch.searchsorted(block.places, self.pair_places[is_here])
            self.pair_scores[is_here] = self.similarities(block)[self.pair_queries[is_here], columns]

    @computing()
    def add(self, block: Block) -> None:
        similarities = self.similarities(block)
        for first in range(0, len(self.pair_places), PAIRS_AT_ONCE):
            pairs = slice(first, first + PAIRS_AT_ONCE)
            score, place = self.pair_scores[pairs, None], self.pair_places[pairs, None]
            rivals = similarities[self.pair_queries[pairs]]  # [pair, document]
            is_ahead = torch.where(block.places < place, rivals >= score, rivals > score) & (block.places != place)
            self.pair_ranks[pairs] += is_ahead.sum(1)
        self.keep_best(similarities, block.places.expand(len(self.queries), -1))

    def keep_best(self, similarities: Tensor, places: Tensor) -> None:
        scores, places = torch.cat([self.best, similarities], 1), torch.cat([self.best_places, places], 1)
        count = min(DEPTH, scores.size(1))
        # Of those that tie for the last rank, the lowest places stay, and not whichever `topk` would pick.
        last = scores.topk(count, sorted=False).values.amin(1, keepdim=True)
        priority = torch.where(scores > last, -1, places).masked_fill(scores < last, torch.iinfo(torch.int32).max)
        kept = priority.topk(count, largest=False, sorted=False).indices
        self.best, self.best_places = scores.gather(1, kept), places.gather(1, kept)

    def first(self, query: int) -> dict[int, float]:
        """The similarities of the query's first documents, by their places and in their order."""
        found = zip(self.best_places[query].tolist(), self.best[query].tolist(), strict=True)
        ranked = sorted(found, key=lambda each: (-each[1], each[0]))
        return {place: score for place, score in ranked if score > -math.inf}

    def followed(self) -> list[dict[int, tuple[int, float]]]:
        """For each query, the rank and the similarity of the documents that it follows and that went by."""
        found: list[dict[int, tuple[int, float]]] = [{} for _ in range(len(self.queries))]
        columns = self.pair_queries, self.pair_places, self.pair_ranks, self.pair_scores
        for query, place, rank, score in zip(*(each.tolist() for each in columns), strict=True):
            if not math.isnan(score):
                found[query][place] = rank, score
        return found
