import math

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

import encoder
from encoder import views
from tests.observing.students import HEADS, STYLES, WIDTH, Attention, Function, Layer, Stack, Styled
from tests.oracle import SIZES, assert_close

WITHIN = 1e-5
PADDING = torch.tensor([[False] * 3 + [True] * 2, [False] * 5])
pytestmark = pytest.mark.filterwarnings("ignore:.*[nN]ested")


def torchs_encoder(batch_first=True, **options):
    stack = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=batch_first, **options), 2)
    for weight in stack.parameters():
        nn.init.normal_(weight, 0, 0.4)
    return stack.eval()


def torchs_own_maps(stack, x, padding=None):
    maps = []
    for layer in stack.layers:
        read = layer.norm1(x) if layer.norm_first else x
        maps.append(layer.self_attn(read, read, read, key_padding_mask=padding, average_attn_weights=False)[1][0])
        x = layer(x, src_key_padding_mask=padding)
    return torch.stack(maps).detach()


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("padding", [None, PADDING])
@pytest.mark.parametrize(("batch_first", "norm_first"), [(True, False), (True, True), (False, False)])
def test_torchs_encoder_gives_its_own_maps_and_the_very_same_output(batch_first, norm_first, padding, gradients):
    stack = torchs_encoder(batch_first, norm_first=norm_first)
    x = torch.randn(2, 5, WIDTH) if batch_first else torch.randn(5, 2, WIDTH)
    with torch.set_grad_enabled(gradients):  # without them, it takes its fast path and nests the padded batch
        seen = encoder.observe(stack, x, src_key_padding_mask=padding)
        assert torch.equal(seen.output, stack(x, src_key_padding_mask=padding))
    assert_close(seen.attention, torchs_own_maps(stack, x, padding), WITHIN)
    assert not any(part._forward_hooks for part in stack.modules())


@torch.no_grad()
def test_a_nested_input_and_an_unbatched_one_give_the_first_texts_maps():
    stack, x = torchs_encoder(), torch.randn(3, WIDTH)
    nested = encoder.observe(stack, torch.nested.nested_tensor([x, torch.randn(5, WIDTH)]))
    assert nested.output.is_nested
    for seen in (nested, encoder.observe(stack, x)):
        assert_close(seen.attention, torchs_own_maps(stack, x[None]), WITHIN)


@pytest.mark.parametrize(
    ("family", "kernel", "options"),
    [
        ("bert", "eager", {}),
        ("bert", "sdpa", {}),
        ("llama", "sdpa", {"num_key_value_heads": 2}),
        ("mpnet", "eager", {}),
    ],
)
def test_a_transformers_model_gives_what_it_reports_itself(family, kernel, options):
    def made(kernel):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, vocab_size=30, initializer_range=0.2, **SIZES, **options)
        return transformers.AutoModel.from_config(config, attn_implementation=kernel).eval()

    model, oracle = made(kernel), made("eager")
    for mask in ((~PADDING).long(), None):
        inputs = {"input_ids": torch.randint(3, 30, (2, 5)), "attention_mask": mask}
        seen = encoder.observe(model, **inputs)
        assert_close(seen.attention, torch.stack(oracle(**inputs, output_attentions=True).attentions)[:, 0], WITHIN)
        assert torch.equal(seen.output.last_hidden_state, model(**inputs).last_hidden_state)


def test_a_hand_written_encoder_gives_the_weights_that_it_keeps():
    stack = Stack().eval()
    seen = encoder.observe(stack, torch.randn(2, 5, WIDTH), torch.ones(5, 5).tril())
    assert_close(seen.attention, torch.stack([layer.a.weights[0] for layer in stack.layers]), WITHIN)
    assert repr(seen) == "Observation of Stack: attention [2, 4, 5, 5]"


def test_our_own_network_gives_its_trace(small):
    trace = small.run("the cat sat")
    with torch.no_grad():
        seen = encoder.observe(small.network.encoder, trace.hidden[:1], None)
    assert_close(seen.attention, trace.attention, WITHIN)


