"""The memory of the last large trace that was dropped serves the next one.

The C library gives a large block straight back to the system, which then has to clear a new one page by page. On a long
text that takes up to a fifth of a run.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

RECYCLED_NUMBERS = range(2**23, 2**27)  # 32 MB, below which the C library recycles, to 512 MB, the most worth holding
HEADROOM = 1.1  # so that a text can grow by a few words. Pages that are never written take no memory

_spare: deque[np.ndarray] = deque(maxlen=1)  # threads can share a deque without a lock


def recycled_tensor(shape: tuple[int, ...]) -> Tensor:
    """As `torch.empty`, in float32 on the CPU. NumPy allocates it, since it asks Linux for huge pages."""
    count = math.prod(shape)
    if count not in RECYCLED_NUMBERS:
        return torch.from_numpy(np.empty(shape, np.float32))
    block = block_for(count)
    lent = block[:count].reshape(shape)
    weakref.finalize(lent, _spare.append, block)  # `lent` lives for as long as the tensor or any view of it does
    return torch.from_numpy(lent)


def block_for(count: int) -> np.ndarray:
    with suppress(IndexError):
        if count <= len(block := _spare.pop()) <= count * HEADROOM**2:
            return block
    return np.empty(int(count * HEADROOM), np.float32)
