"""Why one passage beat another: the two side by side, each with its score and the end that the model did not read."""

from functools import partial

from encoder import Trace
from encoder.ui.events.controls import set_view
from encoder.ui.rendering.protocol import Node
from encoder.ui.rendering.tree import button, card, el
from encoder.ui.screen import Screen, prompts_of
from encoder.ui.tabs.explain import passages


def similarity(query: Trace, passage: str, prompt: str | None) -> float:
    """The passage gets no trace, since a long one's attention would not fit."""
    return float(query.batch_output.similarity(query.output_for(passage, prompt).embedding()))


def draw(screen: Screen) -> Node:
    """The query's words are shaded below this card, by the second sentence's similarity minus the rival's."""
    query_prompt, passage_prompt = prompts_of(screen.model, screen.state)
    query = screen.trace(run=passages.run_of(screen, screen.state.request.text, prompt=query_prompt))

    def side(name: str, text: str) -> tuple[float, Node]:
        read = passages.run_of(screen, text, prompt=passage_prompt).plan.text
        score = screen.computed(("rivalry", text, passage_prompt), partial(similarity, query, text, passage_prompt))
        lost = read.cut_text[0] if read.truncated else ""
        shown = [text.removesuffix(lost), lost and el("del", lost)]
        if not text.endswith(lost):  # the tokenizer cuts on the left, where any prefix goes first
            lost = lost.removeprefix(read.prefix)
            shown = [el("del", lost), text.removeprefix(lost)]
        heading = el(".heading", el("h3", screen.say(f"rivalry.{name}")), el("b", f"{score:.3f}"))
        body = el("p.passage", shown, dir="auto", tabindex=0)
        cut = screen.say("rivalry.cut", count=read.truncated) if read.truncated else screen.say("rivalry.whole")
        return score, el(f".stack.tight#{name}", heading, body, el("p.muted", cut))

    ours, chosen = side("chosen", screen.state.request.pair.strip())
    theirs, rival = side("rival", screen.rival)
    alone = button(screen.say("rivalry.end"), set_view(rival=""), ".link#end-rivalry")
    return card(
        screen.say("rivalry.behind" if ours <= theirs else "rivalry.ahead", gap=abs(theirs - ours)),
        el(".rivals", rival, chosen),
        el("p.muted", screen.say("rivalry.read"), " ", alone),
        marks="#rivalry",
    )
