"""A save replaces only an earlier save of its own kind, is checked before the work, and is whole or not at all."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import pytest
import torch

import encoder
from encoder.cli import main
from encoder.storage import one_save_at_a_time
from tests.live import ROOT

OUR_FILES = ["config.json", "model.safetensors", "tokenizer.json"]
TINY = encoder.Config(layers=1, heads=1, d_model=4, d_ff=4)
QUICK_TRAINING = ["train", "copy", "--steps", "1", "--layers", "1"]


@pytest.fixture(scope="module")
def earlier():
    return encoder.build(TINY, seed=1, device="cpu")


@pytest.fixture(scope="module")
def later():
    return encoder.build(TINY, seed=2, device="cpu")


def holds(path, model):
    return torch.equal(encoder.load(path, "cpu").run("a cat").output, model.run("a cat").output)


def everything_in(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refusal(capsys, *arguments):
    assert main([*map(str, arguments)]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    return err


@pytest.fixture
def users_files(tmp_path, monkeypatch, earlier):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "a cat")
    (tmp_path / "c.csv").write_text("text\na cat\n")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "config.json").write_text("{}")
    (tmp_path / "link.csv").symlink_to("c.csv")
    earlier.save("m")
    earlier.save("annotated.zip")
    with zipfile.ZipFile("annotated.zip", "a") as archive:
        archive.writestr("notes.txt", "mine")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train copy --out photos.zip", "other than a saved model"),
        ("train copy --out annotated.zip", "other than a saved model"),
        ("train copy --out notes", "other than a saved model"),
        ("train copy --out c.csv", "other than a saved model"),
        ("train copy --out missing/m.zip", "No such file"),
        ("train copy --out c.csv/m", "Not a directory"),
        ("train words --text m/config.json --out m", "which this command reads"),
        ("corpus c.csv --model m --csv c.csv", "which this command reads"),
        ("corpus c.csv --model m --csv link.csv", "which this command reads"),
        ("corpus c.csv --model m --csv photos.zip", "other than our table"),
        ("run a --model m --save m/model.safetensors", "other than a saved trace"),
        ("run a --model m --save notes", "is a folder"),
        ("run a --model m --save /", "is a folder"),
    ],
)
def test_a_bad_place_is_refused_before_the_work_and_nothing_changes(users_files, capsys, monkeypatch, command, cause):
    before = everything_in(users_files)
    for work in ("train", "load"):
        monkeypatch.setattr(encoder, work, lambda *_, **__: pytest.fail("the work began"))
    assert cause in refusal(capsys, *command.split())
    assert everything_in(users_files) == before


def test_python_refuses_what_the_commands_refuse(users_files, earlier):
    before = everything_in(users_files)
    with pytest.raises(encoder.InputError, match="other than a saved model"):
        earlier.save("photos.zip")
    with pytest.raises(encoder.InputError, match="other than a saved trace"):
        encoder.save_trace(earlier.run("a"), "m/model.safetensors")
    with pytest.raises(encoder.InputError, match="other than our table"):
        earlier.corpus("c.csv").save_csv("c.csv")
    assert everything_in(users_files) == before


def test_each_kind_replaces_its_own_earlier_save(users_files, earlier, later):
    for model in (earlier, later):
        model.save("model.zip")
        model.save("m")
        encoder.save_trace(model.run("a"), "trace")
        model.corpus("c.csv").save_csv("heads.csv")
    assert holds("model.zip", later)
    assert holds("m", later)
    assert torch.equal(encoder.load_trace("trace").output, later.run("a").output)
    assert (users_files / "heads.csv").read_bytes() == later.corpus("c.csv").to_csv()


@pytest.mark.parametrize("name", ["model", "model.zip"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt()], ids=repr)
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_save_whole(earlier, later, tmp_path, monkeypatch, name, error):
    earlier.save(tmp_path / name)
    before = everything_in(tmp_path)

    def fail(_):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((encoder.InputError, KeyboardInterrupt)) as raised:
        later.save(tmp_path / name)
    assert isinstance(error, KeyboardInterrupt) or "(No space left on device)" in str(raised.value)
    assert everything_in(tmp_path) == before


def test_only_our_own_files_are_touched_in_a_folder(earlier, later, tmp_path):
    folder = tmp_path / "model"
    earlier.save(folder)
    (tmp_path / "data").mkdir()
    (folder / "linked").symlink_to(tmp_path / "data")
    (folder / "dangling").symlink_to(tmp_path / "gone")
    (folder / "notes.txt").write_text("mine")
    (folder / "config.json").chmod(0o600)
    theirs = {name: (folder / name).lstat().st_ino for name in ("linked", "dangling", "notes.txt", ".")}
    later.save(folder)
    assert holds(folder, later)
    assert {name: (folder / name).lstat().st_ino for name in theirs} == theirs
    assert (folder / "config.json").stat().st_mode & 0o777 == 0o600


def test_training_into_the_current_folder_leaves_the_shell_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert main([*QUICK_TRAINING, "--out", "."]) == 0
        assert sorted(os.listdir(".")) == OUR_FILES


# Each save is made in a forked child, which kills itself just before the nth call that syncs or moves a file.
KILLED_SAVES = """
import os, signal, sys
import encoder

