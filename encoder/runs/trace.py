"""What a run leaves: tokens, attention, hidden states, and any named value on demand."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape

import torch
from torch import Tensor

from encoder.checkpoints.checkpoint import PAIRWISE, Checkpoint
from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import quote, refuse, whole_number
from encoder.limits import MB
from encoder.model.config import Task
from encoder.model.hooks import expand
from encoder.model.masks import offsets
from encoder.runs.options import Settings, layer_masks
from encoder.runs.plan import Plan, forward


@dataclass(frozen=True)
class Prediction:
    position: int | None  # None where it is about the whole input
    labels: tuple[str, ...]  # the likeliest first
    probabilities: tuple[float, ...]
    indices: tuple[int, ...]  # into the logits

    def describe(self, tokens: list[str]) -> str:
        guesses = ", ".join(
            f"{label} {chance:.3f}" for label, chance in zip(self.labels, self.probabilities, strict=True)
        )
        return f"→ {guesses}" if self.position is None else f"{tokens[self.position]} → {guesses}"


@dataclass(eq=False, repr=False)
class Trace:
    model_name: str
    settings: Settings
    text: Encoded
    attention: Tensor  # [layer, head, query, key]
    hidden: Tensor  # [layer + 1, token, d]; row 0 enters the first layer
    output: Tensor  # [token, d], after the final norm if there is one
    windows: tuple[int | None, ...] = ()  # the model's own local windows, by layer
    _values: dict[str, Tensor] = field(default_factory=dict)
    _plan: Plan | None = None  # a trace read from a file has no model behind it
    _predictions: dict[int, list[Prediction]] = field(default_factory=dict)

    @property
    def tokens(self) -> list[str]:
        return [token.label for token in self.text.tokens]

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.text.tokens]

    @property
    def layers(self) -> int:
        return self.attention.size(0)

    @property
    def heads(self) -> int:
        return self.attention.size(1)

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            raise refuse("no_model")
        return self._plan

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in (self.attention, self.hidden, self.output, *self._values.values()))

    @property
    def names(self) -> list[str]:
        """Every name that `trace[name]` knows."""
        if self._plan:
            return list(self._plan.stages)
        return [*self._always_kept(), *(name for name in self._values if name != "logits")]

    def __getitem__(self, name: str) -> Tensor:
        values = self.read(name)
        if name not in values:
            raise refuse("hook", name=quote(name), nearest=next(iter(values)))
        return values[name]

    def read(self, patterns: str | Iterable[str]) -> dict[str, Tensor]:
        """Named values, where `*` stands for anything. Those not captured yet cost one more run between them."""
        names = expand(patterns, self.names)
        found = self._always_kept() | self._values
        if missing := [name for name in names if name not in found]:
            self.plan.check_memory(missing)
            fresh: dict[str, Tensor] = {}
            with torch.no_grad():
                forward([self.plan], lambda name, value: fresh.update({name: value[0]}) if name in missing else None)
            self._keep(fresh)
            found |= fresh
        return {name: found[name] for name in names}

    def _keep(self, values: dict[str, Tensor]) -> None:
        if self.nbytes + sum(value.nbytes for value in values.values()) <= self.plan.checkpoint.limits.trace_bytes:
            self._values |= values

    def _always_kept(self) -> dict[str, Tensor]:
        return standard_values(self.attention, self.hidden, self.output)

    @property
    def logits(self) -> Tensor | None:
        """[token, vocab] fill-mask; [token, label] tagger; [label] classifier; None with no head."""
        if "logits" in self._values or self._plan is None or (head := self._plan.checkpoint.network.head) is None:
            return self._values.get("logits")
        row, limit = head.output.out_features * self.output.element_size(), self._plan.checkpoint.limits.trace_bytes
        if (size := row * len(self.text)) > limit:
            raise refuse("trace_size", count=len(self.text), size=size // MB, limit=limit // MB, fits=limit // row)
        with torch.no_grad():
            logits = self._plan.logits(self.output)
        self._keep({"logits": logits})
        return logits

    def predictions(self, top: int = 5) -> list[Prediction]:
        """One for each mask, or each tagged token, or the whole input. Only those positions are computed."""
        if whole_number("top", top, 1, 1000) not in self._predictions:
            plan, task = self.plan, self.plan.checkpoint.task
            if task is None:
                return []
            at = self.text.positions(*(["mask"] if task.kind == "fill-mask" else ["text", "unknown", "mask"]))
            positions = [None] if task.kind == "classifier" else at
            with torch.no_grad():
                rows = torch.atleast_2d(plan.logits(self.output, at)) if positions else self.output[:0]
            self._predictions[top] = rank(plan.checkpoint, rows, positions, top)
        return self._predictions[top]

    def allowed(self, layer: int) -> Tensor:
        """Booleans [head, query, key]: who may see whom in this layer, with the model's own window."""
        return self._allowed(layer).expand(self.heads, -1, -1)

    def _allowed(self, layer: int) -> Tensor:
        """[1, query, key] where the heads share one mask."""
        layer = whole_number("layer", layer, 0, self.layers - 1)
        masks = self._plan.masks if self._plan else layer_masks(self.settings, self.text, self.layers, self.heads)
        mask, reach = masks[layer], self.windows[layer] if self.windows else None
        return mask if reach is None else mask & (offsets(len(self.text)).abs() <= reach)

    def blocked_rows(self) -> list[int]:
        """The tokens that may see nothing in some head, and so attend there to everything equally."""
        blocked = torch.stack([(~self._allowed(layer).any(-1)).any(0) for layer in range(self.layers)])
        return blocked.any(0).nonzero().flatten().tolist()

    def to_json(self) -> dict[str, object]:
        predictions = [
            {"position": each.position, "labels": list(each.labels), "probabilities": list(each.probabilities)}
            for each in self.predictions()
        ]
        return {
            "tokens": self.tokens,
            "ids": self.ids,
            "attention": self.attention.tolist(),
            "predictions": predictions,
        }

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {list(getattr(self, name).shape)}" for name in ("attention", "hidden", "output"))
        lines = [f"Trace of {self.model_name}: {shapes}", "  " + " ".join(self.tokens)]
        lines += [f"  {prediction.describe(self.tokens)}" for prediction in self.predictions()[:10]]
        return "\n".join(lines + ["  …"] * (len(self.predictions()) > 10))

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"


