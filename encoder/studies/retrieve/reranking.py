"""A second model reads each query together with its first documents, and puts them in a new order."""

from collections.abc import Mapping
from dataclasses import replace

from encoder.data.examples import Example
from encoder.progress import Progress, Steps
from encoder.studies.common.batching import shuffled
from encoder.studies.common.setup import Setup
from encoder.studies.retrieve.corpus import Corpus
from encoder.studies.retrieve.embedding import read_window, windows_of
from encoder.studies.retrieve.measures import in_order
from encoder.studies.retrieve.result import Query, Retrieval
from encoder.tasks.readouts import RAW

RERANKED = 30


def rerank_steps(
    reranker: Setup, count: int, first: Retrieval, corpus: Corpus, lost: Mapping[str, int]
) -> Steps[Retrieval]:
    """Each query's first `count` documents are put in the reranker's order, and the rest stay below them."""
    reranked: list[Query] = []
    basis = replace(first.basis, measured=0, scale=RAW).with_facts(reranker=reranker.checkpoint.name, rerank=count)
    result = Retrieval([], basis=basis)
    for query in shuffled(first.queries):
        texts = {id_: corpus.text_of(id_) for id_ in query.ranking[:count]}
        passages = list(dict.fromkeys(texts.values()))
        by_text: dict[str, float] = {}
        notes = []
        for window in windows_of(reranker, [Example(query.row, query.text, passage) for passage in passages]):
            if window.is_pause:
                yield Progress(len(reranked), first.count + 1, result)
            notes += ["rerank_cut"] * sum(map(window.is_cut, window.items)) + ["rerank_too_long"] * len(window.too_long)
            for indices, logits in read_window(window, lambda output: output.logits()[:, 0]):
                by_text |= {passages[index]: logit for index, logit in zip(indices, logits.tolist(), strict=True)}
                yield Progress(len(reranked), first.count + 1, result)
        scores = {id_: by_text[text] for id_, text in texts.items() if text in by_text}
        below = {id_: value for id_, value in zip(query.ranking, query.similarities, strict=True) if id_ not in scores}
        ranking = {id_: scores[id_] for id_ in in_order(scores)} | below
        deeper = {each.id: (each.rank, each.score) for each in query.missed}
        reranked.append(corpus.judged(Example(query.row, query.text, label=query.id), ranking, deeper, lost))
        result = Retrieval(reranked, basis=replace(result.basis, measured=len(reranked)).noting(notes))
    by_row = sorted(reranked, key=lambda each: each.row)
    yield Progress(first.count + 1, first.count + 1, replace(result, queries=by_row))
