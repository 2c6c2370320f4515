"""What an evaluation shows: its scores, their charts, and the examples."""

from functools import partial
from typing import Any

from torch import Tensor

from encoder.analysis.attribution.shading import stretches_of
from encoder.analysis.blocks import (
    NOT_MEASURED,
    Appendix,
    Blocks,
    Card,
    Chart,
    Choose,
    Grid,
    Inline,
    Lines,
    Link,
    Markup,
    Score,
    Scores,
    Table,
    picking_points,
)
from encoder.analysis.report import tag
from encoder.catalogue import say, wording
from encoder.checkpoints.tokenizer import Encoded
from encoder.inputs.picture_files import StoredPicture
from encoder.studies.common.cells import answer, baseline_name, header, interval, scores_beside_baseline
from encoder.studies.common.drawing import views
from encoder.studies.evaluate import charts, listing
from encoder.studies.evaluate.result import Evaluation
from encoder.studies.evaluate.settings import Settings
from encoder.tasks.scoring import Case

SHADED_ERRORS = 10
NO_BREAK = "\N{NO-BREAK SPACE}"


def blocks(result: Evaluation, settings: Settings, language: str) -> Blocks:
    cases = listing.filtered(result, settings)
    _ = result.plane  # it is computed with the other numbers, and not while the chart is drawn
    filters = settings.search, settings.show, settings.true, settings.predicted, settings.slice
    example_map = partial(charts.example_map, result, cases, language=language)
    yield scores(result, language)
    if result.slices:
        yield slices(result, settings, language)
    if result.cka is not None:
        yield Chart("cka", partial(charts.layer_similarity, result, language=language), style="short")
    yield Grid(
        [
            overview(result, settings, language),
            Chart("example-map", example_map, key=filters, pick=picking_points("example")),
        ]
    )
    yield listing.examples(result, cases, settings, language)
    calibration = Chart("calibration", partial(charts.calibration, result, language=language))
    yield Grid([calibration if result.calibration else None, f1_by_label(result, language) if result.f1 else None])
    yield Appendix(partial(worst_errors, result, language))


def scores(result: Evaluation, language: str) -> Card:
    other = baseline_name(result, language)
    shown = scores_beside_baseline(result, other, language)
    if result.baseline and result.accuracy is not None:
        links = [
            Link(
                say(f"evaluate.{name}", language, count=len(cases)),
                Choose({"show": name, "page": 0}),
                id=name,
                style="link",
                reveals="cases",
            )
            for name, cases in (("fixed", result.fixed), ("broken", result.broken))
        ]
        shown.append(Score(say("evaluate.changes", language, model=other), beside=Lines(links)))
    return Card(say("evaluate.scores", language, count=result.count), [Scores(shown)], id="scores")


def overview(result: Evaluation, settings: Settings, language: str) -> Chart | None:
    """The confusion matrix, or for numbers each prediction against its label, or the losses at the masks."""
    if result.scoring.fills_masks:
        return Chart("token-losses", partial(charts.token_losses, result, language=language))
    if result.accuracy is None:
        build = partial(charts.predicted_numbers, result, language=language)
        return Chart("predicted-numbers", build, pick=picking_points("example"))
    if result.confusion is None:
        return None
    labels = result.drawn_labels
    pick: dict[str, Any] = {"action": "confusion", "rows": len(labels), "columns": len(labels)}
    if cell := listing.chosen_cell(result, settings):
        pick["at"] = [labels.index(label) for label in reversed(cell)]
    return Chart("confusion", partial(charts.confusion, result, language=language), pick=pick)


def slices(result: Evaluation, settings: Settings, language: str) -> Grid:
    def row(name: str, part: Evaluation) -> list[Inline]:
        is_chosen = name == settings.slice
        action = Choose({"slice": None if is_chosen else name[:300], "page": 0})
        cells: list[Inline] = [
            Link(charts.slice_name(name, language), action, is_chosen=is_chosen, reveals="cases"),
            f"{part.count:,}",
            next((kept_together(each.describe(language)) for each in part.scores.values()), NOT_MEASURED),
        ]
        difference = kept_together(part.difference.signed(language)) if part.difference else NOT_MEASURED
        return [*cells, difference] if result.baseline else cells

    names = [*header(language, "slices.slice", "table.rows"), result.chief_name(language)]
    names += header(language, "difference") if result.baseline else []
    marked = next((index for index, name in enumerate(result.slices) if name == settings.slice), None)
    title = say("slices", language)
    table = Table(title, names, [row(*each) for each in result.slices.items()], marked=marked)
    chart = Chart("slices", partial(charts.slices, result, language=language))
    has_scores = any(part.scores for part in result.slices.values())
    return Grid([chart if has_scores else None, Card(title, [table], say("slices.read", language), id="slice-list")])


def kept_together(estimate: str) -> str:
    """An estimate whose line may break before its interval, and not within it."""
    value, _, reach = estimate.partition(" ")
    return f"{value} {reach.replace(' ', NO_BREAK)}"


def f1_by_label(result: Evaluation, language: str) -> Card:
    title = say("evaluate.f1", language)
    rows = [[label, f"{each.value:.3f}", interval(each, language)] for label, each in result.f1.items()]
    names = [say("source.label", language), "F1", say("evaluate.interval.name", language)]
    return Card(title, [Table(title, names, rows, style="")], say("evaluate.f1.read", language), id="f1")


def worst_errors(result: Evaluation, language: str) -> Blocks:
    """The most confident errors, each word shaded by its part in the error. The page does that on a click."""
    if not (worst := [case for case in result.worst_first[:SHADED_ERRORS] if not case.is_right]):
        return
    shading = result.shade.value(worst) if result.shade.value else {}
    key = "report.unshaded" if not shading else "report.numbers" if result.accuracy is None else "report.errors"
    key = f"{key}.loss" if result.scoring.is_loss else key
    key = wording(key, isinstance(worst[0].text, StoredPicture))

    def error(case: Case) -> Markup:
        label, predicted = (answer(result.scoring, case, each, language) for each in (case.label, case.predicted))
        facts = tag("small", say("report.case", language, row=case.row, label=label, predicted=predicted))
        shown = [shaded(*each) for each in shading.get(case.row, ())]
        plain = [tag("p", text) for text in (case.text, case.pair) if text]
        return Markup(f'<div class="case">{facts}{"".join(shown or plain)}</div>')

    yield Card(say(key, language), list(map(error, worst)), say(f"{key}.read", language))


def shaded(text: Encoded, scores: Tensor) -> str:
    if text.picture is None:
        return views.attributions.shaded_lines(stretches_of(text, scores))
    images = text.picture.image, views.pictures.tinted(text.picture, scores)
    addresses = map(views.pictures.data_address, images)
    return tag("p", text.picture.name) + "".join(f'<img alt="" src="{each}">' for each in addresses)
