"""Concepts, contexts and gradients, against plain code on `transformers`' hidden states, hooks and autograd."""

import copy
import json
from contextlib import ExitStack

import pytest
import torch

import encoder
from encoder import Erase, KnockOut, Steer
from encoder.model.layers import EncoderLayer
from encoder.service import links
from encoder.service.host import Host
from encoder.service.state import Request, Shared
from encoder.studies.corpus import contexts as contexts_module
from tests import oracle
from tests.oracle import assert_close
from tests.pages import Visitor, text_of
from tests.pictures.oracle import CAT
from tests.test_formats import FROZEN

FIRST, SECOND = oracle.LINES[:6], oracle.LINES[6:12]
TEXT = "The cat sat on the [MASK]."
ROWS = [{"text": line, "label": ("red", "green", "blue")[n % 3]} for n, line in enumerate(oracle.LINES[:30])]


def their_states(pair, text):
    """[depth, token, d]."""
    return torch.cat(oracle.run(pair.theirs, pair.ours.run(text)).hidden_states)


def their_means(pair, texts):
    """[text, depth, d], without the special tokens."""
    return torch.stack([their_states(pair, text)[:, 1:-1].mean(1) for text in texts])


def their_scores(states, first, second):
    one, other = first.mean(0), second.mean(0)
    along = torch.einsum("ltd,ld->lt", states, one - other)
    at_one, at_other = (((one - other) * each).sum(-1, keepdim=True) for each in (one, other))
    return 2 * (along - at_other) / (at_one - at_other) - 1


def with_hooks(pair, trace, change, layers):
    with ExitStack() as stack:
        for layer in layers:
            module = pair.theirs.bert.encoder.layer[layer]
            stack.enter_context(module.register_forward_hook(lambda _m, _i, x, at=layer: change(x, at), prepend=True))
        return oracle.run(pair.theirs, trace)


@pytest.fixture(scope="module")
def concept(tiny):
    return tiny().ours.concept(FIRST, SECOND, name="first")


def test_scores(tiny, concept):
    expected = their_scores(their_states(tiny(), TEXT), their_means(tiny(), FIRST), their_means(tiny(), SECOND))
    assert_close(concept.scores(tiny().ours.run(TEXT)), expected, 1e-3)


def test_with_marks_only_those_words_count_and_a_prompt_never_does(tiny):
    model = tiny().ours
    marked = model.concept(["the *cat* sat on *a mat*"], ["*dog* ran"], prompt="the sun: ")
    first, second = (their_states(tiny(), f"the sun: {each}") for each in ("the cat sat on a mat", "dog ran"))
    assert_close(marked.direction, first[:, [5, 8, 9]].mean(1) - second[:, 4], 1e-4)
    unmarked = model.concept(["the cat sat on a mat"], ["dog ran"], prompt="the sun: ")
    assert_close(unmarked.direction, first[:, 4:-1].mean(1) - second[:, 4:-1].mean(1), 1e-4)
    assert marked.accuracy is None


def test_held_out_accuracy_leaves_a_fifth_of_each_group_out_in_turn(tiny, concept):
    first, second = their_means(tiny(), FIRST), their_means(tiny(), SECOND)
    right = []
    for at in range(6):
        others = [each for each in range(6) if each % 5 != at % 5]
        scores = their_scores(torch.stack([first[at], second[at]], 1), first[others], second[others])
        right += [scores[:, 0] > 0, scores[:, 1] < 0]
    assert_close(concept.accuracy, torch.stack(right).float().mean(0), 1e-6)


def test_from_a_tables_label_or_its_tagged_words(tiny):
    model, texts = tiny().ours, [row["text"] for row in ROWS]
    typed = model.concept(texts[1::3], [text for at, text in enumerate(texts) if at % 3 != 1])
    assert_close(model.concept(ROWS, of="Green").direction, typed.direction, 1e-4)
    tagged = [{"tokens": ["the", "old", "cat"], "tags": ["O", "B-PET", "I-PET"]}]
    expected = (states := their_states(tiny(), "the old cat"))[:, 2:4].mean(1) - states[:, 1]
    assert_close(model.concept(tagged, of="PET").direction, expected, 1e-4)
    with pytest.raises(encoder.InputError, match="blue, green, red"):
        model.concept(ROWS, of="pink")


