"""A network that is ready to run, with all that is needed to read its input and output."""

import inspect
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Tokenizer
from encoder.errors import one_of, quote, refuse
from encoder.limits import LOCAL, MB, Limits
from encoder.model.config import Config, Task
from encoder.model.hooks import hook, listen
from encoder.model.linear import Linear
from encoder.model.network import Network

DTYPES = {"float32": torch.float32, "float64": torch.float64, "bfloat16": torch.bfloat16, "float16": torch.float16}
PAIRWISE = ("bias", "scores", "masked", "weights")  # the values that have a number for each query and key
Device = str | torch.device
DType = str | torch.dtype | None


@dataclass(frozen=True)
class Stage:
    """A named value, and the line of source that computes it."""

    name: str
    width: int  # numbers for each token, or for each pair of tokens
    code: CodeType
    line: int

    @property
    def pairwise(self) -> bool:
        return self.name.rpartition(".")[2] in PAIRWISE


@dataclass(frozen=True, eq=False)
class Checkpoint:
    name: str
    config: Config
    network: Network
    tokenizer: Tokenizer
    task: Task | None = None
    pooling: str | None = None  # how a classifier or a sentence-embedding model makes one vector of many
    unused_head: str | None = None
    training: dict[str, Any] = field(default_factory=dict)  # how it was trained here, if it was
    limits: Limits = LOCAL

    @property
    def device(self) -> torch.device:
        return self.network.embeddings.table.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.network.embeddings.table.weight.dtype

    @property
    def max_tokens(self) -> int:
        return min(self.config.max_tokens, self.limits.tokens)

    @property
    def nbytes(self) -> int:
        """With the packed copy of each linear layer."""
        packed = [part.weight for part in self.network.encoder.modules() if isinstance(part, Linear)]
        return sum(tensor.nbytes for tensor in (*self.network.parameters(), *packed))

    @cached_property
    def stages(self) -> dict[str, Stage]:
        """Every named value in the order computed, found by running the network on one token."""
        stages: dict[str, Stage] = {}

        def note(name: str, tensor: Tensor) -> None:
            frame = inspect.currentframe()
            assert frame and frame.f_back and frame.f_back.f_code is hook.__code__ and frame.f_back.f_back
            caller = frame.f_back.f_back
            stages[name] = Stage(name, tensor.numel(), caller.f_code, caller.f_lineno)

        def run() -> None:
            ids = torch.zeros(1, 1, dtype=torch.long, device=self.device)
            with torch.no_grad(), listen(note):
                self.network(ids, ids)

        Context().run(run)  # out of hearing of the caller's own listeners
        return stages


def choose_device(device: Device) -> torch.device:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    present = [kind for kind, is_present in found.items() if is_present]
    if device == "auto":
        return torch.device(present[0])
    try:
        chosen = torch.device(device)
        if chosen.type in present and (chosen.type != "cuda" or (chosen.index or 0) < torch.cuda.device_count()):
            return chosen
    except (RuntimeError, TypeError):
        pass
    choices = ", ".join(["auto", *present])
    raise refuse("choice", name="device", value=quote(str(device)), choices=choices)


def choose_dtype(dtype: DType) -> torch.dtype:
    return DTYPES[one_of("dtype", str(dtype or "float32").removeprefix("torch."), DTYPES)]


def check_size(name: str, config: Config, dtype: torch.dtype, limits: Limits) -> None:
    size = config.parameters * dtype.itemsize
    if size > limits.model_bytes:
        raise refuse("model_size", model=name, size=size // MB, limit=limits.model_bytes // MB)


def make_ready(network: Network, device: torch.device, dtype: torch.dtype) -> Network:
    """Moved, frozen and packed."""
    network.to(device, dtype).eval().requires_grad_(False)
    for part in network.encoder.modules():
        if isinstance(part, Linear):
            part.pack()
    return network
