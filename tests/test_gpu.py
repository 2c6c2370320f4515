"""These run wherever CUDA does. They import the core alone, and need no network."""

import pytest
import torch

import encoder
from encoder.catalogue import ASSETS
from tests import oracle
from tests.oracle import CAPITAL, assert_close

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_float32_equals_the_cpu_and_stays_on_the_device(tiny, family):
    cpu, _, folder = tiny(family)
    options = {
        "mask": "causal",
        "pad_to": 40,
        "interventions": [encoder.KnockOut("head", 1, 0, "mean"), encoder.BlockToken(2)],
    }
    trace, expected = encoder.load(folder).run(CAPITAL, **options), cpu.run(CAPITAL, **options)
    assert trace.attention.is_cuda
    assert encoder.analysis.head_statistics(trace)["entropy"].is_cuda
    assert_close(trace.attention.cpu(), expected.attention, 1e-4)
    assert_close(trace.logits.cpu(), expected.logits, 1e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_half_precision_has_no_nan(tiny, family, dtype):
    for mask in ("full", "blocked"):
        assert (
            encoder.load(tiny(family).folder, "cuda", dtype).run(CAPITAL, mask=mask, pad_to=40).logits.isfinite().all()
        )


@pytest.mark.parametrize("mask", ["full", "causal", "window:3", "blocked"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_fused_attention_equals_the_cpus_plain_attention(tiny, family, mask):
    cpu, _, folder = tiny(family)
    texts = [CAPITAL, " ".join(oracle.LINES[:12]), "a cat"]
    expected = torch.cat([cpu.run(text, mask=mask, truncate=True).batch_output.embedding() for text in texts])
    assert_close(encoder.load(folder, "cuda").embed(texts, mask=mask, truncate=True).cpu(), expected, 1e-4)


def test_analyses_equal_the_cpu(tiny):
    cpu, gpu = tiny().ours, encoder.load(tiny().folder, "cuda")
    for method in ("rollout", "norm", "alti", "integrated_gradients", "lrp", "occlusion"):
        assert_close(gpu.attribute(CAPITAL, "paris", method).cpu(), cpu.attribute(CAPITAL, "paris", method), 1e-3)
    assert_close(gpu.sweep(CAPITAL, "paris"), cpu.sweep(CAPITAL, "paris"), 1e-4)
    patches = (model.patch("the cat [MASK]", "the dog [MASK]").by_token for model in (gpu, cpu))
    assert_close(*patches, 1e-2)
    reports = (model.corpus(ASSETS / "samples" / "sentences.txt").statistics["entropy"] for model in (gpu, cpu))
    assert_close(*reports, 1e-4)


def test_training_uses_the_gpu():
    run = encoder.train("copy")
    assert run.model.device.type == "cuda"
    assert run.accuracy > 0.98


@pytest.mark.parametrize("family", oracle.CONFIGS)
def test_a_long_text_equals_transformers_on_the_cpu(tiny, family):
    """Long enough to reach the edges of the buckets that far distances share, where a GPU's logarithm could differ."""
    _, theirs, folder = tiny(family)
    trace = encoder.load(folder, "cuda").run(" ".join(oracle.LINES), truncate=True)
    assert len(trace.ids) > 200
    assert_close(trace.attention.cpu(), torch.cat(oracle.run(theirs, trace).attentions), 2e-4)


def test_the_callers_autocast_changes_nothing(tiny):
    model = encoder.load(tiny().folder, "cuda")
    with torch.autocast("cuda", torch.bfloat16):
        trace = model.run(CAPITAL)
    assert torch.equal(trace.output, model.run(CAPITAL).output)


def numbers_in(result):
    if isinstance(result, list):
        return [tensor for item in result for tensor in numbers_in(item)]
    return [result] if isinstance(result, torch.Tensor) else []


@pytest.mark.parametrize(
    "name", ["runs", "options", "questions", "explanations", "one_trace", "corpora", "datasets", "training", "modules"]
)
def test_the_public_api_gives_the_cpus_numbers(tiny, name, tmp_path, monkeypatch):
    pytest.importorskip("plotly", reason="the views need Plotly")
    from tests import api_uses

    monkeypatch.chdir(tmp_path)
    found, expected = (
        [numbers_in(api_uses.on_the_host(result)) for result in getattr(api_uses, name)(tiny().folder, device)]
        for device in ("cuda", "cpu")
    )
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3, equal_nan=True)
