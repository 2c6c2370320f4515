"""The Inside tab draws every stage of every family, and of every switch of the tutorial's encoder."""

import inspect
import re

import pytest

import encoder
from encoder.service.host import Host
from encoder.ui import page
from encoder.ui.tabs.inside import about, formula, stages
from tests import oracle
from tests.pages import Visitor, text_of, walk

SOURCE = "".join(inspect.getsource(module) for module in vars(encoder.model).values() if inspect.ismodule(module))
NOTATION = {"softmax", "gelu", "relu", "silu", "tanh", "sin", "cos"}
LLAMAS = [*oracle.MADE_AS_DECODERS, "eurobert", "ultrabert"]
ROTARY_BERTS = ["nomic_bert", "gte", "jina_embeddings_v3"]
POST_NORM = [*list(oracle.CONFIGS)[: list(oracle.CONFIGS).index("t5")], *ROTARY_BERTS, "post-norm", "post-rms"]
HAVE = {
    "attention.q_rotated": ["modernbert", *LLAMAS, *ROTARY_BERTS, "esm", "rotary", "today"],
    "attention.q_normed": ["qwen3", "gemma3_text", "normed q and k", "today"],
    "attention.bias": ["mpnet", "deberta-v2", "t5", "alibi"],
    "feed_forward.gate": ["modernbert", "t5", *LLAMAS, "nomic_bert", "gte", "gated", "today"],
    "attention.output_norm": ["gemma3_text"],
    "embeddings.rescaled": ["esm"],
}


@pytest.fixture(scope="module")
def inside(tiny, any_text_model, tmp_path_factory):
    def visit(kind, **state):
        folder = tiny(kind).folder if kind in oracle.CONFIGS else tmp_path_factory.mktemp("built")
        if kind not in oracle.CONFIGS:
            any_text_model(kind).save(folder)
        return Visitor(Host([str(folder)], device="cpu"), view__tab="inside", request__text="a cat sat", **state)

    return visit


def stages_not_yet_drawn(visitor, drawn):
    """Most stages are alike in most models. One is new if its part, its axes, its formula or its words are."""
    screen = page.ready_screen(visitor.host, visitor.message())
    for stage, value in stages(screen).items():
        key = (stage, value.part, value.axes, formula(screen, value), about(screen, value))
        if key not in drawn:
            drawn.add(key)
            assert not visitor.set(view__stage=stage).errors
            yield stage


@pytest.fixture(scope="module")
def drawn():
    return set()


@pytest.mark.parametrize("kind", oracle.quick(oracle.EVERY_TEXT_MODEL, "bert", "t5", "qwen3", "tutorial"))
def test_every_stage_shows_its_tensor_its_line_and_its_formula_in_both_languages(inside, drawn, kind):
    visitor = inside(kind)
    shown = [node["attributes"]["data-stage"] for node in walk(visitor.find("diagram")) if node["tag"] == "button"]
    assert (shown[0], shown[-1]) == ("embeddings.tokens", "final") and len(shown) > 12
    is_pre_norm = kind not in POST_NORM or kind == "modernbert"
    assert (shown.index("attention.norm") < shown.index("attention.q")) == is_pre_norm
    assert [stage for stage, kinds in HAVE.items() if (stage in shown) != (kind in kinds)] == []
    for stage in stages_not_yet_drawn(visitor, drawn):
        line = text_of(next(node for node in walk(visitor.find("source")) if node["tag"] == "mark")).strip()
        assert f'hook("{stage.replace("final", "output").rpartition(".")[2]}"' in line.replace("_norm(", "(")
        assert line in SOURCE
    for stage in stages_not_yet_drawn(visitor.set(language="zh"), drawn):
        assert set(re.findall(r"[a-z]{2,}", text_of(visitor.find("formula")).replace("d_head", ""))) <= NOTATION
        (title,) = (text_of(node) for node in walk(visitor.find("tensor")) if node["tag"] == "h2")
        assert title.partition(" · ")[2].endswith("output" if stage == "final" else stage)
        assert re.match(r"[qkv] · |.*[一-鿿].* · ", title)


@pytest.mark.parametrize(
    ("kind", "stage", "expected"),
    [
        ("qwen2", "attention.q", "q = x W_q + b_q"),
        ("qwen2", "attention.output", "concat(heads) W_o"),
        ("gte", "feed_forward.up", "x W_up"),
        ("gte", "feed_forward.output", "activations · W_down + b_down"),
        ("gemma3_text", "attention.scores", "q kᵀ / √20"),
        ("gemma3_text", "attention.residual", "x + norm(attention output)"),
    ],
)
def test_a_formula_is_this_models_own(inside, kind, stage, expected):
    assert text_of(inside(kind, view__stage=stage).find("formula")) == expected


def test_a_cells_arithmetic_shares_normalises_and_turns_before_it_multiplies(inside, tiny):
    steps = text_of(inside("qwen3", view__layer=1, view__head=3, view__token=2, view__key=1).find("cell-steps"))
    trace = tiny("qwen3").ours.run("a cat sat")
    q, normed_q = (trace[f"layers.1.attention.{name}"][3, 2] for name in ("q", "q_normed"))
    unturned = normed_q @ trace["layers.1.attention.k_normed"][3, 1]
    expected = ["heads 2 to 3", f"|q|: {q.norm():.4f} → {normed_q.norm():.4f}", f"q · k = {unturned:.4f}"]
    assert [each for each in expected if each not in steps] == []
