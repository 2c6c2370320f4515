"""One round trip: apply the browser's events to its state, find the model, compute, and draw."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from encoder import STUDIES, Limits, Model, views
from encoder.catalogue import say
from encoder.errors import InputError, refuse
from encoder.service import pictures, uploads
from encoder.service.concepts import fit_with_concepts
from encoder.service.faults import reporting_faults
from encoder.service.host import Host
from encoder.service.models import Loading
from encoder.service.state import Request, View
from encoder.ui import dataset_file, events, frame, marks, workspaces
from encoder.ui.course_progress import with_progress, with_stored_progress
from encoder.ui.events.course import OpenStep
from encoder.ui.events.datasets import ChooseFile
from encoder.ui.events.event import Context
from encoder.ui.examples import EXAMPLES, USUAL_PROMPTS, run_alone
from encoder.ui.panels import embedding, framed
from encoder.ui.panels.sharing import seen_address
from encoder.ui.rendering import scene
from encoder.ui.rendering.protocol import Message, Node, Reply, Selection, Sentence, abridge
from encoder.ui.screen import POLL_SECONDS, Screen
from encoder.ui.state import MOST_FILES, PageState
from encoder.ui.tabs import document

LOAD_WAIT_SECONDS = 1.5  # a model from the cache is ready within this, with no progress bar flashing by
HEARTBEAT_SECONDS = 10


def update(host: Host, message: Message) -> Reply:
    host.jobs.seen(message.owner)
    drop_overtaken(host, message)
    before = first_state(host, message)
    state = state_after_events(host, message, before)
    forget_typed_over(host, message, before.request, state.request)
    if state.figure and (instead := framed.without_model(host, message.owner, state, LOAD_WAIT_SECONDS)):
        tree, is_loading = instead
        return bare_reply(host, message, state, tree, POLL_SECONDS if is_loading else None)
    state, found = find_screen(host, message.owner, state)
    for name in state.uploads:
        uploads.note_use(name)
    if isinstance(found, Loading):
        return bare_reply(host, message, state, frame.loading(host, state, found), POLL_SECONDS)
    found.state = with_progress(found)
    if found.is_document:
        with suppress(InputError):  # the queue is full, and the button will say so
            document.start_unless_run(found)
    if is_the_same_for_everybody(found):
        host.traces.keep_for_everybody(found.request)
    if not (found.step or found.state.embedding):  # a lesson's step and the Embed dialog pick from the whole tree
        found.out_of_view = set(message.out_of_view)
    frame.prepare(found)
    turn: dict[str, Any] = {"visitor": message.owner, "keystroke": message.keystroke, "background": message.can_wait}
    with host.traces.waiting.including(found.run):
        host.compute_thread.call(lambda: frame.compute(found), **turn)
    if not message.can_wait:  # the model has run, so its answer is shown even if more has been typed since
        turn["keystroke"] = None
    return host.drawing.call(lambda: full_reply(message, found), **turn)


def drop_overtaken(host: Host, message: Message) -> None:
    """A keystroke makes the work that is queued for the visitor's earlier ones needless."""
    if message.keystroke is not None:
        for worker in (host.compute_thread, host.drawing):
            worker.overtake(message.owner, message.keystroke)


def forget_typed_over(host: Host, message: Message, before: Request, now: Request) -> None:
    is_typed = any(kind_of(sent) == "bind" for sent in message.events)
    if is_typed and (before.text, before.pair) != (now.text, now.pair):
        host.traces.forget_text(before, message.owner)


def is_the_same_for_everybody(screen: Screen) -> bool:
    """An example as it is offered, or a lesson's step as it begins or ends."""
    request = screen.state.request
    if screen.step and request in (screen.step.page.request, screen.step.ending.request):
        return True
    if screen.is_of_picture:
        usual = Request(model=request.model, picture=request.picture, prompts=screen.request.prompts and USUAL_PROMPTS)
        return screen.request == usual and not pictures.is_upload(request.picture)
    is_example = any((request.text, request.pair) == (each.text, each.pair) for each in EXAMPLES)
    return is_example and request == Request(model=request.model, text=request.text, pair=request.pair)


def tokens(host: Host, message: Message) -> Sentence | None:
    """The browser asks for these beside `update`, and shows them while the model runs."""
    drop_overtaken(host, message)
    with suppress(InputError):
        state = first_state(host, message)
        if isinstance(model := host.fetch(state.request, message.owner, timeout=0), Model):
            screen = Screen.of(host, message.owner, state, model)
            return None if screen.is_document else scene.sentence(screen, screen.run.plan)
    return None


def ready_screen(host: Host, message: Message) -> Screen:
    _, screen = find_screen(host, message.owner, state_after_events(host, message, first_state(host, message)))
    if isinstance(screen, Loading):
        raise refuse("busy")
    return screen


