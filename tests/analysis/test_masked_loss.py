"""A fill-mask model on plain sentences and on cloze rows, against `transformers`."""

import csv
import io
import json
import math
import pickle
import re

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

from encoder import InputError, views
from encoder.catalogue import ASSETS, say
from encoder.cli import main
from encoder.service.host import Host
from encoder.tasks.estimates import Estimate
from encoder.tasks.masked import LossDifference
from tests.oracle import LINES
from tests.pages import Visitor, text_of, walk
from tests.studies.helpers import Report, downloaded, events_in, missing_from, upload

FEW = LINES[:14]
MASK_ID = 4
IGNORED = -100


def masked_batch(folder, cases):
    """The texts as `transformers` tokenises them, masked where the cases say, with the labels that it takes."""
    texts = [case.text for case in cases]
    batch = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    labels = torch.full_like(batch["input_ids"], IGNORED)
    for row, case in enumerate(cases):
        positions = [each.position for each in case.masked]
        labels[row, positions] = batch["input_ids"][row, positions]
    ids = batch["input_ids"].masked_fill(labels != IGNORED, MASK_ID)
    return {"input_ids": ids, "attention_mask": batch["attention_mask"], "labels": labels}


def masks_of(result):
    return {case.text: [each.span for each in case.masked] for case in result.cases}


@pytest.mark.parametrize("family", ["bert", "roberta", "esm"])
def test_the_loss_is_transformers_own_on_the_same_masks(tiny, family):
    ours, theirs, folder = tiny(family)
    result = ours.evaluate(FEW)
    batch = masked_batch(folder, result.cases)
    output, is_masked = theirs(**batch), batch["labels"] != IGNORED
    assert result.scores["loss"].value == pytest.approx(float(output.loss), abs=1e-4)
    masked = [each for case in result.cases for each in case.masked]
    logits, true = output.logits[is_masked], batch["labels"][is_masked]
    assert [each.id for each in masked] == true.tolist()
    losses = torch.nn.functional.cross_entropy(logits, true, reduction="none")
    assert [each.loss for each in masked] == pytest.approx(losses.tolist(), abs=1e-4)
    assert [each.confidence for each in masked] == pytest.approx(logits.softmax(-1).amax(-1).tolist(), abs=1e-4)
    assert result.scores["masked_accuracy"].value == pytest.approx(float((logits.argmax(-1) == true).float().mean()))
    assert result.accuracy is None


def test_the_masks_depend_on_the_sentence_and_the_seed_alone(tiny):
    model = tiny().ours
    result = model.evaluate(LINES)
    masks = masks_of(result)
    assert masks_of(model.evaluate(FEW[::-1], batch_tokens=1)) == {line: masks[line] for line in FEW}
    assert masks_of(model.evaluate(FEW, prompt="so: ")) == {line: masks[line] for line in FEW}
    other = model.evaluate(FEW, seed=1)
    assert sum(spans != masks[line] for line, spans in masks_of(other).items()) > 10
    assert other.settings["seed"] == other.basis.seed == 1 and "with seed 1" in other.basis.describe()
    tokens = sum(len(model.plan(line).tokens) - 2 for line in LINES)
    assert all(masks.values()) and sum(map(len, masks.values())) / tokens == pytest.approx(0.15, abs=0.03)
    for case in result.cases:
        assert [case.text[slice(*each.span)].lower() for each in case.masked] == [
            token.removeprefix("##") for token in case.label
        ]
    assert pickle.loads(pickle.dumps(next(model.evaluate_steps(FEW)).result)).scoring == result.scoring


def test_an_interventions_damage_has_a_paired_interval(tiny):
    result = tiny().ours.evaluate(LINES[:40], layers=1)
    ours, theirs = ([sum(t.loss for t in case.masked) for case in side.cases] for side in (result, result.baseline))
    counts = [len(case.masked) for case in result.cases]

    def gap(ours, theirs, counts, axis=-1):
        return (np.sum(ours, axis) - np.sum(theirs, axis)) / np.sum(counts, axis)

    ends = stats.bootstrap((ours, theirs, counts), gap, paired=True, method="percentile", rng=0).confidence_interval
    found = result.difference
    assert found.value == pytest.approx(result.scores["loss"].value - result.baseline.scores["loss"].value)
    assert [found.low, found.high] == pytest.approx(list(ends), abs=0.1 * (ends.high - ends.low))
    assert [row["baseline_loss"] for row in result.table()] == [case.loss for case in result.baseline.cases]
    assert "different tokens" not in " ".join(result.caveats())


