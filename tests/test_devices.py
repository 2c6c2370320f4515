"""The public API on a stand-in for a GPU: the CPU's results, with no devices mixed and no float64 on MPS."""

import inspect
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

import encoder
from encoder import analysis, views
from encoder.checkpoints.adapters import merged_weights
from encoder.cli import main
from encoder.model.linear import Linear
from encoder.service.host import Host
from encoder.ui import frame
from tests import api_uses, oracle
from tests.api_uses import ITALY, SMALL, USES, on_the_host
from tests.live import ROOT
from tests.oracle import CAPITAL
from tests.pages import Visitor
from tests.stand_in import stand_in

# The stand-in for MPS refuses all that the one for CUDA does, and float64 too.
KINDS = ["mps", pytest.param("cuda", marks=pytest.mark.thorough)]


def assert_same(found, expected):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, equal_nan=True)
    else:
        assert found == expected


@contextmanager
def stand_ins_arithmetic():
    """A product rounds differently if its weight is packed, or lies unaligned in a mapped file. A copy is neither."""

    def copied(model):
        weights = merged_weights(model)
        copies = {weight.data_ptr(): weight.clone() for weight in weights.values()}  # tied weights stay tied
        return {name: copies[weight.data_ptr()] for name, weight in weights.items()}

    with patch.object(Linear, "pack", lambda _: None), patch("encoder.checkpoints.conversion.merged_weights", copied):
        yield


def assert_as_on_the_cpu(uses, folder, kind):
    with stand_ins_arithmetic():
        expected = [on_the_host(result) for result in uses(folder, "cpu")]
    with stand_in(kind):
        found = [on_the_host(result) for result in uses(folder, kind)]
    assert_same(found, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("uses", USES)
def test_the_public_api_gives_the_cpus_results(tiny, uses, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_as_on_the_cpu(uses, tiny().folder, kind)


@pytest.mark.thorough
@pytest.mark.parametrize("family", oracle.CONFIGS)
def test_every_family_gives_the_cpus_results(tiny, family):
    def uses(folder, device):
        model = encoder.load(folder, device)
        trace = model.run("a cat sat", mask="causal", pad_to=12, capture="*")
        yield trace, trace.read("*"), analysis.cell_arithmetic(trace, 1, 0, 2, 1)
        yield model.attribute("a cat", metric=encoder.Similarity("a dog"), steps=1, layers=1)
        yield model.attribute("a cat", method="alti", position=1, layers=1)

    assert_as_on_the_cpu(uses, tiny(family).folder, "mps")


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification", "QuestionAnswering", ""])
def test_every_head_gives_the_cpus_results(tiny, head):
    assert_as_on_the_cpu(api_uses.heads, tiny("bert", head).folder, "mps")


def test_the_page_and_the_command_find_the_device_by_themselves(tiny, capsys):
    folder = str(tiny().folder)
    with stand_in("mps"):
        host = Host([folder])
        visitor = Visitor(host, request__text=CAPITAL, view__source=ITALY, view__steps=1)
        visitor.send({"do": "knock_out", "part": "head", "layer": 0, "index": 1})
        assert [(tab, errors) for tab in frame.TABS if (errors := visitor.set(view__tab=tab).errors)] == []
        for job in ("sweep", "gradients", "occlusion", "alti", "train"):
            assert visitor.send({"do": "start", "job": job}).wait().errors == []
        assert [model.device.type for model in map(host.models.cache.get, host.models.cache.stored())] == ["mps"]
        main(["run", CAPITAL, "--model", folder, "--json"])
    assert '"attention"' in capsys.readouterr().out


def test_float64_on_mps_is_refused_in_a_sentence():
    with stand_in("mps"), pytest.raises(encoder.InputError, match="float32"):
        encoder.build(SMALL, dtype="float64")


def test_every_public_function_and_method_is_among_the_uses():
    modules = (encoder, analysis, views)
    functions = {name for module in modules for name in module.__all__ if inspect.isfunction(getattr(module, name))}
    classes = (encoder.Model, encoder.Trace, encoder.BatchOutput, encoder.TrainingRun, encoder.Observation)
    methods = {name for each in classes for name, _ in inspect.getmembers(each, inspect.isfunction) if name[0] != "_"}
    touch_no_tensor = {"check_save", "is_cached", "clones", "without_validation", "shade"}
    serves_the_page = {"explore"}
    called = set(re.findall(r"\.(\w+)\(", Path(api_uses.__file__).read_text()))
    assert (functions | methods) - called == touch_no_tensor | serves_the_page


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda there: there + torch.ones(3), "same device"),
        (lambda there: torch.cat([there, torch.ones(3)]), "same device"),
        (lambda there: torch.ones(3)[there.argsort()], "same device"),
        (lambda there: torch.rand(3, device=there.device, generator=torch.Generator()), "same device"),
        (lambda there: nn.Linear(3, 3)(there), "same device"),
        (lambda there: there.numpy(), "cpu"),
        (lambda there: np.asarray(there), "cpu"),
        (lambda there: there.double(), "float64"),
        (lambda there: there.to("cpu", torch.float64), "float64"),
        (lambda there: torch.from_numpy(np.ones(3)).to(there.device), "float64"),
    ],
)
def test_the_stand_in_refuses_what_a_device_would(mistake, message):
    with stand_in("mps") as device, pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(3, device=device))


@pytest.mark.thorough
def test_the_gpus_benchmark_runs_on_a_cpu_and_prints_its_tables():
    command = [sys.executable, "-m", "benchmarks.gpu", "--device", "cpu", "--tiny"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True).stdout
    assert output.count("| --- | --- | --- | --- |") == 4 and "| bfloat16 | 512 |" in output and "| train |" in output
