"""What happens when our own code fails while it serves someone."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from encoder.errors import InputError, refuse

# Only CUDA's own allocator raises `OutOfMemoryError`. MPS, cuBLAS and the CPU say it in a plain `RuntimeError`.
OUT_OF_MEMORY = re.compile(
    "out of memory|allocate memory|not enough memory|Invalid buffer size|ALLOC_FAILED|std::bad_alloc"
)


@contextmanager
def reporting_faults() -> Iterator[None]:
    """A fault costs this request only. It is logged without its message, which may quote a visitor's text."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or OUT_OF_MEMORY.search(str(error)):
            raise refuse("memory") from None
        stack = "".join(traceback.format_tb(error.__traceback__))
        logging.getLogger("encoder").error("%s\n%s", type(error).__name__, stack)
        raise refuse("internal", cause=type(error).__name__) from error
