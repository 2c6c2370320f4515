"""A text too long to keep all its attention. A job runs it, and the page computes the row or the head that is read."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from encoder import Trace, analysis, views
from encoder.service.jobs import Job
from encoder.service.state import Request
from encoder.ui import marks
from encoder.ui.events.controls import Bind, SelectWord, Set, SetNumber, set_view
from encoder.ui.events.jobs import Start, start_document
from encoder.ui.panels import jobs, outcome, run_controls
from encoder.ui.places import checksum
from encoder.ui.rendering import parts
from encoder.ui.rendering.protocol import Node, Pick
from encoder.ui.rendering.tree import button, card, el, notice, numbers, select
from encoder.ui.screen import Screen
from encoder.ui.state import DOCUMENT
from encoder.ui.study_inputs import call_of
from encoder.ui.tabs import question
from encoder.ui.tabs.explain import methods

END = 40  # characters
TARGETS = 5
AROUND = 7  # words and gaps, on each side of a target in the list
FAINTEST = 0.02  # of the strongest word's weight; a fainter word is left as it is, so less of the text is sent again
METHODS = ("lrp", "occlusion")  # those that take any length


def start_unless_run(screen: Screen) -> None:
    """A new document starts by itself. An edit leaves its start or its end as it was, and waits for the button."""
    job = screen.host.jobs.find(screen.visitor, DOCUMENT)
    last, text = job.last_attempt.about if job else None, screen.request.text
    is_edit = last and (last.text[:END] == text[:END] or last.text[-END:] == text[-END:])
    if not (last and is_edit and last.model_key == screen.request.model_key):
        start_document(screen)


def trace_of(screen: Screen) -> Trace | None:
    job = screen.job(DOCUMENT)
    return job.result if job else None


def run_request(screen: Screen) -> Request:
    """That of the run on the screen, which may be of an earlier text."""
    job = screen.job(DOCUMENT)
    return job.about if job and job.result and screen.view.tab == "attention" else screen.request


def is_of_this_text(screen: Screen, job: Job) -> bool:
    return job.result.text.sentences == screen.run.plan.text.sentences


def controls(screen: Screen) -> Node:
    job, trace = screen.job(DOCUMENT), trace_of(screen)
    is_current = job is not None and job.about == screen.request and trace is not None
    size = el("span.muted", screen.say("document.size", count=len(screen.run.plan.text)))
    outdated = trace and not is_current and el("b.flag#document-outdated", screen.say("job.outdated"))
    run = not is_current and jobs.controls(screen, job, screen.say("document.run"), Start(job=DOCUMENT))
    return el(".row#document-run", size, outdated, run)


def settings(screen: Screen) -> Node:
    """They stand on the map, which a document has none of."""
    layers = SetNumber(field="request.layers", label=screen.say("layers"), low=1, high=screen.model.config.layers)
    depth = parts.number(
        screen, layers, screen.request.layers, "#document-layers", placeholder=screen.model.config.layers
    )
    return el("section.card", el(".row", run_controls.mask_and_padding(screen, None), depth))


def answer(screen: Screen) -> Node | None:
    if (trace := trace_of(screen)) is None or not (found := screen.once("document's answer", trace.predictions)):
        return None
    token = chosen_token(screen, trace)
    shown = [each for each in found if each.position == token] or found[:1]
    masks = trace.text.positions("mask")
    leads = [
        button(
            screen.say("document.to_mask", position=at),
            SelectWord(token=at),
            f".link#to-mask-{at}",
            data_reveals=f"mask-{at}",
        )
        for at in masks[: outcome.MOST_MASKS]
        if screen.view.tab == "attention"
    ]
    guesses = outcome.guess_lists(screen, shown)
    return el("#predictions", el("h2", screen.say("predictions")), guesses, el(".row", leads) if leads else None)


def draw(screen: Screen) -> list[Node | None]:
    if screen.view.tab == "explain":
        return explanation(screen)
    if screen.view.tab != "attention":
        return [
            notice(
                screen.say("document.other_tabs"),
                "info",
                button(screen.say("tab.attention"), set_view(tab="attention")),
            )
        ]
    trace = trace_of(screen)
    return attention(screen, trace) if trace else [el("p.muted", screen.say("document.waiting"))]


def pane(screen: Screen) -> Node | None:
    """The text as its explanation shades it, unless that is of another text. Otherwise it is the last run's."""
    if screen.view.tab == "explain" and (scores := methods.from_job(screen, chosen_method(screen))):
        job = screen.job(chosen_method(screen))
        if job and is_of_this_text(screen, job):
            return text_pane(screen, job, "document.pane.sentences", shaded_sentences(screen, scores))
    job, trace = screen.job(DOCUMENT), trace_of(screen)
    return text_pane(screen, job, "document.pane.words", readable_words(screen, trace)) if job and trace else None


