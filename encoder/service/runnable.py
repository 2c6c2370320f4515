"""A request fitted to its model. This is the one place where the page's text is tokenised and checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from encoder import Hide, InputError, Interventions, Model, Plan
from encoder.service import pictures
from encoder.service.models import weights_stamp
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
        request = self.request.change({"interventions": [], "second_picture": ""})
        unchanged = {"interventions": (), "pair": request.pair or None}
        checked = self.checked if isinstance(self.checked, InputError) else self.checked.change(**unchanged)
        return replace(self, request=request, checked=checked)


def own_input(model: Model, request: Request) -> dict[str, Any]:
    """A page keeps both a text and a picture, and a model gets one. To a picture model, a text could name a file."""
    if not model.readout.reads_pictures:
        unpainted = [
            item for item in request.interventions if not isinstance(item, Hide)
        ]  # which waits for its picture
        return {
            "picture": "",
            "member": "",
            "entry": 0,
            "second_picture": "",
            "prompts": (),
            "interventions": unpainted,
        }
    is_patched = any(isinstance(item, Hide) and item.fill == "pair" for item in request.interventions)
    return {"text": "", "pair": "", "prompt": None, "truncate": False, "pad_to": None} | {
        "picture": request.picture or pictures.FIRST,
        "second_picture": (request.second_picture or pictures.SECOND) if is_patched else "",
        "prompts": request.prompts if model.takes_prompts else (),
    }


def fit(model: Model, request: Request) -> Runnable:
    """The controls outlive a change of text or model, so a setting that no longer applies is no error."""
    layers = request.layers if request.layers and request.layers < model.config.layers else None
    dimensions = request.dimensions if request.dimensions and request.dimensions < (model.dimensions or 0) else None
    fitted = {"layers": layers, "dimensions": dimensions, "weights_stamp": weights_stamp(model)}
    request = request.change(fitted | own_input(model, request))
    try:
        tokenised = {name: request.options()[name] for name in ("pair", "truncate", "prompt")}
        bare = model.plan(request.input, layers=layers, **tokenised)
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
