"""Events that assets/web/controls.js handles, and that never come back to the server."""

from typing import Literal

from encoder.ui.events.event import Event


class LogOut(Event):
    do: Literal["log_out"] = "log_out"


class SwitchTheme(Event):
    do: Literal["theme"] = "theme"


class Undo(Event):
    do: Literal["undo"] = "undo"
    redo: bool = False


class SaveImage(Event):
    do: Literal["image"] = "image"
    format: Literal["svg", "png", "slide"]


class Download(Event):
    do: Literal["download"] = "download"
    kind: str


class Copy(Event):
    do: Literal["copy"] = "copy"
    panel: Literal["link", "python"]
