"""Under AttnLRP's rules the way back through any family meets only linear steps, products and the softmax."""

import pytest
from torch import nn

import encoder
from encoder.analysis.attribution.relevance import ascend
from encoder.model.hooks import Part
from tests import oracle
from tests.pictures.oracle import CAT, KINDS

MOVES = "View UnsafeView ReshapeAlias Alias Transpose Expand Clone Cat Slice Split Select Permute Gather T ToCopy"
LINEAR = f"{MOVES} Roll Unsqueeze AccumulateGrad Add Sub Neg Mean Addmm Mm MaskedFill Where PackedProduct"
RULES = "WithGradientOf AsIfTimes"
ATTENTION = "Bmm Softmax ScaledDotProductFlashAttentionForCpu"
BY_A_CONSTANT = ("Mul", "Div")


def steps_without_a_rule(model, given):
    """The names of the other steps that the gradient meets, from the encoder's output down."""
    ascent = ascend(model.plan(given), "lrp")  # torch 2.11 frees the steps with it
    waiting, seen, found = [ascent.states.grad_fn], set(), set()
    while waiting:
        if (step := waiting.pop()) in seen:
            continue
        seen.add(step)
        waiting += (inputs := [each for each, _ in step.next_functions if each])
        name = type(step).__name__.partition("Backward")[0]
        is_scaling = name in BY_A_CONSTANT and len(inputs) == 1 and (name == "Mul" or step.next_functions[0][0])
        if not is_scaling and name not in f"{LINEAR} {RULES} {ATTENTION}".split():
            found.add(name)
    return found


@pytest.mark.parametrize("kind", oracle.EVERY_TEXT_MODEL)
def test_a_text_family_or_a_switch_of_the_tutorials_encoder(any_text_model, kind):
    assert steps_without_a_rule(any_text_model(kind), oracle.CAPITAL) == set()


@pytest.mark.parametrize("kind", KINDS)
def test_a_picture_family(tiny_picture_model, kind):
    assert steps_without_a_rule(tiny_picture_model(kind).ours, CAT) == set()


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_new_norm_has_its_rule_just_if_it_declares_itself(is_declared):
    class Normed(Part):
        def __init__(self, linear):
            super().__init__()
            self.linear, self.norm = linear, nn.LayerNorm(16).requires_grad_(False)

        def forward(self, x):
            raw = self.hook("raw", self.linear(x), "token unit")
            return self.hook_norm("normed", self.norm, raw, "token unit") if is_declared else self.norm(raw)

    model = encoder.build(encoder.Config(layers=1, d_model=16), device="cpu")
    attention = model.network.encoder.encoder_layers[0].self_attention
    attention.query = Normed(attention.query).eval()
    assert steps_without_a_rule(model, "a") == (set() if is_declared else {"NativeLayerNorm"})
