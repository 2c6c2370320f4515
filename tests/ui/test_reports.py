"""The report and the copied script hold what the tab shows, and a choice about one text does not outlive it."""

import html
import re

import pytest

from encoder.catalogue import say
from encoder.service.host import Host
from tests import oracle
from tests.analysis.test_honest_results import PASSAGE, QUESTION, SQUAD
from tests.pages import Visitor, text_of
from tests.studies.helpers import downloaded


def report_of(visitor):
    content = re.sub(r"<script.*?</script>", "", downloaded(visitor, "report").decode(), flags=re.DOTALL)
    return html.unescape(re.sub(r"<[^>]+>", "", content))


@pytest.fixture
def visit(tiny):
    return lambda head="MaskedLM", **state: Visitor(Host([str(tiny(head=head).folder)], device="cpu"), **state)


def test_an_old_result_names_its_own_sentence_in_the_report(visit):
    visitor = visit(request__text="the old [MASK]", view__tab="experiment", view__experiment="sweep")
    report = report_of(visitor.click("sweep-job").wait().set(request__text="a new [MASK]"))
    assert f"{say('job.outdated')}Computed on “the old [MASK]”" in report


def test_the_report_holds_the_shaded_text_the_verdict_and_a_patchs_source(visit):
    visitor = visit(request__text="the <b>cat [MASK]", view__tab="explain").click("faithfulness-job").wait()
    report = report_of(visitor)
    assert text_of(visitor.find("verdict")) in report and say("trust.start") not in report
    assert re.search(r'class="word" style="background: [^>]*>cat<', downloaded(visitor, "report").decode())
    assert "<b>cat" not in downloaded(visitor, "report").decode().rpartition("</dl>")[2]
    visitor.set(request__text="the cat [MASK]", view__tab="experiment", view__experiment="patch")
    assert "source “the dog [MASK]”" in report_of(visitor.set(view__source="the dog [MASK]").click("patch-job").wait())
    visitor.send({"do": "pin"}).set(view__experiment="compare", request__text="a ball [MASK]")
    assert "the cat [MASK]" in report_of(visitor)


def test_a_rerankers_report_has_its_passages_scores(tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    state = {"request__text": "who", "request__pair": "a", "view__passages": "a cat\nthe dog"}
    visitor = Visitor(Host([str(tmp_path)], device="cpu"), view__tab="explain", **state)
    report = report_of(visitor)
    assert "LABEL_0" not in report
    assert text_of(visitor.find("passage-1")).replace(" ", "") in report.replace(" ", "")
    assert "trace" in visitor.set(view__passages="a\n" * 13).run_copied_python()


def test_the_script_repeats_a_word_taken_out_and_runs_with_half_a_metric(visit):
    visitor = visit(request__text="the cat sat [MASK]", view__tab="explain").set(view__without=[2])
    assert f"{visitor.run_copied_python()['without'].after:.3f}"[:4] in text_of(visitor.find("without"))
    assert "trace" in visitor.set(view__metric="logit_difference").run_copied_python()


@pytest.mark.thorough
def test_the_why_buttons_explain_the_span_that_the_model_chose():
    (answer,) = oracle.load_or_skip(SQUAD).run(QUESTION, PASSAGE).predictions()
    visitor = Visitor(Host([SQUAD], device="cpu"), request__text=QUESTION, request__pair=PASSAGE, view__tab="explain")
    for button, index in (("why-not", 0), ("why-1", 1), ("why-2", 2)):
        script = visitor.wait().click(button).run_copied_python()
        assert not visitor.errors
        assert script["relevance"].metric.target.index == answer.indices[index]


def test_a_contrast_follows_the_new_answer_and_no_other_word_is_taken_out(visit):
    visitor = visit(request__text="the cat sat [MASK]", view__tab="explain").click("why-not").set(view__without=[2])
    for text in ("[MASK] a dog ran", "no [MASK]"):
        view = visitor.set(request__text=text).state["view"]
        best = visitor.host.model(visitor.host.traces.stored()[0][0]).run(text).predictions()[0]
        assert ((view["target"], view["other"]), list(view["without"]), visitor.errors) == (best.labels[:2], [], [])
    visitor.fill("target", "cat").set(request__text="a [MASK]")
    assert visitor.state["view"]["target"] == "cat"


def test_a_datasets_report_is_about_the_dataset_alone(visit):
    visitor = visit(request__text="an unrelated [MASK]", view__tab="corpus").click("corpus-job").wait()
    report = report_of(visitor)
    assert "Computed on treebank.conllu" in report and "unrelated" not in report
