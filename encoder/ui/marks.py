"""A mark belongs to its input: a selected token, paint, blocked tokens, hidden patches, and an answer that was picked.

The state holds marks as positions, which is what a run and a link need. When the input changes they are lifted, as
places (`places.py`), and once the new input has been tokenised they are put down again. A mark whose place is gone
waits under a notice, as it does while its word is being retyped.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from encoder import Intervention, Interventions, Plan
from encoder.service.runnable import Runnable
from encoder.ui.places import Box, Layout, Place
from encoder.ui.screen import Screen
from encoder.ui.state import Anchor, PageState

Changes = dict[str, Any]
SELECTED = {"token": None, "key": None, "to": None, "without": ()}  # the view's marks, each with its blank value
PAINT = ("text", "picture")  # the anchors of interventions. Each kind of input keeps its own while the other is shown
NO_ANSWERS: Changes = {"view.target": "", "view.other": "", "view.target_index": None, "view.other_index": None}


def sets(changes: Iterable[str], path: str) -> bool:
    """Whether these changes give this path a value, by itself or as a part of `request` or `view`."""
    return path in changes or path.partition(".")[0] in changes


def tokenised_from(state: PageState) -> tuple[object, ...]:
    """All that decides which token has which position. Another picture lies on the same grid."""
    request, view = state.request, state.view
    how = request.model, request.prompt, request.truncate, request.pad_to, bool(view.passages.strip())
    return request.text, request.pair, view.side, *how


def painted(state: PageState) -> list[Any]:
    return [item for item in (*state.request.interventions, *state.request.other_paint) if item.tokens_marked]


def layouts(screen: Screen) -> list[Layout]:
    """The layout of the run on the screen and then that of any second sentence, or none if the input is refused."""
    runs: list[Runnable] = [screen.run, *([screen.other] if screen.other else [])]
    plans = [run.checked for run in runs if isinstance(run.checked, Plan)]
    if not isinstance(screen.run.checked, Plan):
        return []
    if picture := plans[0].text.picture:
        return [Layout(plans[0].text, seen=picture.seen_part)]
    if screen.other is None:
        return [Layout(plans[0].text)]
    boxes: Sequence[Box] = ("pair", "text") if screen.view.side else ("text", "pair")
    return [Layout(plan.text, (box,)) for plan, box in zip(plans, boxes, strict=False)]


def follow(before: PageState, after: PageState, changes: Changes, screen: Callable[[], Screen | None]) -> Changes:
    """What an event's changes mean for the marks. A mark that the event sets itself is about the new input.

    `screen` gives the page as it was, if its model is at hand. It is called only if there is a mark to lift.
    """
    paint = PAINT[before.previous_model_took_pictures]
    moves = tokenised_from(after) != tokenised_from(before)
    is_same_model = after.request.model == before.request.model
    is_fresh_start = "view" in changes or "detours" in changes  # the old marks are kept beneath a detour
    anchors = {} if is_fresh_start else (lifted(before, screen) if moves else {}) | after.anchors
    replaced = {name for name in SELECTED if sets(changes, f"view.{name}")}
    if is_same_model and sets(changes, "request.interventions") and (moves or painted(after) != painted(before)):
        replaced.add(paint)
    if is_same_model and (after.request.picture, after.request.entry) != (before.request.picture, before.request.entry):
        replaced |= {"picture", *SELECTED} if before.previous_model_took_pictures else {"picture"}
    further: Changes = {"anchors": {name: anchor for name, anchor in anchors.items() if name not in replaced}}
    if sets(changes, "view.token"):
        further["token_is_default"] = False
        if after.view.token is not None and not sets(changes, "view.auto_head"):
            further["view.auto_head"] = False
    if moves or is_fresh_start:
        blank: Changes = {f"view.{name}": value for name, value in SELECTED.items()}
        blank |= {"request.interventions": after.request.interventions.for_any_text, "request.other_paint": ()}
        further |= {path: value for path, value in blank.items() if not sets(changes, path)}
        further["marks_are_lifted"] = bool(further["anchors"])
    # Most keystrokes move no mark, and each change of the state is checked afresh.
    return {path: value for path, value in further.items() if attrgetter(path)(after) != value}


def lifted(state: PageState, screen: Callable[[], Screen | None]) -> dict[str, Anchor]:
    """Anchors for the marks that have none yet."""
    view, paint = state.view, PAINT[state.previous_model_took_pictures]
    selected = {name: getattr(view, name) for name in SELECTED if getattr(view, name) != SELECTED[name]}
    if view.auto_head and view.tab == "attention":  # the page will choose a token for the new input too
        selected.pop("token", None)
    names = [name for name in (*selected, *([paint] if painted(state) else [])) if name not in state.anchors]
    if not names:
        return {}
    model = state.request.model
    if not (shown := screen()) or not (runs := layouts(shown)):
        return {name: Anchor(model=model, places=[], missing=["…"]) for name in names}
    anchors = {}
    for name in set(names) & selected.keys():
        positions = selected[name] if name == "without" else [min(selected[name], len(runs[0].text) - 1)]
        anchors[name] = Anchor(model=model, places=[runs[0].place_of(at) for at in positions if at < len(runs[0].text)])
    if paint in names:
        places: list[Place] = []
        items = []
        for layout, run in zip(runs, filter(None, (shown.run, shown.other)), strict=False):
            marked = [item for item in run.request.interventions if item.tokens_marked]
            positions = sorted({at for item in marked for at in item.tokens_marked})
            numbers = {at: len(places) + count for count, at in enumerate(positions)}
            places += map(layout.place_of, positions)
            items += [item.moved(numbers) or item for item in marked]
        anchors[paint] = Anchor(model=model, places=places, paint=Interventions(items))
    return anchors


def put_down(screen: Screen) -> Changes:
    """The lifted marks, as positions in this screen's input. They stay lifted while that input is refused."""
    state = screen.state
    if not (runs := layouts(screen)):
        return {}
    changes: Changes = {"marks_are_lifted": False}
    anchors = dict(state.anchors)
    paint = PAINT[screen.is_of_picture]
    if painted(state):  # it came with the input, from a link or an undo
        anchors.pop(paint, None)
    for name in anchors.keys() & {paint, *SELECTED}:
        anchor = anchors[name]
        found = [[layout.find(place) for place in anchor.places] for layout in runs]  # [run][place]
        positions = [{number: at for number, (_, at) in enumerate(in_run) if at} for in_run in found]
        places = [max(in_runs, key=lambda each: bool(each[1]))[0] for in_runs in zip(*found, strict=True)]
        gone = [place for number, place in enumerate(places) if not any(number in each for each in positions)]
        missing = list(dict.fromkeys(place.label for place in gone)) if places else anchor.missing
        torn = any(spans_runs(item, positions) for item in anchor.paint)
        anchors[name] = anchor.change({"places": places, "missing": missing, "is_torn": torn})
        if name == paint:
            shown, *other = ([part for item in anchor.paint for part in item.spread(each)] for each in positions)
            changes["request.interventions"] = [*state.request.interventions, *shown]
            changes["request.other_paint"] = other[0] if other else ()
            if not (missing or torn) and anchor.model == state.request.model:  # the positions say it all
                del anchors[name]
        elif chosen := [at for each in positions[0].values() for at in each]:
            changes[f"view.{name}"] = sorted(set(chosen)) if name == "without" else chosen[0]
        elif name == "token" and state.token_is_default:  # nobody chose it, so nobody misses it
            del anchors[name]
    return changes | {"anchors": anchors}


