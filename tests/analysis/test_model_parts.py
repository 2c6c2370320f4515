"""Pruning, circuits and probes."""

from contextlib import ExitStack
from itertools import product

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import cross_entropy, logsigmoid, normalize

import encoder
from encoder.catalogue import ASSETS
from encoder.progress import finish
from encoder.studies.common.states import shuffled
from tests import oracle
from tests.oracle import LINES, assert_close

ROWS = [{"text": line, "label": n % 3} for n, line in enumerate(LINES[:12])]
PAIRS = [
    {"clean": "the cat [MASK] on a mat", "corrupt": "the dog [MASK] on a mat", "target": "sat", "other": "the"},
    {"clean": "a cat [MASK]", "corrupt": "the cat [MASK]", "target": "dog", "other": "cat"},
]
HEADS = list(product(range(3), range(4)))


def with_heads_changed(theirs, change, run):
    """`change(layer, [row, token, head, unit])` gives what the output projection gets in its place."""
    with ExitStack() as stack:
        for layer, module in enumerate(theirs.base_model.encoder.layer):

            def hook(_module, inputs, layer=layer):
                return change(layer, inputs[0].unflatten(-1, (4, -1))).flatten(-2)

            stack.enter_context(module.attention.output.dense.register_forward_pre_hook(hook))
        return run()


def importance_by_loop(theirs, losses):
    total = torch.zeros(3, 4)
    for loss in losses:
        gates = torch.ones(3, 4, requires_grad=True)
        value = with_heads_changed(theirs, lambda layer, heads, gates=gates: heads * gates[layer, :, None], loss)
        total += torch.autograd.grad(value, gates)[0].abs()
    return normalize(total, dim=1)


def test_importance_equals_a_loop_over_the_oracle(tiny):
    ours, theirs, _ = tiny("bert", "SequenceClassification")

    def loss(row):
        return lambda: theirs(**oracle.inputs(theirs, ours.run(row["text"])), labels=torch.tensor([row["label"]])).loss

    expected = importance_by_loop(theirs, map(loss, ROWS))
    pruning = ours.prune(ROWS)
    assert_close(pruning.scores, expected, 1e-4)
    assert pruning.order == sorted(HEADS, key=expected.__getitem__)
    curve = pruning.measure(ROWS, [0, 5], random_orders=2)
    by_hand = [ours.evaluate(ROWS, knock_out=pruning.order[:count]).scores["accuracy"] for count in (0, 5)]
    assert (curve.values, curve.random[0]) == (by_hand, by_hand[0].value)


def test_importance_for_a_tagger_and_for_an_example_that_takes_several_passes(tiny):
    ours, theirs, _ = tiny("bert", "TokenClassification")
    ids = torch.tensor([ours.run("the cat sat").ids])
    expected = importance_by_loop(theirs, [lambda: cross_entropy(theirs(ids).logits[0, 1:-1], torch.tensor([0, 2, 1]))])
    assert_close(ours.prune([{"text": "the cat sat", "label": "red blue green"}]).scores, expected, 1e-4)

    masked, theirs, _ = tiny()

    def likelihood(text):
        ids = torch.tensor(masked.run(text).ids)
        logits = theirs(ids.repeat(len(ids), 1).fill_diagonal_(4)).logits
        return logits.log_softmax(-1)[range(len(ids)), range(len(ids)), ids][1:-1].sum()

    expected = importance_by_loop(theirs, [lambda: -logsigmoid(likelihood("the cat sat") - likelihood("a dog sat"))])
    pruning = masked.prune([{"sentence_good": "the cat sat", "sentence_bad": "a dog sat"}], batch_tokens=10)
    assert_close(pruning.scores, expected, 1e-4)


def difference(tiny, shares):
    """Summed over PAIRS, with each head's output in the clean run moved its share of the way to the corrupt run's."""
    ours, theirs, _ = tiny()
    total = 0
    for pair in PAIRS:
        clean, corrupt = (ours.run(pair[side]) for side in ("clean", "corrupt"))
        target, other = (clean.batch_output.target(pair[name]) for name in ("target", "other"))
        kept = {}
        with_heads_changed(theirs, kept.setdefault, lambda run=corrupt: theirs(torch.tensor([run.ids])))

        def move(layer, heads, kept=kept):
            return heads + shares[layer, :, None] * (kept[layer] - heads)

        logits = with_heads_changed(theirs, move, lambda run=clean: theirs(torch.tensor([run.ids]))).logits
        total = total + logits[0, target.position, target.index] - logits[0, target.position, other.index]
    return total


def test_a_circuit_equals_patching_the_oracle(tiny):
    model = tiny().ours
    shares = torch.zeros(3, 4, requires_grad=True)
    clean, corrupt = difference(tiny, shares), difference(tiny, torch.ones(3, 4))
    gap = float(clean.detach() - corrupt)
    circuit = model.circuit(PAIRS)
    assert circuit.corrupt == pytest.approx(float(corrupt) / 2, abs=1e-4)
    torch.testing.assert_close(circuit.scores, -torch.autograd.grad(clean, shares)[0] / gap, atol=1e-3, rtol=1e-3)
    top = circuit.heads(3)
    assert top == sorted(HEADS, key=lambda head: -circuit.scores[head])[:3]

    def left_with(patched):
        shares = torch.tensor([float(head in patched) for head in HEADS]).view(3, 4)
        return float(difference(tiny, shares) - corrupt) / gap

    assert circuit.verify(3) == pytest.approx({head: 1 - left_with([head]) for head in top}, abs=2e-3)
    assert circuit.recovered(3, PAIRS) == pytest.approx(left_with(set(HEADS) - set(top)), abs=2e-3)
    curve = circuit.measure(PAIRS, [0, 12])
    assert curve.restored == curve.random == pytest.approx([0, 1], abs=2e-3)


