"""Metrics and readouts against `transformers`."""

import copy
import itertools

import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients

import encoder
from encoder import Logit, LogitDifference, LogProbability, Probability, Similarity
from encoder.runs.batch import Batch
from encoder.runs.forward import forward
from tests import oracle
from tests.oracle import CAPITAL, assert_close

SOURCE = "Paris is the capital of [MASK]."
DESTINATION = "Rome is the capital of [MASK]."
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ROBERTA = "FacebookAI/roberta-base"
ONE_OUTPUT = {"id2label": {0: "score"}}
# The oracle's head, its options, and what turns its logits into probabilities.
TASKS = {
    "fill-mask": ("MaskedLM", {}, lambda logits: logits.softmax(-1)),
    "tagger": ("TokenClassification", {}, lambda logits: logits.softmax(-1)),
    "classifier": ("SequenceClassification", {}, lambda logits: logits.softmax(-1)),
    "multi-label": ("SequenceClassification", {"problem_type": "multi_label_classification"}, torch.sigmoid),
    "reranker": ("SequenceClassification", ONE_OUTPUT, torch.sigmoid),
    "regression": ("SequenceClassification", {"problem_type": "regression"}, None),
}


def make(folder, task, family="bert"):
    head, options, _ = TASKS[task]
    theirs = oracle.save_tiny(folder, family, head, **options)
    return encoder.load(folder, "cpu"), theirs


def their_logits(theirs, trace, position):
    logits = oracle.run(theirs, trace).logits[0]
    return logits if logits.dim() == 1 else logits[position]


def their_states(theirs, trace):
    return theirs.base_model(**oracle.inputs(theirs, trace)).last_hidden_state[0]


@pytest.mark.parametrize("family", oracle.quick(oracle.FAMILIES, "bert", "modernbert"))
@pytest.mark.parametrize("task", TASKS)
def test_each_metric_equals_the_oracle(tmp_path, task, family):
    ours, theirs = make(tmp_path, task, family)
    trace = ours.run(CAPITAL)
    position = trace.text.positions("mask")[0] if task == "fill-mask" else 2
    where = {"position": position} if task == "tagger" else {}
    logits = their_logits(theirs, trace, position)
    if task == "fill-mask":
        words = ours.run("the cat and the")
        names, indices = ["and", "the"], words.ids[-3:-1]
    else:
        names, indices = ours.labels[:2], [0, 1]
    expected = {Logit(names[0], **where): logits[indices[0]], Logit(**where): logits.max()}
    if len(names) == 2:
        expected[LogitDifference(*names, **where)] = logits[indices[0]] - logits[indices[1]]
    if to_probabilities := TASKS[task][2]:
        chances = to_probabilities(logits)
        expected[Probability(names[0], **where)] = chances[indices[0]]
        expected[Probability(**where)] = chances.max()
        expected[LogProbability(names[0], **where)] = chances[indices[0]].log()
    first, second = (their_states(theirs, ours.run(text)) for text in (CAPITAL, "a dog"))
    by_first_token = "Sequence" in TASKS[task][0] and family != "modernbert"
    pooled = [states[0] if by_first_token else states.mean(0) for states in (first, second)]
    expected[Similarity("a dog")] = torch.cosine_similarity(*pooled, dim=0)
    expected[Similarity("a dog", position=3)] = torch.cosine_similarity(first[3], pooled[1], dim=0)
    for metric, value in expected.items():
        assert ours.score(CAPITAL, metric) == pytest.approx(float(value), abs=1e-4), metric


def test_each_metric_equals_the_oracle_on_bert(bert):
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(oracle.BERT, attn_implementation="eager")
    paris, lyon = transformers.AutoTokenizer.from_pretrained(oracle.BERT).convert_tokens_to_ids(["paris", "lyon"])
    logits = their_logits(theirs, bert.run(CAPITAL), 6)
    means = [their_states(theirs, bert.run(text)).detach().mean(0) for text in (CAPITAL, SOURCE)]
    for metric, value in {
        Probability("Paris"): logits.softmax(-1)[paris],
        LogProbability("lyon"): logits.log_softmax(-1)[lyon],
        Logit("paris"): logits[paris],
        LogitDifference("paris", "lyon"): logits[paris] - logits[lyon],
        Similarity(SOURCE): torch.cosine_similarity(*means, dim=0),
    }.items():
        assert bert.score(CAPITAL, metric) == pytest.approx(float(value), abs=1e-3), metric


