"""A cosine or a dot product, shared out among the pairs of tokens of two texts.

Hold the attention, each norm's deviation and each activation's slope as they were in the run. The model is then linear,
so an embedding is a sum of one part for each token, and a product of two embeddings is a sum over pairs of parts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from encoder.analysis.attribution.norms import NormPlace, encoder_layer, linear_norm, norms_of_the_stack
from encoder.analysis.attribution.refusals import check_no_dropout
from encoder.analysis.attribution.rules import RulesAfterTheEncoder, neuron_inputs, ratio
from encoder.analysis.results import Result, Rows, cells
from encoder.errors import refuse
from encoder.model.feed_forward import FeedForwardLayer
from encoder.progress import Progress, Steps
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority, reader, replacement
from encoder.runs.forward import Start, computing, forward
from encoder.runs.trace import Trace

FEWEST_ROWS = 3  # each pass has one more row, for the biases, which would otherwise be half of the work


@dataclass(frozen=True, eq=False)
class Matching(Result):
    scores: Tensor  # [token of the first, token of the second]; zero until both texts are done
    cosine: float  # or the dot product, for a model that is scored by that
    first_tokens: list[str]
    second_tokens: list[str]
    similarity: str = "cosine"

    @property
    def remainder(self) -> float:
        """What no pair accounts for. It is rounding, unless a hook is not linear."""
        return self.cosine - float(self.scores.sum())

    def table(self) -> Rows:
        return cells(self.scores, "first", "second", "part") if self.basis.complete else []

    def summary(self) -> dict[str, Any]:
        return {self.similarity: self.cosine, "first_tokens": self.first_tokens, "second_tokens": self.second_tokens}


def matching_steps(first: Trace, second: Trace, *, batch_tokens: int | None = None) -> Steps[Matching]:
    for trace in (first, second):
        check_no_dropout(trace.plan, "matching")
        trace.plan.check_attention_fits()
    if first.settings.dimensions != second.settings.dimensions:
        raise refuse("other_dimensions")
    similarity = first.plan.checkpoint.sentences.similarity
    if not first.plan.readout.has_product_similarity:
        raise refuse("matching_distance", model=first.model_name, similarity=similarity)
    with computing():
        cosine = float(first.batch_output.similarity(second.batch_output.embedding()))
    counts = len(first.text), len(second.text)
    cut = first.truncated + second.truncated
    basis = replace(first.basis, pair=second.basis.text, cut_tokens=cut, of_embeddings=True)
    basis = replace(basis, has_passages=True, passage_prompt=second.text.prefix)
    scores = torch.zeros(counts, device=first.output.device)
    result = Matching(scores, cosine, first.tokens, second.tokens, similarity, basis=basis)
    parts: list[list[Tensor]] = [[], []]
    done = 0
    for trace, its_parts in zip((first, second), parts, strict=True):
        for some in embedding_parts(trace, batch_tokens):
            its_parts.append(some)
            if (done := done + len(some)) == sum(counts):
                result = replace(result, scores=torch.cat(parts[0]) @ torch.cat(parts[1]).T)
            yield Progress(done, sum(counts), result)


def embedding_parts(trace: Trace, batch_tokens: int | None) -> Iterator[Tensor]:
    """[token, e], a few tokens at a time. Together they are the embedding, which for a cosine has length 1."""
    plan = trace.plan
    count = len(plan.text)
    places = norms_of_the_stack(plan)
    neurons = [name for layer in range(plan.layers) for name in neuron_inputs(plan, layer)]
    whole = trace.read([*(place.sources[0] for place in places), *neurons])
    stream = trace.start_at(0, 1).stream[0]
    to_embedding = linear_pooling(trace)
    size = max(FEWEST_ROWS, plan.batch_size(batch_tokens) - 1)
    yield torch.zeros(0, device=stream.device)  # reading the run's values took a pass
    for first in range(0, count, size):
        tokens = list(range(first, min(first + size, count)))
        with computing():
            nothing = stream.new_zeros(1 + len(tokens), *stream.shape)
            start = Start(0, credited(tokens, nothing, stream))
            edits = linear_edits(trace, places, whole, tokens)
            states = forward(Batch.repeating(plan, len(nothing)), edits, start=start).output.states
        yield torch.stack([to_embedding(token, part) for token, part in zip(tokens, states[1:], strict=True)])


def credited(tokens: list[int], rows: Tensor, added: Tensor) -> Tensor:
    """Gives each token's row, in place, what is added at that token's own position. Row 0 belongs to no token."""
    for row, token in enumerate(tokens, 1):
        rows[row, ..., token, :] += added[..., token, :]
    return rows


def linear_edits(trace: Trace, places: list[NormPlace], whole: dict[str, Tensor], tokens: list[int]) -> list[Edit]:
    """They make a pass linear. `whole` has the run's own values, from which the constants are taken."""
    plan = trace.plan
    noted: dict[str, Tensor] = {}

    def through_norm(place: NormPlace, _: Tensor) -> Tensor:
        (source,) = place.sources
        part = linear_norm(place.norm, noted.pop(source), whole[source])
        return part if (bias := getattr(place.norm, "bias", None)) is None else part + bias

    def through_neurons(layer: int, _: Tensor) -> Tensor:
        up, *gates = neuron_inputs(plan, layer)
        active = cast(FeedForwardLayer, encoder_layer(plan, layer).feed_forward).activation(whole[up])
        part = noted.pop(up) * ratio(active, whole[up])
        return (part * whole[gates[0]] + active * noted.pop(gates[0])) / 2 if gates else part

    def share_out_bias(rows: Tensor) -> Tensor:
        """Row 0 entered this step as zeros, so it now holds the step's bias, which every row has been given."""
        return credited(tokens, rows - rows[0], rows[0])

    edits = [reader(name, partial(noted.__setitem__, name)) for name in whole]
    edits += [Edit(place.name, partial(through_norm, place), Priority.RULE) for place in places]
    for layer, weights in enumerate(trace.attention):
        edits.append(replacement(f"layers.{layer}.attention.weights", weights))
        edits.append(Edit(f"layers.{layer}.feed_forward.activations", partial(through_neurons, layer), Priority.RULE))
    with_tokens = [name for name, value in plan.named_values.items() if "token" in value.axes]
    return [*edits, *(Edit(name, share_out_bias, Priority.PATCH) for name in with_tokens)]


def linear_pooling(trace: Trace) -> Callable[[int, Tensor], Tensor]:
    """From a token and its part of the output, [token, d], to its part of the embedding."""
    with computing(gradients=True):
        states = trace.output[None].clone().requires_grad_()
        output = replace(trace.batch_output, states=states)
        with RulesAfterTheEncoder():
            embedding = output.embedding().float()
            if trace.plan.checkpoint.sentences.similarity == "cosine":
                embedding = torch.nn.functional.normalize(embedding, dim=-1)
        # A gradient is linear in what is sent back, so its own gradient carries a part forwards.
        sent_back = torch.zeros_like(embedding, requires_grad=True)
        (gradient,) = torch.autograd.grad(embedding, states, sent_back, create_graph=True)

    def forwards(part: Tensor) -> Tensor:
        return torch.autograd.grad(gradient, sent_back, part[None], retain_graph=True)[0][0]

    counted = output.counted[0]
    bias = (
        embedding.detach()[0] - forwards(trace.output)
    ) / counted.sum()  # added after pooling, so all tokens share it
    return lambda token, part: forwards(part) + bias * counted[token]
