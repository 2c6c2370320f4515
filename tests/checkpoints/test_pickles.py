"""A `.bin` is opened only for a local user, and only if it holds nothing but tensors."""

import json
import shutil

import pytest
import torch

import encoder
from encoder.service.host import Host
from encoder.service.state import Request
from tests import oracle


@pytest.fixture
def folder(tiny, tmp_path):
    folder = shutil.copytree(tiny().folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(tiny().theirs.state_dict(), folder / "pytorch_model.bin")
    return folder


@pytest.fixture
def opened(monkeypatch):
    calls = []
    real = torch.load
    monkeypatch.setattr(torch, "load", lambda *given, **options: calls.append(options) or real(*given, **options))
    return calls


def test_a_local_bin_loads_in_either_of_torchs_formats_and_in_parts(tiny, folder, opened):
    weights = tiny().theirs.state_dict()
    expected = tiny().ours.run(oracle.CAPITAL).logits
    assert torch.equal(encoder.load(folder, "cpu").run(oracle.CAPITAL).logits, expected)
    (folder / "pytorch_model.bin").unlink()
    parts = {key: f"part-{index % 2}.bin" for index, key in enumerate(weights)}
    for part in set(parts.values()):
        own = {key: value for key, value in weights.items() if parts[key] == part}
        torch.save(own, folder / part, _use_new_zipfile_serialization=False)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": parts}))
    assert torch.equal(encoder.load(folder, "cpu").run(oracle.CAPITAL).logits, expected)
    assert [options["weights_only"] for options in opened] == [True] * 3


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_bin_with_anything_but_tensors_is_refused_and_runs_nothing(tiny, folder):
    weights = tiny().theirs.state_dict()
    for content in (
        weights | {"x": MakesAFile(folder / "made")},
        [weights],
        torch.nn.Linear(2, 2),
    ):
        torch.save(content, folder / "pytorch_model.bin")
        with pytest.raises(encoder.InputError, match="not a plain dictionary of tensors"):
            encoder.load(folder)
    assert not (folder / "made").exists()


def test_a_public_server_opens_no_pickle_however_it_is_listed(folder, opened):
    with pytest.raises(encoder.InputError, match="pickle"):
        Host([str(folder)], public=True, device="cpu").model(Request(model="local:model"))
    index = {"metadata": {}, "weight_map": {"x": "pytorch_model.bin"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(encoder.InputError, match="pickle"):
        Host([str(folder)], public=True, device="cpu").model(Request(model="local:model"))
    assert opened == []
    assert Host([str(folder)], device="cpu").model(Request(model="local:model")).task == "fill-mask"


def test_an_upload_is_never_opened_as_a_pickle_even_locally(folder, opened):
    with pytest.raises(encoder.InputError, match="saved model"):
        Host(["tutorial"], device="cpu").open_upload("someone", "trained:1", folder / "pytorch_model.bin")
    assert opened == []
