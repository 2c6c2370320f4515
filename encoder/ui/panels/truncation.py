"""Offers to cut a text that is too long, and shows what was cut."""

from encoder import InputError, Trace
from encoder.ui.events.controls import Set
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, notice
from encoder.ui.screen import Screen

TOO_LONG = ("tokens", "tokens_here", "embedding_length")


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
