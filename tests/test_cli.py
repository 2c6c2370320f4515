import json
import shutil

import pytest
import torch

import encoder
from encoder import api
from encoder.catalogue import ASSETS
from encoder.cli import main
from encoder.service import links
from encoder.service.host import Host
from encoder.service.state import Request, Shared
from tests import oracle
from tests.pages import Visitor


def printed(capsys, *arguments):
    assert main([*map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_run_prints_the_trace_as_json(tiny, capsys, tmp_path):
    ours, _, folder = tiny()
    flags = ["--pair", "a dog", "--mask", "causal", "--layers", 2, "--knock-out", "0.1", "--save", tmp_path / "trace"]
    flags += ["--interventions", '[{"kind": "block_token", "token": 1}]', "--device", "cpu"]
    found = json.loads(printed(capsys, "run", "a cat", "--model", folder, "--json", *flags))
    expected = ours.run("a cat", "a dog", "causal", 2, [(0, 1)], interventions=[encoder.BlockToken(1)])
    assert (found["tokens"], found["ids"], found["attention"]) == (
        expected.tokens,
        expected.ids,
        expected.attention.tolist(),
    )
    assert torch.equal(encoder.load_trace(tmp_path / "trace").output, expected.output)


def test_every_way_in_takes_every_option_and_gives_the_same_numbers(capsys):
    options = {
        "pair": "a dog",
        "mask": "window:4",
        "layers": 2,
        "interventions": [{"kind": "block_token", "token": 1}],
        "pad_to": 9,
        "mask_padding": False,
        "dropout_seed": 3,
        "prompt": "the ",
    }
    tested_apart = {"truncate", "prompts", "dimensions"}  # which need a long text, a picture and an embedding
    assert options.keys() | tested_apart == vars(encoder.Options()).keys()
    model = encoder.build(device="cpu")
    expected = model.run("a cat", **options).to_json()
    for name in options:
        assert model.run("a cat", **{key: options[key] for key in options if key != name}).to_json() != expected
    flags = ["--pair", "a dog", "--mask", "window:4", "--layers", 2, "--pad-to", 9, "--no-mask-padding"]
    flags += ["--interventions", json.dumps(options["interventions"]), "--dropout-seed", 3, "--prompt", "the "]
    assert (
        json.loads(printed(capsys, "run", "a cat", "--model", "tutorial", "--device", "cpu", "--json", *flags))
        == expected
    )
    host = Host(["tutorial"], device="cpu")
    assert api.answer(host, text="a cat", **options) == expected
    link = links.to_fragment(Shared(request=Request(model="tutorial", text="a cat", **options)), host.limits)
    copied = Visitor(host).send({"do": "link", "fragment": link}).run_copied_python()
    assert copied["trace"].to_json() == expected


def test_run_prints_a_readable_summary(bert, capsys):
    summary = printed(capsys, "run", oracle.CAPITAL)
    assert "[MASK] → paris 0.417" in summary
    assert "next: 0 9" in summary


def test_corpus_prints_relations_and_writes_the_table(tiny, capsys, tmp_path):
    command = ["corpus", ASSETS / "samples" / "treebank.conllu", "--model", tiny().folder]
    found = json.loads(printed(capsys, *command, "--json", "--csv", tmp_path / "heads.csv"))
    assert found["sentences"] == 16
    assert {"layer", "head", "accuracy", "baseline", "count"} <= set(found["relations"]["det"])
    assert len((tmp_path / "heads.csv").read_text().splitlines()) == 13
    assert "nmod:poss" in printed(capsys, *command)


def test_train_saves_a_model_that_opens(capsys, tmp_path):
    found = json.loads(
        printed(
            capsys, "train", "copy", "--out", tmp_path / "m", "--steps", 4, "--layers", 1, "--no-positions", "--json"
        )
    )
    config = encoder.load(tmp_path / "m").config
    assert (found["steps"], 0 <= found["accuracy"] <= 1, config.layers, config.positions) == (4, True, 1, False)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["run", " ", "--model", "tutorial"],
        ["run", "a", "--model", "tutorial", "--layers", "x"],
        ["run", "a", "--model", "tutorial", "--mask", "a\nb"],
        ["run", "a", "--model", "tutorial", "--device", "tpu"],
        ["run", "a", "--model", "tutorial", "--interventions", "{"],
        ["run", "a", "--model", "./nowhere"],
        ["corpus", "nowhere.txt", "--model", "tutorial"],
        ["train", "words", "--out", "nowhere"],
        ["train", "copy", "--out", str(ASSETS)],
    ],
)
def test_a_refusal_is_one_line_on_stderr_and_exit_2(capsys, arguments):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("flags", "environment", "public"),
    [
        ([], {}, False),
        (["--public"], {}, True),
        ([], {"SPACE_ID": "a/b"}, True),
    ],
)
def test_serve_is_local_unless_it_is_public(monkeypatch, flags, environment, public):
    launched = []
    monkeypatch.setattr("encoder.ui.web.server.serve", launched.append)
    for name, value in (environment | {"ENCODER_MODELS": "tutorial"}).items():
        monkeypatch.setenv(name, value)
    assert main(["serve", *flags]) == 0
    host, address = launched[0].host, launched[0].launch_options["server_name"]
    assert (host.public, address, host.models.default) == (public, "0.0.0.0" if public else "127.0.0.1", "tutorial")


