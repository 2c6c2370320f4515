"""Opens the page: `python app.py`, with the flags of `encoder-explorer serve`. `gradio app.py` also reloads it."""

import os
import sys

if "SPACES_ZERO_GPU" in os.environ:
    import spaces  # noqa: F401  (ZeroGPU must be imported before torch)

from encoder import InputError, own_process
from encoder.cli import demo_from_flags
from encoder.ui.web.server import serve

if __name__ == "__main__":
    try:
        demo = demo_from_flags(*sys.argv[1:])
        own_process.restore_ctrl_c()
        serve(demo)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
else:
    demo = demo_from_flags()  # the flags belong to the program that imports this
