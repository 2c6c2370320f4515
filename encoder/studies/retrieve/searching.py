"""Searches a corpus for every query at once. Each block of documents is embedded, compared and dropped."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from encoder.data.collections import Collection
from encoder.data.examples import Example
from encoder.errors import refuse
from encoder.model.pooling import all_similarities
from encoder.progress import Progress, Steps, in_stage
from encoder.runs.basis import Basis
from encoder.runs.forward import computing, forward
from encoder.runs.plan import Plan
from encoder.studies.common.batching import Items, Window, shuffled, windows
from encoder.studies.common.setup import Setup
from encoder.studies.retrieve.measures import DEPTH, in_order
from encoder.studies.retrieve.result import Query, Retrieval, Search
from encoder.tasks.output import BatchOutput
from encoder.tasks.readouts import RAW
from encoder.tasks.scoring import Item

RERANKED = 30
KEPT = DEPTH + 1  # texts for each query, as one may be the query itself
QUERIES_IN_A_STEP = 100  # whose results are put together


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


def windows_of(setup: Setup, examples: Sequence[Example]) -> Iterator[Window]:
    """A text that may be cut is first cut to the characters that a run takes, so that none is left out as too long."""
    prefix = setup.checkpoint.sentences.prefix(setup.settings.prompt)
    most = setup.checkpoint.limits.characters - len(prefix)

    def fitted(text: str, room: int) -> str:
        if not setup.settings.truncate:
            return text
        return text[-room:] if setup.checkpoint.tokenizer.truncation_side == "left" else text[:room]

    def one_item(example: Example, plan: Callable[..., Plan]) -> Items:
        text = fitted(example.text, most if example.pair is None else most // 2)
        return [Item(plan(text, example.pair and fitted(example.pair, most - len(text))))]

    return windows(setup, examples, one_item)


def with_equal_texts(documents: Sequence[Example]) -> list[list[Example]]:
    """The documents in groups of one text, in the order in which `trec_eval` breaks ties: by id, descending.

    A group is embedded once. In different batches its texts would differ by rounding, which would decide their order.
    """
    groups: dict[str, list[Example]] = {}
    for document in sorted(documents, key=lambda each: each.label, reverse=True):
        groups.setdefault(document.text, []).append(document)
    return list(groups.values())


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
    searched = Search(len(collection.documents), collection.unjudged, collection.absent, collection.unread_files)
    return replace(embedder.for_queries, facts=searched).basis(
        data=collection.name,
        sheet=collection.part,
        rows=len(collection.queries),
        empty=collection.empty,
        counts=dict(collection.counts),
        columns=collection.columns,
        unread_columns=collection.unread_columns,
        passage_prompt=documents.checkpoint.sentences.prefix(documents.settings.prompt),
    )


def search_steps(embedder: Embedder, collection: Collection) -> Steps[Retrieval]:
    """Only the queries' embeddings and their best documents so far are kept, however large the corpus."""
    basis = basis_of(embedder, collection)
    done, total = 0, len(collection.queries) + len(collection.documents) + 1
    asked: list[int] = []
    parts = []
    for window in windows_of(embedder.for_queries, collection.queries):
        if window.is_pause:
            yield Progress(done, total, Retrieval([], basis=basis))
        basis = basis.counting(cut=sum(map(window.is_cut, window.items)), too_long=window.too_long)
        for indices, vectors in read_window(window, BatchOutput.embedding):
            asked += indices
            parts.append(vectors)
            yield Progress(done := done + len(indices), total, Retrieval([], basis=basis))
    embedder.for_queries.check_any_measured(basis.counting(measured=len(asked)))
    queries = torch.cat(parts)
    best, found = queries.new_zeros(len(queries), 0), queries.new_zeros(len(queries), 0, dtype=torch.long)
    groups = with_equal_texts(collection.documents)
    by_row = {group[0].row: group for group in groups}
    for window in windows_of(embedder.for_documents, [group[0] for group in groups]):
        if window.is_pause:
            yield Progress(done, total, Retrieval([], basis=basis))
        cut = sum(len(groups[index]) for index in window.items if window.is_cut(index))
        basis = basis.counting(cut=cut, too_long=[each.row for row in window.too_long for each in by_row[row]])
        block = []
        for indices, vectors in read_window(window, BatchOutput.embedding):
            block.append((indices, vectors))
            done += sum(len(groups[index]) for index in indices)
            yield Progress(done, total, Retrieval([], basis=basis))
        if block:
            best, found = with_block(embedder, queries, best, found, block)
    embedder.for_documents.check_any_measured(basis.counting(measured=found.size(1)))
    texts = {each.label: each.text for each in collection.documents}
    results = []
    for count, (index, place) in enumerate(sorted(zip(asked, range(len(asked)), strict=True)), 1):
        query = collection.queries[index]
        scores = first_documents([groups[at] for at in found[place].tolist()], best[place].tolist())
        scores.pop(collection.itself.get(query.label, ""), None)
        ranking = in_order(scores)[:DEPTH]
        similarities = [scores[id_] for id_ in ranking]
        results.append(Query.of(query, ranking, similarities, collection.judgments[query.label], texts))
        if count % QUERIES_IN_A_STEP == 0:
            yield Progress(done, total, Retrieval([], basis=basis))
    yield Progress(total, total, Retrieval(results, basis=basis.counting(measured=len(results))))


