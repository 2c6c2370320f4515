"""Settings for a process that runs nothing but one of our commands. A program that uses us as a library keeps its own.

`python -m encoder` imports the package, and so torch, before its first line runs. The settings are therefore made when
the package imports this module, which it does first.
"""

import atexit
import gc
import signal
import sys
import threading
from pathlib import Path

USUAL_THRESHOLDS = gc.get_threshold()
SELDOM = 50_000  # new objects between two collections


def is_our_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name is only in the original command line
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "encoder"
    return Path(program).stem == "encoder-explorer" or Path(program).absolute() == Path(__file__).parents[1] / "app.py"


def collect_garbage_seldom() -> None:
    """The libraries make millions of lasting objects. Scanning them takes a third of a short command."""
    gc.set_threshold(SELDOM)
    atexit.register(gc.freeze)  # Python would scan them all once more as it exits


def collect_garbage_as_usual() -> None:
    """Call it once the libraries are loaded. From then on, a few forgotten objects may hold large tensors."""
    if IS_OURS:
        gc.set_threshold(*USUAL_THRESHOLDS)


def let_ctrl_c_end_the_process() -> None:
    """A C extension that is loading can turn a `KeyboardInterrupt` into a crash, so the system ends it quietly."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def restore_ctrl_c() -> None:
    """Call it after the imports. Ctrl-C then raises `KeyboardInterrupt` again, so that training can save its work."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


# `gradio app.py` reloads us on another thread, and the process has its settings by then.
IS_OURS = threading.current_thread() is threading.main_thread() and is_our_command()
if IS_OURS:
    let_ctrl_c_end_the_process()
    collect_garbage_seldom()
