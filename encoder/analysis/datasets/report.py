"""What the heads and neurons did over a file, kept as sums and a few examples."""

import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from encoder.analysis.datasets.clusters import cluster, divergence_sums
from encoder.analysis.datasets.examples import Example, Strongest
from encoder.analysis.datasets.syntax import Relation, SyntaxCounts
from encoder.analysis.one_trace.heads import STATISTICS, head_statistics
from encoder.data.readers import Sentence
from encoder.data.spreadsheet import spreadsheet
from encoder.errors import one_of, whole_number
from encoder.runs.trace import Trace
from encoder.storage import FileDestination, FilePath

SAMPLED_QUERIES = 2  # of each sentence, for the distances between heads: all pairs of heads is the costly part
LISTED_LINES = 20


class CorpusReport:
    def __init__(self, model_name: str, layers: int, heads: int, neurons: int) -> None:
        self.model_name = model_name
        self.layers = layers
        self.heads = heads
        self.sentences = 0
        self.tokens = 0
        self.empty = 0  # rows that have other cells, but no text
        self.too_long = 0
        self.too_long_lines: list[int] = []  # the first few
        self._sums = torch.zeros(len(STATISTICS), layers, heads, dtype=torch.float64)
        self._divergence = torch.zeros(layers * heads, layers * heads, dtype=torch.float64)
        self._sampled = 0  # queries in that sum
        self._heads = Strongest(layers, heads, positions=2)
        self._neurons = Strongest(layers, neurons, positions=1)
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
        content = {
            "model": self.model_name,
            "sentences": self.sentences,
            "tokens": self.tokens,
            "empty": self.empty,
            "too_long": self.too_long,
            "too_long_lines": self.too_long_lines,
            "heads": self.table(),
        }
        if relations := self.relations:
            content["relations"] = {name: asdict(relation) for name, relation in relations.items()}
        return content

    def to_csv(self) -> bytes:
        rows = self.table()
        return spreadsheet([rows[0].keys(), *(row.values() for row in rows)])

    def save_csv(self, path: FilePath) -> None:
        destination(path).save(self.to_csv())

    def add(self, sentence: Sentence, trace: Trace, peaks: Tensor, peak_tokens: Tensor) -> None:
        """`peaks` is each neuron's largest activation, [layer, neuron], and `peak_tokens` is where it was."""
        tokens = len(trace.text)
        self.sentences += 1
        self.tokens += tokens
        self._sums += torch.stack(list(head_statistics(trace).values())).cpu() * tokens

        first = zlib.crc32(sentence.text.encode())  # the sample depends on the sentence, not on where it stands
        queries = [(first + n * tokens // SAMPLED_QUERIES) % tokens for n in range(SAMPLED_QUERIES)]
        self._divergence += divergence_sums(trace.attention[:, :, queries].flatten(0, 1)).cpu()
        self._sampled += SAMPLED_QUERIES

        special = torch.tensor([token.special for token in trace.text.tokens], device=peaks.device)
        excluded = special | special[:, None] | torch.eye(tokens, dtype=torch.bool, device=peaks.device)
        weight, cell = trace.attention.masked_fill(excluded, -torch.inf).flatten(2).max(-1)
        self._heads.add(sentence.line, sentence.text, weight, cell // tokens, cell % tokens)
        self._neurons.add(sentence.line, sentence.text, peaks, peak_tokens)
        self._syntax.add(trace, sentence)

    def forget_unused_texts(self) -> None:
        self._heads.forget_unused()
        self._neurons.forget_unused()

    def skip(self, sentence: Sentence) -> None:
        self.too_long += 1
        self.too_long_lines = [*self.too_long_lines, sentence.line][:LISTED_LINES]


def destination(path: FilePath) -> FileDestination:
    return FileDestination(path, "table", is_table_of_heads)


def is_table_of_heads(path: Path) -> bool:
    """By its whole header, so that a table to which the user has added a column is theirs."""
    header = spreadsheet([["layer", "head", *STATISTICS, "cluster"]])
    with path.open("rb") as file:
        return file.read(len(header)) == header