def text_pane(screen: Screen, job: Job, about: str, paragraphs: Sequence[Node]) -> Node:
    """The browser scrolls to what is chosen whenever the pane shows another result."""
    title = screen.say("document.pane")
    text = el("#document", list(paragraphs), role="toolbar", aria_label=title, data_showing=f"{about} {job.started}")
    earlier = not is_of_this_text(screen, job) and el("b.flag#earlier-text", screen.say("document.pane.earlier"))
    return card(title, earlier, el("p.muted", screen.say(about)), text, marks="#document-pane")


# What one word reads.


def chosen_head(screen: Screen, trace: Trace) -> tuple[int, int]:
    return min(screen.view.layer, trace.layers - 1), min(screen.view.head, trace.heads - 1)


def chosen_token(screen: Screen, trace: Trace) -> int:
    """Until a word is chosen, it is the first mask, or else the first word."""
    chosen = None if screen.state.token_is_default else in_the_run(screen, trace, screen.view.token)
    return min(trace.text.positions("mask") or trace.text.positions("text"), default=0) if chosen is None else chosen


def in_the_run(screen: Screen, trace: Trace, position: int | None) -> int | None:
    """Marks are on the text in the box, and the run may be of an earlier one."""
    return marks.carried(position, screen.run.plan.text, trace.text)


def reading(screen: Screen, trace: Trace) -> list[list[analysis.Stretch]]:
    """The text's words, each with the weight that the chosen token gives to its pieces."""
    place = *chosen_head(screen, trace), chosen_token(screen, trace)
    return screen.once("document's row", lambda: analysis.shaded_words(trace, trace.attention_row(*place)))


def strongest(screen: Screen, trace: Trace) -> list[analysis.Stretch]:
    words = [word for part in reading(screen, trace) for word in part if word.positions and word.score > 0]
    return sorted(words, key=lambda word: -word.score)[:TARGETS]


def readable_words(screen: Screen, trace: Trace) -> list[Node]:
    token = chosen_token(screen, trace)
    targets = strongest(screen, trace)
    top = targets[0].score if targets else 1
    ranks = {word.positions: rank for rank, word in enumerate(targets, 1)}

    def drawn(word: analysis.Stretch) -> Node | str:
        if not word.positions:
            return word.text
        is_chosen, rank = token in word.positions, ranks.get(word.positions)
        mask = next((at for at in word.positions if trace.text.tokens[at].role == "mask"), None)
        return button(
            word.text if mask is None else el(f"mark#mask-{mask}", word.text),
            SelectWord(token=word.positions[0] if mask is None else mask),
            f".word#target-{rank}" if rank else ".word",
            style=f"background: {views.shade(word.score, top)}" if word.score > FAINTEST * top else None,
            data_rank=rank,
            aria_pressed=is_chosen or None,
            tabindex=0 if is_chosen else -1,
        )

    return [in_runs(f"words-{index}", part, drawn) for index, part in enumerate(reading(screen, trace))]


def in_runs(name: str, words: list[analysis.Stretch], drawn: Callable[[analysis.Stretch], Node | str]) -> Node:
    """The browser keeps each element with an id that has not changed, so a click resends only a few of these runs."""
    edges = [*range(0, len(words), 100), len(words)]
    return el(
        "p", [el(f"span#{name}-{start}", [*map(drawn, words[start:end])]) for start, end in pairwise(edges)], dir="auto"
    )


