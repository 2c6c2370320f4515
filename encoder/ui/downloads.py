"""Files for the visitor. Each is made on request and sent at once; none is kept on the server."""

import json

import plotly.io

from encoder.checkpoints import saved
from encoder.errors import one_of, refuse
from encoder.runs.trace_file import trace_bytes
from encoder.ui import frame
from encoder.ui.scene import Scene
from encoder.ui.tabs import attention, train
from encoder.views import exports

NAMES = {
    "head": "head.csv",
    "trace": "trace.safetensors",
    "report": "report.html",
    "corpus_csv": "heads.csv",
    "corpus_json": "corpus.json",
    "relations_csv": "relations.csv",
    "model": "model.zip",
}


def make(scene: Scene, kind: str) -> bytes:
    match one_of("kind", kind, NAMES):
        case "head":
            return exports.head_csv(
                scene.trace(), scene.layer, None if scene.view.mean else scene.head, **attention.options(scene)
            )
        case "trace":
            return trace_bytes(scene.trace())
        case "report":
            return report(scene)
        case "model":
            return saved.zipped(scene.host.trained(scene.visitor, train.chosen_run(scene)))
    job = scene.job("corpus")
    if job is None or job.result is None:
        raise refuse("result_gone")
    if kind == "corpus_json":
        return json.dumps(job.result.to_json(), indent=1, ensure_ascii=False).encode()
    return exports.corpus_csv(job.result, relations=kind == "relations_csv")


def report(scene: Scene) -> bytes:
    """The Attention tab's charts, then those of the open tab."""
    trace = scene.trace()
    attention.draw(scene, trace)
    if scene.view.tab != "attention":
        frame.draw(scene, "")
    figures = []
    for title, caption, spec in dict.fromkeys(scene.figures):
        figures.append(plotly.io.from_json(spec).update_layout(meta={"title": title, "caption": caption}))
    return exports.report(trace, figures, language=scene.language).encode()