def standard_values(attention: Tensor, hidden: Tensor, output: Tensor) -> dict[str, Tensor]:
    """The names of the values that every trace holds, as views."""
    values = {f"layers.{layer}.attention.weights": weights for layer, weights in enumerate(attention)}
    values |= {f"layers.{layer}.input": hidden[layer] for layer in range(len(attention))}
    return values | {f"layers.{len(attention) - 1}.output": hidden[-1], "output": output}


def without_filler(name: str, value: Tensor, tokens: int) -> Tensor:
    value = value[..., :tokens, :]
    return value[..., :tokens] if name.rpartition(".")[2] in PAIRWISE else value


def probabilities(task: Task, logits: Tensor) -> Tensor:
    return logits.float().sigmoid() if task.independent else logits.float().softmax(-1)


def label_of(checkpoint: Checkpoint, index: int) -> str:
    labels = checkpoint.task.labels if checkpoint.task else ()
    return labels[index] if labels else checkpoint.tokenizer.name(index)


def rank(checkpoint: Checkpoint, logits: Tensor, positions: Iterable[int | None], top: int) -> list[Prediction]:
    """The likeliest labels for each row of logits."""
    assert checkpoint.task
    best = probabilities(checkpoint.task, logits).topk(min(top, logits.size(-1)))
    return [
        Prediction(position, tuple(label_of(checkpoint, index) for index in indices), tuple(chances), tuple(indices))
        for position, chances, indices in zip(positions, best.values.tolist(), best.indices.tolist(), strict=True)
    ]
