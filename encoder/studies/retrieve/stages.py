"""The stages of a search, one after the other: the model's own, any reranker's, and the baseline's."""

from functools import partial
from typing import Literal

from encoder.aside import aside
from encoder.data.collections import Collection
from encoder.progress import Progress, Steps, in_stage
from encoder.studies.common.setup import Setup
from encoder.studies.retrieve.bm25 import BM25
from encoder.studies.retrieve.corpus import Corpus, bm25_steps
from encoder.studies.retrieve.embedding import Embedder
from encoder.studies.retrieve.reranking import rerank_steps
from encoder.studies.retrieve.result import Retrieval
from encoder.studies.retrieve.searching import Searcher

# "whole" is this model's search at all its dimensions. None leaves the ranking before any reranker as the baseline.
Baseline = Embedder | Literal["bm25", "whole"] | None


def retrieve_steps(
    embedder: Embedder, collection: Collection, other: Baseline, reranker: Setup | None, rerank: int
) -> Steps[Retrieval]:
    stages = 1 + (reranker is not None) + isinstance(other, Embedder)
    size = len(collection.queries) + len(collection.documents) + 1
    starting = Progress(0, stages * size, Retrieval([], basis=embedder.basis_on(collection)))
    corpus = yield from aside(partial(Corpus, collection), starting)
    by_bm25 = None
    if other == BM25:  # it takes no time beside the model, so it is no stage of its own
        for step in bm25_steps(corpus):
            by_bm25 = step.result
            yield starting

    def beside_bm25(result: Retrieval) -> Retrieval:
        return result.beside(by_bm25, by_bm25.basis.model) if by_bm25 else result

    for step in Searcher(embedder, corpus, beside_whole=other == "whole").steps():
        yield in_stage(step, 0, stages, size, result := beside_bm25(step.result))
    if reranker:
        first = result.marked(complete=True)
        for step in rerank_steps(reranker, rerank, first, corpus, embedder.lost):
            result = beside_bm25(step.result) if other else step.result.beside(first)
            yield in_stage(step, 1, stages, size, result)
    if isinstance(other, Embedder):
        its_own = other.for_queries.checkpoint
        name = None if its_own is embedder.for_queries.checkpoint else its_own.name
        for step in Searcher(other, corpus).steps():
            yield in_stage(step, stages - 1, stages, size, result.beside(step.result, name))