@pytest.mark.parametrize("style", STYLES)
def test_every_way_to_write_attention_gives_the_same_maps(style):
    first, second = Styled(STYLES[style]), Styled(STYLES[style])
    for batch, tokens in ((1, 5), (2, 5), (HEADS, HEADS), (3, 3)):
        x = torch.randn(batch, tokens, WIDTH)
        seen = encoder.observe(nn.Sequential(first, second), x)
        assert_close(seen.attention, torch.stack([first.expected(x), second.expected(first(x))]), WITHIN)


@pytest.mark.parametrize("style", ["folded_by_item", "folded_by_head", "loop_over_heads"])
def test_the_batch_may_follow_the_tokens(style):
    attention, x = Styled(STYLES[style]), torch.randn(2, 6, WIDTH)
    seen = encoder.observe(lambda x: attention(x.transpose(0, 1)), x.transpose(0, 1))
    assert_close(seen.attention[0], attention.expected(x), WITHIN)


def test_of_windows_folded_into_the_batch_the_first_is_kept():
    attention, x = Styled(STYLES["fused"]), torch.randn(HEADS, 6, WIDTH)  # as many texts as heads
    seen = encoder.observe(lambda x: attention(x.view(-1, 3, WIDTH)), x)
    assert_close(seen.attention[0], attention.expected(x[:, :3]), WITHIN)


def test_layers_of_one_head_are_not_taken_for_heads_of_one_layer():
    stack = Stack(layers=[Layer(attention=Attention(heads=1)) for _ in range(3)])
    assert encoder.observe(stack, torch.randn(2, 5, WIDTH)).attention.shape == (3, 1, 5, 5)


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True},
        {"scale": 0.9},
        {"enable_gqa": True},
        {"attn_mask": torch.arange(15).reshape(3, 5) > 6},  # the first query is wholly blocked
        {"attn_mask": torch.tensor([[0, -1.5, -math.inf, 2, -1e9]])},
    ],
)
def test_torchs_fused_function_is_read_with_each_of_its_options(options):
    heads = 2 if "enable_gqa" in options else 4
    q, k = torch.randn(2, 4, 3, 8), torch.randn(2, heads, 5, 8)
    identity = torch.eye(5).expand(2, heads, 5, 5)  # with these values, the output is the weights
    seen = encoder.observe(functional.scaled_dot_product_attention, q, k, identity, **options)
    assert_close(seen.attention[0], seen.output[0], WITHIN)


def test_a_classifiers_softmax_and_a_routers_are_not_attention():
    table, router, x = nn.Linear(WIDTH, 5), nn.Linear(WIDTH, 5), torch.randn(2, 5, WIDTH)  # 5 × 5, as a map is

    def experts(x):
        return torch.stack([x.roll(shift, -1) for shift in range(5)], 2)

    others = [
        lambda x: table(x).softmax(-1),
        lambda x: (x @ table.weight.T).softmax(-1) @ table.weight,
        lambda x: (x @ x.mT).softmax(-1),
        lambda x: (router(x).softmax(-1)[..., None] * experts(x)).sum(2),
        lambda x: torch.einsum("bte,bted->btd", router(x).softmax(-1), experts(x)),
        lambda x: router(x).softmax(-1)[:, :, None] @ experts(x),
    ]
    for other in others:
        with pytest.raises(encoder.InputError, match="No attention was found in Function"):
            encoder.observe(Function(other), x)
        assert encoder.observe(nn.Sequential(Layer(), Function(other)), x).attention.shape == (1, HEADS, 5, 5)


@pytest.mark.parametrize("make", [Stack, torchs_encoder])
def test_in_training_the_output_the_gradients_and_the_random_numbers_are_as_they_would_be(make):
    stack, x = make().train(), torch.randn(2, 5, WIDTH)

    def step(call):
        torch.manual_seed(1)
        return [output := call(), *torch.autograd.grad(output.square().sum(), list(stack.parameters())), torch.rand(3)]

    seen = []
    watched = step(lambda: seen.append(encoder.observe(stack, x)) or seen[0].output)
    assert all(map(torch.equal, watched, step(lambda: stack(x))))
    assert all(part.training for part in stack.modules())
    assert not seen[0].attention.requires_grad
    assert_close(seen[0].attention[0], encoder.observe(stack.eval(), x).attention[0], WITHIN)  # before dropout


