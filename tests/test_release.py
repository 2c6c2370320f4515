"""A program written against release 0.1.0 keeps working. Never edit or regenerate tests/frozen/program-1.

Beside the program, `results.json` is what that release gave it, and `surface.json` is what that release offered: its
names, each callable's parameters as [name, kind, has a default], the documented attributes, and the commands' flags.
"""

import ast
import functools
import inspect
import json
import math
import re
import runpy
import shutil
import subprocess
import sys
import zlib
from collections import defaultdict

import pytest
import torch
import transformers

import encoder
from encoder.cli import main
from encoder.service.links import from_fragment
from tests.live import ROOT, serving
from tests.test_formats import FROZEN, thaw_model

FOLDER = FROZEN / "program-1"
PROGRAM = runpy.run_path(str(FOLDER / "program.py"))
PARTS = {part.__name__: part for part in PROGRAM["PARTS"]}
SOURCE = list(ast.walk(ast.parse((FOLDER / "program.py").read_text(encoding="utf-8"))))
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


def watch(patch, name, calls):
    """Notes each call that the program itself makes to this name: how many arguments in order, and which by name."""
    path, _, attribute = name.rpartition(".")
    owner = find(path)
    if inspect.isclass(found := find(name)):
        owner, attribute = found, "__new__" if found.__init__ is object.__init__ else "__init__"
    original = inspect.getattr_static(owner, attribute) if inspect.isclass(owner) else found
    decorator = type(original) if isinstance(original, classmethod | staticmethod) else None
    function = original.__func__ if decorator else original

    @functools.wraps(function)
    def watched(*arguments, **keywords):
        caller = inspect.currentframe().f_back
        while caller.f_globals.get("__name__", "").startswith("torch."):  # between a module and its `forward`
            caller = caller.f_back
        if caller.f_code.co_filename == PROGRAM["__file__"]:
            calls[name].add((len(arguments) - inspect.isclass(owner), frozenset(keywords)))
        return function(*arguments, **keywords)

    patch.setattr(owner, attribute, decorator(watched) if decorator else watched)


class User:
    """Runs each part of the program once, and keeps what it called and which flags it gave."""

    def __init__(self, folder):
        self.folder, self.results = folder, {}
        self.calls, self.flags = defaultdict(set), defaultdict(set)
        for name, kind in CHECKPOINTS.items():
            save_checkpoint(folder / "models" / name, *kind)

    def note(self, command, words):
        self.flags[command] |= {word for word in words if word.startswith("--")}

    def command(self, argv):
        status = main(argv)
        if status == 0:
            self.note(argv[0], argv)
        return status

    def run(self, name):
        if name not in self.results:
            models, work = self.folder / "models", self.folder / name
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            if name == "http":
                with serving(*PROGRAM["serve_flags"](models), env={"HF_HUB_OFFLINE": "1"}) as server:
                    self.note("serve", server.args)
                    results = PARTS[name](models, work, server.url)
            else:
                results = PARTS[name](models, work, *[self.command] * (name == "commands"))
            self.results[name] = json.loads(json.dumps(PROGRAM["brief"](results)))
        return self.results[name]

    def run_all(self):
        return [self.run(name) for name in PARTS]


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("program"))
    with pytest.MonkeyPatch.context() as patch:
        for name in SURFACE["parameters"]:
            watch(patch, name, user.calls)
        yield user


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


@pytest.mark.parametrize("part", RESULTS)
def test_the_program_gets_the_results_that_the_release_gave(user, part):
    assert list(differences(RESULTS[part], user.run(part), part)) == []


def test_the_comparison_allows_new_keys_and_rounding_and_nothing_else():
    then = {"a": [1, 0.5, "x", True]}
    assert not list(differences(then, {"a": [1, 0.50005, "x", True], "b": 0}, ""))
    for now in ([1, 0.5003, "x", True], [1, math.nan, "x", True], [1, 0.5, "y", True], [1, 0.5, "x", 1], [1], None):
        assert list(differences(then, {"a": now}, ""))
    assert list(differences(then, {"b": then["a"]}, ""))


def test_every_released_name_is_still_public():
    for module, names in SURFACE["names"].items():
        assert set(names) <= set(find(module.removeprefix("encoder")).__all__)


@pytest.mark.parametrize("name", SURFACE["parameters"])
def test_every_released_call_still_binds_to_the_same_parameters(name):
    function, then = find(name), SURFACE["parameters"][name]
    signature = inspect.signature(function)
    own = ["self"] * ("self" in signature.parameters)
    in_order = [parameter for parameter, kind, _ in then if kind == "POSITIONAL_OR_KEYWORD"]
    by_name = {parameter: parameter for parameter, kind, _ in then if kind != "VAR_POSITIONAL"}
    many = [parameter for parameter, kind, _ in then if kind == "VAR_POSITIONAL"] * 2
    bound = signature.bind(*own, *in_order, *many, **{key: key for key in by_name if key not in in_order})
    assert [bound.arguments.get(parameter) for parameter in in_order] == in_order
    signature.bind(*own, **by_name)
    signature.bind(*own, **{parameter: None for parameter, _, default in then if parameter in by_name and not default})


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_released_flag_is_still_in_the_help(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(SURFACE["flags"][command]) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_python_m_encoder_exits_with_status_2_on_a_refusal():
    done = subprocess.run([sys.executable, "-m", "encoder", "run"], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_the_program_uses_every_released_name_and_nothing_private():
    imported = {alias.name for node in SOURCE if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in SOURCE if isinstance(node, ast.ImportFrom)}
    outside = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert outside == {"encoder", "torch", "gradio_client"}
    attributes = [(ast.unparse(node.value), node.attr) for node in SOURCE if isinstance(node, ast.Attribute)]
    assert [name for _, name in attributes if name.startswith("_")] == []
    released = {(module, name) for module, names in SURFACE["names"].items() for name in names}
    assert {pair for pair in attributes if pair[0] in SURFACE["names"]} == released | {("encoder", "views")}


def test_the_program_gives_every_argument_in_every_way_and_leaves_out_every_optional_one(user):
    user.run_all()
    missing = []
    for name, parameters in SURFACE["parameters"].items():
        calls = user.calls[name]
        missing += [f"{name} is never called"] * (not calls)
        for index, (parameter, kind, default) in enumerate(parameters):
            ways = {
                "by name" if parameter in named else "in order" if index < count else "left out"
                for count, named in calls
            }
            wanted = {"KEYWORD_ONLY": {"by name"}, "VAR_POSITIONAL": {"in order"}}.get(kind, {"in order", "by name"})
            wanted |= {"left out"} if default else set()
            missing += [f"{name}({parameter}) is never {way}" for way in wanted - ways]
    assert missing == []


def test_the_program_reads_every_documented_attribute_and_gives_every_flag(user):
    results = user.run_all()
    for owner, names in SURFACE["attributes"].items():
        assert set(names) <= {name for part in results for name in part.get(owner, ())}, owner
    assert {command: sorted(flags) for command, flags in user.flags.items()} == SURFACE["flags"]
    assert list(PARTS) == list(RESULTS)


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
