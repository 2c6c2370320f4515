"""For a call that the user did not ask for, and that must not change the random numbers that they get next."""

from contextlib import AbstractContextManager

import torch


def restoring_randomness(device: torch.device) -> AbstractContextManager[None]:
    if device.type in ("cpu", "meta"):
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=[device], device_type=device.type)
