"""A collection made ready to be searched, and what is said of a query once its documents have been ranked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from encoder.data.collections import Collection
from encoder.data.examples import Example
from encoder.progress import Progress, Steps
from encoder.runs.basis import Basis
from encoder.studies.retrieve.bm25 import BM25, WordIndex
from encoder.studies.retrieve.measures import DEPTH, TOP, measures
from encoder.studies.retrieve.result import Document, Query, Retrieval, Search

MOST_QUERIES_IN_A_STEP = 100  # whose results are put together
SCORES_IN_A_STEP = 300_000  # that BM25 puts in order meanwhile
Standing = tuple[int | None, float | None]  # a document's rank and its score


class Corpus:
    """The documents stand in the order in which `trec_eval` breaks ties: by id, descending."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.documents = sorted(collection.documents, key=lambda each: each.label, reverse=True)
        self.places = {each.label: place for place, each in enumerate(self.documents)}
        self.words = WordIndex((each.text for each in self.documents), (each.text for each in collection.queries))
        self.queries_in_a_step = max(1, min(SCORES_IN_A_STEP // len(self.documents), MOST_QUERIES_IN_A_STEP))

    def text_of(self, id_: str) -> str:
        """The document's text, which is blank if the corpus lacks it."""
        return self.documents[self.places[id_]].text if id_ in self.places else ""

    def relevant_to(self, query: Example) -> list[int]:
        grades = self.collection.judgments[query.label]
        return [self.places[id_] for id_, grade in grades.items() if grade > 0 and id_ in self.places]

    def itself(self, query: Example) -> int:
        """The place of the document that is only a copy of the query, or -1."""
        return self.places.get(self.collection.itself.get(query.label), -1)

    def by_id(self, by_place: Mapping[int, Any]) -> dict[str, Any]:
        return {self.documents[place].label: value for place, value in by_place.items()}

    def by_bm25(self, query: Example) -> tuple[np.ndarray, np.ndarray]:
        """[document] each: the ranks and the scores. One that shares no word with the query has 0 for both."""
        scores = self.words.scores(query.text)
        if (itself := self.itself(query)) >= 0:
            scores[itself] = 0
        matches = np.flatnonzero(scores)
        ranks = np.zeros(len(scores), dtype=int)
        ranks[matches[np.argsort(-scores[matches], kind="stable")]] = np.arange(1, len(matches) + 1)
        return ranks, scores

    def judged(
        self, query: Example, first: Mapping[str, float], deeper: Mapping[str, Standing], lost: Mapping[str, int]
    ) -> Query:
        """The query's result.

        Args:
            query: Its text, with its id as the label.
            first: The scores of its first documents, by id and in order.
            deeper: The rank and the score of each relevant document that is not among those.
            lost: How many tokens were cut from each document that lost any.
        """
        grades, ranking = self.collection.judgments[query.label], list(first)
        standings = {**deeper, **{id_: (rank, score) for rank, (id_, score) in enumerate(first.items(), 1)}}
        bm25_ranks, _ = self.by_bm25(query)

        def document(id_: str) -> Document:
            rank, score = standings.get(id_, (None, None))
            bm25_rank = int(bm25_ranks[self.places[id_]]) if id_ in self.places else 0
            return Document(id_, self.text_of(id_), grades.get(id_), rank, score, lost.get(id_, 0), bm25_rank or None)

        retrieved = [document(id_) for id_ in ranking[:TOP]]
        missed = [document(id_) for id_, grade in grades.items() if grade > 0 and id_ not in ranking[:TOP]]
        missed.sort(key=lambda each: (-(each.grade or 0), each.rank or len(self.documents) + 1))
        scores = measures(ranking, grades)
        return Query(query.label, query.row, query.text, ranking, list(first.values()), scores, retrieved, missed)


def what_was_read(collection: Collection) -> dict[str, Any]:
    """The fields of a basis that are about the collection, whatever searched it."""
    return {
        "data": collection.name,
        "sheet": collection.part,
        "rows": len(collection.queries),
        "empty": collection.empty,
        "counts": dict(collection.counts),
        "columns": collection.columns,
        "unread_columns": collection.unread_columns,
    }


def search_facts(collection: Collection) -> Search:
    return Search(len(collection.documents), collection.unjudged, collection.absent, collection.unread_files)


def bm25_steps(corpus: Corpus) -> Steps[Retrieval]:
    """The search by BM25 alone. It reads every text whole, and retrieves only documents that have a query's word."""
    collection = corpus.collection
    basis = Basis(model=BM25.upper(), mask="", facts=search_facts(collection), **what_was_read(collection))
    results = []
    for count, query in enumerate(collection.queries, 1):
        ranks, scores = corpus.by_bm25(query)
        places = sorted(np.flatnonzero((ranks > 0) & (ranks <= DEPTH)).tolist(), key=ranks.__getitem__)
        first = {place: float(scores[place]) for place in places}
        deeper = {place: (int(ranks[place]) or None, float(scores[place])) for place in corpus.relevant_to(query)}
        results.append(corpus.judged(query, corpus.by_id(first), corpus.by_id(deeper), lost={}))
        if count % corpus.queries_in_a_step == 0:
            yield Progress(count, len(collection.queries) + 1, Retrieval([], basis=basis))
    yield Progress(1, 1, Retrieval(results, basis=basis.counting(measured=len(results))))