def first_state(host: Host, message: Message) -> PageState:
    default = host.models.default
    with suppress(InputError):  # a state kept by an older page starts afresh
        if message.state:
            state = PageState.parse(message.state)
            if state.default_model in ("", default):
                return state
            # The server was restarted on another model, which is then the one wanted.
            model = host.models.default_for(state.language)
            wanted = {"default_model": default, "request.model": model, "picked": True}
            return changed(Context(host, message.owner, state), wanted, lambda _: None)
    with suppress(InputError):
        if message.remembered and message.remembered.get("account") == message.account:
            return as_last_time(host, message)
    return fresh_state(host, message, "zh" if message.language.lower().startswith("zh") else "en")


def fresh_state(host: Host, message: Message, language: Literal["en", "zh"]) -> PageState:
    """A new visit opens on a sentence in its language, and on a model that reads it if the server has one."""
    model = host.models.default_for(language)
    picked = not message.events  # a link's own sentence and settings stay
    may_be_chinese = picked or model != host.models.default  # a picked model replaces an example that it cannot read
    example = next(each for each in EXAMPLES if each.language == (language if may_be_chinese else "en"))
    return PageState(
        account=message.account,
        request=Request(model=model, text=example.text),
        view=View(auto_head=True),
        default_model=host.models.default,
        picked=picked,
        language=language,
    )


def as_last_time(host: Host, message: Message) -> PageState:
    """A new visit has the last one's language and progress, and opens the lesson that was open."""
    last = workspaces.BLANK.change({name: message.remembered.get(name) for name in ("language", "course")})
    state = fresh_state(host, message, last.language).change({"course": last.course})
    state = with_stored_progress(host, state, message.remembered)
    if state.course.lesson not in host.lessons(state.language):
        return state
    reopen = OpenStep(lesson=state.course.lesson, step=state.course.step)
    return state.change(reopen.changes(Context(host, message.owner, state)) | {"picked": False})


def state_after_events(host: Host, message: Message, before: PageState) -> PageState:
    state = with_stored_progress(host, before, message.remembered)
    if not is_within_bounds(message, host.limits):
        return with_error(state, refuse("events", events=host.limits.events, actions=host.limits.actions))
    # A refused number stays beside its box when the button next to it is pressed, and nothing starts.
    beside = [("view.steps", "start"), ("view.neuron", "knock_out"), ("view.dimension", "knock_out")]
    if any((state.error_at, kind_of(sent)) not in beside for sent in message.events):
        state = state.change({"error": "", "error_at": ""})
    for sent in message.events:
        try:
            with reporting_faults():  # an event is checked first, so any other fault is our own
                context = Context(host, message.owner, state)
                changes = events.parse(sent).changes(context)
                state = changed(context, changes, screen_at_hand)
        except InputError as error:
            state = with_error(state, error)
    try:
        state.request.check_architecture()
    except InputError as error:  # the rest of a link is kept
        state = with_error(state, error).change(
            {f"request.architecture.{name}": None for name in ("heads", "d_model", "kv_heads")}
        )
    return state


def changed(context: Context, changes: dict[str, Any], screen_of: Callable[[Context], Screen | None]) -> PageState:
    """The state after these changes, with the marks and each model's settings following them."""
    before = context.state
    after = before.change(changes)
    if "workspaces" in changes:  # a whole state, which Back has restored
        return after
    further = marks.follow(before, after, changes, lambda: screen_of(context))
    after = after.change(further | marks.follow_answers(before, after, changes))
    if after.request.model != before.request.model:
        after = after.change(workspaces.leaving(before, after, changes))
    return after


def screen_at_hand(context: Context) -> Screen | None:
    with suppress(InputError):
        if isinstance(model := context.host.fetch(context.state.request, context.visitor, LOAD_WAIT_SECONDS), Model):
            return Screen.of(context.host, context.visitor, context.state, model)
    return None


def kind_of(sent: object) -> object:
    return sent.get("do") if isinstance(sent, dict) else None


def is_within_bounds(message: Message, limits: Limits) -> bool:
    """The page sends one action at a time, though a stroke of paint is many events."""
    actions = sum(kind_of(sent) not in ("select", "paint") for sent in message.events)
    return len(message.events) <= limits.events and actions <= limits.actions


def with_error(state: PageState, error: InputError) -> PageState:
    return state.change({"error": state.explain(error), "error_at": ""})