@pytest.mark.parametrize("task", ["fill-mask", "tagger", "classifier", "regression"])
def test_a_sweep_and_a_patch_with_a_logit_difference_equal_loops_over_the_oracle(tmp_path, task):
    ours, theirs = make(tmp_path, task)
    source, destination = ours.run(SOURCE), ours.run(DESTINATION)
    names = ("france", "italy") if task == "fill-mask" else ("blue", "red")
    first, second = ours.run(" ".join(names)).ids[1:3] if task == "fill-mask" else (2, 0)
    metric = LogitDifference(*names, position=6 if task == "tagger" else None)

    def difference(model, trace):
        logits = their_logits(model, trace, 6)
        return logits[first] - logits[second]

    high, low = difference(theirs, source), difference(theirs, destination)

    def restored(module, where):
        model = copy.deepcopy(theirs)
        outputs = []

        def copy_from_the_first_run(_module, _inputs, output):
            value = output[0] if isinstance(output, tuple) else output
            outputs.append(value.clone())
            value[where] = outputs[0][where]

        model.bert.get_submodule(module).register_forward_hook(copy_from_the_first_run)
        difference(model, source)
        return difference(model, destination) - low

    sweep = ours.sweep(DESTINATION, metric=metric)
    patching = ours.patch(SOURCE, DESTINATION, metric=metric)
    assert (patching.answers, patching.difference) == (names, pytest.approx(float(high - low), abs=1e-5))
    for layer, head in itertools.product(range(3), range(4)):
        without = difference(oracle.without_heads(theirs, [(layer, head)]), destination)
        assert_close(sweep[layer, head], without - low, 1e-5)
        patched = restored(f"encoder.layer.{layer}.attention.self", (..., slice(8 * head, 8 * head + 8)))
        assert_close(patching.by_head[layer, head] * patching.difference, patched, 1e-5)
    for layer, token in itertools.product(range(3), range(9)):
        patched = restored(f"encoder.layer.{layer - 1}" if layer else "embeddings", (0, token))
        assert_close(patching.by_token[layer, token] * patching.difference, patched, 1e-5)


@pytest.mark.parametrize(
    ("metric", "of_output"),
    [
        (LogitDifference("red", "blue", position=2), lambda out: out.logits[:, 2, 0] - out.logits[:, 2, 2]),
        (LogProbability("green", position=4), lambda out: out.logits[:, 4].log_softmax(-1)[:, 1]),
        (lambda output: output.states.square().mean((1, 2)), lambda out: out.hidden_states[-1].square().mean((1, 2))),
    ],
)
def test_integrated_gradients_of_a_metric_equal_captums(tiny, metric, of_output):
    ours, theirs, _ = tiny("bert", "TokenClassification")
    ids = torch.tensor([ours.run("the cat saw a dog").ids])
    baseline = ids.index_fill(1, torch.arange(1, 6), 0)
    method = LayerIntegratedGradients(
        lambda ids: of_output(theirs(ids, output_hidden_states=True)), theirs.get_input_embeddings()
    )
    expected = method.attribute(ids, baseline, n_steps=8)[0].sum(-1).float()
    assert_close(ours.attribute("the cat saw a dog", metric=metric, steps=8), expected, 1e-4)


def test_a_metric_without_a_target_keeps_to_the_plain_runs_answer(tiny):
    model = tiny().ours
    gone = [encoder.KnockOut("attention", layer) for layer in range(3)]
    plain, edited = model.run(CAPITAL).logits[6], model.run(CAPITAL, interventions=gone).logits[6]
    assert plain.argmax() != edited.argmax()
    assert model.score(CAPITAL, Logit(), interventions=gone) == pytest.approx(float(edited[plain.argmax()]), abs=1e-5)


def test_a_metric_without_a_target_keeps_to_the_answer_without_hooks(tiny):
    model = tiny().ours
    hooks = {"output": torch.neg}
    plain, edited = model.run(CAPITAL).logits[6], model.run(CAPITAL, hooks=hooks).logits[6]
    assert plain.argmax() != edited.argmax()
    assert model.score(CAPITAL, Logit(), hooks=hooks) == pytest.approx(float(edited[plain.argmax()]), abs=1e-5)


@pytest.mark.parametrize(("head", "position"), [("MaskedLM", 2), ("TokenClassification", 1)])
def test_a_metric_reads_the_first_mask_or_a_taggers_first_word(tiny, head, position):
    ours, theirs, _ = tiny("bert", head)
    text = "the [MASK] saw a [MASK]"
    expected = their_logits(theirs, ours.run(text), position)[2]
    assert ours.score(text, Logit(2)) == pytest.approx(float(expected), abs=1e-4)


def test_a_predictions_probabilities_are_shares_of_the_whole_vocabulary(tiny):
    ours, theirs, _ = tiny()
    trace = ours.run("the [MASK] saw a [MASK]")
    for prediction, position in zip(trace.predictions(), (2, 5), strict=True):
        best = their_logits(theirs, trace, position).softmax(-1).topk(5)
        assert list(prediction.indices) == best.indices.tolist()
        assert prediction.probabilities == pytest.approx(best.values.tolist(), abs=1e-5)


