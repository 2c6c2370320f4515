import copy
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional

import encoder
from encoder.catalogue import catalogue
from tests.observing import students
from tests.observing.students import HEADS, STYLES, WIDTH, Attention, Function, Layer, Stack, Styled

IN_ATTENTION = {
    "unscaled": "no_scaling",
    "scaled too late": "no_scaling",
    "root of the width": "wrong_scaling",
    "d": "wrong_scaling",
    "softmax over queries": "softmax_axis",
    "softmax over heads": "softmax_axis",
    "softmax over batch": "softmax_axis",
    "weights doubled": "row_sums",
    "no softmax": "no_attention",
    "mask unused": "mask_ignored",
    "mask == 1": "mask_inverted",
    "mask != 0": "mask_inverted",
    "mask as it is": "mask_inverted",
    "mask times weights": "mask_after_softmax",
    "mask fills weights": "mask_after_softmax",
    "fill with 1e-9": "mask_leaks",
    "mask times scores": "mask_leaks",
    "misspelt fill": "mask_crash",
    "split by view": "head_split",
    "split and merge by view": "head_split",
    "k split by view": "head_split",
    "never transposed": "head_split",
    "merge by view": "head_merge",
    "batch and heads swapped": "batch_mix",
    "one linear four times": "same_projection",
    "functional dropout": "dropout_in_eval",
    "not contiguous": "crash",
}
IN_A_LAYER = {
    "no first residual": "no_attention_residual",
    "no second residual": "no_feed_forward_residual",
    "second residual from the input": "no_feed_forward_residual",
    "result dropped": "result_unused",
    "mask not handed on": "mask_ignored",
    "norm over tokens": "tokens_mix",
    "dropout made in forward": "dropout_in_eval",
}
IN_A_STACK = {
    "one layer twice": "shared_weights",
    "one attention for all": "shared_weights",
    "one tensor under two parameters": "shared_weights",
    "mask for the first layer only": "mask_ignored",
    "every layer reads the input": "result_unused",
    "plain list": "unregistered",
}
FAULT_OF = IN_ATTENTION | IN_A_LAYER | IN_A_STACK
# One way to make each mistake of attention is planted at every level, and the other ways in attention alone.
ONE_OF_EACH = list({fault: mistake for mistake, fault in reversed(IN_ATTENTION.items())}.values())
OF_RESIDUALS = [mistake for mistake in IN_A_LAYER if "residual" in mistake]
LEVELS = {
    "attention": (Attention, IN_ATTENTION),
    "pre-norm layer": (Layer, [*ONE_OF_EACH, *IN_A_LAYER]),
    "post-norm layer": (lambda mistake: Layer(mistake, pre_norm=False), OF_RESIDUALS),
    "pre-norm stack": (Stack, OF_RESIDUALS),
    "post-norm stack": (lambda mistake: Stack(mistake, pre_norm=False), [*ONE_OF_EACH, *IN_A_LAYER, *IN_A_STACK]),
}


def names(findings):
    return [finding.name for finding in findings]


@pytest.mark.parametrize(("level", "mistake"), [(level, each) for level in LEVELS for each in LEVELS[level][1]])
def test_a_mistake_is_named_and_nothing_else_is(level, mistake):
    report = encoder.check(LEVELS[level][0](mistake))
    assert names(report.faults) == [FAULT_OF[mistake]]
    assert not report.passed
    assert report.faults[0].message("zh") in report.text("zh")
    assert report.faults[0].message() in str(report)


@pytest.mark.parametrize("level", LEVELS)
def test_without_a_mistake_everything_is_checked_and_passes(level):
    report = encoder.check(LEVELS[level][0](None))
    assert report.passed
    assert not report.unchecked
    assert level.split()[-1] in names(report.notes)
    assert ("residuals" in report.checked, "sharing" in report.checked) == (level != "attention", "stack" in level)


@pytest.mark.parametrize("style", STYLES)
def test_every_way_to_write_attention_passes(style):
    report = encoder.check(Styled(STYLES[style]))
    assert (report.faults, report.unchecked) == ((), ())


@pytest.mark.parametrize("style", ["fused", "einsum_with_heads_last", "loop_over_heads"])
def test_whole_encoders_in_different_styles_pass(style):
    layers = [Layer(pre_norm=pre_norm, attention=Styled(STYLES[style])) for pre_norm in (True, False)]
    report = encoder.check(Stack(layers=layers))
    assert (report.faults, report.unchecked) == ((), ())
    assert "Taken for a stack of 2 layers." in str(report)


def test_the_tutorials_parts_pass_with_clones_that_start_equal():
    attention = encoder.MultiHeadedAttention(2, 14)  # heads as wide as the usual text is long
    layer = encoder.EncoderLayer(14, attention, encoder.FeedForwardLayer(14, 14), 0.1)
    for module in (attention, layer, encoder.TransformerEncoder(layer, 2).requires_grad_(False)):
        report = encoder.check(module)
        assert (report.faults, report.unchecked) == ((), ())
    assert names(encoder.check(encoder.TransformerEncoder.from_layers([layer] * 2)).faults) == ["shared_weights"]


