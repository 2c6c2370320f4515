"""Events that choose a picture, or open a prompt as a sentence."""

from typing import Literal

from encoder import Hide
from encoder.service.models import TEXT_TOWER
from encoder.service.state import Name
from encoder.ui.events.controls import PickModel
from encoder.ui.events.detours import detour
from encoder.ui.events.event import Changes, Context, Event


class ChoosePicture(Event):
    """It is read first, so a damaged file is refused by name, and the last picture stays."""

    do: Literal["picture"] = "picture"
    value: Name
    is_second: bool = False

    def changes(self, context: Context) -> Changes:
        request = context.state.request
        context.screen.model.plan(request.change({"picture": self.value, "member": ""}).input)
        if self.is_second:
            return {"request.second_picture": self.value}
        if self.value == request.picture:
            return {}
        unpainted = [item for item in request.interventions if not isinstance(item, Hide)]
        chosen = request.change({"picture": self.value, "member": "", "entry": 0, "interventions": unpainted})
        hidden = "; ".join(
            item.describe([], context.state.language) for item in request.interventions if item not in unpainted
        )
        dropped = hidden and context.state.say("dropped.hidden", items=hidden)
        return {"request": chosen, "lacks_upload": False, "dropped": dropped}


class OpenPrompt(Event):
    """In the text tower, which is a text model like any other."""

    do: Literal["open_prompt"] = "open_prompt"
    prompt: str

    def changes(self, context: Context) -> Changes:
        tower = PickModel(value=context.state.request.model + TEXT_TOWER).changes(context)
        typed = {"request.text": self.prompt, "request.pair": "", "view.side": 0}
        return detour(context.state, "prompt", tower | typed)
