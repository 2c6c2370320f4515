"""Events that lead from one of the Dataset tab's results to the next question."""

from dataclasses import replace
from typing import Literal

from encoder.errors import refuse
from encoder.service.state import Name
from encoder.ui.events.datasets import explaining, finished, found_case, switching_to
from encoder.ui.events.detours import Back, detour
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.events.jobs import Start

OPENED_EACH = 4  # of the retrieved documents, and of the missed ones
PROMPT_CHARACTERS = 300  # left free for the model's prompt


def then_start(context: Context, changes: Changes, study: str) -> Changes:
    return changes | Start(job=study).changes(replace(context, state=context.state.change(changes)))


class StressWord(Event):
    """Measures the table with the chosen word taken out of every row, or added to every row."""

    do: Literal["stress_word"] = "stress_word"
    how: Literal["add", "remove"]

    def changes(self, context: Context) -> Changes:
        others: Changes = dict.fromkeys(["view.typos", "view.case", "view.punctuation", "view.names"], False)
        chosen = {"view.add": "", "view.remove": "", f"view.{self.how}": context.state.view.word}
        return then_start(context, others | chosen | {"view.study": "stress"}, "stress")


class BlameExample(Event):
    """Once a training table has been used, it starts at once. Until then the panel asks for one."""

    do: Literal["blame_example"] = "blame_example"
    row: int

    def changes(self, context: Context) -> Changes:
        job, state = finished(context, "evaluate"), context.state
        case = found_case(job.result.cases, self.row)
        request = job.about.request.change({"text": case.text, "pair": case.pair or "", "truncate": True})
        changes = {"request": request, "view.study": "blame", "listing.table": state.corpus_file, "dropped": ""}
        changes = detour(state, "blame", changes, self.row, f"row-{self.row}")
        if not state.training_table:
            return changes
        return then_start(context, changes | switching_to(state, state.training_table), "blame")


class BackToExamples(Event):
    """To the evaluation, and the table that it was made on."""

    do: Literal["back_to_examples"] = "back_to_examples"

    def changes(self, context: Context) -> Changes:
        state = context.state
        table = switching_to(state, state.listing.table or state.corpus_file)
        return table | Back(kind="blame").changes(context) | {"view.study": "evaluate"}


class OpenQuery(Event):
    """On the Explain tab, with its first documents and those that it missed as the passages to rank."""

    do: Literal["open_query"] = "open_query"
    row: int
    document: Name | None = None  # the one to compare word by word; otherwise the best that was missed

    def changes(self, context: Context) -> Changes:
        job = finished(context, "retrieve")
        query = found_case(job.result.queries, self.row)
        missed = [each for each in query.missed if each.text]
        chosen = [each for each in (*missed, *query.retrieved) if self.document in (None, each.id)]
        if not chosen:
            raise refuse("result_gone")
        listed = [*query.retrieved[:OPENED_EACH], *missed[:OPENED_EACH], chosen[0]]
        room = context.host.limits.characters // 2 - PROMPT_CHARACTERS  # the search cut a longer text too
        lines = dict.fromkeys(on_one_line(each.text[:room]) for each in listed)
        typed = {"text": query.text[:room], "pair": on_one_line(chosen[0].text[:room]), "truncate": True}
        changes = explaining(context.state, job.about.request.change(typed), "retrieve", self.row)
        return changes | {"view.passages": "\n".join(lines), "listing.query": self.row}


def on_one_line(text: str) -> str:
    return " ".join(text.split())