def spans_runs(item: Intervention, positions: list[dict[int, list[int]]]) -> bool:
    """Whether it points at both of two sentences that are encoded alone, so that a cell between them has no place."""
    return sum(not in_run.keys().isdisjoint(item.tokens_marked) for in_run in positions) > 1


def is_torn(screen: Screen) -> bool:
    return screen.other is not None and "text" in screen.state.anchors and screen.state.anchors["text"].is_torn


def missing(screen: Screen) -> list[str]:
    """The words or patches whose marks could not be put down."""
    if screen.state.marks_are_lifted:
        return []
    names = (PAINT[screen.is_of_picture], *SELECTED)
    anchors = [anchor for name, anchor in screen.state.anchors.items() if name in names]
    return list(dict.fromkeys(label for anchor in anchors for label in anchor.missing))


def carried(position: int | None, source: Any, destination: Any) -> int | None:
    """A position in one tokenised text as a position in another, or None if its word is not there."""
    if position is None or source.sentences == destination.sentences:
        return position if position is None else min(position, len(destination) - 1)
    place = Layout(source).place_of(min(position, len(source) - 1))
    return next(iter(Layout(destination).find(place)[1]), None)


def follow_answers(before: PageState, after: PageState, changes: Changes) -> Changes:
    """An answer that was picked among the predictions is an index into the logits, and goes with their input."""
    is_same_model = after.request.model == before.request.model
    spelt = [name for name in ("target", "other") if f"view.{name}" in changes or not is_same_model]
    further: Changes = {f"view.{name}_index": None for name in spelt}
    if is_same_model:
        if after.request.prompts != before.request.prompts:
            further |= following_the_prompts(before, after.request.prompts)
        if input_shown(after) != input_shown(before):
            further["view.sentence"] = None
        is_picked = before.view.follows_answer and (before.view.target or before.view.other)
        if is_picked and (input_shown(after), tokenised_from(after)) != (input_shown(before), tokenised_from(before)):
            further |= NO_ANSWERS
            goes_on = before.view.metric == "logit_difference"  # to the two best answers to the new input
            if not (goes_on or "detours" in changes or sets(changes, "view.target")):
                further["dropped"] = before.say("dropped.target", target=before.view.target)
    return {path: value for path, value in further.items() if not sets(changes, path)}


def following_the_prompts(state: PageState, typed: tuple[str, ...]) -> Changes:
    """A prompt that is being explained stays so while its line is edited. No two are alike, so it needs no index."""
    old, new = ([line.strip() for line in lines] for lines in (state.request.prompts, typed))
    edited = dict(zip(old, new, strict=True)) if len(old) == len(new) else {}
    chosen = {"view.target": state.view.target, "view.other": state.view.other}
    followed = {path: edited.get(prompt, "") for path, prompt in chosen.items() if prompt and prompt not in new}
    return {"view.target_index": None, "view.other_index": None} | followed


def input_shown(state: PageState) -> tuple[object, ...]:
    request = state.request
    return request.text, request.pair, request.picture, request.member, state.view.side