def test_steering_and_erasing(tiny, concept):
    pair = tiny()
    one, other = their_means(pair, FIRST).mean(0), their_means(pair, SECOND).mean(0)
    plain = pair.ours.run(TEXT)
    steered = pair.ours.run(TEXT, interventions=[Steer(concept, layer=1, by=3)])
    oracle.assert_parity(steered, with_hooks(pair, plain, lambda x, at: x + 1.5 * (one - other)[at + 1], [1]))
    assert_close(concept.scores(steered)[2], concept.scores(plain)[2] + 3, 1e-3)

    def erased(x, at):
        unit = torch.nn.functional.normalize((one - other)[at + 1], dim=0)
        return x - ((x - (one + other)[at + 1] / 2) @ unit)[..., None] * unit

    for layer, layers in ((None, [0, 1, 2]), (1, [1])):
        trace = pair.ours.run(TEXT, interventions=[Erase(concept, layer=layer)])
        oracle.assert_parity(trace, with_hooks(pair, plain, erased, layers))
        assert concept.scores(trace)[[each + 1 for each in layers]].abs().max() < 1e-3


@pytest.mark.parametrize(("layer", "layers"), [(None, [0, 1, 2]), (1, [1])])
def test_a_dimension_can_be_knocked_out(tiny, layer, layers):
    trace = tiny().ours.run(TEXT, interventions=[KnockOut("dimension", layer, 7)])
    oracle.assert_parity(trace, with_hooks(tiny(), trace, lambda x, _: x * (torch.arange(32) != 7), layers))


def test_a_random_direction_is_as_long_and_is_another_for_each_seed(concept):
    one, again, other = (concept.random(seed).direction for seed in (0, 0, 1))
    assert_close(one.norm(dim=-1), concept.direction.norm(dim=-1), 1e-5)
    assert one.equal(again) and torch.cosine_similarity(one, other).abs().max() < 0.7


def test_steering_further_runs_only_the_layers_above(tiny, concept, monkeypatch):
    model, ran, forward = tiny().ours, [], EncoderLayer.forward
    known = [model.run(TEXT), model.run(TEXT, interventions=[Steer(concept, 1, 1)])]
    for layer, count in ((1, 1), (2, 0)):
        expected = model.run(TEXT, interventions=[Steer(concept, layer, 2)])
        with monkeypatch.context() as patch:
            patch.setattr(EncoderLayer, "forward", lambda *given: ran.append(1) or forward(*given))
            ran.clear()
            (resumed,) = encoder.run_plans([expected.plan], known=known)
        assert len(ran) == count
        for name in ("hidden", "attention", "logits"):
            assert_close(getattr(resumed, name), getattr(expected, name), 1e-5)
        name = f"layers.{layer}.output"
        (resumed,) = encoder.run_plans([expected.plan], name, known=[model.run(TEXT, capture=name)])
        assert_close(resumed[name], expected[name], 1e-5)


def test_it_travels_in_json_a_trace_a_link_and_a_script(tiny, concept, tmp_path):
    model, items = tiny().ours, encoder.Interventions([Steer(concept.random(3), 0, -1.5), Erase(concept, 1)])
    expected = model.run(TEXT, interventions=items)
    as_json = json.loads(json.dumps(items.to_json()))
    assert encoder.Interventions(as_json) == items
    assert_close(model.run(TEXT, interventions=as_json).output, expected.output, 1e-5)
    encoder.save_trace(expected, tmp_path / "trace")
    assert encoder.load_trace(tmp_path / "trace").settings.interventions == items
    host = Host([str(tiny().folder)], device="cpu")
    link = links.to_fragment(Shared(request=Request(model=host.models.default, interventions=items)), host.limits)
    assert links.from_fragment(link, host.limits).request.interventions == items
    visitor = Visitor(host, request__text=TEXT).wait().set(request__interventions=as_json)
    assert "Erase “first” after layer 1" in text_of(visitor.find("interventions"))
    assert_close(visitor.run_copied_python()["trace"].output, expected.output, 1e-5)


def test_a_study_honours_it(tiny):
    model = tiny("bert", "SequenceClassification").ours
    steer = [Steer(model.concept(ROWS, of="red"), 1, 20)]
    result = model.evaluate(ROWS, interventions=steer)
    expected = [model.run(row["text"], interventions=steer).predictions()[0].probabilities[0] for row in ROWS]
    assert [case.confidence for case in result.cases] == pytest.approx(expected, abs=1e-4)
    assert [case.confidence for case in result.baseline.cases] != pytest.approx(expected, abs=1e-3)


