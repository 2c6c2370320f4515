"""Settings checked against a model, and the one place where the network is called on them."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from encoder.checkpoints.checkpoint import Checkpoint, Stage
from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import quote, refuse, whole_number
from encoder.limits import MB
from encoder.model.config import MAX_SEED
from encoder.model.dropout import dropping
from encoder.model.hooks import Listener, listen
from encoder.model.masks import custom_mask
from encoder.model.network import pool
from encoder.runs.interventions import KnockOut
from encoder.runs.options import Settings, layer_masks


@dataclass(frozen=True, eq=False)
class Plan:
    checkpoint: Checkpoint
    settings: Settings
    text: Encoded
    layers: int
    hooked: dict[str, Tensor] = field(default_factory=dict)  # what the caller's hooks left, for exact reruns

    @cached_property
    def stages(self) -> dict[str, Stage]:
        """The model's named values, without the layers that do not run."""
        return {
            name: stage
            for name, stage in self.checkpoint.stages.items()
            if not name.startswith("layers.") or int(name.split(".")[1]) < self.layers
        }

    @cached_property
    def masks(self) -> list[Tensor]:
        return layer_masks(self.settings, self.text, self.layers, self.checkpoint.config.heads)

    def bytes_needed(self, names: Iterable[str] = (), tokens: int | None = None) -> int:
        """For the attention, the hidden states and these further values."""
        config, tokens = self.checkpoint.config, len(self.text) if tokens is None else tokens
        numbers = self.layers * config.heads * tokens**2 + (self.layers + 2) * config.d_model * tokens
        numbers += sum(self.stages[name].width * tokens ** (1 + self.stages[name].pairwise) for name in names)
        return numbers * self.checkpoint.dtype.itemsize

    def check_memory(self, names: Sequence[str] = ()) -> None:
        limit, count = self.checkpoint.limits.trace_bytes, len(self.text)
        if (needed := self.bytes_needed(names)) > limit:
            fits = bisect_right(range(1, count), limit, key=lambda tokens: self.bytes_needed(names, tokens))
            raise refuse("trace_size", count=count, size=needed // MB, limit=limit // MB, fits=fits)

    def logits(self, output: Tensor, positions: int | list[int] | slice | None = None) -> Tensor:
        """The head applied to `output` [..., token, d], at these positions only."""
        head, task = self.checkpoint.network.head, self.checkpoint.task
        if head is None or task is None:
            raise refuse("no_head", model=self.checkpoint.name)
        if task.kind == "classifier":
            return head(self.pooled(output))
        return head(output if positions is None else output[..., positions, :])

    def pooled(self, output: Tensor) -> Tensor:
        padding = len(self.text.positions("padding")) if self.settings.mask_padding else 0
        return pool(output[..., : len(self.text) - padding, :], self.checkpoint.pooling or "mean")


def encode(checkpoint: Checkpoint, text: str, pair: str | None = None, pad_to: int | None = None) -> Encoded:
    """Tokens for a text that is within the limits."""
    for sentence in (text, "" if pair is None else pair):
        if not isinstance(sentence, str):
            raise refuse("not_text", value=quote(sentence))
    limit, characters = checkpoint.max_tokens, len(text) + len(pair or "")
    if characters > checkpoint.limits.characters:
        raise refuse("characters", count=characters, limit=checkpoint.limits.characters, tokens=limit)
    encoding, sentences = checkpoint.tokenizer.split(text, pair if pair and pair.strip() else None)
    if not text.strip() or not len(encoding):
        raise refuse("empty")
    if len(encoding) > limit:
        key = "tokens" if limit == checkpoint.config.max_tokens else "tokens_here"
        raise refuse(key, count=len(encoding), model=checkpoint.name, limit=limit)
    if max(encoding.ids) >= checkpoint.config.vocab_size:
        raise refuse("vocabulary", id=max(encoding.ids), size=checkpoint.config.vocab_size)
    encoded = checkpoint.tokenizer.describe(encoding, sentences)
    if pad_to is None:
        return encoded
    return checkpoint.tokenizer.pad(encoded, whole_number("pad_to", pad_to, len(encoded), limit))


def make_plan(checkpoint: Checkpoint, settings: Settings) -> Plan:
    """Refuses bad settings before anything large is allocated."""
    config, limits = checkpoint.config, checkpoint.limits
    text = encode(checkpoint, settings.text, settings.pair, settings.pad_to)
    layers = config.layers if settings.layers is None else whole_number("layers", settings.layers, 1, config.layers)
    settings.interventions.check_count(limits)
    for item in settings.interventions:
        item.check(config, len(text))
    if settings.dropout_seed is not None:
        whole_number("dropout_seed", settings.dropout_seed, 0, MAX_SEED)
        if not config.dropout:
            raise refuse("no_dropout", model=checkpoint.name)
    plan = Plan(checkpoint, settings, text, layers)
    plan.check_memory()
    if isinstance(settings.mask, str):
        return plan
    mask = custom_mask(settings.mask, (layers, config.layers), config.heads, len(text))
    return replace(plan, settings=replace(settings, mask=mask))


def forward(plans: Sequence[Plan], *listeners: Listener, resume: tuple[int, Tensor] | None = None) -> Tensor:
    """The output [batch, token, d] for plans with the same model, layer count and dropout.

    With `resume=(layer, x)` the layers below are skipped, and `x` may be a batch of variants of one plan.
    """
    first, length = plans[0], max(len(plan.text) for plan in plans)
    network, device = first.checkpoint.network, first.checkpoint.device

    def column(values: Iterable[list[int]], filler: int) -> Tensor:
        return torch.tensor([row + [filler] * (length - len(row)) for row in values], device=device)

    tokens = [plan.text.tokens for plan in plans]
    real = column(([token.role != "padding" for token in row] for row in tokens), False)
    filler = column(([False] * len(row) for row in tokens), True)
    has_filler = any(len(row) < length for row in tokens)
    knock_outs: dict[str, list[tuple[slice, KnockOut]]] = {}
    for index, plan in enumerate(plans):
        for item in plan.settings.interventions:
            if isinstance(item, KnockOut):
                rows = slice(index, index + 1) if len(plans) > 1 else slice(None)
                knock_outs.setdefault(item.hook_name, []).append((rows, item))

    def intervene(name: str, value: Tensor) -> Tensor:
        if name in first.hooked:
            return first.hooked[name].expand_as(value)
        if has_filler and name.endswith(".masked"):
            # Lower than any blocked score, so that even a wholly blocked row leaves the filler out.
            return value.masked_fill(filler[:, None, None, :], -torch.inf)
        if name in knock_outs:
            value = value.clone()
            for rows, item in knock_outs[name]:
                item.apply(value[rows], real[rows])
        return value

    masks = batch_masks(plans, length, device)
    with listen(intervene, *listeners), dropping(first.settings.dropout_seed, device):
        if resume:
            return network.encoder(resume[1], masks, layers=first.layers, start=resume[0])
        ids = column(([token.id for token in row] for row in tokens), first.checkpoint.tokenizer.pad_id)
        last_segment = max(getattr(first.checkpoint.config, "segments", 0) - 1, 0)
        segments = column(([min(token.segment, last_segment) for token in row] for row in tokens), 0)
        return network(ids, segments, masks, first.layers)


def batch_masks(plans: Sequence[Plan], length: int, device: torch.device) -> list[Tensor | None]:
    """For each layer [batch, head or 1, query, key], or None where nothing is blocked."""
    batched: list[Tensor | None] = []
    for layer in range(plans[0].layers):
        masks = [plan.masks[layer] for plan in plans]
        if layer and all(mask is plan.masks[layer - 1] for mask, plan in zip(masks, plans, strict=True)):
            batched.append(batched[-1])
        elif all(mask.all() for mask in masks):
            batched.append(None)
        else:
            padded = [pad(mask, (0, length - mask.size(-1)) * 2, value=True) for mask in masks]
            batched.append(torch.stack(torch.broadcast_tensors(*padded)).to(device))
    return batched