def test_serve_takes_logins_from_its_flags_or_else_the_environment_and_never_prints_one(monkeypatch, capsys):
    launched = []
    monkeypatch.setattr("encoder.ui.web.server.serve", lambda demo: launched.append(demo.launch_options))
    monkeypatch.setattr("encoder.cli.open_host", lambda *_, **__: Host(["tutorial"], device="cpu"))
    assert main(["serve", "--root-path", "/some/prefix/"]) == 0
    monkeypatch.setenv("ENCODER_LOGINS", "ann:a, bo:b")
    assert main(["serve"]) == main(["serve", "--login", "cy:c:d,e"]) == 0
    assert [each["auth"] for each in launched] == [None, [("ann", "a"), ("bo", "b")], [("cy", "c:d,e")]]
    assert [each["root_path"] for each in launched] == ["/some/prefix", None, None]
    assert main(["serve", "--login", "hunter2"]) == 2
    assert "hunter2" not in capsys.readouterr().err


def test_every_way_in_can_truncate(capsys):
    text = "a cat " * 300
    expected = encoder.build(device="cpu").run(text, layers=1, truncate=True)
    assert (len(expected.ids), expected.truncated) == (512, 90)
    assert "512 tokens" in printed(capsys, "run", text, "--model", "tutorial", "--layers", 1, "--truncate")
    host = Host(["tutorial"], device="cpu")
    assert api.answer(host, text=text, layers=1, truncate=True)["ids"] == expected.ids
    copied = Visitor(host, request__text=text, request__layers=1, request__truncate=True).run_copied_python()
    assert copied["trace"].ids == expected.ids


def test_a_checkpoint_without_a_tokenizer_is_run_and_served_with_a_named_one(tiny, tmp_path, capsys, monkeypatch):
    bare = shutil.copytree(tiny().folder, tmp_path / "bare", ignore=shutil.ignore_patterns("vocab.txt"))
    flags = ["--model", bare, "--tokenizer", tiny().folder]
    expected = tiny().ours.run("a cat").ids
    assert json.loads(printed(capsys, "run", "a cat", "--json", *flags))["ids"] == expected
    hosts = []
    monkeypatch.setattr("encoder.ui.web.server.serve", lambda demo: hosts.append(demo.host))
    printed(capsys, "serve", *flags)
    assert api.answer(hosts[0], text="a cat")["ids"] == expected
