"""What a run leaves: tokens, attention, hidden states, and any named value on demand."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from html import escape

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import quote, refuse, whole_number
from encoder.limits import MB
from encoder.model.hooks import expand
from encoder.model.masks import offsets
from encoder.runs.basis import Basis
from encoder.runs.batch import Batch
from encoder.runs.edits import replacement
from encoder.runs.forward import Start, computing, forward
from encoder.runs.layer_masks import layer_masks
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan
from encoder.tasks.output import BatchOutput
from encoder.tasks.readouts import Prediction

SHOWN_PREDICTIONS = 10
USUAL_TOP = 5  # labels in a prediction
AFTER_THE_ENCODER = ("head", "after_pooling")


@dataclass(eq=False, repr=False)
class Trace:
    """It keeps its plan, and so its edits: whatever is read from it later comes from the same computation."""

    model_name: str
    settings: Settings
    text: Encoded
    attention: Tensor  # [layer, head, query, key]
    hidden: Tensor  # [layer + 1, token, d]; row 0 enters the first layer
    output: Tensor  # [token, d], after the final norm if there is one
    windows: tuple[int | None, ...] = ()  # the model's own local windows, by layer
    plan_if_any: Plan | None = None  # a trace read from a file has no model behind it
    kept: dict[str, Tensor] = field(default_factory=dict)  # further values, captured or read since
    replaced: dict[str, Tensor] = field(default_factory=dict)  # what the user's hooks and listeners put in
    kept_predictions: dict[int, list[Prediction]] = field(default_factory=dict)  # by how many labels each has
    stored_axes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of a file's values
    stored_scale: float | None = None  # what a file's q · k was divided by, if not by √d_head

    @property
    def tokens(self) -> list[str]:
        return [token.label for token in self.text.tokens]

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.text.tokens]

    @property
    def truncated(self) -> int:
        """How many tokens `truncate=True` cut off."""
        return self.text.truncated

    @property
    def layers(self) -> int:
        return self.attention.size(0)

    @property
    def heads(self) -> int:
        return self.attention.size(1)

    @property
    def score_scale(self) -> float | None:
        """What q · k is divided by, where that is not √d_head."""
        return getattr(self.plan.checkpoint.config, "score_scale", None) if self.plan_if_any else self.stored_scale

    @property
    def plan(self) -> Plan:
        if self.plan_if_any is None:
            raise refuse("no_model")
        return self.plan_if_any

    @property
    def basis(self) -> Basis:
        if self.plan_if_any:
            return self.plan.basis
        facts = {"layers": self.layers, "hooks": tuple(self.replaced), "cut_tokens": self.truncated}
        return Basis.of(self.model_name, self.attention.dtype, self.settings, prompt=self.text.prefix, **facts)

    @property
    def nbytes(self) -> int:
        tensors = (self.attention, self.hidden, self.output, *(self.kept | self.replaced).values())
        return sum(tensor.nbytes for tensor in tensors)

    # Named values.

    @property
    def names(self) -> list[str]:
        """Every name that `trace[name]` knows."""
        if self.plan_if_any:
            return list(self.plan.named_values)
        return [name for name in self._at_hand() if name != "logits"]

    def axes(self, name: str) -> tuple[str, ...]:
        """What each dimension of a named value counts, such as `("head", "query", "key")`."""
        self._check_name(name)
        return self.plan.named_values[name].axes if self.plan_if_any else self.stored_axes[name]

    def __getitem__(self, name: str) -> Tensor:
        self._check_name(name)
        return self.read(name)[name]

    def read(self, patterns: str | Iterable[str]) -> dict[str, Tensor]:
        """Named values, where `*` stands for anything. Those not captured yet cost one more run between them."""
        names = expand(patterns, self.names)
        found = self._at_hand()
        if missing := [name for name in names if name not in found]:
            self.plan.check_memory(missing)
            again = forward(Batch([self._replay()]), keep=set(missing))
            fresh = {name: value[0] for name, value in again.kept.items()}
            self._keep(fresh)
            found |= fresh
        return {name: found[name] for name in names}

    def _check_name(self, name: str) -> None:
        if name not in self.names:
            raise refuse("hook", name=quote(name), nearest=expand(str(name), self.names)[0])

    def _at_hand(self) -> dict[str, Tensor]:
        return self.replaced | self.kept | standard_values(self.attention, self.hidden, self.output)

    def _replay(self) -> Plan:
        """This very computation again. What the user's functions gave is put back, without calling them."""
        if not (self.plan.hooks or self.plan.listeners):
            return self.plan
        recorded = tuple(replacement(name, value) for name, value in self.replaced.items())
        return replace(self.plan, hooks=recorded, listeners=())

    def _keep(self, values: dict[str, Tensor]) -> None:
        if self.nbytes + sum(value.nbytes for value in values.values()) <= self.plan.checkpoint.limits.trace_bytes:
            self.kept = self.kept | values  # a new dictionary, since another thread may be reading the old one

    # What an analysis starts from.

    @property
    def batch_output(self) -> BatchOutput:
        """The output as a batch of one row, which is what a metric takes."""
        self.plan.check_weights(AFTER_THE_ENCODER)
        return Batch([self.plan]).output(self.output[None])

    def plain_output(self, text: str | None = None, prompt: str | None = None) -> BatchOutput:
        """Of this run without its interventions and hooks, or of another text with its `truncate` and `prompt`."""
        return plain_output(self.plan, self.batch_output, text, prompt)

    def start_at(self, layer: int, rows: int) -> Start:
        """For a pass that skips the layers below this one."""
        if self.settings.dropout_seed is not None:
            raise refuse("needs_no_dropout")
        stream = self.hidden[layer]
        if f"layers.{layer}.input" in self.replaced:  # that hook will act again, so it gets what it got before
            stream = self[f"layers.{layer - 1}.output" if layer else "embeddings.output"]
        return Start(layer, stream.repeat(rows, 1, 1))

    def reading_position(self, position: int | None = None) -> int:
        """The position asked for, or else the first mask, a tagger's first word, or the first token."""
        return self.plan.readout.position(self.text, position)

    # The model's answer.

    @property
    def logits(self) -> Tensor | None:
        """[token, vocab] fill-mask; [token, label] tagger; [label] classifier; [token, 2] for a question; or None."""
        if "logits" in self.kept or self.plan_if_any is None or self.plan.readout.task is None:
            return self.kept.get("logits")
        output = self.batch_output
        row = output.readout.head.output.out_features * self.output.element_size()
        limit = self.plan.checkpoint.limits.trace_bytes
        if (size := row * len(self.text)) > limit:
            raise refuse("trace_size", count=len(self.text), size=size // MB, limit=limit // MB, fits=limit // row)
        with computing():
            logits = output.readout.all_logits(output.states, output.counted)[0]
        self._keep({"logits": logits})
        return logits

    def predictions(self, top: int = USUAL_TOP) -> list[Prediction]:
        """One for each mask, or each tagged token, or the whole input. Only those positions are computed."""
        if whole_number("top", top, 1, 1000) not in self.kept_predictions:
            self.kept_predictions[top] = self._predict(top)
        return self.kept_predictions[top]

    @computing()
    def _predict(self, top: int) -> list[Prediction]:
        if self.plan_if_any is None and (stored := [count for count in self.kept_predictions if count > top]):
            return [prediction.first(top) for prediction in self.kept_predictions[stored[0]]]
        readout = self.plan.readout
        if not (positions := readout.predicted_positions(self.text)):
            return []
        output = self.batch_output
        logits = readout.logits(output.states, output.counted, output.texts, [position or 0 for position in positions])
        return readout.predictions(logits, positions, top, self.text)

    # The mask.

    def allowed(self, layer: int) -> Tensor:
        """Booleans [head, query, key]: who may see whom in this layer, with the model's own window."""
        return self.layer_mask(layer).expand(self.heads, -1, -1)

    def layer_mask(self, layer: int) -> Tensor:
        """As `allowed`, but [1, query, key] where the heads share one mask."""
        layer = whole_number("layer", layer, 0, self.layers - 1)
        masks = self.plan.masks if self.plan_if_any else layer_masks(self.settings, self.text, self.layers, self.heads)
        reach = self.windows[layer] if self.windows else None
        return masks[layer] if reach is None else masks[layer] & (offsets(len(self.text)).abs() <= reach)

    def blocked_rows(self) -> list[int]:
        """The tokens that may see nothing in some head, and so attend there to everything equally."""
        blocked = torch.stack([(~self.layer_mask(layer).any(-1)).any(0) for layer in range(self.layers)])
        return blocked.any(0).nonzero().flatten().tolist()

    # As text.

    def to_json(self) -> dict[str, object]:
        predictions = [
            {
                "position": each.position,
                "labels": list(each.labels),
                "probabilities": list(each.probabilities),
                "scores": list(each.scores),
            }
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
        if self.plan_if_any and not (
            USUAL_TOP in self.kept_predictions or self.plan.has_its_weights(AFTER_THE_ENCODER)
        ):
            return "\n".join([*lines, f"  {refuse('weights_changed')}"])
        lines += [f"  {prediction.describe(self.tokens)}" for prediction in self.predictions()[:SHOWN_PREDICTIONS]]
        if len(self.predictions()) > SHOWN_PREDICTIONS:
            lines.append("  …")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"


def plain_output(plan: Plan, own_output: BatchOutput, text: str | None, prompt: str | None) -> BatchOutput:
    if text is not None:
        settings = Settings(
            text, truncate=plan.settings.truncate, prompt=plan.settings.prompt if prompt is None else prompt
        )
        return forward(Batch([make_plan(plan.checkpoint, settings)])).output
    return own_output if plan.is_plain else forward(Batch([plan.plain()])).output


def standard_values(attention: Tensor, hidden: Tensor, output: Tensor) -> dict[str, Tensor]:
    """The names of the values that every trace holds, as views."""
    values = {f"layers.{layer}.attention.weights": weights for layer, weights in enumerate(attention)}
    values |= {f"layers.{layer}.input": hidden[layer] for layer in range(len(attention))}
    return values | {f"layers.{len(attention) - 1}.output": hidden[-1], "output": output}
