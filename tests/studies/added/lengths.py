"""A whole study in one module: how many tokens each row takes. In `encoder/studies/` it would need nothing else."""

from dataclasses import dataclass
from functools import partial

from pydantic import Field

from encoder.analysis.blocks import Card, Chart, Score, Scores, Table
from encoder.analysis.results import Result
from encoder.catalogue import say
from encoder.data.labels import Labelled
from encoder.progress import Progress
from encoder.studies.common.drawing import style
from encoder.studies.common.rows import over_rows
from encoder.studies.declaration import declare
from encoder.studies.settings import StudySettings

ENGLISH = {
    "study.lengths": "How long are the rows?",
    "study.lengths.about": "Counts each row's tokens.",
    "study.lengths.start": "Count",
    "lengths.longer_than": "Long is more than",
    "lengths.long": "Long rows",
    "chart.lengths": "Tokens by row",
    "chart.lengths.read": "Each bar is a row.",
}
CHINESE = {
    "study.lengths": "每行有多长？",
    "study.lengths.about": "统计每行的词元数。",
    "study.lengths.start": "统计",
    "lengths.longer_than": "超过多少算长",
    "lengths.long": "较长的行",
    "chart.lengths": "每行的词元数",
    "chart.lengths.read": "每根柱子是一行。",
}


class Settings(StudySettings):
    longer_than: int = Field(8, ge=0, description="a row with more tokens than this is long")


@dataclass(frozen=True, eq=False)
class Lengths(Result):
    tokens: dict[int, int]  # by row

    def table(self):
        return [{"row": row, "tokens": count} for row, count in self.tokens.items() if count > self.basis.longer_than]

    def summary(self):
        return {"share": len(self.table()) / len(self.tokens)}


def bars(result, language):
    data = [{"type": "bar", "x": list(result.tokens), "y": list(result.tokens.values())}]
    return style.with_basis(style.chart("lengths", language, data, {}), result, language)


def blocks(result, settings, language):
    title = say("lengths.long", language)
    rows = [[str(each["row"]), str(each["tokens"])] for each in result.table()]
    share = Scores([Score(title, f"{result.summary()['share']:.3f}", id="long-share")])
    yield Card(title, [share, Table(title, [say("listing.row", language), say("tokens", language)], rows)])
    yield Chart("lengths", partial(bars, result, language))


@declare("lengths", settings=Settings, results=[Lengths], blocks=blocks, words={"en": ENGLISH, "zh": CHINESE})
@over_rows(Settings)
def steps(setup, dataset, settings):
    """Count each row's tokens, and list the long rows."""
    basis = setup.basis_on(Labelled(dataset, dataset.examples))
    tokens = {}
    for example in dataset.examples:
        tokens = tokens | {example.row: len(setup.plan(example.row, example.text, example.pair).tokens)}
        basis = basis.counting(measured=1)
        yield Progress(len(tokens), len(dataset.examples), Lengths(tokens, basis=basis))
