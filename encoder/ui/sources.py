"""What the Activations tab works from: the indexed text, the open concept, and the steering along it."""

from pathlib import Path
from typing import Any

from encoder import Concept, Erase, Model, Steer, data
from encoder.facade.activations import BUILT_IN_TEXTS
from encoder.service.concepts import FromTable
from encoder.service.indexes import IndexKey
from encoder.service.models import weights_stamp
from encoder.ui import dataset_file
from encoder.ui.examples import is_chinese, languages_of
from encoder.ui.screen import Screen

CONTEXTS = "contexts"  # the slots of the tab's two jobs
CONCEPT = "concept"


def language_read(model: Model, wanted: str) -> str:
    """The wanted language, unless the model reads only another."""
    read = languages_of(model) or [wanted]
    return wanted if wanted in read else read[0]


def built_in_file(screen: Screen) -> Path:
    """The text is in the sentence's language. A protein model has only its one short sample."""
    language = language_read(screen.model, "zh" if is_chinese(screen.request.text) else "en")
    is_short = screen.view.contexts_in == "senses" and language != "protein"
    return data.SAMPLES / (f"senses.{language}.txt" if is_short else BUILT_IN_TEXTS[language])


def index_key(screen: Screen) -> IndexKey:
    state = screen.state
    if screen.view.contexts_in == "table":
        return IndexKey.of(screen.request, screen.model, state.table, state.table_source)
    return IndexKey.of(screen.request, screen.model, built_in_file(screen).name)


def table_keywords(screen: Screen, with_label: bool = False) -> dict[str, Any]:
    """How the Dataset tab's table is read, as `Model.contexts` and `Model.concept` take it. It reads the file."""
    source = screen.state.table_source
    table = dataset_file.preview(screen.host, screen.visitor, screen.state)
    text, _, label = dataset_file.chosen_columns(table, source, screen.model)
    keywords = dataset_file.file_keywords(source) | {"sheet": table.sheet, "text": text}
    return {name: value for name, value in (keywords | {"label": with_label and label}).items() if value}


def indexed_text(screen: Screen) -> tuple[Path, dict[str, Any]]:
    """The arguments of `Model.contexts`."""
    if screen.view.contexts_in == "table":
        return dataset_file.path_of(screen.state.table), table_keywords(screen)
    return built_in_file(screen), {}


def label_asked(screen: Screen) -> tuple[object, ...]:
    """All that a concept from a table depends on."""
    state = screen.state
    return screen.request.model_key, weights_stamp(screen.model), state.table, state.table_source, state.concept.label


def made_from_table(screen: Screen) -> FromTable | None:
    job = screen.job(CONCEPT)
    return job.result if job and job.status == "done" and job.about == label_asked(screen) else None


def open_concept(screen: Screen) -> Concept | None:
    """The panel's concept. One from typed examples has no vectors yet."""
    form = screen.state.concept
    if not form.from_table:
        return form.typed
    return made.concept if (made := made_from_table(screen)) else None


def along(screen: Screen, concept: Concept | None) -> list[Steer | Erase]:
    """The interventions in force that steer or erase this concept."""
    items = screen.state.request.interventions
    return [item for item in items if isinstance(item, Steer | Erase) and item.concept == concept]


def steered_layer(screen: Screen) -> int:
    """Unless another is chosen, it is two thirds of the way up, where steering worked best in BERT."""
    in_force = [item.layer for item in along(screen, open_concept(screen)) if isinstance(item, Steer)]
    usual = screen.layers * 2 // 3
    chosen = next(each for each in (*in_force, screen.state.concept.layer, usual) if each is not None)
    return min(chosen, screen.model.config.layers - 1)
