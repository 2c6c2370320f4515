"""A request fitted to its model. This is the one place where the page's text is tokenised and checked."""

from dataclasses import dataclass, replace
from functools import cached_property

from encoder import InputError, Interventions, Model, Plan
from encoder.service.state import Request


@dataclass(frozen=True, eq=False)
class Runnable:
    model: Model
    request: Request  # less what this model or this text cannot use
    dropped: Interventions
    checked: Plan | InputError  # a refusal is kept, since the rest of the page is drawn all the same

    @property
    def plan(self) -> Plan:
        if isinstance(self.checked, InputError):
            raise self.checked.without_traceback()
        return self.checked

    @cached_property
    def plain(self) -> "Runnable":
        """Without its interventions."""
        checked = self.checked if isinstance(self.checked, InputError) else self.checked.change(interventions=())
        return replace(self, request=self.request.change({"interventions": []}), checked=checked)


def fit(model: Model, request: Request) -> Runnable:
    """The controls outlive a change of text or model, so a setting that no longer applies is no error."""
    layers = request.layers if request.layers and request.layers < model.config.layers else None
    request = request.change({"layers": layers})
    try:
        tokenised = {name: request.options()[name] for name in ("pair", "truncate", "prompt")}
        bare = model.plan(request.text, layers=layers, **tokenised)
    except InputError as error:
        kept, dropped = request.interventions.fit(model.config)  # those on tokens wait for a text that runs
        return Runnable(model, request.change({"interventions": kept}), dropped, error.without_traceback())
    tokens = len(bare.tokens)
    pad_to = request.pad_to if request.pad_to and request.pad_to > tokens else None
    kept, dropped = request.interventions.fit(model.config, pad_to or tokens)
    request = request.change({"pad_to": pad_to, "interventions": kept})
    try:
        return Runnable(model, request, dropped, bare.change(**request.options()))
    except InputError as error:
        return Runnable(model, request, dropped, error.without_traceback())
