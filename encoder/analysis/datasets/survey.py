"""Runs a file through a model in batches, and adds each sentence to a report."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from encoder.analysis.datasets.report import CorpusReport
from encoder.analysis.datasets.setup import TOO_LONG, WINDOW
from encoder.checkpoints.checkpoint import Checkpoint
from encoder.data.readers import Sentence, sentences_in
from encoder.data.table import Column, Table
from encoder.errors import InputError, quote, refuse
from encoder.progress import Progress, Steps
from encoder.runs.batch import Batch, batches_by_length
from encoder.runs.edits import Hooks, reader
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan
from encoder.runs.tracing import trace_batch, with_listeners


def survey_steps(
    checkpoint: Checkpoint, table: Table, column: Column | None, settings: Settings, hooks: Hooks | None = None
) -> Steps[CorpusReport]:
    """Each sentence takes the place of the settings' text."""
    example = make_plan(checkpoint, replace(settings, text="a"), hooks)
    report = CorpusReport(checkpoint.name, example.layers, checkpoint.config.heads, checkpoint.config.d_ff)
    limits = checkpoint.limits
    total = 0
    for sentence in sentences_in(table, column, limits):  # a first pass finds any fault before the long wait
        if not sentence.text:
            report.empty += 1
        elif (total := total + 1) % WINDOW == 0:
            yield Progress(0, total, report)
    sentences = (sentence for sentence in sentences_in(table, column, limits) if sentence.text)
    while window := list(islice(sentences, WINDOW)):
        runnable = list(plans_for(window, example, report))
        for indices, batch in batches_by_length(with_listeners([plan for _, plan in runnable])):
            add_batch(report, batch, [runnable[index][0] for index in indices])
            yield Progress(report.sentences + report.too_long, total, report)
        report.forget_unused_texts()
    if not report.sentences:
        key = "corpus_too_long" if report.too_long else "corpus_empty"
        raise refuse(key, file=quote(table.name), limit=checkpoint.max_tokens)
    yield Progress(total, total, report)


def check_fits_any_text(settings: Settings) -> None:
    about_one_text = {
        "pair": settings.pair is not None,
        "pad_to": settings.pad_to is not None,
        "truncate": settings.truncate,  # a sentence that is too long is counted as such
        "mask": not isinstance(settings.mask, str),
        "interventions": len(settings.interventions.knock_outs) < len(settings.interventions),
    }
    for name, is_set in about_one_text.items():
        if is_set:
            raise refuse("corpus_option", name=name)


def plans_for(sentences: list[Sentence], example: Plan, report: CorpusReport) -> Iterator[tuple[Sentence, Plan]]:
    for sentence in sentences:
        try:
            yield sentence, example.change(text=sentence.text)
        except InputError as error:
            if error.key not in TOO_LONG:
                raise refuse("malformed", line=sentence.line, cause=error) from None
            report.skip(sentence)


def add_batch(report: CorpusReport, batch: Batch, sentences: list[Sentence]) -> None:
    peaks: list[Tensor] = []  # for each layer, [row, neuron]
    peak_tokens: list[Tensor] = []

    def note_peaks(activations: Tensor) -> None:
        """Reduced here, so that the activations are never kept."""
        strongest = activations.masked_fill(batch.special[..., None], -torch.inf).max(1)
        peaks.append(strongest.values)
        peak_tokens.append(strongest.indices)

    readers = [reader(f"layers.{layer}.feed_forward.activations", note_peaks) for layer in range(batch.layers)]
    traces = trace_batch(batch, edits=readers)
    rows = zip(sentences, traces, torch.stack(peaks, dim=1), torch.stack(peak_tokens, dim=1), strict=True)
    for sentence, trace, strengths, tokens in rows:
        report.add(sentence, trace, strengths, tokens)
