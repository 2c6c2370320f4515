"""A program that follows the manual of release 0.1.0 keeps working. Never edit or regenerate tests/frozen/program-1.

Beside the program, `results.json` is what that release gave it, and `surface.json` lists the names and the flags
that its manual showed.
"""

import functools
import json
import math
import re
import runpy
import shutil
import subprocess
import sys
import zlib

import pytest
import torch
import transformers

import encoder
from encoder.cli import main
from encoder.service.links import from_fragment
from tests import oracle
from tests.live import ROOT, serving
from tests.test_formats import FROZEN, thaw_model

FOLDER = FROZEN / "program-1"
PROGRAM = runpy.run_path(str(FOLDER / "program.py"))
PARTS = {part.__name__: part for part in PROGRAM["PARTS"]}
RESULTS, SURFACE = (json.loads((FOLDER / name).read_bytes()) for name in ("results.json", "surface.json"))
CHECKPOINTS = {
    "fill-mask": ("bert", "MaskedLM"),
    "classifier": ("bert", "SequenceClassification"),
    "tagger": ("bert", "TokenClassification"),
    "modernbert": ("modernbert", "MaskedLM"),
    "mpnet": ("mpnet", "QuestionAnswering"),
}


def save_checkpoint(folder, family, head):
    """Each weight comes from whole-number arithmetic on its name, so it is the same on every machine."""
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len((FOLDER / "vocab.txt").read_text().split()),
        num_hidden_layers=3,
        num_attention_heads=4,
        hidden_size=32,
        intermediate_size=48,
        max_position_embeddings=64,
        id2label=dict(enumerate(["red", "green", "blue"])),
        pad_token_id=1 if family == "mpnet" else 0,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2),
    )
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        n = torch.arange(weight.numel()) + zlib.crc32(name.encode()) % 65_521
        noise = (n**3 % 65_521 * 7_919 % 1_009 / 1_009 - 0.5).view(weight.shape)
        weight.copy_(0.7 * noise + ("norm" in name.lower() and name.endswith("weight")))
    model.save_pretrained(folder)
    shutil.copy(FOLDER / "vocab.txt", folder)


def find(name):
    """`find("views.head")` is `encoder.views.head`."""
    return functools.reduce(getattr, filter(None, name.split(".")), encoder)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program") / "models"
    for name, kind in CHECKPOINTS.items():
        save_checkpoint(folder / name, *kind)
    return folder


def results_of(name, models):
    work = models.parent / name
    work.mkdir()
    if name == "http":
        with serving(*PROGRAM["serve_flags"](models), env={"HF_HUB_OFFLINE": "1"}) as server:
            results = PARTS[name](models, work, server.url)
    else:
        results = PARTS[name](models, work, *[main] * (name == "commands"))
    return json.loads(json.dumps(PROGRAM["brief"](results)))


def differences(then, now, place):
    """Numbers may move by 1e-4, and an object may gain keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(then[key], now[key], f"{place}/{key}") if key in now else [f"{place} lost {key!r}"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif type(then) is not type(now) or not (
        math.isclose(then, now, rel_tol=1e-4, abs_tol=1e-4) if isinstance(then, float) else then == now
    ):
        yield f"{place} was {then!r} and is {now!r}"


@pytest.mark.parametrize("part", oracle.quick(RESULTS, *RESULTS.keys() - {"http"}))
def test_the_program_gets_the_results_that_the_release_gave(models, part):
    assert list(differences(RESULTS[part], results_of(part, models), part)) == []


def test_the_comparison_allows_new_keys_and_rounding_and_nothing_else():
    then = {"a": [1, 0.5, "x", True]}
    assert not list(differences(then, {"a": [1, 0.50005, "x", True], "b": 0}, ""))
    for now in ([1, 0.5003, "x", True], [1, math.nan, "x", True], [1, 0.5, "y", True], [1, 0.5, "x", 1], [1], None):
        assert list(differences(then, {"a": now}, ""))
    assert list(differences(then, {"b": then["a"]}, ""))


def test_every_released_name_is_still_public():
    for module, names in SURFACE["names"].items():
        assert set(names) <= set(find(module.removeprefix("encoder")).__all__)


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_released_flag_is_still_in_the_help(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(SURFACE["flags"][command]) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_python_m_encoder_exits_with_status_2_on_a_refusal():
    done = subprocess.run([sys.executable, "-m", "encoder", "run"], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_the_frozen_model_repeats_the_frozen_trace(tmp_path):
    model, then = (
        encoder.load(thaw_model(tmp_path / "model"), "cpu"),
        encoder.load_trace(FROZEN / "trace-1.safetensors"),
    )
    request = {name: getattr(then.settings, name) for name in ("text", "pair", "mask", "interventions", "pad_to")}
    now = model.run(**request)
    assert now.tokens == then.tokens == ["[CLS]", "3", "1", "[SEP]", "4", "[SEP]", "[PAD]"]
    for name in ("attention", "hidden", "output", "logits"):
        torch.testing.assert_close(getattr(now, name), getattr(then, name), atol=1e-4, rtol=0)
    assert [each.labels for each in now.predictions()] == [each.labels for each in then.predictions()]


def test_the_frozen_link_holds_its_request_its_view_and_its_pinned_run():
    shared = from_fragment((FROZEN / "link-1.txt").read_text().strip(), encoder.Limits())
    request = shared.request
    assert (request.model, request.text, request.pair, request.mask) == ("tutorial", '猫 "sat"\n', "b", "window:2")
    assert request.interventions == encoder.load_trace(FROZEN / "trace-1.safetensors").settings.interventions
    assert (shared.view.tab, shared.view.layer, shared.pinned.layers) == ("experiment", 1, 3)
