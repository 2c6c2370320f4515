"""Embeds a search's queries and documents, each side with its own prompt."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from encoder.data.collections import Collection
from encoder.data.examples import Example
from encoder.errors import refuse
from encoder.runs.basis import Basis
from encoder.runs.forward import computing, forward
from encoder.runs.plan import Plan
from encoder.studies.common.batching import Items, Window, windows
from encoder.studies.common.setup import Setup
from encoder.studies.retrieve.corpus import search_facts, what_was_read
from encoder.tasks.output import BatchOutput
from encoder.tasks.scoring import Item


@dataclass(frozen=True)
class Embedder:
    """One model, with the prompt of each side. Its embeddings are whole, so one pass serves every width."""

    for_queries: Setup
    for_documents: Setup
    dimensions: int | None  # those that were asked for
    lost: dict[str, int] = field(default_factory=dict)  # the tokens cut from each document so far, by its id

    @classmethod
    def of(cls, setup: Setup, passage_prompt: str | None = None) -> "Embedder":
        setup = replace(setup.for_labels(of_words=False), reads="embeddings")
        usual = setup.checkpoint.sentences.ranking_prompts
        given = setup.settings.prompt, passage_prompt
        for_queries, for_documents = (
            replace(setup, settings=replace(setup.settings, prompt=own if each is None else each, dimensions=None))
            for each, own in zip(given, usual, strict=True)
        )
        return cls(for_queries, for_documents, setup.settings.dimensions)

    def basis_on(self, collection: Collection) -> Basis:
        documents = self.for_documents
        return replace(self.for_queries, facts=search_facts(collection)).basis(
            **what_was_read(collection),
            dimensions=self.dimensions,
            has_passages=True,
            passage_prompt=documents.checkpoint.sentences.prefix(documents.settings.prompt),
        )


def room_of(setup: Setup) -> int:
    """How many characters a run takes after its prefix."""
    return setup.checkpoint.limits.characters - len(setup.checkpoint.sentences.prefix(setup.settings.prompt))


def fitted(setup: Setup, text: str, room: int) -> tuple[str, str]:
    """The part of the text that is given to the tokenizer, and the rest."""
    if not setup.settings.truncate:
        return text, ""
    is_cut_on_left = setup.checkpoint.tokenizer.truncation_side == "left"
    return (text[-room:], text[:-room]) if is_cut_on_left else (text[:room], text[room:])


def windows_of(setup: Setup, examples: Sequence[Example]) -> Iterator[Window]:
    """A text that may be cut is first cut to the characters that a run takes, so that none is left out as too long."""
    room = room_of(setup)

    def one_item(example: Example, plan: Callable[..., Plan]) -> Items:
        text, _ = fitted(setup, example.text, room if example.pair is None else room // 2)
        return [Item(plan(text, example.pair and fitted(setup, example.pair, room - len(text))[0]))]

    return windows(setup, examples, one_item)


def tokens_past_the_room(setup: Setup, text: str) -> Iterator[int]:
    """Counts the tokens in what `windows_of` cut off as characters, a run's worth at a time."""
    room = room_of(setup)
    _, rest = fitted(setup, text, room)
    for start in range(0, len(rest), room):
        yield len(setup.checkpoint.tokenizer.split(rest[start : start + room]).positions_in(0))


def read_window(window: Window, read: Callable[[BatchOutput], Tensor]) -> Iterator[tuple[list[int], Tensor]]:
    """After each pass, its examples' indices and what was read from them, which stays on the model's device."""
    for batch, _, places in window.batches():
        with computing():
            values = read(forward(batch).output).float()
        if not values.isfinite().all():
            raise refuse("not_finite_text", model=batch.checkpoint.name)
        yield [index for index, _ in places], values