def test_another_models_concept_is_refused_until_it_is_made_again(tiny, concept):
    theirs = copy.deepcopy(tiny().theirs)
    theirs.bert.encoder.layer[1].output.dense.weight.mul_(1.01)
    tuned = encoder.load(theirs, "cpu", tokenizer=tiny().folder)
    for use in (lambda: tuned.run(TEXT, interventions=[Erase(concept)]), lambda: concept.scores(tuned.run(TEXT))):
        with pytest.raises(encoder.InputError, match="remake"):
            use()
    assert tuned.remake(concept).direction.equal(tuned.concept(FIRST, SECOND).direction)
    assert concept.scores(encoder.load(tiny().folder, "cpu", "bfloat16").run(TEXT)).isfinite().all()


def test_a_saved_concept_opens_whole(tiny, concept, tmp_path):
    concept.save(tmp_path / "first.safetensors")
    again = encoder.load_concept(tmp_path / "first.safetensors")
    assert again == concept and again.direction.equal(concept.direction) and again.accuracy.equal(concept.accuracy)
    (tmp_path / "notes.txt").write_text("mine")
    for use in (concept.save, encoder.load_concept):
        with pytest.raises(encoder.InputError, match="saved concept"):
            use(tmp_path / "notes.txt")


def test_a_version_1_concept_opens_whole():
    frozen = encoder.load_concept(FROZEN / "concept-1.safetensors")
    assert (frozen.name, frozen.examples[0], frozen.counter_examples[-1]) == ("猫", "a *cat* sat", "dog 4")
    model = encoder.build(encoder.Config(2, 2, 4, 4), device="cpu")
    again = model.concept(frozen.examples, frozen.counter_examples)
    assert_close(frozen.scores(model.run("a cat")), again.scores(model.run("a cat")), 1e-4)
    assert frozen.accuracy.equal(again.accuracy)


def test_pictures_go_through_the_same_code(tiny_picture_model):
    model, other = tiny_picture_model().ours, encoder.data.PICTURES / "rocket.jpg"
    concept = model.concept([CAT], [other])
    means = [concept.scores(model.run(each))[:, 1:].mean(1) for each in (CAT, other)]
    assert_close(torch.stack(means), torch.tensor([[1.0], [-1.0]]).expand(2, len(means[0])), 1e-3)
    assert concept.scores(model.run(CAT, interventions=[Erase(concept)]))[1:].abs().max() < 1e-3


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda model, _: model.concept(["a"]), "counter-examples"),
        (lambda model, _: model.concept("a cat", "a dog"), "a cat"),
        (lambda model, _: model.concept(["a"], []), "one counter-example"),
        (lambda model, _: model.concept(["a"], ["a"]), "same vectors"),
        (lambda model, _: model.concept(["a"], [" "]), "The example"),
        (lambda model, _: model.concept([{"text": "a"}], of="red"), "no labels"),
        (lambda _, concept: Steer(concept, by=2), "one layer"),
        (lambda _, concept: Steer(concept, 1, float("nan")), "by must"),
        (lambda _, concept: Steer("she", 1), "choose from gender"),
        (lambda model, concept: model.run("a", interventions=[Erase(concept, 3)]), "0 to 2"),
        (lambda model, _: model.run("a", interventions=[Erase({"name": "x", "source": "f"})]), "load_concept"),
        (lambda model, _: model.run("a", interventions=[Erase({"name": "x", "examples": ["a" * 10**6]})]), "in all"),
        (lambda model, _: model.remake({"name": "x", "source": "f"}), "no typed examples"),
        (lambda model, concept: model.run("a", interventions=Erase(concept)), r"write \[Erase"),
        (lambda model, _: model.contexts(["a"]).of_neuron(0, -1), "neuron must"),
        (lambda model, _: model.corpus(["a"]).head_examples(0, -1), "head must"),
        (lambda *_: encoder.load_concept("misspelt.safetensors"), "check the spelling"),
        (lambda *_: encoder.load_trace("misspelt.safetensors"), "check the spelling"),
        (lambda *_: KnockOut("head", None, 1), "layer"),
    ],
)
def test_a_mistake_is_refused(tiny, concept, use, words):
    with pytest.raises(encoder.InputError, match=words):
        use(tiny().ours, concept)