def test_a_cut_text_is_compared_on_the_tokens_that_both_runs_masked(tiny):
    result = tiny().ours.evaluate(FEW, truncate=8)
    whole = {(case.row, each.span): each.loss for case in result.baseline.cases for each in case.masked}
    cut = {(case.row, each.span): each.loss for case in result.cases for each in case.masked}
    shared = cut.keys() & whole.keys()
    assert 0 < len(shared) < len(whole)
    assert result.difference.value == pytest.approx(np.mean([cut[key] - whole[key] for key in shared]))
    assert say("evaluation.other_masks", count=len(shared)) in result.caveats()


def test_a_higher_loss_is_the_worse_however_wide_its_interval(tiny):
    assert "Worse" in LossDifference(4, 2, 6).reading() and "Better" in LossDifference(-4, -6, -2).reading()
    assert LossDifference(0, -3, 3).reading() == say("difference.unclear")
    assert Estimate(0.1, -1, 1).reading() == say("difference.too_few")
    result = tiny().ours.evaluate([{"text": line, "part": n % 3} for n, line in enumerate(LINES[:33])], by="part")
    for losses in (
        [part.scores["loss"].value for part in result.slices.values()],
        [case.loss for case in result.worst_first],
    ):
        assert losses == sorted(losses, reverse=True) and len(set(losses)) > 2
    assert "right of it is weak" in views.slices(result).layout.meta["caption"]


def test_too_few_rows_have_no_interval_and_their_exports_are_strict_json(tiny):
    model = tiny().ours
    result = model.evaluate(FEW[:4], layers=1, by="length")
    assert (result.scores["loss"].high, result.difference.low) == (math.inf, -math.inf)
    assert not result.difference.excludes_zero and say("difference.too_few") in result.report()
    pruned = model.prune(FEW[:4], halves=True, seed=2)
    assert (pruned.curve.score, pruned.basis.seed, pruned.curve.basis.seed) == ("loss", 2, 2)
    for each in (result, pruned):
        json.dumps(each.to_json(), allow_nan=False)
        assert not re.search(r"\binf\b", Report(views.dataset_report(each)).text)


