"""Events of the Dataset tab."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from encoder import InputError, Interventions, KnockOut, Model, analysis, data
from encoder.errors import refuse, whole_number
from encoder.service import pictures
from encoder.service.jobs import Job
from encoder.service.state import Index, Name, Request, Source
from encoder.ui import dataset_file
from encoder.ui.events.controls import set_view
from encoder.ui.events.detours import detour
from encoder.ui.events.event import Changes, Context, Event
from encoder.ui.examples import embeds_sentences
from encoder.ui.state import MOST_FILES, PageState

LEFT_OUT = -1


class ChooseFile(Event):
    """It opens the question that suits the file. Nothing runs until the user has seen how it is read."""

    do: Literal["file"] = "file"
    value: Name = ""

    def changes(self, context: Context) -> Changes:
        return with_suited_study(context, switching_to(context.state, self.value))


def switching_to(state: PageState, name: str) -> Changes:
    """A file is read as it was when last chosen."""
    known = {each: source for each, source in state.files.items() if each != state.corpus_file}
    known[state.corpus_file] = state.source
    source = known.pop(name, Source())
    return {"corpus_file": name, "source": source, "files": dict(list(known.items())[-MOST_FILES:])}


def with_suited_study(context: Context, changes: Changes) -> Changes:
    with suppress(InputError):  # the tab says why
        table = dataset_file.preview(context.host, context.visitor, context.state.change(changes))
        return changes | {
            "view.study": dataset_file.suited_study(table, context.screen.model, context.state.view.study)
        }
    return changes


class ReadAs(Event):
    """The columns may then have other names, so what was chosen among them goes."""

    do: Literal["read_as"] = "read_as"
    field: Literal["header", "sheet", "encoding"]
    value: str | bool | int | float | None = None

    def changes(self, context: Context) -> Changes:
        kept = context.state.source.model_dump(include={"header", "sheet", "encoding", "cut"})
        changes: Changes = {"source": kept | {self.field: self.value}}
        try:
            dataset_file.preview(context.host, context.visitor, context.state)
        except InputError:  # so no question has been chosen for this file yet
            return with_suited_study(context, changes)
        return changes


class MapLabel(Event):
    """Says what one of the table's values stands for. The others keep what their menus show."""

    do: Literal["map_label"] = "map_label"
    found: Name
    value: int = LEFT_OUT  # an index into the model's labels

    def changes(self, context: Context) -> Changes:
        model = context.screen.model
        reading = dataset_file.label_reading(context.host, context.visitor, context.state, model)
        if reading is None or self.found not in reading.rows:
            raise refuse("result_gone")
        if self.value < LEFT_OUT:  # the entry that only asks for a choice
            return {}
        index = whole_number("label", self.value, LEFT_OUT, len(model.labels) - 1)
        shown = (
            reading.mapping if reading.rule == "positions" else dataset_file.given_labels(context.state.source, model)
        )
        return {"source.labels": shown | {self.found: None if index == LEFT_OUT else model.labels[index]}}


class Filter(Event):
    do: Literal["filter"] = "filter"
    field: Literal["search", "show"]
    value: str | bool | int | float | None = None

    def changes(self, context: Context) -> Changes:
        return {f"listing.{self.field}": self.value, "listing.page": 0}


class ChooseCell(Event):
    """Of the confusion matrix. Choosing it again lets go of it."""

    do: Literal["confusion"] = "confusion"
    true: Index
    predicted: Index

    def changes(self, context: Context) -> Changes:
        listing = context.state.listing
        cell = self.true, self.predicted
        true, predicted = (None, None) if cell == (listing.true, listing.predicted) else cell
        return {"listing.true": true, "listing.predicted": predicted, "listing.page": 0}


def finished(context: Context, slot: str) -> Job:
    job = context.host.jobs.find(context.visitor, slot)
    if job is None or job.active or job.result is None:
        raise refuse("result_gone")
    return job