@pytest.fixture(scope="module")
def contexts(tiny):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contexts_module, "BLOCK_TOKENS", 50)  # so that sentences lie across blocks
        yield tiny().ours.contexts(ROWS)


def best_in_each_sentence(values):
    """(value, sentence, token), the highest first."""
    return sorted(((float(each.max()), at, int(each.argmax()) + 1) for at, each in enumerate(values)), reverse=True)


def assert_matches(found, expected):
    assert [(each.index, each.token) for each in found] == [each[1:] for each in expected]
    assert [each.similarity for each in found] == pytest.approx([each[0] for each in expected], abs=2e-3)
    assert all(each.text == ROWS[each.index]["text"] and each.text[slice(*each.span)] == each.word for each in found)


def test_nearest_contexts_and_a_dimensions(tiny, contexts):
    trace, states = tiny().ours.run(TEXT), [their_states(tiny(), row["text"])[1, 1:-1] for row in ROWS]
    cosines = [torch.cosine_similarity(each, their_states(tiny(), TEXT)[1, 1]) for each in states]
    assert_matches(contexts.nearest(trace, token=1, depth=1, count=5), best_in_each_sentence(cosines)[:5])
    is_the = [torch.tensor([each == "the" for each in tiny().ours.plan(row["text"]).tokens[1:-1]]) for row in ROWS]
    others = [each.masked_fill(same, -1) for each, same in zip(cosines, is_the, strict=True)]
    assert_matches(contexts.nearest(trace, 1, 1, 5, other_words=True), best_in_each_sentence(others)[:5])
    assert_matches(contexts.of_dimension(1, 9, 3), best_in_each_sentence(each[:, 9] for each in states)[:3])
    assert len(contexts.nearest(trace, 1, 1, 100)) == len(ROWS)


def test_a_neurons_contexts_are_the_corpuss(tiny, contexts):
    model = tiny().ours
    values = [model.run(row["text"])["layers.1.feed_forward.activations"][1:-1, 4] for row in ROWS]
    assert_matches(contexts.of_neuron(1, 4), best_in_each_sentence(values)[:5])
    in_corpus = model.corpus(ROWS).neuron_examples(1, 4)
    assert [each.text for each in contexts.of_neuron(1, 4)] == [each.text for each in in_corpus]


def test_contexts_refuse_another_model_and_a_text_past_the_limit(tiny, small, contexts):
    with pytest.raises(encoder.InputError, match="other weights"):
        contexts.nearest(small.run("a cat"), 1, 1)
    with pytest.raises(encoder.InputError, match="shorter text"):
        encoder.load(tiny().folder, "cpu", limits=encoder.Limits(contexts_bytes=10_000)).contexts_steps(ROWS)


def test_gradients_equal_autograd(tiny):
    ours, theirs, _ = tiny()
    trace, kept = ours.run(TEXT), []
    with ExitStack() as stack:
        stack.enter_context(theirs.bert.embeddings.register_forward_hook(lambda _m, _i, x: x.requires_grad_()))
        for layer in theirs.bert.encoder.layer:
            stack.enter_context(layer.intermediate.register_forward_hook(lambda _m, _i, x: kept.append(x)))
        output = theirs(**oracle.inputs(theirs, trace), output_attentions=True, output_hidden_states=True)
    values = [*kept, output.attentions[1], output.hidden_states[0]]
    expected = torch.autograd.grad(output.logits[0, 6].softmax(-1)[9].log(), values)
    names = ["layers.*.feed_forward.activations", "layers.1.attention.weights", "embeddings.output"]
    found = ours.gradients(TEXT, names, encoder.LogProbability(9))
    for (name, gradient), its in zip(found.items(), expected, strict=True):
        assert gradient.shape == trace[name].shape and its.abs().max() > 1e-4
        assert_close(gradient, its[0], 1e-5)


def test_berts_outlier_dimensions_are_named(bert):
    for text in (oracle.CAPITAL, "I expected to love it, and I did not."):
        found = [each.dimension for each in encoder.analysis.outlier_dimensions(bert.run(text))]
        assert found[:2] == [308, 381] and len(found) < 5