def test_a_heads_importance_is_the_gradient_of_transformers_loss(tiny):
    ours, theirs, folder = tiny()
    (case,) = ours.evaluate(FEW[1:2]).cases
    gates = torch.ones(3, 4, requires_grad=True)
    handles = [
        layer.attention.output.dense.register_forward_pre_hook(
            lambda _, given, n=n: given[0] * gates[n].repeat_interleave(8)
        )
        for n, layer in enumerate(theirs.bert.encoder.layer)
    ]
    theirs(**masked_batch(folder, [case])).loss.backward()
    for each in handles:
        each.remove()
    expected = torch.nn.functional.normalize(gates.grad.abs(), dim=1)
    torch.testing.assert_close(ours.prune(FEW[1:2]).scores, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_cloze_row_is_right_if_its_label_is_the_likeliest_token(tiny, family):
    ours, theirs, folder = tiny(family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = [{"text": "the cat sat on [MASK] mat", "label": "the"}, {"text": "it is <mask> cat", "label": "a"}]
    result = ours.evaluate(rows)
    for case in result.cases:
        ids = tokenizer(case.text.replace("[MASK]", case.label).replace("<mask>", case.label), return_tensors="pt")
        (mask,) = case.masked
        true = int(ids["input_ids"][0, mask.position])
        ids["input_ids"][0, mask.position] = MASK_ID
        logs = theirs(ids["input_ids"]).logits[0, mask.position].log_softmax(-1)
        assert (mask.id, case.is_right) == (true, int(logs.argmax()) == true)
        assert [case.loss, case.confidence] == pytest.approx([-float(logs[true]), float(logs.max().exp())], abs=1e-4)
        best = tokenizer.convert_ids_to_tokens(int(logs.argmax()))
    assert result.accuracy == 0
    assert ours.evaluate([rows[0], rows[1] | {"label": best}]).accuracy == 0.5


def test_a_label_of_several_tokens_is_left_out_and_counted(tiny):
    rows = [{"text": "a [MASK] sat", "label": label} for label in ("cat", "big cat", "zxqjkv", None)]
    result = tiny().ours.evaluate(rows, against=tiny("distilbert").ours)
    assert (result.count, result.unlabelled, result.baseline.count) == (1, 1, 1)
    assert say("basis.labels_of_several_tokens", count=2) in result.caveats()
    assert tiny().ours.evaluate(rows, labels={"big cat": "cat"}).count == 2


@pytest.mark.parametrize(
    ("texts", "label", "options", "message"),
    [
        (["a [MASK]", "a cat"], "cat", {}, "Row 2 has 0 masks"),
        (["[MASK] [mask]"], "cat", {}, "Row 1 has 2 masks"),
        (["a [MASK]"], "big cat", {}, "Row 1: .* not one token"),
        (["a a a a a a [MASK]"], "cat", {"truncate": 5}, "cuts off its mask"),
        (["a [MASK]"], None, {}, "choose the label's column"),
        (["a cat", "[MASK]"], None, {}, "Row 2: .* none can be masked"),
        (["a cat"], None, {"seed": -1}, "seed"),
    ],
)
def test_rows_that_cannot_be_judged_are_refused_by_name(tiny, texts, label, options, message):
    with pytest.raises(InputError, match=message):
        tiny().ours.evaluate([{"text": text, "label": label} if label else text for text in texts], **options)


def test_labels_without_masks_give_the_loss_and_say_so(tiny):
    model = tiny().ours
    result = model.evaluate([{"text": line, "label": "good"} for line in FEW])
    assert result.scores == model.evaluate(FEW).scores
    assert say("basis.labels_without_masks") in result.caveats() and result.basis.columns["label"] is None


@pytest.mark.parametrize("rows", [FEW, [{"text": "a [MASK]", "label": "cat"}]])
def test_the_other_studies_refuse_by_name(tiny, rows):
    model = tiny().ours
    for name, arguments in {"stress": [rows], "words": [rows], "blame": ["a cat", rows]}.items():
        with pytest.raises(InputError, match=f"^{name} "):
            getattr(model, name)(*arguments)


def test_the_command_takes_a_seed_and_saves_the_masks(tiny, tmp_path, capsys):
    (path := tmp_path / "a.txt").write_text("\n".join(FEW))
    command = ["evaluate", path, "--model", tiny().folder, "--seed", 3, "--knock-out", "0.1", "--json"]
    assert main(list(map(str, [*command, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]))) == 0
    result = tiny().ours.evaluate(FEW, seed=3, knock_out=[(0, 1)])
    assert json.loads(capsys.readouterr().out)["difference"] == pytest.approx(vars(result.difference), abs=1e-4)
    saved = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
    positions = [[each.position for each in case.masked] for case in result.cases]
    assert [list(map(int, row["positions"].split())) for row in saved] == positions
    assert say("report.numbers.loss.read") in Report((tmp_path / "a.html").read_text()).text


@pytest.fixture(scope="module")
def host(tiny):
    return Host([str(tiny().folder)], device="cpu")


@pytest.mark.parametrize("sample", ["sentences.txt", "treebank.conllu"])
def test_the_page_measures_an_interventions_damage_on_a_sample(tiny, host, sample):
    visitor = Visitor(host, sample, view__tab="corpus", corpus_file=f"sample:{sample}", request__layers=2).wait()
    assert visitor.find("study-prune") and not visitor.find("study-stress")
    visitor.click("study-evaluate").click("evaluate-job").wait()
    result = tiny().ours.evaluate(ASSETS / "samples" / sample, layers=2)
    assert f"{result.scores['loss'].value:.3f}" in text_of(visitor.find("score-loss"))
    assert f"{result.difference.value:+.3f}" in text_of(visitor.find("difference"))
    assert result.caveats() == [say("evaluation.loss")]
    links = [node for node in walk(visitor.find("cases")) if "example" in node["attributes"].get("class", "")]
    assert {len(link["children"]) for link in links} == {1}  # each child of a link is a line of its own
    assert not visitor.errors and visitor.find("token-losses") and not visitor.click("sort-loss").errors
    assert not missing_from(Report(downloaded(visitor, "report")), visitor.find("evaluate-result"))


def test_a_row_opens_with_its_masks_on_the_token_with_the_highest_loss(tiny, host, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    long = {"text": "the cat sat on the mat and the dog sat on the cat and the man sat on the dog"}
    for rows in ([long], [{"text": "the cat sat on [MASK] mat", "label": "the"}]):
        visitor = upload(Visitor(host, str(rows), view__tab="corpus").wait(), rows)
        visitor.click("study-evaluate").click("evaluate-job").wait()
        (case,) = tiny().ours.evaluate(rows).cases
        worst = max(case.masked, key=lambda each: each.loss)
        visitor.send(events_in(visitor.find("cases"), "open_example")[0]).wait()
        assert [at for at, token in enumerate(visitor.tokens) if token == "[MASK]"] == [t.position for t in case.masked]
        assert (visitor.state["view"]["token"], visitor.state["view"]["target"]) == (worst.position, worst.token)
        assert not visitor.errors