model = encoder.build(encoder.Config(layers=1, heads=1, d_model=4, d_ff=4), seed=2, device="cpu")

def dying(call):
    def counted(*arguments):
        global calls_left
        calls_left -= 1
        if calls_left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments)
    return counted

os.fsync, os.rename, os.replace = map(dying, (os.fsync, os.rename, os.replace))
for argument in sys.argv[1:]:
    path, nth = argument.split("@")
    calls_left = int(nth)
    if os.fork() == 0:
        model.save(path)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.thorough
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the saves are killed in forked children")
def test_a_save_killed_at_any_step_leaves_one_whole_model_and_the_next_save_clears_up(earlier, later, tmp_path):
    # A folder takes three syncs, one rename that marks it as ready, and three moves. A zip takes one sync and one move.
    kills = {f"folder-{nth}": [nth] for nth in range(1, 8)} | {"1.zip": [1], "2.zip": [2]}
    kills |= {"thrice": [3, 2, 3], "thrice.zip": [1, 1, 2]}
    for name in kills:
        earlier.save(tmp_path / name)
    arguments = [f"{tmp_path / name}@{nth}" for name, calls in kills.items() for nth in calls]
    endings = subprocess.check_output([sys.executable, "-c", KILLED_SAVES, *arguments], cwd=ROOT, text=True).split()
    assert endings == [str(-signal.SIGKILL) for _ in arguments]
    assert len(list(tmp_path.glob(".*"))) == 3  # one draft for each zip, however often it was killed
    for name in kills:
        assert holds(tmp_path / name, later if name in ("folder-5", "folder-6", "folder-7") else earlier), name
        earlier.save(tmp_path / name)
        assert holds(tmp_path / name, earlier)
    assert list(tmp_path.rglob(".*")) == []


def zero_second_half(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def test_damaged_weights_are_named(earlier, tmp_path):
    earlier.save(tmp_path)
    zero_second_half(tmp_path / "model.safetensors")
    with pytest.raises(encoder.InputError, match=r"model\.safetensors .* is damaged"):
        encoder.load(tmp_path)


def test_a_save_without_a_checksum_opens(earlier, tmp_path):
    earlier.save(tmp_path)
    header = json.loads((tmp_path / "config.json").read_text())
    del header["weights_sha256"]
    (tmp_path / "config.json").write_text(json.dumps(header))
    assert holds(tmp_path, earlier)


@pytest.mark.parametrize("name", ["model", "model.zip"])
def test_a_lock_file_that_another_account_left_does_not_stop_a_save(earlier, tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    target = tmp_path.resolve() / name
    with monkeypatch.context() as other_account:  # with the same home folder, as under `sudo -E`
        other_account.setattr(os, "getuid", lambda: 54_321)
        os.mkdir(one_save_at_a_time(target).lock_file)  # even root cannot open a folder for writing
        with pytest.raises(encoder.InputError):
            earlier.save(target)
    earlier.save(target)
    assert holds(target, earlier)


def test_an_empty_file_may_be_replaced(earlier, tmp_path):
    (tmp_path / "model.zip").touch()  # as mktemp leaves one
    earlier.save(tmp_path / "model.zip")
    assert holds(tmp_path / "model.zip", earlier)


def test_a_config_of_numpys_integers_is_saved(tmp_path):
    model = encoder.build(encoder.Config(*np.array([1, 1, 4, 4])), device="cpu")
    model.save(tmp_path / "model")
    assert holds(tmp_path / "model", model)


def test_a_trace_saved_under_the_home_folder_opens_by_the_same_name(earlier, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    encoder.save_trace(earlier.run("a"), "~/trace")
    assert torch.equal(encoder.load_trace("~/trace").output, earlier.run("a").output)


def test_a_saved_trace_keeps_its_own_mask_and_what_its_hooks_replaced(earlier, tmp_path):
    mask = torch.ones(3, 3, dtype=torch.bool).tril()
    name = "layers.0.attention.scores"
    encoder.save_trace(earlier.run("a", mask=mask, hooks={name: torch.ones_like}), tmp_path / "trace")
    trace = encoder.load_trace(tmp_path / "trace")
    assert torch.equal(trace.allowed(0)[0], mask)
    assert list(trace.replaced) == [name]
    assert (trace[name] == 1).all()
