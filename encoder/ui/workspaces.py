"""The text, the pictures and the prompts are the visitor's, whatever the model. Each model keeps its own settings."""

from collections.abc import Callable, Collection
from functools import reduce

from encoder import Model
from encoder.service import pictures
from encoder.service.state import TRAINED
from encoder.ui.examples import EXAMPLES, USUAL_PROMPTS, examples_for
from encoder.ui.marks import NO_ANSWERS, SELECTED, Changes, input_shown, sets
from encoder.ui.places import checksum
from encoder.ui.state import MOST_WORKSPACES, PageState, StandIn, Workspace

# Head 3 of one model has nothing to do with head 3 of another, and nor have their labels or their depths.
OF_A_MODEL = (
    *("request.layers", "request.dimensions", "request.prompt", "request.mask", "request.interventions"),
    *("token_is_default", "view.dimension"),
    *(f"view.{name}" for name in ("layer", "head", "auto_head", "neuron", "depth", "stage", "sentence", "method")),
    *("view.metric", "view.sentence_checksum", "view.follows_answer", *NO_ANSWERS),
)
BLANK = PageState.parse({"request": {"model": ""}})


def values_at(state: PageState, paths: Collection[str]) -> Changes:
    """The values of these paths, as JSON."""
    whole = state.model_dump(mode="json", include={path.partition(".")[0] for path in paths})
    return {path: reduce(dict.__getitem__, path.split("."), whole) for path in paths}


def checksum_of(value: object) -> int:
    return checksum(repr(value))


def input_checksum(state: PageState) -> int:
    request = state.request
    return checksum_of((input_shown(state), request.prompts, request.truncate))


def leaving(before: PageState, after: PageState, changes: Changes) -> Changes:
    """Puts the last model's settings away, and takes back what the page had put in for it. `after` has lifted marks."""
    workspaces = dict(before.workspaces)
    further: Changes = {}
    if before.last_model and before.last_model not in workspaces:  # or else it was left before, for one still loading
        blank = values_at(BLANK, OF_A_MODEL)
        own = before.change({"request.interventions": before.request.interventions.for_any_text})
        workspaces[before.last_model] = Workspace(
            settings={path: value for path, value in values_at(own, OF_A_MODEL).items() if value != blank[path]},
            selected={name: anchor for name, anchor in after.anchors.items() if name in SELECTED},
            left_on=input_checksum(before),
            example=None if "text" in before.stand_ins else checksum_of((before.request.text, before.request.pair)),
        )
        for stand_in in before.stand_ins.values():
            is_untouched = checksum_of(values_at(before, stand_in.replaced)) == stand_in.checksum
            if is_untouched and not any(sets(changes, path) for path in stand_in.replaced):
                further |= stand_in.replaced
        further["stand_ins"] = {}
    if kept := workspaces.get(after.request.model):  # what the event itself sets goes before what was kept
        given = [path for path in (*OF_A_MODEL, *(f"view.{name}" for name in SELECTED)) if sets(changes, path)]
        workspaces[after.request.model] = kept.change({"overruled": given})
    return further | {"workspaces": dict(list(workspaces.items())[-MOST_WORKSPACES:])}


def arriving(state: PageState, model: Model, dataset: Callable[[PageState, Model], Changes]) -> PageState:
    """The state once its model has loaded. `dataset` gives the changes that make the dataset suit it."""
    name = state.request.model
    kept = state.workspaces.get(name)
    is_new = state.picked and (name != state.last_model or kept is not None)
    if is_new and not (kept and kept.example == checksum_of((state.request.text, state.request.pair))):
        state = standing_in(state, "text", example_that_suits(state, model))
    if model.readout.reads_pictures and not state.request.picture:
        state = standing_in(state, "picture", {"request.picture": pictures.FIRST})
    if model.takes_prompts and not state.request.prompts:
        state = standing_in(state, "prompts", {"request.prompts": USUAL_PROMPTS})
    state = standing_in(state, "dataset", dataset(state, model))
    changes = as_it_was_left(state, kept, model) if kept else for_a_first_visit(state, model) if is_new else {}
    arrived = {"last_model": name, "picked": False, "previous_model_took_pictures": model.readout.reads_pictures}
    return state.change(changes | {field: value for field, value in arrived.items() if getattr(state, field) != value})


def standing_in(state: PageState, name: str, changes: Changes) -> PageState:
    """Puts in a default that suits the model. It is no choice of the visitor's, so it goes when the model does."""
    if not changes:
        return state
    after = state.change(changes)
    stand_in = StandIn(replaced=values_at(state, changes), checksum=checksum_of(values_at(after, changes)))
    return after.change({"stand_ins": state.stand_ins | {name: stand_in}})


def example_that_suits(state: PageState, model: Model) -> Changes:
    """An example gives way to one that suits the model, and a user's own text stays."""
    typed = (state.request.text, state.request.pair)
    if model.readout.reads_pictures or typed not in [(each.text, each.pair) for each in EXAMPLES]:
        return {}
    suited = examples_for(model, state.language)
    kept = [(each.text, each.pair) for each in suited if each.pair or not suited[0].pair]  # a reranker needs a pair
    return {} if typed in kept else {"request.text": suited[0].text, "request.pair": suited[0].pair}


def as_it_was_left(state: PageState, kept: Workspace, model: Model) -> Changes:
    settings = values_at(BLANK, OF_A_MODEL)
    settings |= {path: value for path, value in kept.settings.items() if path in settings}
    if kept.left_on != input_checksum(state):
        settings["view.sentence"] = None
        if settings["view.follows_answer"] or model.takes_prompts:
            settings |= NO_ANSWERS
    anchors = {name: anchor for name, anchor in state.anchors.items() if name not in SELECTED}
    anchors |= {name: anchor for name, anchor in kept.selected.items() if f"view.{name}" not in kept.overruled}
    return {path: value for path, value in settings.items() if path not in kept.overruled} | {
        "anchors": anchors,
        "marks_are_lifted": bool(anchors),
        "workspaces": {name: each for name, each in state.workspaces.items() if name != state.request.model},
        "dropped": "",
    }


def for_a_first_visit(state: PageState, model: Model) -> Changes:
    """The selected token and the paint come along, and what only the last model can mean stays with that one."""
    changes = NO_ANSWERS | {"request.layers": None, "request.prompt": None, "view.metric": "", "dropped": ""}
    changes["request.dimensions"] = None
    if (own := state.request.interventions.for_any_text) and state.last_model:
        changes["request.interventions"] = [item for item in state.request.interventions if item not in own]
        changes["dropped"] = state.say("dropped.knock_outs", count=len(own))
    if state.request.mask == "full":  # which was the last model's own mask, and need not be this one's
        changes["request.mask"] = None
    left_behind = {"key"}
    if model.readout.reads_pictures != state.previous_model_took_pictures:
        changes |= {"view.method": "", "view.depth": None}
        left_behind = set(SELECTED)
    if not state.request.model.startswith(TRAINED):
        changes["view.auto_head"] = True
    return changes | {"anchors": {name: each for name, each in state.anchors.items() if name not in left_behind}}