@pytest.mark.parametrize("batch_first", [True, False])
def test_torchs_own_parts_pass_in_their_own_convention(batch_first):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=batch_first, norm_first=batch_first)
    stack = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    levels = {"attention": layer.self_attn, "stack": stack} if batch_first else {"layer": layer}
    for level, module in levels.items():
        report = encoder.check(module)
        assert report.passed
        assert names(report.notes) == ["batch_first" if batch_first else "tokens_first", level, "true_blocks"]
        assert names(report.unchecked) == ["other_masks"]


def test_torchs_own_attention_can_be_shared_too():
    stack = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=True), 2)
    stack.layers[1].self_attn = stack.layers[0].self_attn
    assert names(encoder.check(stack).faults) == ["shared_weights"]


class AroundTorchs(nn.Module):
    def __init__(self, blocks):
        super().__init__()
        self.blocks, self.inner = blocks, nn.MultiheadAttention(WIDTH, HEADS, 0.1, batch_first=True)

    def forward(self, q, k, v, mask):  # which it cannot do without
        return self.inner(q, k, v, attn_mask=mask.eq(self.blocks))[0]


def test_a_mask_that_is_required_is_found_and_judged():
    assert encoder.check(Layer(attention=AroundTorchs(0))).passed
    assert names(encoder.check(Layer(attention=AroundTorchs(1))).faults) == ["mask_inverted"]
    assert names(encoder.check(Layer("no first residual", attention=AroundTorchs(0))).faults) == [
        "no_attention_residual"
    ]


def test_a_convention_that_is_stated_is_the_one_that_counts():
    assert encoder.check(Attention("mask as it is"), mask="true_blocks").passed
    assert names(encoder.check(Attention(), mask="true_blocks").faults) == ["mask_inverted"]
    assert names(encoder.check(Styled(students.additive_mask), mask="zero_blocks").faults) == ["mask_leaks"]


@pytest.mark.parametrize(("options", "fault"), [({"scale": 1}, "no_scaling"), ({"dropout_p": 0.1}, "dropout_in_eval")])
def test_a_mistake_in_a_call_of_the_fused_function_is_named(options, fault):
    def style(q, k, v, mask):
        heads = map(students.split, (q, k, v))
        return students.merge(functional.scaled_dot_product_attention(*heads, mask, **options))

    assert names(encoder.check(Styled(style)).faults) == [fault]


def test_several_mistakes_are_all_named():
    layer = Layer("no second residual", attention=Attention("unscaled"))
    layers = [layer, Layer("mask not handed on", attention=Attention("functional dropout")), layer]
    report = encoder.check(Stack(layers=layers))
    expected = ["no_scaling", "mask_ignored", "no_feed_forward_residual", "shared_weights", "dropout_in_eval"]
    assert names(report.faults) == expected
    assert "ignored in layer 1" in str(report)


@pytest.mark.parametrize(("mistake", "faults"), [(None, []), ("no first residual", ["no_attention_residual"])])
def test_a_classifier_of_token_ids_is_checked_as_far_as_it_can_be(mistake, faults):
    parts = nn.Embedding(20, WIDTH), encoder.PositionalEncoding(WIDTH), Stack(mistake), nn.Linear(WIDTH, 3)
    report = encoder.check(Function(lambda ids, a, b, c, d: d(c(b(a(ids))).mean(1)).softmax(-1), *parts))
    assert names(report.faults) == faults
    assert names(report.unchecked) == ["heads", "mask"]
    assert "forward takes no mask" in str(report)
    assert not {"heads", "mask"} & set(report.checked)


def test_a_learned_scale_is_said_to_be_unchecked():
    def attend(x, q, k, scale):
        return (q(x) @ k(x).mT * scale.bias).softmax(-1) @ x

    report = encoder.check(Function(attend, nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(1, 1)))
    assert report.passed
    assert "scaling" in names(report.unchecked)
    assert str(report).startswith("Function passed every check that could be made.")


def test_a_width_that_no_parameter_shows_can_be_given():
    def attend(x):
        heads = x.view(len(x), -1, 2, 10).transpose(1, 2)
        return students.merge(functional.scaled_dot_product_attention(heads, heads, heads))

    assert names(encoder.check(Function(attend)).faults) == ["crash"]
    assert encoder.check(Function(attend), width=20).passed


def test_weights_that_are_zero_or_in_half_precision_hide_nothing():
    layer = Layer("merge by view").bfloat16()
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    assert names(encoder.check(layer).faults) == ["head_merge"]


