"""Files for the visitor. Each is made on request and sent at once; none is kept on the server."""

import io
import json
from collections.abc import Callable
from typing import BinaryIO

import plotly.io

from encoder import save_trace, views
from encoder.errors import one_of, refuse
from encoder.ui import frame
from encoder.ui.screen import Screen
from encoder.ui.tabs import attention, train

NAMES = {
    "head": "head.csv",
    "trace": "trace.safetensors",
    "report": "report.html",
    "corpus_csv": "heads.csv",
    "corpus_json": "corpus.json",
    "relations_csv": "relations.csv",
    "model": "model.zip",
}


def make(screen: Screen, kind: str) -> bytes:
    match one_of("kind", kind, NAMES):
        case "head":
            head = attention.shown_head(screen)
            return screen.once(
                kind, lambda: views.head_csv(screen.trace(), screen.layer, head, **attention.options(screen))
            )
        case "trace":
            return screen.once(kind, lambda: written(lambda file: save_trace(screen.trace(), file)))
        case "report":
            return report(screen)
        case "model":
            return written(screen.host.trained(screen.visitor, train.chosen_run(screen)).save)
    job = screen.job("corpus")
    if job is None or job.result is None:
        raise refuse("result_gone")
    if kind == "corpus_json":
        return json.dumps(job.result.to_json(), indent=1, ensure_ascii=False).encode()
    return views.corpus_csv(job.result, relations=kind == "relations_csv")


def written(write: Callable[[BinaryIO], None]) -> bytes:
    write(file := io.BytesIO())
    return file.getvalue()


def report(screen: Screen) -> bytes:
    """The Attention tab's charts, then those of the open tab."""
    trace = screen.trace()
    attention.draw(screen, trace)
    if screen.view.tab != "attention":
        frame.draw(screen, "")
    figures = []
    for title, caption, spec in dict.fromkeys(screen.figures):
        figures.append(plotly.io.from_json(spec).update_layout(meta={"title": title, "caption": caption}))
    return views.report(trace, figures, language=screen.language).encode()
