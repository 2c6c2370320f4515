"""Opens the page: `python app.py`, with the flags of `encoder-explorer serve`."""

import os
import sys

if "SPACES_ZERO_GPU" in os.environ:
    import spaces  # noqa: F401  (ZeroGPU must be imported before torch)

from encoder.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