def test_twenty_of_berts_heads_restore_most_of_the_agreement_on_unseen_pairs(bert):
    header, *lines = (line.split("\t") for line in (ASSETS / "samples" / "agreement.tsv").read_text().splitlines())
    pairs = [dict(zip(header, line, strict=True)) for line in lines]
    assert bert.circuit(pairs[:8]).recovered(20, pairs[8:16]) >= 0.8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"corrupt": "the big dog [MASK]"}, "In row 2 the clean sentence has 5 tokens and the corrupt one"),
        ({"corrupt": "a [MASK] cat"}, "Row 2: .*mask"),
        ({"target": "zebra"}, "Row 2: .*not one token"),
        ({"other": " "}, "Row 2 has nothing in the column other"),
        ({"other": "dog"}, "Row 2: "),
    ],
)
def test_a_pair_that_cannot_be_patched_is_named(tiny, change, cause):
    with pytest.raises(encoder.InputError, match=cause):
        tiny().ours.circuit([PAIRS[0], PAIRS[1] | change])


def test_the_whole_studies_keep_half_of_the_data_back(tiny):
    model = tiny("bert", "SequenceClassification").ours
    steps = list(model.prune_steps(ROWS))
    seen, unseen = shuffled(ROWS)[::2], shuffled(ROWS)[1::2]
    assert steps[-1].result.curve == model.prune(seen).measure(unseen)
    counts = [step.done for step in steps]
    assert (counts, counts[-1]) == (sorted(counts), steps[-1].total)
    first, second = shuffled(PAIRS)
    found, circuit = finish(tiny().ours.circuit_steps(PAIRS)), tiny().ours.circuit([first])
    assert (found.exact, found.curve) == (circuit.verify(), circuit.measure([second]))
    assert b'""data"": ""list""' in found.to_csv()


@pytest.mark.parametrize("halves", [False, True])
def test_a_method_and_its_steps_give_the_same_for_the_same_keywords(tiny, halves):
    for model, name, rows in ((tiny("bert", "SequenceClassification"), "prune", ROWS), (tiny(), "circuit", PAIRS)):
        whole = getattr(model.ours, name)(rows, halves=halves, batch_tokens=64)
        last = finish(getattr(model.ours, f"{name}_steps")(rows, halves=halves, batch_tokens=64))
        assert whole.to_json() == last.to_json()
        assert (whole.count, whole.curve is not None) == (len(rows) // (1 + halves), halves)


def test_a_probe_is_scikit_learns_on_the_oracles_states(tiny):
    ours, theirs, _ = tiny()
    rows = [{"text": line, "label": "long" if len(line) > 55 else "short"} for line in LINES]
    result = ours.probe(rows)
    order = shuffled(rows)
    states = torch.stack([torch.cat(oracle.run(theirs, ours.run(row["text"])).hidden_states).mean(1) for row in order])
    labels = [row["label"] for row in order]
    for depth, found in enumerate(result.accuracy):
        probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(states[18:, depth], labels[18:])
        assert found.value == probe.score(states[:18, depth], labels[:18])
    assert (len(result.control), result.used, result.of_words) == (4, 60, False)


def test_the_control_task_is_learnt_only_where_the_words_can_be_told_apart(tiny):
    model = tiny().ours
    words = "abcdefghijklmnop"  # enough of them that no control label is much the commoner
    rows = [{"text": [first, second], "label": ["first", "second"]} for first, second in product(words, words)]
    result = model.probe(rows)
    assert (result.of_words, result.accuracy[0].value, result.control[0].value) == (True, 1, 1)
    blind = model.probe(rows, hooks={"embeddings.tokens": torch.zeros_like})
    assert blind.accuracy[0].value == 1
    assert blind.selectivity[0] > 0.2


def test_a_treebanks_parts_of_speech_are_probed(tiny):
    result = tiny().ours.probe(ASSETS / "samples" / "treebank.conllu", layers=1)
    assert (result.settings["columns"]["label"], result.used, len(result.accuracy)) == ("upos", 16, 2)


def test_a_probe_needs_two_classes(tiny):
    with pytest.raises(encoder.InputError, match="Every label is 'x'"):
        tiny().ours.probe([row | {"label": "x"} for row in ROWS])


def test_a_probe_counts_a_repeated_row_once_and_refuses_a_column_of_measurements(tiny):
    model, rows = tiny().ours, [{"text": line, "label": n % 2} for n, line in enumerate(LINES[:12])]
    assert model.probe(rows * 5, layers=1).accuracy == model.probe(rows, layers=1).accuracy
    with pytest.raises(encoder.InputError, match="come only once"):
        model.probe([row | {"label": n / 7} for n, row in enumerate(rows)])


def test_a_point_at_which_the_correlation_is_undefined_is_left_off_the_curve(tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    rows = [{"text": line, "label": float(n)} for n, line in enumerate(oracle.LINES[:8])]
    model = encoder.load(tmp_path, "cpu")
    every_head = [(layer, head) for layer in range(3) for head in range(4)]
    assert model.evaluate(rows, knock_out=every_head).scores == {}  # the first token then reads no other
    curve = model.prune(rows).measure(rows, [0, 12])
    assert (curve.score, curve.removed, curve.basis.complete) == ("spearman", [0], True)
    assert curve.values == [model.evaluate(rows).scores["spearman"]]
