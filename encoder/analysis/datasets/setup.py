"""A model with the options under which every text of a dataset is run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.errors import InputError, refuse
from encoder.model.hooks import Listener, current_listeners
from encoder.runs.edits import Hooks
from encoder.runs.interventions import Interventions
from encoder.runs.options import Settings
from encoder.runs.plan import Plan, make_plan

TOO_LONG = ("tokens", "tokens_here", "characters", "trace_size")
WINDOW = 512  # examples sorted by length at a time


class TooLong(Exception):
    """An example that is left out, and counted."""


@dataclass(frozen=True)
class Setup:
    checkpoint: Checkpoint
    settings: Settings
    hooks: Hooks | None = None
    batch_tokens: int | None = None
    listeners: tuple[Listener, ...] = field(default_factory=current_listeners)

    def __post_init__(self) -> None:
        """Refuses now what would be refused for every row."""
        settings = self.settings
        about_one_text = {"pad_to": settings.pad_to is not None, "mask": not isinstance(settings.mask, str)}
        for name, is_set in about_one_text.items():
            if is_set:
                raise refuse("corpus_option", name=name)
        knock_outs = Interventions(settings.interventions.knock_outs)
        make_plan(self.checkpoint, replace(settings, text="a", interventions=knock_outs), self.hooks)

    @property
    def layers(self) -> int:
        return self.settings.layers or self.checkpoint.config.layers

    def plan(self, row: int, text: str, pair: str | None = None) -> Plan:
        try:
            plan = make_plan(self.checkpoint, replace(self.settings, text=text, pair=pair), self.hooks)
        except InputError as error:
            if error.key in TOO_LONG:
                raise TooLong from None
            raise refuse("in_row", row=row, cause=error) from None
        if self.checkpoint.sentences.is_cut and len(plan.text) > self.checkpoint.cut_tokens:
            raise TooLong  # its own library would read only the start of it
        return replace(plan, listeners=self.listeners)

    def without_heads(self, heads: Iterable[tuple[int, int]]) -> "Setup":
        return replace(self, settings=Settings.of(**vars(self.settings), knock_out=list(heads)))

    @property
    def is_plain(self) -> bool:
        settings = self.settings
        is_changed = settings.interventions or self.hooks or self.listeners or settings.dropout_seed is not None
        return not is_changed and settings.mask == "full" and self.layers == self.checkpoint.config.layers

    def plain(self, checkpoint: Checkpoint | None = None) -> "Setup":
        """This model, or another, with nothing changed."""
        prompt = self.settings.prompt if checkpoint in (None, self.checkpoint) else None
        settings = Settings("", truncate=self.settings.truncate, prompt=prompt)
        return Setup(checkpoint or self.checkpoint, settings, None, self.batch_tokens, ())

    def describe(self) -> dict[str, Any]:
        """What an export says about how its numbers were made."""
        return {
            "model": self.checkpoint.name,
            "mask": self.settings.mask,
            "layers": self.layers,
            "interventions": self.settings.interventions.to_json(),
            "hooks": list(self.hooks or ()),
            "truncate": self.settings.truncate,
            "prompt": self.checkpoint.sentences.prefix(self.settings.prompt),
            "dropout_seed": self.settings.dropout_seed,
            "complete": True,
        }
