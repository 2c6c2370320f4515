"""Ctrl-C at start-up ends our commands quietly, and changes nothing for anybody else."""

import os
import signal
import subprocess
import sys

import pytest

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