def attention(screen: Screen, trace: Trace) -> list[Node | None]:
    layer, head = chosen_head(screen, trace)
    token = chosen_token(screen, trace)
    targets = strongest(screen, trace)
    if (key := in_the_run(screen, trace, screen.view.key)) is None:
        key = targets[0].positions[0] if targets else token
    reach = trace.windows[layer] if trace.windows else None
    basis = trace.basis.describe(screen.language)
    return [
        el(
            ".row",
            select(
                screen.say("layer"), Bind(field="view.layer"), layer, numbers(range(trace.layers)), "#document-layer"
            ),
            select(screen.say("head"), Bind(field="view.head"), head, numbers(range(trace.heads)), "#document-head"),
            el("span.muted", screen.say("document.global" if reach is None else "document.local", reach=reach)),
        ),
        target_list(screen, trace, targets),
        el(".grid", *head_charts(screen, trace, (layer, head), (token, key), basis)),
        el("p.inputs", basis),
    ]


def target_list(screen: Screen, trace: Trace, targets: list[analysis.Stretch]) -> Node:
    token = chosen_token(screen, trace)
    words = [word for part in reading(screen, trace) for word in part]

    def in_context(rank: int, word: analysis.Stretch) -> Node:
        at = words.index(word)
        before, after = (
            "".join(each.text for each in near) for near in (words[max(at - AROUND, 0) : at], words[at + 1 :][:AROUND])
        )
        return el(
            "span", f"{rank}. ", el("span.muted", before), el("b", word.text), el("span.muted", after), dir="auto"
        )

    entries = [
        button(
            [
                in_context(rank, word),
                el("b", f"{word.score:.3f}"),
            ],
            SelectWord(key=word.positions[0]),
            ".guess",
            data_reveals=f"target-{rank}",
            style=f"--share: {min(word.score, 1):.1%}",
        )
        for rank, word in enumerate(targets, 1)
    ]
    special = 1 - sum(word.score for word in words)
    piece = trace.tokens[token].strip()
    whole = next((word.text for word in words if token in word.positions), piece)
    name = piece if whole.casefold() == piece.casefold() else f"{whole} ({piece})"
    title = screen.say("document.reads", token=name, position=token)
    rest = el("p.muted", screen.say("document.special", share=max(special, 0)))
    return card(title, el(".guesses", entries), rest, marks="#targets")


