"""Searches a corpus for every query at once. Each block of documents is embedded, compared and dropped."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from encoder.analysis.datasets.batching import Items, Window, shuffled, windows
from encoder.analysis.datasets.setup import Setup
from encoder.analysis.retrieval.measures import DEPTH
from encoder.analysis.retrieval.retrieval import Query, Retrieval
from encoder.data.collections import Collection
from encoder.data.examples import Example
from encoder.errors import refuse
from encoder.model.pooling import all_similarities
from encoder.progress import Progress, Steps, in_stage
from encoder.runs.basis import Basis
from encoder.runs.forward import computing, forward
from encoder.runs.plan import Plan
from encoder.tasks.output import BatchOutput
from encoder.tasks.readouts import RAW
from encoder.tasks.scoring import Item

RERANKED = 30


@dataclass(frozen=True)
class Embedder:
    """One model, with the prompt of each side."""

    for_queries: Setup
    for_documents: Setup

    @classmethod
    def of(cls, setup: Setup, passage_prompt: str | None = None) -> "Embedder":
        setup = replace(setup.for_labels(of_words=False), reads="embeddings")
        usual = setup.checkpoint.sentences.ranking_prompts
        given = setup.settings.prompt, passage_prompt
        prompts = [own if each is None else each for each, own in zip(given, usual, strict=True)]
        return cls(*(replace(setup, settings=replace(setup.settings, prompt=prompt)) for prompt in prompts))


def one_item(example: Example, plan: Callable[..., Plan]) -> Items:
    return [Item(plan(example.text, example.pair))]


def read_window(window: Window, read: Callable[[BatchOutput], Tensor]) -> Iterator[tuple[list[int], Tensor]]:
    """After each pass, its examples' indices and what was read from them, which stays on the model's device."""
    for batch, _, places in window.batches():
        with computing():
            values = read(forward(batch).output).float()
        if not values.isfinite().all():
            raise refuse("not_finite_text", model=batch.checkpoint.name)
        yield [index for index, _ in places], values


def basis_of(embedder: Embedder, collection: Collection) -> Basis:
    documents = embedder.for_documents
    return embedder.for_queries.basis(
        data=collection.name,
        sheet=collection.part,
        rows=len(collection.queries),
        documents=len(collection.documents),
        empty=collection.empty,
        unjudged=collection.unjudged,
        absent=collection.absent,
        passage_prompt=documents.checkpoint.sentences.prefix(documents.settings.prompt),
    )


def search_steps(embedder: Embedder, collection: Collection) -> Steps[Retrieval]:
    """Only the queries' embeddings and their best documents so far are kept, however large the corpus."""
    basis = basis_of(embedder, collection)
    done, total = 0, len(collection.queries) + len(collection.documents) + 1
    asked: list[int] = []
    parts = []
    for window in windows(embedder.for_queries, collection.queries, one_item):
        basis = basis.counting(cut=sum(map(window.is_cut, window.items)), too_long=window.too_long)
        for indices, vectors in read_window(window, BatchOutput.embedding):
            asked += indices
            parts.append(vectors)
            yield Progress(done := done + len(indices), total, Retrieval([], basis=basis))
    embedder.for_queries.check_any_measured(basis.counting(measured=len(asked)))
    queries = torch.cat(parts)
    best, found = queries.new_zeros(len(queries), 0), queries.new_zeros(len(queries), 0, dtype=torch.long)
    for window in windows(embedder.for_documents, collection.documents, one_item):
        basis = basis.counting(cut=sum(map(window.is_cut, window.items)), too_long=window.too_long)
        block = []
        for each in read_window(window, BatchOutput.embedding):
            block.append(each)
            yield Progress(done := done + len(each[0]), total, Retrieval([], basis=basis))
        if block:
            best, found = with_block(embedder, queries, best, found, block)
    embedder.for_documents.check_any_measured(basis.counting(measured=found.size(1)))
    texts = {each.label: each.text for each in collection.documents}
    results = []
    for index, indices, similarities in sorted(zip(asked, found.tolist(), best.tolist(), strict=True)):
        query = collection.queries[index]
        ranking = [collection.documents[at].label for at in indices]
        results.append(Query.of(query, ranking, similarities, collection.judgments[query.label], texts))
    yield Progress(total, total, Retrieval(results, basis=basis.counting(measured=len(results))))


@computing()
def with_block(
    embedder: Embedder, queries: Tensor, best: Tensor, found: Tensor, block: Sequence[tuple[list[int], Tensor]]
) -> tuple[Tensor, Tensor]:
    """[query, rank] each: the best similarities and their documents' indices, once this block has been searched too."""
    measure = embedder.for_documents.checkpoint.sentences.similarity
    similarities = all_similarities(measure, queries, torch.cat([vectors for _, vectors in block]))
    indices = found.new_tensor([index for indices, _ in block for index in indices]).expand(len(queries), -1)
    candidates = torch.cat([best, similarities], 1)
    top = candidates.topk(min(DEPTH, candidates.size(1)))
    return top.values, torch.cat([found, indices], 1).gather(1, top.indices)


def rerank_steps(reranker: Setup, count: int, first: Retrieval, collection: Collection) -> Steps[Retrieval]:
    """Each query's first `count` documents are put in the reranker's order, and the rest stay below them."""
    texts = {each.label: each.text for each in collection.documents}
    reranked: list[Query] = []
    basis = replace(first.basis, measured=0, reranker=reranker.checkpoint.name, rerank=count, scale=RAW)
    result = Retrieval([], basis=basis)
    for query in shuffled(first.queries):
        pairs = [Example(query.row, query.text, texts[id_]) for id_ in query.ranking[:count]]
        scores: dict[int, float] = {}
        for window in windows(reranker, pairs, one_item):
            for indices, logits in read_window(window, lambda output: output.logits()[:, 0]):
                scores |= dict(zip(indices, logits.tolist(), strict=True))
                yield Progress(len(reranked), first.count + 1, result)
        order = sorted(scores, key=lambda at: (-scores[at], at))
        order += [at for at in range(len(query.ranking)) if at not in scores]
        ranking, values = [query.ranking[at] for at in order], [scores.get(at, query.similarities[at]) for at in order]
        example = Example(query.row, query.text, label=query.id)
        reranked.append(Query.of(example, ranking, values, collection.judgments[query.id], texts))
        result = Retrieval(reranked, basis=replace(result.basis, measured=len(reranked)))
    in_order = sorted(reranked, key=lambda each: each.row)
    yield Progress(first.count + 1, first.count + 1, replace(result, queries=in_order))


def retrieve_steps(
    embedder: Embedder, collection: Collection, other: Embedder | None, reranker: Setup | None, rerank: int
) -> Steps[Retrieval]:
    """The baseline is the `other` model, or else the ranking before the reranker."""
    stages = 1 + (reranker is not None) + (other is not None)
    size = len(collection.queries) + len(collection.documents) + 1
    for step in search_steps(embedder, collection):
        yield in_stage(step, 0, stages, size, result := step.result)
    if reranker:
        first = result.marked(complete=True)
        for step in rerank_steps(reranker, rerank, first, collection):
            yield in_stage(step, 1, stages, size, result := replace(step.result, baseline=None if other else first))
    if other:
        name = other.for_queries.checkpoint.name
        is_another = other.for_queries.checkpoint is not embedder.for_queries.checkpoint
        result = replace(result, basis=replace(result.basis, against=name if is_another else None))
        for step in search_steps(other, collection):
            baseline = step.result if step.result.queries else None
            yield in_stage(step, stages - 1, stages, size, replace(result, baseline=baseline))