def test_a_metric_may_edit_the_logits_that_it_is_given(tiny):
    def after_clearing(output):
        output.logits().zero_()
        return output.logits()[:, 7]

    assert tiny().ours.score(CAPITAL, after_clearing) == pytest.approx(tiny().ours.score(CAPITAL, Logit(7)), abs=1e-5)


def test_a_word_is_looked_up_for_each_row_in_its_own_place(tiny):
    model = tiny("roberta").ours
    batch = Batch([model.plan("<mask> cat"), model.plan("saw <mask>")])
    indices = [model.run("a cat").ids[1], model.run("saw a").ids[-2]]
    assert indices[0] != indices[1]  # only the second has a leading space
    output = forward(batch).output
    assert torch.equal(output.pick(output.logits(), "a"), output.logits()[[0, 1], indices])


@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize("mask_padding", [True, False])
def test_pooling_takes_in_padding_only_when_it_is_not_masked(tmp_path, pooling, mask_padding):
    theirs = oracle.save_tiny(tmp_path, "bert", "")
    oracle.add_pooling(tmp_path, {"pooling_mode": pooling})
    ours = encoder.load(tmp_path, "cpu")
    options = {"pad_to": 12, "mask_padding": mask_padding}
    expected = []
    for text in ("a cat", "the dog"):
        states = their_states(theirs, ours.run(text, pad_to=None if mask_padding else 12))
        expected.append(states.mean(0) if pooling == "mean" else states.amax(0))
        assert_close(ours.embed(text, **options), expected[-1], 1e-5)
    cosine = float(torch.cosine_similarity(*expected, dim=0))
    assert ours.similarity("a cat", "the dog", **options) == pytest.approx(cosine, abs=1e-5)


def test_the_lens_follows_a_metric_through_the_layers(tiny):
    model = tiny().ours
    metric = LogitDifference("paris", "rome")
    values = encoder.analysis.lens(model.run(CAPITAL), metric=metric).values
    assert values[1:].tolist() == pytest.approx([model.score(CAPITAL, metric, layers=n) for n in (1, 2, 3)], abs=1e-5)


@pytest.mark.thorough
def test_a_target_is_the_token_that_the_word_would_be_in_that_place():
    model = oracle.load_or_skip(ROBERTA)
    at_the_start = "<mask> is the capital of France."
    assert model.score(at_the_start, Probability("Paris")) == pytest.approx(0.9977, abs=1e-4)
    for text in (at_the_start, "The capital of France is <mask>.", 'They call it "<mask>".'):
        trace = model.run(text)
        target = encoder.analysis.lens(trace, "Paris").target
        assert target.index == model.run(text.replace("<mask>", "Paris")).ids[target.position]


def test_a_reranker_answers_with_its_score():
    trace = oracle.load_or_skip(RERANKER).run("Where do penguins live?", "Most penguins live in Antarctica.")
    assert trace.predictions()[0].values == pytest.approx([9.001], abs=1e-3)
    assert repr(trace).endswith(" 9.001 (raw logit)")


def test_a_regression_head_answers_with_its_output(tmp_path):
    theirs = oracle.save_tiny(tmp_path, "bert", "SequenceClassification", problem_type="regression", **ONE_OUTPUT)
    theirs.classifier.weight.zero_()
    theirs.classifier.bias.fill_(4.074)
    theirs.save_pretrained(tmp_path)
    model = encoder.load(tmp_path, "cpu")
    trace = model.run("a cat")
    assert repr(trace).endswith("score 4.074 (raw logit)")
    assert trace.to_json()["predictions"][0]["probabilities"] == pytest.approx([4.074])
    assert encoder.analysis.lens(trace).values[-1] == pytest.approx(4.074)
    with pytest.raises(encoder.InputError, match="not probabilities"):
        model.score("a cat", Probability())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.score(CAPITAL, "paris"), "not a metric"),
        (lambda model: model.score(CAPITAL, Logit), "not a metric"),
        (lambda model: model.score(CAPITAL, lambda output: output.states), "one number for each row"),
        (lambda model: model.score(CAPITAL, LogitDifference("paris", "Paris")), "two different targets"),
        (lambda model: model.score("no mask", Logit("paris")), r"put \[MASK\]"),
        (lambda model: model.score(CAPITAL, Logit("paris", position=99)), "position"),
        (lambda model: model.sweep(CAPITAL, "paris", metric=Logit()), "target cannot be given beside it"),
        (lambda model: model.attribute(CAPITAL, position=1, metric=Logit()), "position cannot be given beside it"),
        (lambda model: model.patch(SOURCE, DESTINATION, ("a", "b"), metric=Logit()), "answers cannot be given"),
        (lambda model: model.attribute(CAPITAL, metric=lambda output: output.logits().argmax(-1)), "no gradient"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(tiny, call, cause):
    with pytest.raises(encoder.InputError, match=cause):
        call(tiny().ours)
