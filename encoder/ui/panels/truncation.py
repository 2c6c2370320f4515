"""Cuts a text's tokens or an embedding's dimensions, and shows what was cut."""

from encoder import InputError, Trace
from encoder.runs.options import FEWEST_KEPT
from encoder.ui.events.controls import Set, SetNumber, set_view
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, notice
from encoder.ui.screen import Screen

TOO_LONG = ("tokens", "tokens_here", "embedding_length")


def is_open(screen: Screen) -> bool:
    request = screen.state.request
    return bool(screen.view.cutting_open or request.most_tokens or request.dimensions)


def toggle(screen: Screen) -> Node | None:
    """Opens the two boxes, or closes and empties them. A picture has no tokens to cut, but may have an embedding."""
    if screen.is_of_picture and not screen.model.dimensions:
        return None
    event = set_view(cutting_open=True)
    if is_open(screen):
        uncut = {"request.truncate": False} if screen.state.request.most_tokens else {}
        event = Set(values=uncut | {"view.cutting_open": False, "request.dimensions": None})
    return button(screen.say("cutting"), event, "#cutting", aria_pressed=is_open(screen))


def boxes(screen: Screen) -> Node | None:
    """The most tokens to keep, and the dimensions of the embedding. Each is offered only where the model can use it."""
    if not is_open(screen):
        return None
    request, model = screen.state.request, screen.model
    longest, widest = min(model.config.max_tokens, screen.host.limits.tokens), model.dimensions or 0
    usual = model.cut_tokens if request.truncate else screen.say("cutting.all")
    tokens = SetNumber(field="request.truncate", label=screen.say("cutting.tokens"), low=FEWEST_KEPT, high=longest)
    width = SetNumber(field="request.dimensions", label=screen.say("cutting.dimensions"), low=1, high=widest)
    return el(
        ".row#cutting-boxes",
        not screen.is_of_picture and parts.number(screen, tokens, request.most_tokens, "#most-tokens", "", usual),
        widest > 0 and parts.number(screen, width, request.dimensions, "#dimensions", "", widest),
    )


def cut_button(screen: Screen, marks: str = "#cut") -> Node:
    words = screen.say("cut.offer", count=screen.model.cut_tokens)
    return button(words, Set(values={"request.truncate": True}), f".primary{marks}")


def undo_button(screen: Screen, marks: str = "#uncut") -> Node:
    return button(screen.say("cut.undo"), Set(values={"request.truncate": False}), marks)


def offer(screen: Screen, error: InputError) -> Node | None:
    """Beside a refusal, if cutting would answer it, or cutting no longer would."""
    if error.key == "truncate_room":
        return undo_button(screen)
    return cut_button(screen) if error.key in TOO_LONG and not screen.request.truncate else None


def note(screen: Screen, trace: Trace) -> Node | None:
    if trace.truncated:
        words = screen.say("cut.done", count=trace.truncated)
        lost = el("q#cut-text", " … ".join(filter(None, trace.text.cut_text)), dir="auto", tabindex=0)
        return notice(words, "info", undo_button(screen), lost)
    if trace.text.unpadded_length > screen.model.cut_tokens:
        return notice(screen.say("cut.usual", count=screen.model.cut_tokens), "info", cut_button(screen))
    return None
