"""`encoder.load` on a student's own module. The oracle is always the module itself."""

import copy
import json
from functools import partial

import pytest
import tokenizers
import torch
from torch import nn

import encoder
from tests.observing import encoders
from tests.observing.encoders import (
    LONGEST,
    VOCABULARY,
    Annotated,
    Blocks,
    Classroom,
    HandNorm,
    Head,
    OnTorch,
    kept_weights,
    trained,
)
from tests.observing.students import HEADS, WIDTH, Function, Stack

IDS = [4, 9, 7, 17, 9, 28, 2, 11, 5]
STYLES = {
    "annotated": (Annotated, {"norm": "pre", "tutorial_norm": True, "scaled_embeddings": True, "positions": True}),
    "post-norm, unscaled": (partial(Annotated, pre_norm=False, scale=1), {"norm": "post", "final_norm": True}),
    "biased deviation": (partial(Annotated, norm=partial(HandNorm, unbiased=False)), {"tutorial_norm": True}),
    "unbiased variance": (partial(Annotated, norm=partial(HandNorm, eps_inside=True)), {"tutorial_norm": False}),
    "one gain for all": (partial(Annotated, norm=partial(HandNorm, size=1)), {"max_tokens": LONGEST}),
    "classroom": (Classroom, {"d_head": 6, "padding_id": 0, "positions": True, "max_tokens": LONGEST - 1}),
    "folded": (encoders.Folded, {"embedding_norm": True, "norm": "post", "activation": "gelu"}),
    "a linear for each head": (partial(Blocks, encoders.OneLinearPerHead), {"causal": True, "positions": "learned"}),
    "no output projection": (partial(Blocks, partial(encoders.OneLinearPerHead, projects=False)), {"heads": HEADS}),
    "fused by head": (partial(Blocks, encoders.FusedByHead), {"activation": "gelu_tanh", "final_norm": False}),
    "bare parameters": (partial(Blocks, encoders.BareParameters), {"attention_bias": False, "output_bias": True}),
    "nn.MultiheadAttention": (partial(Blocks, encoders.TorchAttention, positions=False), {"positions": False}),
    "today's": (
        partial(Blocks, encoders.Rotary, positions=False, norm=encoders.HandRms, feed_forward=encoders.Gated),
        {"positions": "rotary", "norm_kind": "rms", "gated": True, "kv_heads": 2, "qk_norm": True},
    ),
    "alibi": (
        partial(Blocks, encoders.Alibi, positions=False, norm=partial(nn.RMSNorm, WIDTH)),
        {"positions": "alibi", "norm_kind": "rms"},
    ),
    "nn.TransformerEncoder": (OnTorch, {"norm": "post", "activation": "relu"}),
    "nn.TransformerEncoder, pre-norm": (
        partial(OnTorch, batch_first=True, norm_first=True, activation="gelu", bias=False, padding=1),
        {"norm": "pre", "final_norm": True, "padding_id": 1, "feed_forward_bias": False},
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")


def called(module, ids):
    output = getattr(module.eval(), "on", module)(torch.tensor([ids]))
    return (output[0] if isinstance(output, tuple) else output).detach().squeeze()


def refusal(module, **options):
    with pytest.raises(encoder.InputError) as caught:
        encoder.load(module, **options)
    assert caught.value.message("zh") != caught.value.message("en")
    return str(caught.value)


@pytest.mark.parametrize("style", STYLES)
def test_an_encoder_opens_with_its_own_attention_and_output(style, tmp_path):
    make, settings = STYLES[style]
    module = trained(make())
    mine = encoder.load(module)
    trace = mine.run(IDS)
    torch.testing.assert_close(trace["output"], called(module, IDS), atol=2e-5, rtol=1e-4)
    torch.testing.assert_close(trace.attention, kept_weights(module), atol=2e-5, rtol=0)
    assert {name: getattr(mine.config, name) for name in settings} == settings
    mine.save(tmp_path / "mine.zip")
    again = encoder.load(tmp_path / "mine.zip")
    assert again.config == mine.config
    assert torch.equal(again.run(IDS)["output"], trace["output"])


def test_the_classes_that_we_export_open_once_they_have_their_embeddings():
    module = trained(encoders.of_our_parts())
    embeddings, positions, stack = module.eval()
    seen = {}
    with encoder.listen(seen.setdefault):
        expected = stack(positions(embeddings(torch.tensor([IDS]))), None)[0]
    trace = encoder.load(module).run(IDS)
    torch.testing.assert_close(trace["output"], expected)
    torch.testing.assert_close(trace.attention[1], seen["layers.1.attention.weights"][0])
    assert "nn.Sequential(embeddings, positions, stack)" in refusal(stack)


@pytest.mark.parametrize(
    ("mistake", "stage"),
    [
        ("unscaled", "the attention weights of layer 0"),
        ("root of the width", "the attention weights of layer 0"),
        ("softmax over queries", "the attention weights of layer 0"),
        pytest.param("softmax over batch", "the attention weights of layer 0", marks=pytest.mark.thorough),
        ("split by view", "the attention weights of layer 0"),
        pytest.param("never transposed", "the attention weights of layer 0", marks=pytest.mark.thorough),
        ("v split by view", "the attention's output in layer 0"),
        ("merge by view", "the attention's output in layer 0"),
        ("no first residual", "the residual connection around attention in layer 0"),
        ("no second residual", "the residual connection around the feed-forward network in layer 0"),
        ("second residual from the input", "the residual connection around the feed-forward network in layer 0"),
        ("norm over tokens", "the norms of layer 0"),
    ],
)
@pytest.mark.parametrize("pre_norm", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_a_planted_mistake_is_refused_at_its_stage(mistake, stage, pre_norm):
    assert f"first at {stage}. encoder.check(module)" in refusal(trained(Annotated(mistake, pre_norm)))


def test_a_difference_is_named_in_the_layer_that_has_it():
    module = Annotated()
    module.stack.layers[1].a.mistake = "unscaled"
    assert "the attention weights of layer 1" in refusal(module)
    module = Annotated()
    module.stack.layers[1].b[1] = nn.LeakyReLU()
    assert "the feed-forward network of layer 1" in refusal(module)
    module.stack.layers[1].b = nn.Sequential(nn.Linear(WIDTH, 8), nn.ReLU(), nn.Linear(8, WIDTH))
    assert "the sizes of layer 1" in refusal(module)
    assert "first at the embeddings" in refusal(Annotated(scale=3))
    assert "the encoder's output" in refusal(OnTorch(head=lambda x, _: x.tanh()))


def test_a_window_that_only_a_long_text_shows_is_refused():
    class Windowed(Annotated):
        def forward(self, ids):
            place = torch.arange(ids.size(1))
            return super().forward(ids, ((place[:, None] - place).abs() < LONGEST - 4)[None])

    assert f"the attention weights of layer 0, on a text of {LONGEST} tokens" in refusal(Windowed())


def test_weights_that_the_module_does_not_keep_are_refused():
    module = Annotated()
    module.stack.layers[1].b[2] = nn.LazyLinear(WIDTH)
    assert "has not made its weight stack.layers.1.b.2.weight" in refusal(module)
    module.stack.layers[1].b[2] = Function(lambda x: nn.Linear(24, WIDTH).to(x)(x))
    assert "the feed-forward network of layer 1" in refusal(module)


def test_attention_across_the_batch_is_refused_by_its_positions():
    module = OnTorch()
    module.batch_first = True
    assert "batch_first" in refusal(module)


def test_a_mask_that_is_given_one_number_for_each_token_gets_no_further_axes():
    class Padded(Annotated):
        def forward(self, ids, mask):
            return super().forward(ids, mask[:, None])

    module = Padded().eval()
    expected = module(torch.tensor([IDS]), torch.ones(1, len(IDS)))[0]
    torch.testing.assert_close(encoder.load(module).run(IDS)["output"], expected)


def test_a_module_that_crashes_is_refused_with_its_own_line():
    assert "scores.mask_fill(" in refusal(Annotated("misspelt fill"))


def test_a_whole_translator_is_asked_for_its_encoder():
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.body = nn.Embedding(VOCABULARY, WIDTH), nn.Transformer(WIDTH, HEADS, 1, 1, 24)

        def forward(self, source, target):
            return self.body(self.words(source), self.words(target))

    assert "pass the encoder" in refusal(Translator())


def test_the_module_is_left_as_it_was():
    module = trained(Annotated()).double().train()
    before, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    mine = encoder.load(module, dtype="float64")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(part.training and not hasattr(part, "weights") for part in module.modules())
    assert all(each.requires_grad for each in module.parameters())
    torch.testing.assert_close(mine.run(IDS)["output"], called(module, IDS), atol=1e-12, rtol=0)
    for weight in mine.network.parameters():
        weight.data.zero_()
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)


def test_a_module_that_takes_one_length_only_opens_for_up_to_that_length():
    class OneLength(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Parameter(torch.randn(1, len(IDS), WIDTH))
            self.stack = Stack()

        def forward(self, ids):
            return self.stack(self.table(ids) + self.places)

    module = OneLength()
    mine = encoder.load(module)
    assert mine.config.max_tokens == len(IDS)
    torch.testing.assert_close(mine.run(IDS)["output"], called(module, IDS))


@pytest.mark.parametrize("padding", [0, VOCABULARY - 1])
def test_padding_is_masked_where_the_module_masks_it(padding):
    module = Classroom(padding)
    mine, ids = encoder.load(module), [*IDS, padding, padding]
    called(module, ids)
    for given in (ids, " ".join(map(str, ids))):
        torch.testing.assert_close(mine.run(given).attention, kept_weights(module))
        assert len(mine.plan(given).change(layers=1).tokens) == len(ids)
    with pytest.raises(encoder.InputError, match="Token 1 has id"):
        mine.run([4, padding, 5])


def test_padding_is_read_where_the_module_has_no_mask():
    module = Blocks(encoders.FusedByHead)
    mine, ids = encoder.load(module, tokenizer=["<pad>", "a", "b"]), [1, 2, 0, 0]
    torch.testing.assert_close(mine.run(ids)["output"], called(module, ids))


def mean_of_the_text(x, is_padding):
    return (x * ~is_padding[..., None]).sum(1) / (~is_padding).sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("head", "task", "pooling"),
    [
        (partial(Head, lambda x, _: x[:, 0]), "classifier", "first"),
        (partial(Head, mean_of_the_text, after=nn.LogSoftmax(-1)), "classifier", "mean"),
        (partial(Head, lambda x, _: x[:, 0], 1), "classifier", "first"),
        (partial(Head, lambda x, _: x), "tagger", None),
        (partial(Head, lambda x, _: x, VOCABULARY), "fill-mask", None),
    ],
)
def test_a_linear_head_gives_the_modules_own_logits(head, task, pooling, tmp_path):
    module = OnTorch(head(), padding=0, batch_first=True)
    encoder.load(module, tokenizer=["<pad>", "<mask>"]).save(tmp_path / "mine")
    mine = encoder.load(tmp_path / "mine")
    assert (mine.task, mine.pooling, mine.unused_head) == (task, pooling, None)
    torch.testing.assert_close(module.head.after(mine.run(IDS).logits).squeeze(), called(module, IDS))


@pytest.mark.parametrize(
    "head", [partial(Head, lambda x, _: x.mean(1)), partial(Head, lambda x, _: x[:, 0], after=torch.tanh)]
)
def test_a_head_that_we_would_compute_otherwise_is_named_and_left_out(head):
    mine = encoder.load(OnTorch(head(), padding=0, batch_first=True))
    assert (mine.task, mine.unused_head) == (None, "head.fc")


@pytest.fixture(scope="module")
def small():
    return Blocks(encoders.FusedByHead)


@pytest.mark.parametrize(
    ("words", "text", "ids"),
    [
        (None, "3 12 7", [3, 12, 7]),
        (["<unk>", "the", "cat", "sat", "."], "The cats sat.", [1, 0, 3, 4]),
        ({"I": 5, "don't": 2, "<s>": 9}, "<s> I don't", [9, 5, 2]),
        (["我", "喜欢", "喜", "猫", "。"], "我喜欢猫。", [0, 1, 3, 4]),
        ({"<unk>": 1, "我": 4, "喜欢": 6}, "我喜欢狗", [4, 6, 1]),
        (["[UNK]", "我", "猫", "cat"], "我爱猫 cat", [1, 0, 2, 3]),
        (list("ab +"), "ab +a", [0, 1, 2, 3, 0]),
    ],
)
def test_a_list_of_words_reads_text_before_and_after_saving(small, words, text, ids, tmp_path):
    mine = encoder.load(small, tokenizer=words)
    mine.save(tmp_path / "mine.zip")
    for model in (mine, encoder.load(tmp_path / "mine.zip")):
        assert [token.id for token in model.plan(text).text.tokens] == ids
    assert mine.plan(mine.reader.example()).tokens


def test_a_word_or_a_list_that_cannot_be_read_is_refused_by_name(small):
    with pytest.raises(encoder.InputError, match=r"does not know 'dog'.*'the cat'"):
        encoder.load(small, tokenizer=["the", "cat"]).run("the dog")
    assert "cannot hold 'a'" in refusal(small, tokenizer=["a", "b", "a"])
    assert f"only {VOCABULARY} tokens" in refusal(small, tokenizer=[f"w{n}" for n in range(VOCABULARY + 1)])


@pytest.mark.parametrize("change", [{"epsilons": [1e-5]}, {"causal": "no"}, {"padding_id": -1}, {"theta": 0}])
def test_a_saved_config_that_was_spoiled_is_refused(small, change, tmp_path):
    encoder.load(small).save(tmp_path / "mine")
    header = json.loads((path := tmp_path / "mine" / "config.json").read_text())
    path.write_text(json.dumps(header | {"config": header["config"] | change}))
    assert refusal(tmp_path / "mine")


def test_another_tokenizer_is_saved_in_a_folder_and_refused_for_a_zip(small, tmp_path):
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "?": 2}, "?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit("-")
    mine = encoder.load(small, tokenizer=backend)
    mine.save(tmp_path / "mine")
    assert encoder.load(tmp_path / "mine").run("b-a").tokens == ["b", "a"]
    with pytest.raises(encoder.InputError, match="as a folder"):
        mine.save(tmp_path / "mine.zip")


@pytest.mark.parametrize(
    ("source", "remedy"), [(nn.Embedding, "Embedding is a class"), ({"weight": torch.ones(2)}, "load_state_dict")]
)
def test_a_class_or_its_weights_are_not_yet_a_model(source, remedy):
    with pytest.raises(encoder.InputError, match=remedy):
        encoder.load(source)
