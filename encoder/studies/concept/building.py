"""Makes a concept from typed examples, from pictures, or from a label of a table."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.checkpoints.tokenizer import Encoded
from encoder.data.examples import Dataset, Example
from encoder.data.names import Names, spelt
from encoder.errors import InputError, quote, refuse
from encoder.progress import Progress, Steps, finish
from encoder.runs.basis import listed
from encoder.runs.batch import batches_by_length
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan
from encoder.runs.readers import reader_for
from encoder.runs.trace import Trace
from encoder.runs.tracing import trace_batch
from encoder.studies.common.batching import windows
from encoder.studies.common.setup import Setup
from encoder.studies.concept.concept import Concept
from encoder.studies.concept.groups import Group, between, held_out_accuracy
from encoder.tasks.scoring import Item

MARKED = re.compile(r"\*([^*\s](?:[^*]*[^*\s])?)\*")  # as in "the *bank* of the river"
KEPT_CONCEPTS = 64  # for each model
Span = tuple[int, int]

_made: WeakKeyDictionary[Checkpoint, OrderedDict[Concept, Concept]] = WeakKeyDictionary()
_turn = Lock()


def without_marks(typed: str) -> tuple[str, list[Span]]:
    """The text, and where its marked words stand in it."""
    spans = [(found.start() - 2 * nth, found.end() - 2 * nth - 2) for nth, found in enumerate(MARKED.finditer(typed))]
    return MARKED.sub(r"\1", typed), spans


def own_tokens(text: Encoded, spans: Sequence[Span] = ()) -> list[int]:
    """The tokens that count: those in the spans, or else all but the special ones and a prompt's."""
    tokens = text.positions("text", "unknown", "mask")
    if text.picture:
        return tokens
    shift = len(text.prefix)
    wanted = [(shift + start, shift + end) for start, end in spans or [(0, len(text.sentences[0]))]]
    places = ((at, *text.tokens[at].span) for at in tokens)
    return [at for at, first, last in places if any(first < end and last > start for start, end in wanted)]


def mean_state(trace: Trace, tokens: list[int]) -> Tensor:
    """[depth, d]."""
    return trace.hidden[:, tokens].float().mean(1).cpu()


def empty_groups(checkpoint: Checkpoint) -> list[Group]:
    return [Group(checkpoint.config.layers + 1, checkpoint.config.d_model) for _ in range(2)]


def finished(concept: Concept, checkpoint: Checkpoint, groups: list[Group]) -> Concept:
    first, second = groups
    vectors = replace(between(first, second), accuracy=held_out_accuracy(first, second))
    if not vectors.direction.any():
        raise refuse("concept_same_groups")
    source = "" if concept.examples else hashlib.sha256(vectors.direction.numpy().tobytes()).hexdigest()[:16]
    return replace(concept, model=checkpoint.name, weights=checkpoint.fingerprint, source=source, vectors=vectors)


def steps_of_examples(checkpoint: Checkpoint, concept: Concept, *sides: Sequence[Any]) -> Steps[Concept | None]:
    """The two `sides` are texts or pictures. They are checked now, and each step is one pass."""
    if not all(sides):
        raise refuse("concept_needs_both")

    def planned(given: Any) -> tuple[Plan, list[int]]:
        text, spans = without_marks(given) if isinstance(given := reader.accepted(given), str) else (given, [])
        try:
            plan = make_plan(checkpoint, Settings(text, prompt=concept.prompt))
            if not (tokens := own_tokens(plan.text, spans)):
                raise refuse("empty")
        except InputError as error:
            raise refuse("in_example", example=quote(given), cause=error) from None
        return plan, tokens

    def steps() -> Steps[Concept | None]:
        vectors: dict[int, Tensor] = {}
        for places, batch in batches_by_length(plans):
            traces = trace_batch(batch, attention=False)
            vectors |= {at: mean_state(trace, tokens[at]) for at, trace in zip(places, traces, strict=True)}
            if len(vectors) < len(plans):
                yield Progress(len(vectors), len(plans), None)
        groups = empty_groups(checkpoint)
        for at in range(len(plans)):
            groups[at >= len(sides[0])].add(vectors[at])
        yield Progress(len(plans), len(plans), finished(concept, checkpoint, groups))

    reader = reader_for(checkpoint)
    plans, tokens = zip(*(planned(each) for side in sides for each in side), strict=True)
    return steps()