def test_weights_are_kept_before_dropout_in_place_and_a_reshape():
    def attend(x):
        weights = functional.dropout((x @ x.mT).softmax(-1), 0.5, inplace=True)
        return weights.flatten(0, 1) @ x.flatten(0, 1)

    x = torch.randn(2, 3, 5, 4)
    assert_close(encoder.observe(attend, x).attention[0], (x @ x.mT).softmax(-1)[0], WITHIN)


def test_a_compiled_module_is_watched_uncompiled():
    attention, x = Styled(STYLES["fused"]), torch.randn(1, 5, WIDTH)
    seen = encoder.observe(torch.compile(attention, backend="eager", fullgraph=True), x)
    assert_close(seen.attention[0], attention.expected(x), WITHIN)


@pytest.fixture
def uneven():
    """Self-attention with four heads, and then two heads with which two queries read five keys."""

    def attend(x, first, second):
        x = first(x, x, x)[0]
        return second(x[:, :2], x, x, average_attn_weights=False)

    parts = (nn.MultiheadAttention(WIDTH, heads, batch_first=True) for heads in (4, 2))
    return encoder.observe(Function(attend, *parts), torch.randn(1, 5, WIDTH), tokens=list("abcde"))


def test_calls_of_different_shapes_keep_them(uneven):
    assert [tuple(maps.shape) for maps in uneven.maps] == [(4, 5, 5), (2, 2, 5)]
    assert_close(uneven.attention[1, :2, :2], uneven.output[1][0], WITHIN)
    assert uneven.attention[1].isnan().sum() == 4 * 5 * 5 - 2 * 2 * 5


def test_calls_of_different_shapes_are_drawn(uneven):
    layout = views.head(uneven, 1, 0).layout
    assert (layout.yaxis.ticktext, layout.xaxis.ticktext) == (("0", "1"), tuple("abcde"))
    lines = views.lines(uneven, 1, 0)
    assert lines.layout.yaxis2.ticktext == tuple("abcde")
    assert sum(len(shade.y) for shade in lines.data[:-1]) == 3 * 2 * 5
    assert views.overview(uneven).layout.title.text == "All 6 heads"
    with pytest.raises(encoder.InputError, match="from 0 to 1"):
        views.head(uneven, 1, 2)


@pytest.mark.parametrize("text", ["the cat sat", "a cat " * 20])
def test_an_observation_is_drawn_as_a_trace_is(small, text):
    trace = small.run(text, mask="causal", layers=1)
    trace.attention = trace.attention.clamp(min=1e-9).tril()  # an untrained head's smallest weights round to zero
    seen = encoder.Observation("ours", tuple(trace.attention), None, trace.tokens)
    for draw in (views.overview, lambda each: views.head(each, 0, 2), lambda each: views.lines(each, 0)):
        ours, theirs = draw(seen), draw(trace)
        np.testing.assert_equal(ours.data[0].to_plotly_json(), theirs.data[0].to_plotly_json())
        assert ours.layout == theirs.layout


def test_what_cannot_be_done_is_refused(uneven):
    layer, x = Layer(), torch.randn(1, 5, WIDTH)
    refusals = {
        "not its class": lambda: encoder.observe(Layer, x),
        "2 tokens were given, but Layer attends over 5": lambda: encoder.observe(layer, x, tokens=["a", "b"]),
        "must be a list": lambda: encoder.observe(layer, x, tokens="a cat"),
        "weighted=True needs a trace": lambda: views.head(uneven, 0, weighted=True),
        "words=True needs a trace": lambda: views.overview(uneven, words=True),
    }
    for words, call in refusals.items():
        with pytest.raises(encoder.InputError, match=words):
            call()


def test_the_modules_own_error_comes_through_and_the_watching_ends():
    stack = torchs_encoder()
    with pytest.raises(AssertionError, match="embedding dimension"):
        encoder.observe(stack, torch.randn(1, 5, 3))
    assert not torch.overrides.has_torch_function((torch.ones(1),))
    assert not stack._forward_hooks