def head_charts(screen: Screen, trace: Trace, head: tuple[int, int], cell: tuple[int, int], basis: str) -> list[Node]:
    job = screen.job(DOCUMENT)
    assert job
    pooled = screen.computed(("pooled head", job.started, head), lambda: analysis.pooled_head(trace, *head))
    edges = analysis.bin_edges(len(trace.text))
    middles = [(start + end) // 2 for start, end in pairwise(edges)]
    row, column = (sum(edge <= position for edge in edges) - 1 for position in cell)
    pick = Pick(action="cell", rows=len(middles), columns=len(middles), tokens=middles, at=[column, row])
    detail = screen.once("head's detail", lambda: views.head_detail(trace, *head, *cell, language=screen.language))
    whole = views.document_head(trace, *head, result=pooled, language=screen.language)
    return [
        parts.chart(screen, "pooled-head", lambda: whole, marks=".square", pick=pick, basis=basis),
        parts.chart(screen, "head-detail", lambda: detail, marks=".square", basis=basis),
    ]


# Which sentences the answer rests on, and then which of their words.


def chosen_method(screen: Screen) -> str:
    return screen.view.method if screen.view.method in METHODS else METHODS[0]


def checksum_of(sentence: list[analysis.Stretch]) -> int:
    return checksum("".join(word.text for word in sentence).strip())


def choosing(sentences: list[list[analysis.Stretch]], index: int) -> Set:
    return set_view(sentence=index, sentence_checksum=checksum_of(sentences[index]))


def visitors_sentence(screen: Screen, sentences: list[list[analysis.Stretch]]) -> int | None:
    """The sentence that was chosen, wherever it stands now. Only its number tells it from an equal one."""
    view = screen.view
    if view.sentence_checksum is None:
        return None if view.sentence is None else min(view.sentence, len(sentences) - 1)
    alike = [index for index, sentence in enumerate(sentences) if checksum_of(sentence) == view.sentence_checksum]
    return view.sentence if view.sentence in alike else alike[0] if len(alike) == 1 else None


def chosen_sentence(screen: Screen, sentences: list[list[analysis.Stretch]]) -> int:
    """Until one is chosen, it is the one that counts most."""
    if (chosen := visitors_sentence(screen, sentences)) is not None:
        return chosen
    return max(range(len(sentences)), key=lambda index: methods.size_of(sum(word.score for word in sentences[index])))


def sentences_of(scores: methods.Scores) -> list[list[analysis.Stretch]]:
    return [sentence for part in scores.words for sentence in analysis.sentences_in(part)]


def shaded_sentences(screen: Screen, scores: methods.Scores) -> list[Node]:
    sentences = sentences_of(scores)
    totals = [sum(word.score for word in sentence) for sentence in sentences]
    chosen, top = chosen_sentence(screen, sentences), max(map(methods.size_of, totals))
    drawn = [
        button(
            "".join(word.text for word in sentence).strip(),
            choosing(sentences, index),
            f".word.whole-sentence#sentence-{index}",
            style=f"background: {views.shade(total, top)}",
            title=methods.written(screen, total),
            data_unmeasured=math.isnan(total) or None,
            aria_pressed=index == chosen,
            tabindex=0 if index == chosen else -1,
        )
        for index, (sentence, total) in enumerate(zip(sentences, totals, strict=True))
    ]
    return [el("p", drawn, dir="auto")]


def explanation(screen: Screen) -> list[Node | None]:
    method = chosen_method(screen)
    choices = [
        button(screen.say(f"method.{each}"), set_view(method=each), f"#choose-{each}", aria_pressed=each == method)
        for each in METHODS
    ]
    job = screen.job(method)
    if not question.what_is_missing(screen):
        screen.studies[method] = call_of(screen, method)  # until there is a result, the script shows how to get one
    start = question.what_is_missing(screen) or jobs.controls(screen, job, screen.say("compute"), Start(job=method))
    asking = card(
        screen.say("document.explain"),
        el(".segments", choices),
        el("p.muted", screen.say(f"document.explain.{method}")),
        el(".row", question.controls(screen), start),
    )
    if job is None or job.active or job.result is None:
        return [asking]
    scores = methods.from_job(screen, method)
    cards = sentence_cards(screen, scores, method == "lrp", is_of_this_text(screen, job)) if scores else []
    return [asking, jobs.heading(screen, job), *cards]


def sentence_cards(screen: Screen, scores: methods.Scores, shades_words: bool, is_in_pane: bool) -> list[Node]:
    sentences = sentences_of(scores)
    totals = [sum(word.score for word in sentence) for sentence in sentences]
    chosen = chosen_sentence(screen, sentences)
    measured = [index for index, total in enumerate(totals) if not math.isnan(total)]
    top = max(methods.size_of(word.score) for word in sentences[chosen])
    words = [
        el("span.word", word.text, style=f"background: {views.shade(word.score, top)}", title=f"{word.score:+.3f}")
        if word.positions and shades_words
        else word.text
        for word in sentences[chosen]
    ]
    entries = [
        button(
            [el("span", "".join(word.text for word in sentences[index])), el("b", f"{totals[index]:+.3f}")],
            choosing(sentences, index),
            ".guess",
            data_reveals=f"sentence-{index}",
            style=f"background: {views.shade(totals[index], max(map(methods.size_of, totals)))}",
            aria_pressed=index == chosen,
            disabled=None if is_in_pane else "",
        )
        for index in sorted(measured, key=lambda index: -abs(totals[index]))[:TARGETS]
    ]
    how = screen.say("shaded.key", top=top) if shades_words else screen.say("document.whole_sentence")
    left = len(sentences) - len(measured)
    unreached = el("p.muted#unmeasured", screen.say("document.unmeasured", count=left)) if left else None
    score = methods.written(screen, totals[chosen])
    title = screen.say("document.sentence", number=chosen + 1, count=len(sentences), score=score)
    is_lost = screen.view.sentence_checksum is not None and visitors_sentence(screen, sentences) is None
    lost = is_lost and el("p.muted#lost-sentence", screen.say("document.sentence.lost"), role="status")
    return [
        card(title, lost, el("#shaded", el("p", words, dir="auto")), el("p.muted", how), marks="#attributions"),
        card(screen.say("document.strongest"), el(".guesses#ranked", entries), unreached),
    ]