def made_for(checkpoint: Checkpoint, concept: Concept) -> Concept:
    """The concept with its vectors. One that came as JSON is made from its examples, once for everybody."""
    concept.check_belongs_to(checkpoint)
    if concept.vectors is not None:
        return concept
    if not concept.examples:
        raise refuse("concept_without_vectors", name=quote(concept.name))
    plain = replace(concept, seed=None, model=checkpoint.name, weights=checkpoint.fingerprint)
    with _turn:
        known = _made.setdefault(checkpoint, OrderedDict())
        made = known.get(plain)
    made = made or finish(steps_of_examples(checkpoint, plain, plain.examples, plain.counter_examples))
    assert made
    with _turn:
        known[plain] = made
        known.move_to_end(plain)
        if len(known) > KEPT_CONCEPTS:
            known.popitem(last=False)
    return made if concept.seed is None else made.random(concept.seed)


def label_names(dataset: Dataset, label: Any) -> set[str]:
    """What a cell's label may be called: as it is written, by its class's name, and without an entity's `B-`."""
    if isinstance(label, tuple):
        return set().union(*(label_names(dataset, each) for each in label))
    name = spelt(label)
    is_numbered = name.isdecimal() and int(name) < len(dataset.class_names)
    return {name, re.sub("^[BIELSU]-", "", name), *([dataset.class_names[int(name)]] if is_numbered else [])}


def labelled_parts(example: Example) -> Iterator[tuple[Any, list[Span]]]:
    """Each tagged word with its span, or else the whole row."""
    if example.words and isinstance(example.label, tuple) and len(example.label) == len(example.words):
        starts = accumulate((len(word) + 1 for word in example.words), initial=0)
        for tag, word, start in zip(example.label, example.words, starts, strict=False):
            yield tag, [(start, start + len(word))]
    else:
        yield example.label, []


def labels_in(dataset: Dataset) -> list[str]:
    """The labels that a concept can be made of, under each of their names."""
    labels = {label for each in dataset.examples if each.label is not None for label, _ in labelled_parts(each)}
    return sorted(set().union(*(label_names(dataset, label) for label in labels)))


def steps_of_table(setup: Setup, concept: Concept, dataset: Dataset, of: Any) -> Steps[Concept | None]:
    """The rows, or the tagged words, with the label `of`, against all the others that have a label."""
    examples = [
        replace(each, text=" ".join(each.words)) if each.words else each
        for each in dataset.examples
        if each.label is not None
    ]
    labels: Iterable[Any] = {label for each in examples for label, _ in labelled_parts(each)}
    names = {label: label_names(dataset, label) for label in labels}
    choices = labels_in(dataset)
    if not examples:
        raise refuse("concept_needs_labels", file=quote(dataset.name))
    if (wanted := Names(choices).label(of)) is None:
        raise refuse("choice", name="of", value=quote(of), choices=listed(choices, 20))
    if all(wanted in each for each in names.values()):
        raise refuse("concept_needs_both")

    def steps() -> Steps[Concept | None]:
        groups, done = empty_groups(setup.checkpoint), 0
        for window in windows(setup, examples, lambda example, plan: [Item(plan(example.text))]):
            if window.is_pause:
                yield Progress(done, len(examples) + 1, None)
            for batch, _, places in window.batches():
                for (index, _), trace in zip(places, trace_batch(batch, attention=False), strict=True):
                    for label, spans in labelled_parts(examples[index]):
                        if tokens := own_tokens(trace.text, spans):  # a word may have been cut off
                            groups[wanted not in names[label]].add(mean_state(trace, tokens))
                yield Progress(done := done + len(places), len(examples) + 1, None)
        if not all(groups):
            raise refuse("concept_needs_both")
        yield Progress(len(examples) + 1, len(examples) + 1, finished(concept, setup.checkpoint, groups))

    return steps()
