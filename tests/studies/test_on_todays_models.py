"""Every study and every tab works on each arithmetic of today's families."""

import pytest

import encoder
from encoder.service.host import Host
from encoder.service.state import Tab
from tests import oracle
from tests.pages import Visitor

ROWS = [{"text": line, "label": ("red", "green", "blue")[n % 3]} for n, line in enumerate(oracle.LINES[:18])]
CONTRASTS = [{"clean": "the cat sat", "corrupt": "the dog sat", "target": "red", "other": "blue"}]
KINDS = ["qwen3", "gemma3_text", "eurobert", "gte", "esm"]


@pytest.mark.parametrize("family", KINDS)
def test_the_studies(tiny, family):
    model, theirs, _ = tiny(family, "SequenceClassification")
    answers = [model.labels[oracle.run(theirs, model.run(row["text"])).logits.argmax()] for row in ROWS]
    right = [answer == row["label"] for answer, row in zip(answers, ROWS, strict=True)]
    assert model.evaluate(ROWS).accuracy == pytest.approx(sum(right) / len(right))
    judged = [{"query": row["text"][:20], "passage": row["text"]} for row in ROWS]
    results = [getattr(model, name)(ROWS) for name in ("corpus", "probe", "prune", "stress", "words")]
    results += [model.circuit(CONTRASTS), model.blame(ROWS[0]["text"], ROWS), tiny(family, "").ours.retrieve(judged)]
    assert all(result.basis.complete and result.table() for result in results)
    trace = model.run("the cat sat")
    for method in trace.plan.reader.explanations:
        assert model.attribute("the cat sat", method=method).abs().sum() > 0
    assert encoder.analysis.relevance(trace, method="gamma_lrp").scores.isfinite().all()


@pytest.mark.parametrize("family", KINDS)
def test_the_tabs(tiny, family):
    visitor = Visitor(Host([str(tiny(family, "SequenceClassification").folder)], device="cpu"))
    for tab in Tab.__args__:
        assert not visitor.set(view__tab=tab, view__weighted=True).wait().errors
