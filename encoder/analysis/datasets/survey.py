"""Runs a file through a model in batches, and adds up what the heads do."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.datasets.clusters import cluster, divergence_sums
from encoder.analysis.datasets.examples import Example, Strongest
from encoder.analysis.datasets.syntax import Relation, SyntaxCounts
from encoder.analysis.one_trace.heads import STATISTICS, head_statistics
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.readers import Sentence, read_sentences
from encoder.errors import InputError, one_of, quote, refuse, whole_number
from encoder.progress import Progress, Steps
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan
from encoder.runs.trace import Trace
from encoder.runs.tracing import batches_by_length, run_together

WINDOW = 512  # sentences sorted by length at a time
SAMPLED_QUERIES = 2  # of each sentence, for the distances between heads: all pairs of heads is the costly part
LISTED_LINES = 20
TOO_LONG = ("tokens", "tokens_here", "characters", "trace_size")


class CorpusReport:
    def __init__(self, model_name: str, layers: int, heads: int, neurons: int) -> None:
        self.model_name, self.layers, self.heads = model_name, layers, heads
        self.sentences = self.tokens = self.too_long = self._sampled = 0
        self.too_long_lines: list[int] = []  # the first few
        self._sums = torch.zeros(len(STATISTICS), layers, heads, dtype=torch.float64)
        self._divergence = torch.zeros(layers * heads, layers * heads, dtype=torch.float64)
        self._heads, self._neurons = Strongest(layers, heads), Strongest(layers, neurons)
        self._syntax = SyntaxCounts()

    @property
    def statistics(self) -> dict[str, Tensor]:
        """[layer, head] means over all tokens, as `head_statistics` defines them."""
        return dict(zip(STATISTICS, (self._sums / max(self.tokens, 1)).float(), strict=True))

    @property
    def distances(self) -> Tensor:
        """Jensen-Shannon distances between all heads, numbered `layer * heads + head`."""
        return ((self._divergence + self._divergence.T) / max(self._sampled, 1)).clamp(min=0).sqrt().float()

    @property
    def relations(self) -> dict[str, Relation]:
        return self._syntax.relations()

    def clusters(self, count: int = 6) -> Tensor:
        """[layer, head]: each head's group."""
        return torch.tensor(cluster(self.distances, whole_number("count", count, 1, 1000))).view(self.layers, -1)

    def head_examples(self, layer: int, head: int) -> list[Example]:
        """Its largest weights between two different ordinary tokens, one to a sentence."""
        return self._heads.examples(layer, head)

    def neuron_examples(self, layer: int, neuron: int) -> list[Example]:
        return self._neurons.examples(layer, neuron)

    def top_neurons(self, layer: int, count: int = 10) -> list[int]:
        peaks = self._neurons.strength[:, layer].amax(0)
        return peaks.topk(min(count, len(peaks))).indices.tolist()

    def relation_examples(self, relation: str) -> list[Sentence]:
        one_of("relation", relation, self._syntax.examples)
        return sorted(self._syntax.examples[relation], key=lambda sentence: abs(len(sentence.words) - 10))

    def table(self) -> list[dict[str, Any]]:
        """A row for each head."""
        columns = {name: values.tolist() for name, values in (self.statistics | {"cluster": self.clusters()}).items()}
        return [
            {"layer": layer, "head": head} | {name: values[layer][head] for name, values in columns.items()}
            for layer in range(self.layers)
            for head in range(self.heads)
        ]

    def to_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("sentences", "tokens", "too_long", "too_long_lines")}
        relations = {name: asdict(relation) for name, relation in self.relations.items()}
        return {"model": self.model_name, **counts, "heads": self.table()} | (
            {"relations": relations} if relations else {}
        )

    def _add(self, sentence: Sentence, trace: Trace, peaks: Tensor, peak_tokens: Tensor) -> None:
        tokens = len(trace.text)
        self.sentences += 1
        self.tokens += tokens
        self._sums += torch.stack(list(head_statistics(trace).values())).cpu() * tokens

        first = zlib.crc32(sentence.text.encode())  # the sample depends on the sentence, not on where it stands
        queries = [(first + n * tokens // SAMPLED_QUERIES) % tokens for n in range(SAMPLED_QUERIES)]
        self._divergence += divergence_sums(trace.attention[:, :, queries].flatten(0, 1)).cpu()
        self._sampled += SAMPLED_QUERIES

        special = torch.tensor([token.special for token in trace.text.tokens], device=peaks.device)
        dull = special | special[:, None] | torch.eye(tokens, dtype=torch.bool, device=peaks.device)
        weight, cell = trace.attention.masked_fill(dull, -torch.inf).flatten(2).max(-1)
        self._heads.add(sentence.line, sentence.text, weight, cell // tokens, cell % tokens)
        self._neurons.add(sentence.line, sentence.text, peaks, peak_tokens, peak_tokens)
        self._syntax.add(trace, sentence)

    def _skip(self, sentence: Sentence) -> None:
        self.too_long += 1
        self.too_long_lines = [*self.too_long_lines, sentence.line][:LISTED_LINES]


def survey_steps(checkpoint: Checkpoint, path: Path, column: str | None, settings: Settings) -> Steps[CorpusReport]:
    """The settings' text is not used. Of its interventions only knock-outs apply, since they need no position."""
    settings = Settings(
        "a", mask=settings.mask, layers=settings.layers, interventions=settings.interventions.knock_outs
    )
    config = checkpoint.config
    report = CorpusReport(checkpoint.name, make_plan(checkpoint, settings).layers, config.heads, config.d_ff)
    total = 0
    for total, _ in enumerate(
        read_sentences(path, column, checkpoint.limits), 1
    ):  # a first pass finds any fault before the long wait
        if total > checkpoint.limits.corpus_sentences:
            raise refuse("corpus_size", limit=checkpoint.limits.corpus_sentences)
        if total % WINDOW == 0:
            yield Progress(0, total, report)
    sentences = read_sentences(path, column, checkpoint.limits)
    while window := list(islice(sentences, WINDOW)):
        kept = list(plans_for(window, checkpoint, settings, report))
        for batch in batches_by_length([plan for _, plan in kept]):
            add_batch(report, [kept[index] for index in batch])
            yield Progress(report.sentences + report.too_long, total, report)
        report._heads.forget_unused()
        report._neurons.forget_unused()
    if not report.sentences:
        raise refuse(
            "corpus_too_long" if report.too_long else "corpus_empty", file=quote(path.name), limit=checkpoint.max_tokens
        )
    yield Progress(total, total, report)


def plans_for(
    sentences: list[Sentence], checkpoint: Checkpoint, settings: Settings, report: CorpusReport
) -> Iterator[tuple[Sentence, Plan]]:
    for sentence in sentences:
        try:
            yield sentence, make_plan(checkpoint, replace(settings, text=sentence.text))
        except InputError as error:
            if error.key not in TOO_LONG:
                raise refuse("malformed", line=sentence.line, cause=error) from None
            report._skip(sentence)


def add_batch(report: CorpusReport, batch: list[tuple[Sentence, Plan]]) -> None:
    plans = [plan for _, plan in batch]
    length = max(len(plan.text) for plan in plans)
    rows = [[token.special for token in plan.text.tokens] + [True] * (length - len(plan.text)) for plan in plans]
    left_out = torch.tensor(rows, device=plans[0].checkpoint.device)[..., None]
    peaks: list[tuple[Tensor, Tensor]] = []

    def note_peaks(name: str, value: Tensor) -> None:
        if name.endswith(".activations"):  # reduced here, so that they are never kept
            peaks.append(value.masked_fill(left_out, -torch.inf).max(1))

    traces = run_together(plans, (), note_peaks)
    strengths, tokens = (torch.stack(column, dim=1) for column in zip(*peaks, strict=True))  # [batch, layer, neuron]
    for (sentence, _), trace, strength, token in zip(batch, traces, strengths, tokens, strict=True):
        report._add(sentence, trace, strength, token)
