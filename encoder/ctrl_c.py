"""Ctrl-C ends our own commands quietly during the seconds that torch takes to import.

`python -m encoder` imports the package, and so torch, before its first line runs. The handler is therefore set when the
package imports this module, which it does first. A program that uses us as a library keeps its own handler.
"""

import signal
import sys
import threading
from pathlib import Path


def is_our_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name is only in the original command line
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "encoder"
    return Path(program).stem == "encoder-explorer" or Path(program).absolute() == Path(__file__).parents[1] / "app.py"


def restore() -> None:
    """Call it after the imports. Ctrl-C then raises `KeyboardInterrupt` again, so that training can save its work."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


may_set_handler = threading.current_thread() is threading.main_thread()  # `gradio app.py` reloads us on another thread
if may_set_handler and signal.getsignal(signal.SIGINT) is signal.default_int_handler and is_our_command():
    # The system then ends the process. A C extension that is loading can turn a `KeyboardInterrupt` into a crash.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