def test_the_students_module_and_random_numbers_are_untouched(capsys):
    stack = Stack("functional dropout")
    stack.register_forward_hook(lambda *_: print("called"))
    state = copy.deepcopy(stack.state_dict())
    stack(torch.randn(1, 3, WIDTH)).sum().backward()  # leaves a tensor on `self` that deepcopy refuses
    kept, random_state = stack.layers[0].a.weights, torch.get_rng_state()
    assert names(encoder.check(stack).faults) == ["dropout_in_eval"]
    assert all(torch.equal(state[name], weight) for name, weight in stack.state_dict().items())
    assert all(part.training for part in stack.modules())
    assert stack.layers[0].a.weights is kept
    assert torch.equal(torch.get_rng_state(), random_state)
    assert capsys.readouterr().out == "called\n"


def test_a_crash_is_a_fault_that_names_the_error_and_the_students_line():
    report = encoder.check(Layer("not contiguous"))
    assert "RuntimeError: view size is not compatible" in str(report)
    assert "students.py" in str(report)
    assert "x = x.view(query.shape)" in str(report)
    assert names(report.unchecked) == ["rest"]
    assert names(report.notes) == ["batch_first"]


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x, layer: layer(x).sum() and None, "no_output"),
        (lambda x, layer: layer(x).sqrt(), "not_finite"),
        (lambda x, layer: layer(x).reshape(1, -1, WIDTH) + x, "batch_crash"),
    ],
)
def test_a_module_that_does_not_work_says_how(function, fault):
    assert names(encoder.check(Function(function, Layer())).faults) == [fault]


def test_a_report_prints_in_either_language_and_as_safe_html():
    module = type("<b>Mine", (Attention,), {})("unscaled", heads=2, width=18)
    english, chinese = encoder.check(module), encoder.check(module, language="zh")
    assert "No division by √d" in str(english)
    assert "√9 = 3" in str(english)
    assert "没有除以 √d" in str(chinese)
    assert str(chinese) == english.text("zh")
    assert "&lt;b&gt;Mine 未通过检查" in chinese._repr_html_()
    assert not english


class OnIds(nn.Module):
    def __init__(self, batch_first, position_axis, pools=False):
        super().__init__()
        self.table, self.positions = nn.Embedding(50, 32), nn.Embedding(40, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=batch_first)
        self.position_axis, self.pools = position_axis, pools

    def forward(self, ids):
        x = self.table(ids)
        if self.position_axis is not None:
            x = x + self.positions(torch.arange(ids.size(self.position_axis))).unsqueeze(1 - self.position_axis)
        return self.layer(x).mean(1) if self.pools else self.layer(x)


@pytest.mark.parametrize("pools", [False, True])
@pytest.mark.parametrize("position_axis", [1, None])
def test_an_encoder_of_ids_that_forgot_batch_first_is_told_so(position_axis, pools):
    report = encoder.check(OnIds(False, position_axis, pools).eval())
    assert "batch_first" in [fault.name for fault in report.faults]
    assert "batch" not in report.checked
    assert encoder.check(OnIds(True, position_axis, pools).eval()).passed


def test_an_encoder_that_counts_its_positions_down_the_first_axis_means_it():
    report = encoder.check(OnIds(False, position_axis=0).eval())
    assert report.passed
    assert "token, batch" in report.text()


def test_every_fault_in_the_catalogue_is_planted_here():
    known = {key.removeprefix("check.fault.") for key in catalogue("en") if key.startswith("check.fault.")}
    assert known == {*FAULT_OF.values(), "no_output", "not_finite", "batch_crash", "batch_first"}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_cannot_be_checked_at_all_is_refused():
    locked = Attention()
    locked.lock = threading.Lock()
    refusals = {
        "not its class": lambda: encoder.check(Attention),
        "cannot be copied": lambda: encoder.check(locked),
        "holds TorchScript": lambda: encoder.check(torch.jit.script(nn.Linear(2, 2))),
        "language cannot be": lambda: encoder.check(Attention(), language="fr"),
        "mask cannot be": lambda: encoder.check(Attention(), mask="causal"),
        "width must be": lambda: encoder.check(Attention(), width=0),
    }
    for words, call in refusals.items():
        with pytest.raises(encoder.InputError, match=words):
            call()


@pytest.mark.parametrize("shares", [False, True])
def test_projections_are_checked_past_padding_and_weights_that_round_to_zero(shares):
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.matrices = nn.ModuleList(nn.ModuleList(nn.Linear(16, 16) for _ in "qkv") for _ in range(2))

        def forward(self, x):
            x = 100 * x
            for q, k, v in self.matrices:
                scores = q(x) @ (q if shares else k)(x).mT / 4
                scores[..., 0] = -1e9
                x = nn.functional.layer_norm(x + scores.softmax(-1) @ v(x), (16,))
            return x

    result = encoder.check(Stack())
    assert "projections" not in [each.name for each in result.unchecked]
    assert ("same_projection" in [fault.name for fault in result.faults]) == shares
