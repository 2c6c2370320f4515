"""A query and a few passages, ranked by an embedding model or a reranker."""

import torch

from encoder import InputError, Trace, analysis, views
from encoder.errors import refuse
from encoder.service.runnable import Runnable, fit
from encoder.ui import history
from encoder.ui.events.controls import Bind, Set, ShowExample
from encoder.ui.events.results import on_one_line
from encoder.ui.examples import embeds_sentences, retrieval_example
from encoder.ui.panels import truncation
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el, field, notice
from encoder.ui.screen import Screen, prompts_of

MOST_PASSAGES = 12


def ranks_passages(screen: Screen) -> bool:
    return embeds_sentences(screen.model) or (screen.model.gives_score and len(screen.model.labels) == 1)


def run_of(screen: Screen, text: str, pair: str = "", prompt: str | None = None) -> Runnable:
    """Painted cells and padding belong to one text, so of the interventions only the knock-outs act here."""
    request = screen.state.request
    shared = {"text": text, "pair": pair, "pad_to": None, "interventions": request.interventions.for_any_text}
    return fit(screen.model, request.change(shared | {"prompt": prompt}))


def ranking(screen: Screen, _: Trace | None = None) -> analysis.Ranking | None:
    texts = screen.view.passage_lines
    if not (ranks_passages(screen) and texts):
        return None
    if len(texts) > MOST_PASSAGES:
        raise refuse("passages", count=len(texts), limit=MOST_PASSAGES)
    query = screen.state.request.text
    is_embedded = embeds_sentences(screen.model)
    first, second = prompts_of(screen.model, screen.state)

    def trace_of(number: int, text: str) -> Trace:
        try:
            run = run_of(screen, text, prompt=second) if is_embedded else run_of(screen, query, text, first)
            run.plan.readout.check_lengths([run.plan.text])
            return screen.trace(run=run)
        except InputError as error:
            is_too_long = error.key in truncation.TOO_LONG
            raise refuse("passage", number=number, cause=screen.state.explain(error), is_too_long=is_too_long) from None

    def rank() -> analysis.Ranking:
        asked = screen.trace(run=run_of(screen, query, prompt=first)) if is_embedded else None
        plans, columns = [], []
        for number, text in enumerate(texts, 1):  # one trace at a time, as they can be large
            trace = trace_of(number, text)
            plans.append(trace.plan)
            columns.append(analysis.cosine_by_depth(asked, trace) if asked else analysis.score_by_depth(trace))
        if asked:
            return analysis.Ranking.of_embeddings(texts, torch.stack(columns, 1), asked.plan, plans)
        return analysis.Ranking.of_pairs(texts, torch.stack(columns, 1), plans)

    return screen.computed(("ranking", query, *texts), rank)


def draw(screen: Screen) -> Node | None:
    if not ranks_passages(screen):
        return None
    typed = screen.view.passages
    box = el(
        "textarea#passage-box",
        rows=min(max(typed.count("\n") + 1, 2), 5),
        dir="auto",
        on=Bind(field="view.passages"),
        value=typed,
    )
    example = retrieval_example(screen.model, screen.language)
    try_it = button(
        screen.say("passages.example"),
        ShowExample(text=example.text, pair=example.pair, passages="\n".join(example.passages)),
        ".link#passages-example",
    )
    inputs = card(
        screen.say("passages"),
        field(screen.say("passages.box"), box),
        el("p", try_it) if not typed.strip() else parts.attempt(screen, lambda: ranked(screen)),
        marks="#passages",
    )
    return el(".grid", inputs, through_the_layers(screen))


def judged(screen: Screen) -> dict[str, str]:
    """For a query that was opened from a retrieval, a mark for each passage: relevant and found, missed, or neither."""
    results = screen.state.results
    job = history.find(screen, results.opened_from)
    queries = getattr(job.result, "queries", []) if job else []
    query = next(
        (each for each in queries if (each.row, each.text) == (results.opened, screen.state.request.text)), None
    )
    if query is None:
        return {}
    found = {on_one_line(each.text): "found" if (each.grade or 0) > 0 else "other" for each in query.retrieved}
    found |= {on_one_line(each.text): "missed" for each in query.missed}
    return {text: f"[{screen.say(f'retrieve.mark.{name}')}] " for text, name in found.items()}


def ranked(screen: Screen) -> Node | None:
    try:
        result = ranking(screen)
    except InputError as error:
        if not error.values.get("is_too_long") or screen.request.truncate:
            raise
        words = screen.say("passages.too_long", number=error.values["number"])
        return notice(words, "error", truncation.cut_button(screen, "#cut-passages"))
    if result is None:
        return None
    scores = result.scores.tolist()
    low, high = (0, 1) if result.is_cosine else (min(0, *scores), max(0, *scores))
    marks = judged(screen)
    entries = [
        button(
            [
                el("span", f"{rank}. {marks.get(result.passages[index], '')}{result.passages[index]}", dir="auto"),
                el("b", f"{scores[index]:.3f}"),
            ],
            Set(values={"request.pair": result.passages[index], "view.side": 0, "view.without": []}),
            f".guess#passage-{rank}",
            aria_pressed=result.passages[index] == screen.state.request.pair.strip(),
            data_reveals="matching" if result.similarity else "attributions",
            style=f"--share: {max(0, scores[index] - low) / (high - low or 1):.1%}",
        )
        for rank, index in enumerate(result.order, 1)
    ]
    request = screen.state.request
    is_partly_applied = request.pad_to or len(request.interventions) > len(request.interventions.for_any_text)
    measure = screen.say(f"measure.{result.similarity or 'score'}")
    if scale := result.basis.scale_name(screen.language):
        measure = screen.say("score_scale.named", name=measure, scale=scale)
    words = screen.say("passages.read", measure=measure)
    if prefix := result.basis.passage_prompt:
        words += " " + screen.say("passages.prefix", prefix=prefix)
    elif result.similarity:
        words += " " + screen.say("passages.no_prefix")
    return el(
        ".stack.tight",
        el(".guesses#ranked", entries),
        el("p.muted", words, " ", screen.say("passages.not_applied") if is_partly_applied else ""),
        cutting(screen) if request.truncate else None,
    )


def cutting(screen: Screen) -> Node:
    words = screen.say("passages.cut", count=screen.request.most_tokens or screen.model.cut_tokens)
    return el("p.muted", words, " ", truncation.undo_button(screen, ".link#uncut-passages"))


def through_the_layers(screen: Screen) -> Node | None:
    try:
        result = ranking(screen)
    except InputError:  # the list has said why
        return None
    if result is None:
        return None
    return parts.chart(screen, "passage-ranks", lambda: views.ranking(result, language=screen.language))
