"""The lines of the copied script that repeat the tab's contexts, concept and outliers."""

from contextlib import suppress

from encoder import InputError
from encoder.service.script import as_keywords, literal, table_call
from encoder.ui import sources
from encoder.ui.screen import Screen
from encoder.ui.tabs.activations import concept, contexts


def activation_lines(screen: Screen) -> list[str]:
    written = ["print(encoder.analysis.outlier_dimensions(trace))"]
    with suppress(InputError):  # what the tab refuses is left out
        if contexts.matches(screen, trace := screen.trace()) is not None:
            file, reading = sources.indexed_text(screen)
            method, keywords = contexts.question(screen, trace)
            asked = ", ".join(["trace"] * (method == "nearest") + [as_keywords(keywords | {"count": contexts.COUNT})])
            written += [
                f"contexts = model.contexts({', '.join(filter(None, [literal(file), as_keywords(reading)]))})",
                f"matches = contexts.{method}({asked})",
                "print(*matches, sep='\\n')",
            ]
    with suppress(InputError):
        if found := concept.scores(screen, screen.trace()):
            made = sources.made_from_table(screen) if screen.state.concept.from_table else None
            call = table_call(made) if made else f"remake({found[0].to_json()!r})"
            written += [f"concept = model.{call}", "scores = concept.scores(trace)", "print(scores, concept.accuracy)"]
    return written
