"""The first charts of the Activations tab for a picture: which patches the model holds to be alike."""

from functools import partial

from torch import Tensor

from encoder import Trace, analysis, views
from encoder.ui.events.controls import Bind
from encoder.ui.panels import picture
from encoder.ui.rendering import parts, patches
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import el, slider
from encoder.ui.screen import Screen


def depth_of(screen: Screen) -> int:
    """The last until another is chosen, as the patches of one thing are most alike there."""
    return screen.layers if screen.view.depth is None else min(screen.view.depth, screen.layers)


def colours(screen: Screen, trace: Trace) -> tuple[Tensor, Tensor]:
    depth = depth_of(screen)
    return screen.computed(("patch colours", depth), lambda: analysis.patch_colours(trace, depth))


def second_trace(screen: Screen) -> Trace:
    return screen.trace(run=screen.second_run())


def draw(screen: Screen, trace: Trace) -> list[Node]:
    assert trace.picture
    depth, token, language = depth_of(screen), screen.token, screen.language
    pick = patches.picker(trace.picture, "token", token)
    cosines = partial(views.patch_cosines, trace, token, depth, language=language)
    coloured = partial(views.patch_colours, trace, depth, result=colours(screen, trace), language=language)

    def in_the_second() -> Node:
        other, key = second_trace(screen), (token, depth, screen.second_picture)
        both = " ".join(each.basis.describe(language) for each in (trace, other))
        return parts.chart(screen, "second-cosines", partial(cosines, other), key, ".patches", basis=both)

    by_depth = slider(screen.say("axis.depth"), Bind(field="view.depth"), depth, 0, trace.layers, "#depth")
    return [
        el(".wide.row", by_depth),
        parts.chart(screen, "patch-colours", coloured, depth, ".patches", pick=pick),
        parts.chart(screen, "patch-cosines", cosines, (token, depth), ".patches", pick=pick),
        el(".wide", picture.chooser(screen, is_second=True)),
        parts.attempt(screen, in_the_second),
    ]
