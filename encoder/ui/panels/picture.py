"""For a picture model, the picture takes the sentence's place: what to choose it with, and any prompts."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from encoder import InputError, Plan, data, views
from encoder.service import pictures
from encoder.service.models import TEXT_TOWER
from encoder.ui.events.controls import Bind, PickModel
from encoder.ui.events.jobs import Upload
from encoder.ui.events.pictures import ChoosePicture, OpenPrompt
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, el, field, menu, notice, upload
from encoder.ui.screen import Screen

ACCEPTED = ",".join(data.PICTURE_ENDINGS)
MOST_OPENED = 20  # prompts in the menu


def draw(screen: Screen, patches: Node | None, below: list) -> Node:
    """`patches` is the picture with a cell for each token, or else why it did not run."""
    beside = [chooser(screen), credit(screen), prompts(screen) if screen.model.takes_prompts else None, *below]
    if screen.state.lacks_upload:
        beside.insert(0, notice(screen.say("chooser.lacks_upload")))
    if screen.view.tab == "attention" and not (screen.model.takes_prompts or screen.lesson):  # where there is room
        beside.append(el("p.muted#how-to-point", screen.say("chooser.point")))
    return el("#picture", patches, el(".stack.tight", beside))


@cache
def sample_image(name: str) -> str:
    return views.pictures.data_address(data.thumbnail(data.PICTURES / name))


def thumbnails(screen: Screen, slot: str, files: Sequence[data.StoredPicture | Path]) -> list[Node | None]:
    """A large picture takes a second to decode, so those of one place on the page are read together, and kept."""

    def address(file: data.StoredPicture | Path) -> str | None:
        with suppress(InputError):  # the upload has expired, and its name is enough
            return views.pictures.data_address(data.thumbnail(file, screen.host.limits))
        return None

    asked = [(file, getattr(file, "place", None)) for file in files]  # two zips may use the same names
    addresses = screen.host.read_once(screen.visitor, slot, asked, lambda: list(map(address, files)))
    return [el("img.thumbnail", src=each, alt="") if each else None for each in addresses]


def own_thumbnail(screen: Screen, name: str) -> Node | None:
    with suppress(InputError):
        return thumbnails(screen, "thumbnail", [pictures.picture_file(name)])[0]
    return None


def chooser(screen: Screen, is_second: bool = False) -> Node:
    which = "second" if is_second else "first"
    chosen = screen.second_picture if is_second else screen.state.request.picture
    samples = [
        button(
            el("img", src=sample_image(name), alt=screen.say(f"sample.{name}")),
            ChoosePicture(value=pictures.SAMPLE + name, is_second=is_second),
            f".sample#{which}-{name.partition('.')[0]}",
            title=credit_of(screen, name),
            aria_pressed=pictures.SAMPLE + name == chosen,
        )
        for name in pictures.CREDITS
    ]
    event = Upload(kind="second_picture" if is_second else "picture")
    own = upload(screen.say("chooser.upload"), event, ACCEPTED, f"#{which}-upload")
    title = screen.say(f"chooser.{which}")
    shown = is_second and pictures.is_upload(chosen) and own_thumbnail(screen, chosen)
    label = is_second and el("span.muted", title)
    return el(f".row.samples#{which}-picture", label, samples, shown, own, role="group", aria_label=title)


def credit_of(screen: Screen, name: str) -> str:
    facts = pictures.CREDITS[name]
    return screen.say("chooser.credit", by=facts["by"], licence=screen.say(f"licence.{facts['licence']}"))


def credit(screen: Screen) -> Node:
    request = screen.state.request
    name = request.picture.removeprefix(pictures.SAMPLE)
    words = credit_of(screen, name) if name in pictures.CREDITS else request.member or name.rpartition("/")[2]
    picture = plan.text.picture if isinstance(plan := screen.run.checked, Plan) else None
    scaled = picture and picture.scaled_from and f" · {screen.say('basis.scaled_from', value=picture.scaled_from)}"
    return el("p.muted#credit", el("span", words, dir="auto"), scaled, " · ", screen.say("chooser.drop"))


def prompts(screen: Screen) -> Node:
    request = screen.state.request
    box = el("textarea#prompts", rows=2, dir="auto", on=Bind(field="request.prompts"), value="\n".join(request.prompts))
    entries = [button(each, OpenPrompt(prompt=each)) for each in request.options()["prompts"][:MOST_OPENED]]
    opener = menu(screen.say("prompts.open"), entries, marks=".to-left#open-prompt") if entries else None
    return el(".inline.prompts", field(screen.say("prompts"), box), opener)


def way_back(screen: Screen) -> Node | None:
    """From the text tower."""
    if not screen.is_of_text_tower:
        return None
    name = screen.request.model
    back = button(screen.say("tower.back"), PickModel(value=name.removesuffix(TEXT_TOWER)), ".link#to-picture")
    is_detour = any(each.kind == "prompt" for each in screen.state.detours)  # which has its own way back
    return el("p.muted", screen.say("tower"), " ", not is_detour and back)