def find_screen(host: Host, visitor: str, state: PageState) -> tuple[PageState, Screen | Loading]:
    state, model = find_model(host, visitor, state)
    if isinstance(model, Loading):
        return state, model
    state = workspaces.arriving(state, model, partial(dataset_that_suits, host, visitor))
    screen = Screen.of(host, visitor, state, model)
    if state.marks_are_lifted:
        state = screen.state = state.change(marks.put_down(screen))
        if marks.painted(state):
            screen = Screen.of(host, visitor, state, model)
    if dropped := screen.run.dropped:
        listed = "; ".join(views.describe(item, language=state.language) for item in dropped)
        all_dropped = f"{state.dropped} {state.say('dropped', items=listed)}".strip()
        screen.state = screen.state.change(
            {"request.interventions": screen.request.interventions, "dropped": all_dropped}
        )
    if state.pinned and state.view.tool == "compare":
        try:
            pinned_model = host.fetch(state.pinned, visitor, LOAD_WAIT_SECONDS)
            screen.pinned = (
                pinned_model
                if isinstance(pinned_model, Loading)
                else fit_with_concepts(host, visitor, pinned_model, run_alone(state.pinned, pinned_model))
            )
        except InputError as error:
            screen.pinned = error
    return screen.state, screen


def find_model(host: Host, visitor: str, state: PageState) -> tuple[PageState, Model | Loading]:
    """A model that fails to load leaves the last one in place, and says why."""
    fallbacks = [state.last_model, host.models.default, "tutorial"]
    while True:
        try:
            return state, host.fetch(state.request, visitor, LOAD_WAIT_SECONDS)
        except InputError as error:
            fallbacks = [name for name in fallbacks if name and name != state.request.model]
            if not fallbacks and state.request.architecture == Request(model="").architecture:
                raise
            back: dict[str, Any] = {"request.model": fallbacks[0]} if fallbacks else {"request.architecture": {}}
            back["picked"] = state.picked and back.get("request.model") in state.workspaces
            back["view.lesson"] = ""  # a lesson's claims are about its own model
            if fallbacks and state.request.model.removeprefix("local:") not in str(error):
                error = refuse("not_opened", model=state.request.model.removeprefix("local:"), cause=error)
            state = (state if state.error else with_error(state, error)).change(back)


def dataset_that_suits(host: Host, visitor: str, state: PageState, model: Model) -> dict[str, Any]:
    """The dataset is of the kind that the model reads. An upload gives way only when a model is chosen."""
    changes: dict[str, Any] = {}
    of_pictures = model.readout.reads_pictures
    suited = dataset_file.samples_for(model)
    study = dataset_file.usual_study(model)
    is_sample = state.corpus_file.startswith("sample:")

    def suits(name: str) -> bool:
        return name in suited if name.startswith("sample:") else dataset_file.has_pictures(name, host) == of_pictures

    if (is_sample or state.picked) and not suits(state.corpus_file):
        uploads_left = (name for name in reversed(state.files) if not name.startswith("sample:") and suits(name))
        asking = Context(host, visitor, state.change({"view.study": study}))
        changes = {"view.study": study} | ChooseFile(value=next(uploads_left, suited[0])).changes(asking)
        # The list outlives a detour, so an upload that gives way joins it and none leaves it.
        listed = state.files | ({} if is_sample else {state.corpus_file: state.source})
        changes["files"] = dict(list(listed.items())[-MOST_FILES:])
    elif of_pictures and not (state.results.shown or STUDIES[state.view.study].applies(model.readout)):
        changes = {"view.study": study}
    return changes and changes | {"results.shown": ""}  # so that going back to a result counts as a choice


def bare_reply(host: Host, message: Message, state: PageState, tree: Node, poll: float | None) -> Reply:
    return Reply(
        state=state.model_dump(),
        tree=abridge(tree, set(message.held)),
        scene=None,
        selection=Selection(layer=0, head=0, token=0, mean=False),
        follows=[],
        is_partial=False,
        poll=poll,
        upload_bytes=host.limits.upload_bytes,
        offline=say("offline", state.language),
        upload_failed=say("upload_failed", state.language),
        busy=say("busy", state.language, count="{count}"),
    )


def full_reply(message: Message, screen: Screen) -> Reply:
    tree = frame.draw(screen, seen_address(message))
    if figure := screen.state.figure:
        tree = framed.draw(screen, figure, tree)
    elif figure := screen.state.embedding:
        tree["children"].append(embedding.dialog(screen, figure, tree, message.address))
    poll = screen.poll or (HEARTBEAT_SECONDS if screen.host.jobs.of(screen.visitor) else None)
    reply = bare_reply(screen.host, message, screen.state, tree, poll)
    reply["scene"] = frame.draw_scene(screen, set(message.held))
    reply["selection"] = screen.selection()
    reply["follows"] = sorted(screen.follows)
    reply["is_partial"] = screen.is_partial
    return reply
