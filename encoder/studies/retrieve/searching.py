"""Searches a corpus for every query at once. Each block of documents is embedded, compared and dropped.

The relevant documents are embedded first, so that each later block can be counted against their scores. That gives
a missed document its rank at any depth, with no table of queries by documents.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from encoder.data.examples import Example
from encoder.progress import Progress, Steps
from encoder.studies.retrieve.corpus import Corpus
from encoder.studies.retrieve.embedding import Embedder, read_window, tokens_past_the_room, windows_of
from encoder.studies.retrieve.measures import mean_measures, measures
from encoder.studies.retrieve.result import Query, Retrieval
from encoder.studies.retrieve.standings import Block, Standings
from encoder.tasks.estimates import Estimate
from encoder.tasks.output import BatchOutput

BLOCK_DOCUMENTS = 512
FRACTIONS = (1, 2, 4, 8)  # the embedding is also scored with its width divided by each of these
Step = Progress[Retrieval]


class Searcher:
    """One model's search. With `beside_whole`, the same search at all the embedding's dimensions is its baseline."""

    def __init__(self, embedder: Embedder, corpus: Corpus, beside_whole: bool = False) -> None:
        self.embedder = embedder
        self.corpus = corpus
        self.beside_whole = beside_whole
        self.basis = embedder.basis_on(corpus.collection)
        self.done = 0
        self.total = len(corpus.collection.queries) + len(corpus.documents) + 1

    def step(self) -> Step:
        return Progress(self.done, self.total, Retrieval([], basis=self.basis))

    def steps(self) -> Steps[Retrieval]:
        queries, embeddings = yield from self.embed_queries()
        whole = embeddings.size(1)
        asked = self.embedder.dimensions or whole
        listed = {asked, whole} if self.beside_whole else {asked}  # the widths at which each query is listed
        widths = sorted({asked, *(max(1, whole // each) for each in FRACTIONS)}, reverse=True)
        measure = self.embedder.for_queries.checkpoint.sentences.similarity
        itself, relevant = list(map(self.corpus.itself, queries)), list(map(self.corpus.relevant_to, queries))
        standings = {
            width: Standings(measure, embeddings[:, :width], itself, relevant if width in listed else [])
            for width in widths
        }
        yield from self.go_through_documents(list(standings.values()), {place for each in relevant for place in each})
        self.embedder.for_documents.check_any_measured(self.basis.counting(measured=standings[whole].best.size(1)))
        by_dimensions, results = {}, {}
        for width in widths:
            by_dimensions[width] = yield from self.mean_scores(queries, standings[width])
        for width in listed:
            results[width] = yield from self.judge(queries, standings[width])
        basis = self.basis.counting(measured=len(queries))
        baseline = Retrieval(results[whole], basis=replace(basis, dimensions=None)) if self.beside_whole else None
        yield Progress(self.total, self.total, Retrieval(results[asked], baseline, by_dimensions, basis=basis))

    def embed_queries(self) -> Generator[Step, None, tuple[list[Example], Tensor]]:
        """The queries that could be read, in the table's order, and their embeddings."""
        setup, queries = self.embedder.for_queries, self.corpus.collection.queries
        found: dict[int, Tensor] = {}
        for window in windows_of(setup, queries):
            if window.is_pause:
                yield self.step()
            self.basis = self.basis.counting(cut=sum(map(window.is_cut, window.items)), too_long=window.too_long)
            for indices, embeddings in read_window(window, BatchOutput.embedding):
                found.update(zip(indices, embeddings, strict=True))
                self.done += len(indices)
                yield self.step()
        setup.check_any_measured(self.basis.counting(measured=len(found)))
        return [queries[index] for index in sorted(found)], torch.stack([found[index] for index in sorted(found)])

    def go_through_documents(self, standings: Sequence[Standings], relevant: set[int]) -> Iterator[Step]:
        def add(block: Block) -> Iterator[Step]:
            for each in standings:
                each.add(block)
                yield self.step()

        groups = with_equal_texts(self.corpus.documents)
        waiting = []
        for block in self.blocks([group for group in groups if not relevant.isdisjoint(group)]):
            if block:
                waiting.append(block)
                for each in standings:
                    each.find_followed(block)
            yield self.step()
        while waiting:
            yield from add(waiting.pop())
        for block in self.blocks([group for group in groups if relevant.isdisjoint(group)]):
            yield from add(block) if block else [self.step()]

    def blocks(self, groups: Sequence[list[int]]) -> Iterator[Block | None]:
        """Embeds one text for each group of places. None marks the end of a step."""
        setup, documents = self.embedder.for_documents, self.corpus.documents
        texts = [documents[group[0]] for group in groups]
        by_row = {text.row: group for text, group in zip(texts, groups, strict=True)}
        for window in windows_of(setup, texts):
            if window.is_pause:
                yield None
            too_long = [documents[place].row for row in window.too_long for place in by_row[row]]
            self.basis = self.basis.counting(too_long=too_long)
            for index, (item,) in window.items.items():
                lost = item.plan.text.truncated
                for count in tokens_past_the_room(setup, texts[index].text):
                    lost += count
                    yield None
                if lost:
                    self.embedder.lost.update((documents[place].label, lost) for place in groups[index])
                    self.basis = self.basis.counting(cut=len(groups[index]))
            embedded, parts = [], []
            for indices, embeddings in read_window(window, BatchOutput.embedding):
                embedded += [groups[index] for index in indices]
                parts.append(embeddings)
                self.done += sum(len(groups[index]) for index in indices)
                yield None
            if embedded:
                yield from in_blocks(torch.cat(parts), embedded)

    def mean_scores(self, queries: list[Example], standings: Standings) -> Generator[Step, None, dict[str, Estimate]]:
        found = []
        for index, query in enumerate(queries):
            ranking = list(self.corpus.by_id(standings.first(index)))
            found.append(measures(ranking, self.corpus.collection.judgments[query.label]))
            if len(found) % self.corpus.queries_in_a_step == 0:
                yield self.step()
        return mean_measures(found)

    def judge(self, queries: list[Example], standings: Standings) -> Generator[Step, None, list[Query]]:
        corpus, found = self.corpus, []
        for index, (query, deeper) in enumerate(zip(queries, standings.followed(), strict=True)):
            first = corpus.by_id(standings.first(index))
            found.append(corpus.judged(query, first, corpus.by_id(deeper), self.embedder.lost))
            if len(found) % corpus.queries_in_a_step == 0:
                yield self.step()
        return found


def with_equal_texts(documents: Sequence[Example]) -> list[list[int]]:
    """The documents' places, in groups of one text.

    A group is embedded once. In different batches its texts would differ by rounding, which would decide their order.
    """
    groups: dict[str, list[int]] = {}
    for place, document in enumerate(documents):
        groups.setdefault(document.text, []).append(place)
    return list(groups.values())


def in_blocks(embeddings: Tensor, groups: Sequence[list[int]]) -> Iterator[Block]:
    """Each row of `embeddings` is for one group of places. A text with very many copies fills several blocks."""
    pairs = sorted((place, row) for row, group in enumerate(groups) for place in group)
    for some in torch.tensor(pairs, device=embeddings.device).split(BLOCK_DOCUMENTS):
        places, rows = some.T.contiguous()
        yield Block(embeddings, rows, places)
