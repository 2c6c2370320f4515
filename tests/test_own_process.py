"""Our commands take over Ctrl-C and the garbage collector while they start, and change nothing for anybody else."""

import os
import signal
import subprocess
import sys

import pytest

from encoder.own_process import SELDOM
from tests.live import ROOT

PRESS_CTRL_C = "import signal; signal.raise_signal(signal.SIGINT)"
AS_IN_A_TERMINAL = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
CONSOLE_SCRIPT = "import sys; from encoder.cli import main; sys.exit(main())"  # as pip writes it


def run(folder, *arguments):
    (folder / "sitecustomize.py").write_text(AS_IN_A_TERMINAL)  # a test run in the background ignores the signal
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("command", [[ROOT / "app.py"], ["-m", "encoder", "serve"], ["encoder-explorer", "serve"]])
def test_ctrl_c_while_torch_is_imported_is_a_quiet_exit(tmp_path, command):
    (tmp_path / "torch.py").write_text(PRESS_CTRL_C)
    (tmp_path / "encoder-explorer").write_text(CONSOLE_SCRIPT)
    ended = run(tmp_path, *command)
    assert (ended.returncode, ended.stdout, ended.stderr) == (-signal.SIGINT, "", "")


@pytest.mark.parametrize("command", [["app.py"], ["-m", "theirs", "encoder"]])
def test_a_program_that_imports_us_gets_its_keyboard_interrupt(tmp_path, command):
    (tmp_path / "torch.py").write_text(PRESS_CTRL_C)
    (tmp_path / "theirs").mkdir()
    for program in ("app.py", "theirs/__init__.py"):
        (tmp_path / program).write_text("import encoder")
    assert run(tmp_path, *command).stderr.splitlines()[-1] == "KeyboardInterrupt"


@pytest.mark.thorough
def test_ctrl_c_during_the_commands_training_still_saves(tmp_path):
    at_the_first_step = f"import encoder, torch\ntorch.optim.AdamW.zero_grad = lambda _: exec({PRESS_CTRL_C!r})\n"
    (tmp_path / "encoder-explorer").write_text(at_the_first_step + CONSOLE_SCRIPT)
    ended = run(tmp_path, "encoder-explorer", "train", "copy", "--out", "copier")
    assert (tmp_path / "copier" / "model.safetensors").exists(), ended.stderr


@pytest.mark.parametrize(("program", "is_ours"), [("encoder-explorer", True), ("theirs.py", False)])
def test_only_our_commands_collect_garbage_seldom_as_they_import(tmp_path, program, is_ours):
    (tmp_path / "torch.py").write_text("import gc, sys; print(gc.get_threshold()[0]); sys.exit()")
    (tmp_path / program).write_text("import encoder")
    assert (int(run(tmp_path, program).stdout) == SELDOM) == is_ours


@pytest.mark.thorough
def test_garbage_is_collected_as_usual_once_the_model_is_loaded(tmp_path):
    tell = "import atexit, gc; old = gc.get_threshold(); atexit.register(lambda: print(gc.get_threshold() == old))\n"
    (tmp_path / "encoder-explorer").write_text(tell + CONSOLE_SCRIPT)
    assert run(tmp_path, "encoder-explorer", "run", "a", "--model", "tutorial").stdout.endswith("True\n")