class OpenExample(Event):
    """On the Explain tab, under the settings that it was measured with."""

    do: Literal["open_example"] = "open_example"
    row: int
    study: Literal["evaluate", "words", "stress", "blame"] = "evaluate"
    test: Index = 0  # which of the stress tests

    def changes(self, context: Context) -> Changes:
        job = finished(context, self.study)
        case = found_case(self.cases_in(job.result), self.row)
        if isinstance(case.text, data.StoredPicture):
            chosen = {
                "picture": pictures.name_for(case.text.place),
                "member": str(case.text)[-300:],
                "entry": case.text.member,
            }
            kept = context.state.request.model_dump(include={"text", "pair", "second_picture"})
            request = job.about.request.change(chosen | kept | {"prompts": job.result.basis.prompts})
            return explaining(context.state, request, self.study, self.row)
        request = job.about.request.change({"text": case.text, "pair": case.pair or ""})
        model = context.host.model(request, context.visitor)
        request = request.change({"truncate": is_too_long(model, request)})
        own = about_the_answer(model, request, case) if self.study in ("evaluate", "stress") else {}
        return explaining(context.state, request, self.study, self.row) | own

    def cases_in(self, result: Any) -> Iterable[Any]:
        if self.study == "stress":
            return [case for test in list(result.tests.values())[self.test :][:1] for case in test.cases]
        return result.examples if self.study == "blame" else filter(None, result.found)


def found_case(cases: Iterable[Any], row: int) -> Any:
    if (case := next((each for each in cases if each.row == row), None)) is None:
        raise refuse("result_gone")
    return case


def is_too_long(model: Model, request: Request) -> bool:
    texts = (
        [(request.text, request.pair)] if model.readout.reads_whole_text else [(request.text, ""), (request.pair, "")]
    )
    return any(model.plan(text, pair=pair, truncate=True).text.truncated for text, pair in texts if text)


def explaining(state: PageState, request: Request, study: str, row: int) -> Changes:
    fresh = set_view(tab="explain", token=None, key=None, to=None, side=0, without=[], auto_head=True).values
    fresh |= set_view(metric="", target="", other="", passages="").values
    opened = {"listing.opened": row, "listing.opened_from": study}  # the row is still marked after going back
    kind, reveals = (
        "query" if study == "retrieve" else "row",
        f"row-{row}" if study == "evaluate" else f"{study}-result",
    )
    return detour(state.change(opened), kind, {"request": request, "dropped": ""} | opened | fresh, row, reveals)


def about_the_answer(model: Model, request: Request, case: analysis.Case) -> Changes:
    """Points the explanation at what was judged."""
    if model.readout.reads_whole_text or embeds_sentences(model):
        return {}
    if model.readout.labels_each_token:
        return {"view.token": first_wrong_token(model, request, case)}
    if case.is_right is None:
        return {"request.pair": "", "view.metric": "similarity", "view.similar_to": case.pair}
    return {"request.pair": "", "view.source": case.pair} | masked_where_they_differ(model, request)


def tokens_of(model: Model, request: Request, text: str) -> list[Any]:
    return list(model.plan(text, **request.options() | {"pair": None}).text.tokens)


def first_wrong_token(model: Model, request: Request, case: analysis.Case) -> int | None:
    pairs = zip(case.label or case.predicted, case.predicted, strict=True)
    word = next((at for at, (true, predicted) in enumerate(pairs) if true != predicted), 0)
    start = sum(len(each) + 1 for each in case.text.split(" ")[:word])
    tokens = tokens_of(model, request, case.text)
    return next((at for at, token in enumerate(tokens) if not token.special and token.span[1] > start), None)


def masked_where_they_differ(model: Model, request: Request) -> Changes:
    """A minimal pair that differs in one token becomes a choice between the two."""
    good, bad = (tokens_of(model, request, text) for text in (request.text, request.pair))
    differing = [(ours, theirs) for ours, theirs in zip(good, bad, strict=False) if ours.id != theirs.id]
    if len(good) != len(bad) or len(differing) != 1:
        return {}
    ((ours, theirs),) = differing
    start, end = ours.span
    choice = set_view(metric="logit_difference", target=ours.label, other=theirs.label).values
    choice |= set_view(target_index=ours.id, other_index=theirs.id).values
    return {"request.text": f"{request.text[:start]}[MASK]{request.text[end:]}"} | choice


def pruned(job: Job, count: int) -> Interventions:
    """Those that the curve was measured under, and its first heads."""
    heads = job.result.order[: whole_number("count", count, 0, len(job.result.order))]
    return Interventions([*job.about.request.interventions, *(KnockOut("head", *head) for head in heads)])


class ApplyPruning(Event):
    do: Literal["apply_pruning"] = "apply_pruning"
    count: Index

    def changes(self, context: Context) -> Changes:
        job = finished(context, "prune")
        items = pruned(job, self.count)
        items.check_count(context.host.limits)
        inputs = {"text", "pair", "truncate", "picture", "member", "entry", "second_picture", "prompts"}
        texts = context.state.request.model_dump(include=inputs)
        return {"request": job.about.request.change(texts | {"interventions": items}), "dropped": ""}
