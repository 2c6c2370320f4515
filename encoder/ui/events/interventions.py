"""Events that change the computation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from encoder import Block, BlockToken, Hide, Intervention, Interventions, KnockOut
from encoder.service.state import Index
from encoder.ui.events.event import Changes, Context, Event

Cell = Annotated[list[Index], Field(min_length=2, max_length=2)]  # query, key


def exchange(context: Context, remove: Sequence[Intervention], add: Sequence[Intervention]) -> Changes:
    kept = [item for item in context.state.request.interventions if item not in remove]
    items = Interventions(sorted([*kept, *add], key=lambda item: bool(item.tokens_marked)))  # paint is put down last
    if add:
        items.check_count(context.host.limits)
    return {"request.interventions": items, "dropped": "", "view.auto_head": False}


class Toggle(Event):
    """Knocks a part out, or puts it back. Without a layer, or a head's index, it is the selected one.

    A dimension is set to zero after every layer.
    """

    do: Literal["knock_out"] = "knock_out"
    part: Literal["head", "neuron", "attention", "feed_forward", "dimension"]
    layer: Index | None = None
    index: Index | None = None
    beside_box: bool = False  # the number in that box counts, as it may be newer than the button's `index`

    def chosen_index(self, context: Context) -> int | None:
        view, config = context.state.view, context.screen.model.config
        typed, count = (view.neuron, config.d_ff) if self.part == "neuron" else (view.dimension, config.d_model)
        if self.beside_box and typed is not None:
            return min(typed, count - 1)
        return context.screen.head if self.part == "head" and self.index is None else self.index

    def changes(self, context: Context) -> Changes:
        if self.beside_box and context.state.error_at == f"view.{self.part}":
            return {}
        view, index = context.state.view, self.chosen_index(context)
        layer = context.screen.layer if self.layer is None else self.layer
        item = KnockOut(self.part, layer, index, "zero" if view.tool == "sweep" else view.fill)  # as a sweep measures
        item = KnockOut(self.part, None, index) if self.part == "dimension" else item
        knock_outs = context.state.request.interventions.knock_outs
        same = [other for other in knock_outs if replace(other, fill=item.fill) == item]
        chosen = {"view.neuron": index} if self.part == "neuron" else {}  # it is no longer among the strongest
        return exchange(context, remove=same, add=[] if same else [item]) | chosen


def covers(item: Block | BlockToken, layer: int, head: int) -> bool:
    return item.layer in (None, layer) and item.head in (None, head)


class Paint(Event):
    """A stroke that starts on paint erases; any other paints."""

    do: Literal["paint"] = "paint"
    cells: Annotated[list[Cell], Field(min_length=1)]
    first: bool  # whether these cells begin the stroke

    def changes(self, context: Context) -> Changes:
        if context.screen.brush in ("grey", "pair"):
            return self.on_the_picture(context)
        state = context.state
        items = state.request.interventions
        layer = None if state.view.scope == "all" else context.screen.layer
        head = context.screen.head if state.view.scope == "head" else None
        cells = [(query, key) for query, key in self.cells]
        # Erasing lifts any paint that shows here, also what was put on for all layers.
        here = context.screen.layer, context.screen.head
        shown = [item for item in items if isinstance(item, Block | BlockToken) and covers(item, *here)]
        if context.screen.brush == "token":
            keys = [key for _, key in cells]
            old = [item for item in shown if isinstance(item, BlockToken) and item.token in keys]
            erasing = any(item.token == keys[0] for item in old) if self.first else state.erasing
            tokens = [BlockToken(key, layer, head) for key in keys]
            changes = exchange(context, remove=old if erasing else [], add=[] if erasing else tokens)
        else:
            blocks = [item for item in shown if isinstance(item, Block)]
            erasing = any(cells[0] in item.cells for item in blocks) if self.first else state.erasing
            if erasing:
                left = [(item, set(item.cells) - set(cells)) for item in blocks]
                new = [Block(tuple(rest), item.layer, item.head) for item, rest in left if rest]
            else:
                blocks = [item for item in blocks if (item.layer, item.head) == (layer, head)]
                new = [Block(tuple({*cells, *(cell for item in blocks for cell in item.cells)}), layer, head)]
            changes = exchange(context, remove=blocks, add=new)
        return changes | {"erasing": erasing}

    def on_the_picture(self, context: Context) -> Changes:
        """The cells are then rows and columns of patches. New paint covers the other brush's."""
        picture, fill = context.screen.run.plan.text.picture, context.screen.brush
        assert picture
        rows, columns = picture.grid
        stroke = [
            picture.leading + min(row, rows - 1) * columns + min(column, columns - 1) for row, column in self.cells
        ]
        old = [item for item in context.state.request.interventions if isinstance(item, Hide)]
        fills = {token: item.fill for item in old for token in item.tokens}
        erasing = fills.get(stroke[0]) == fill if self.first else context.state.erasing
        fills |= dict.fromkeys(stroke, "" if erasing else fill)
        painted = {each: tuple(token for token in fills if fills[token] == each) for each in ("grey", "pair")}
        new = [Hide(tokens, each) for each, tokens in painted.items() if tokens]
        return exchange(context, remove=old, add=new) | {"erasing": erasing}


class Remove(Event):
    do: Literal["remove"] = "remove"
    item: dict[str, Any]

    def changes(self, context: Context) -> Changes:
        return exchange(context, remove=Interventions([self.item]), add=[])
