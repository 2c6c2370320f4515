"""A pass that reads no pairwise value builds none, and a long trace computes the attention that is read from it."""

import pytest
import torch
import transformers

import encoder
from encoder import analysis
from encoder.analysis.attribution import relevance
from encoder.model import attention
from encoder.model.fast import fused_attention
from encoder.runs.batch import Batch
from encoder.runs.edits import Edit, Priority
from encoder.runs.forward import computing, forward
from tests import oracle
from tests.oracle import assert_close

MASKS = ("full", "causal", "self", "window:3", "segments", "blocked")
PADDINGS = ({}, {"pad_to": 40}, {"pad_to": 40, "mask_padding": False})
TEXT, PAIR = "The old cat sat on the mat. A dog ran to the [MASK].", "the man saw a dog"
LONG = " ".join([TEXT] * 8)
MODERNBERT = "answerdotai/ModernBERT-base"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(fused_attention, "QUERIES_AT_ONCE", 7)


@pytest.fixture
def squares(monkeypatch):
    """Has an entry for each layer that builds its scores."""
    built, weigh = [], attention.MultiHeadedAttention.weigh
    monkeypatch.setattr(attention.MultiHeadedAttention, "weigh", lambda *given: built.append(1) or weigh(*given))
    return built


def with_little_room(pair):
    """The same model, with room for LONG's hidden states and one layer's weights, but not for all its attention."""
    plan = pair.ours.plan(LONG)
    return encoder.load(pair.folder, "cpu", limits=encoder.Limits(trace_bytes=plan.bytes_needed() * 3 // 4))


def states_and_gradient(batch, fuse):
    with computing(gradients=True):
        words = batch.checkpoint.network.embeddings.table.weight[batch.ids].detach().requires_grad_()
        edit = Edit("embeddings.tokens", lambda _: words, Priority.INPUT)
        states = forward(batch, [edit], gradients=True, fuse=fuse).output.states
        own = torch.cat([row[: len(plan.text)] for row, plan in zip(states, batch.plans, strict=True)])
        direction = torch.randn(own.shape, generator=torch.Generator().manual_seed(0))
        return own.detach(), torch.autograd.grad((own * direction).mean(0).sum(), words)[0]


@pytest.mark.parametrize("family", oracle.quick(oracle.EVERY_TEXT_MODEL, "modernbert", "t5", "qwen3", "tutorial"))
def test_fused_and_plain_passes_agree_in_values_and_gradients(any_text_model, family, squares):
    model = any_text_model(family)
    for mask in MASKS:
        for padding in PADDINGS:
            plans = [model.plan(TEXT, pair=PAIR, mask=mask), model.plan("a cat", mask=mask, **padding)]
            for batch in (Batch(plans), Batch(plans[1:])):
                squares.clear()
                fused = states_and_gradient(batch, fuse=True)
                assert bool(squares) == ("layers.0.attention.bias" in model.hook_names)
                for ours, plain in zip(fused, states_and_gradient(batch, fuse=False), strict=True):
                    assert_close(ours, plain, 1e-4)


def test_only_the_layers_whose_pairwise_values_are_used_build_them(tiny, squares):
    model, classifier = tiny().ours, tiny("bert", "SequenceClassification").ours
    rows = [{"text": line, "label": ("red", "blue")[n % 2]} for n, line in enumerate(oracle.LINES[:12])]
    trace = model.run(TEXT)
    _ = classifier.hook_names, squares.clear()
    model.embed([TEXT, PAIR], mask="causal", knock_out=[(1, 2)])
    model.score(TEXT, encoder.Logit("cat"))
    model.rank(TEXT, [PAIR])
    model.attribute(TEXT, method="lrp")
    encoder.finish(analysis.sweep_steps(trace))
    classifier.evaluate(rows, knock_out=[(0, 0)])
    classifier.probe(rows)
    assert not squares
    for options in (
        {"hooks": {"layers.1.attention.scores": torch.zeros_like}},
        {"interventions": [encoder.BlockToken(2, 1)]},
    ):
        expected = model.run(TEXT, **options).batch_output.embedding()[0]
        squares.clear()
        assert_close(model.embed(TEXT, **options), expected, 1e-5)
        assert len(squares) == 1 and not torch.allclose(expected, model.embed(TEXT), atol=1e-3)


@pytest.mark.parametrize("family", oracle.quick(oracle.CONFIGS, "bert", "modernbert", "t5", "qwen3"))
@pytest.mark.parametrize(
    "options", [{}, {"mask": "window:2", "pad_to": 220}, {"interventions": [encoder.BlockToken(3, 1)]}]
)
def test_a_layer_or_a_row_read_later_is_the_one_that_a_full_trace_keeps(tiny, family, options, tmp_path):
    full = tiny(family).ours.run(LONG, **options)
    room = encoder.Limits(trace_bytes=full.plan.bytes_needed() * 3 // 4)
    trace = encoder.load(tiny(family).folder, "cpu", limits=room).run(LONG, **options)
    encoder.save_trace(trace, tmp_path / "long.safetensors")
    saved = encoder.load_trace(tmp_path / "long.safetensors")
    assert_close(trace.hidden, full.hidden, 1e-4)
    for each in (trace, saved):
        with pytest.raises(encoder.InputError, match=r"attention_row\(layer, head, query\)"):
            _ = each.attention
        assert (each.layers, each.heads, repr(each).splitlines()[0]) == (
            full.layers,
            full.heads,
            repr(full).splitlines()[0],
        )
        for layer in range(full.layers):
            assert_close(each.attention_rows(layer, 1), full.attention[layer, 1], 1e-5)
            assert_close(each.attention_row(layer, 2, query=5), full.attention[layer, 2, 5], 1e-5)
    for name in ("layers.2.attention.weights", "layers.1.feed_forward.activations", "embeddings.tokens"):
        assert_close(trace[name], full[name], 1e-4)
    assert saved.predictions() == trace.predictions()


@pytest.mark.parametrize("family", oracle.quick(oracle.CONFIGS, "bert", "modernbert", "t5", "qwen3"))
def test_relevance_taken_a_layer_at_a_time_is_that_of_one_pass(tiny, family):
    whole, model = tiny(family).ours, with_little_room(tiny(family))
    metric = encoder.Similarity("a cat")
    assert relevance.layers_at_once(model.plan(LONG)) == 1
    for options in ({}, {"knock_out": [(1, 0)], "hooks": {"layers.1.input": lambda x: x * 0.9}}):
        expected = analysis.relevance(whole.plan(LONG, **options), metric=metric)
        for run in (model.plan(LONG, **options), model.run(LONG, **options)):
            found = analysis.relevance(run, metric=metric)
            for name in ("scores", "heads", "neurons"):
                assert_close(getattr(found, name), getattr(expected, name), 1e-5)


def test_what_needs_every_layer_at_once_refuses_a_document_or_counts_it(tiny):
    model = with_little_room(tiny())
    with pytest.raises(encoder.InputError, match="use lrp") as refusal:
        model.attribute(LONG)
    assert refusal.value.values["offer"] == "lrp"
    assert model.corpus([{"text": LONG}, {"text": TEXT}]).too_long_lines == [1]


def test_scores_are_gathered_and_occluded_by_sentence(tiny):
    model, metric = tiny().ours, encoder.Similarity("a cat")
    sentences = [
        "Dr. Cat saw J. Dog, e.g. in Fig. 3. ",
        "the cat sat . ",
        "a dog ran. ",
        '"It ran!" ',
        "A title\n\n",
        "猫在跑。",
        "The end",
    ]
    trace = model.run("".join(sentences))
    (found,) = analysis.shaded_sentences(trace, torch.ones(len(trace.tokens)))
    assert [each.text for each in found] == sentences
    assert [each.score for each in found] == [len(model.plan(each).tokens) - 2 for each in sentences]
    scores = model.attribute(trace.settings.text, method="occlusion", by="sentence", metric=metric)
    for each in analysis.shaded_sentences(trace, scores)[0]:
        removal = analysis.take_out(trace, each.positions, metric=metric)
        assert each.score == pytest.approx(removal.before - removal.after, abs=1e-5)


def test_a_list_is_embedded_as_each_text_is(tiny, monkeypatch):
    model = tiny().ours
    monkeypatch.setattr("encoder.runs.tracing.TEXTS_AT_ONCE", 5)
    texts = oracle.LINES[:12]
    expected = torch.cat([model.run(text, prompt="a ").batch_output.embedding() for text in texts])
    assert_close(model.embed(iter(texts), prompt="a "), expected, 1e-5)
    assert model.embed(texts[:1]).shape == (1, expected.size(1))
    assert torch.equal(model.embed(model.run(TEXT).ids), model.embed(TEXT))
    for wrong in ([], ["a cat", ""], ["a cat", None], {"text": texts}):
        with pytest.raises(encoder.InputError):
            model.embed(wrong)


def test_a_second_query_embeds_only_the_passages_that_are_new(tiny, monkeypatch):
    model, passages = encoder.load(tiny().folder, "cpu"), oracle.LINES[:6]
    expected = tiny().ours.rank("a dog", [*passages, "a new one"]).by_depth
    model.rank("a cat", passages)
    rows = []
    real = encoder.runs.tracing.trace_batch
    monkeypatch.setattr(
        "encoder.runs.tracing.trace_batch", lambda batch, *a, **k: rows.append(len(batch)) or real(batch, *a, **k)
    )
    assert_close(model.rank("a dog", [*passages, "a new one"]).by_depth, expected, 1e-6)
    assert sum(rows) == 2
    for change in ({"knock_out": [(0, 1)]}, {"hooks": {"layers.0.attention.v": torch.zeros_like}}):
        assert_close(
            model.rank("a dog", passages, **change).scores,
            torch.tensor([model.similarity("a dog", each, **change) for each in passages]),
            1e-5,
        )
    model.rank("a dog", passages)
    model.network.embeddings.table.weight.mul_(2)
    assert model.rank("a dog", passages).scores[0] == pytest.approx(model.similarity("a dog", passages[0]), abs=1e-5)


@pytest.mark.thorough
def test_modernbert_equals_transformers_at_4096_tokens(monkeypatch):
    monkeypatch.setattr(fused_attention, "QUERIES_AT_ONCE", 128)
    model = oracle.load_or_skip(MODERNBERT)
    ids = model.plan(" ".join(oracle.LINES * 12)).text.tokens
    trace = model.run([token.id for token in (*ids[:4095], ids[-1])])
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(MODERNBERT, attn_implementation="sdpa")
        expected = theirs(torch.tensor([trace.ids])).last_hidden_state[0]
    assert len(trace.ids) == 4096
    assert_close(trace.output, expected, 1e-4 * float(expected.abs().max()))  # the bound of `oracle.assert_parity`
    assert float(trace.attention_row(21, 3, 4000).sum()) == pytest.approx(1, abs=1e-5)