def first_documents(groups: Sequence[list[Example]], similarities: Sequence[float]) -> dict[str, float]:
    """The similarity of each document that could be among a query's first, by its id."""
    scores: dict[str, float] = {}
    lowest = math.inf
    for group, value in sorted(zip(groups, similarities, strict=True), key=lambda each: -each[1]):
        if len(scores) >= KEPT and value < lowest:
            break
        scores |= {each.label: value for each in group[:KEPT]}
        lowest = value
    return scores


@computing()
def with_block(
    embedder: Embedder, queries: Tensor, best: Tensor, found: Tensor, block: Sequence[tuple[list[int], Tensor]]
) -> tuple[Tensor, Tensor]:
    """[query, rank] each: the best similarities and their texts' indices, once this block has been searched too."""
    measure = embedder.for_documents.checkpoint.sentences.similarity
    similarities = all_similarities(measure, queries, torch.cat([vectors for _, vectors in block]))
    indices = found.new_tensor([index for indices, _ in block for index in indices]).expand(len(queries), -1)
    candidates, indices = torch.cat([best, similarities], 1), torch.cat([found, indices], 1)
    count = min(KEPT, candidates.size(1))
    # Of those that tie for the last place, the lowest indices stay, and not whichever `topk` would pick.
    last = candidates.topk(count).values[:, -1:]
    priority = torch.where(candidates > last, -1, indices).masked_fill(candidates < last, torch.iinfo(torch.int32).max)
    kept = priority.topk(count, largest=False).indices
    return candidates.gather(1, kept), indices.gather(1, kept)


def rerank_steps(reranker: Setup, count: int, first: Retrieval, collection: Collection) -> Steps[Retrieval]:
    """Each query's first `count` documents are put in the reranker's order, and the rest stay below them."""
    texts = {each.label: each.text for each in collection.documents}
    reranked: list[Query] = []
    basis = replace(first.basis, measured=0, scale=RAW).with_facts(reranker=reranker.checkpoint.name, rerank=count)
    result = Retrieval([], basis=basis)
    for query in shuffled(first.queries):
        passages = list(dict.fromkeys(texts[id_] for id_ in query.ranking[:count]))
        by_text: dict[str, float] = {}
        notes = []
        for window in windows_of(reranker, [Example(query.row, query.text, passage) for passage in passages]):
            if window.is_pause:
                yield Progress(len(reranked), first.count + 1, result)
            notes += ["rerank_cut"] * sum(map(window.is_cut, window.items)) + ["rerank_too_long"] * len(window.too_long)
            for indices, logits in read_window(window, lambda output: output.logits()[:, 0]):
                by_text |= {passages[index]: logit for index, logit in zip(indices, logits.tolist(), strict=True)}
                yield Progress(len(reranked), first.count + 1, result)
        scores = {id_: by_text[texts[id_]] for id_ in query.ranking[:count] if texts[id_] in by_text}
        ranking = [*in_order(scores), *(id_ for id_ in query.ranking if id_ not in scores)]
        values = dict(zip(query.ranking, query.similarities, strict=True)) | scores
        example = Example(query.row, query.text, label=query.id)
        reranked.append(
            Query.of(example, ranking, [values[id_] for id_ in ranking], collection.judgments[query.id], texts)
        )
        result = Retrieval(reranked, basis=replace(result.basis, measured=len(reranked)).noting(notes))
    by_row = sorted(reranked, key=lambda each: each.row)
    yield Progress(first.count + 1, first.count + 1, replace(result, queries=by_row))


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
