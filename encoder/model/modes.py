"""The same numbers, whatever the caller has told torch: TF32, autocast, a default dtype or a default device.

`usual_modes` sets those aside. The public API is wrapped in it a class or a package at a time, so that no function
has to remember it. The tutorial's parts, `observe` and `check` are left alone, as they run the user's own code.
"""

import inspect
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
MATRIX_KERNELS: tuple[Any, ...] = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
FULL_PRECISION = ("ieee", "none")  # "none" is torch's default
_is_inside = ContextVar("is_inside", default=False)
_callers_device: ContextVar[torch.device | None] = ContextVar("callers_device", default=None)


class ProcessSettings:
    """Torch keeps the default dtype and the precision of products for the whole process, and not for each thread.

    So the caller's are set aside while any thread is inside, and the last thread to leave puts them back.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.inside = 0
        self.undo = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            if (dtype := torch.get_default_dtype()) != torch.float32:
                self.undo.callback(torch.set_default_dtype, dtype)
                torch.set_default_dtype(torch.float32)
            if any(kernel.fp32_precision not in FULL_PRECISION for kernel in MATRIX_KERNELS):
                self.undo.callback(set_precision, *precision())
                torch.set_float32_matmul_precision("highest")

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.undo.close()

    def renew_lock(self) -> None:
        """A forked process inherits the lock, but not the thread that may be holding it."""
        self.lock = threading.Lock()


def precision() -> tuple[str, list[str]]:
    """Torch's older setting for all products, and its newer one for each kind of kernel."""
    older = "highest"
    with suppress(RuntimeError):  # torch will not tell the older one if only the newer was changed
        older = torch.get_float32_matmul_precision()
    return older, [kernel.fp32_precision for kernel in MATRIX_KERNELS]


def set_precision(older: str, by_kernel: list[str]) -> None:
    torch.set_float32_matmul_precision(older)
    for kernel, wanted in zip(MATRIX_KERNELS, by_kernel, strict=True):
        kernel.fp32_precision = "none"  # a kernel that followed `torch.backends.fp32_precision` goes on following it
        if kernel.fp32_precision != wanted:
            kernel.fp32_precision = wanted


_process_settings = ProcessSettings()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_process_settings.renew_lock)


def usual_modes() -> AbstractContextManager[None]:
    """Inside, products have full precision, nothing is autocast, and a new tensor is float32 and on the CPU."""
    return nullcontext() if _is_inside.get() else callers_modes_set_aside()


@contextmanager
def callers_modes_set_aside() -> Iterator[None]:
    with _process_settings, ExitStack() as modes:
        modes.callback(_is_inside.reset, _is_inside.set(True))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            modes.enter_context(torch.autocast(kind, enabled=False))
        if (device := torch.get_default_device()).type != "cpu":
            modes.callback(_callers_device.reset, _callers_device.set(device))
            modes.enter_context(torch.device("cpu"))
        yield


@contextmanager
def on_callers_device() -> Iterator[None]:
    """For a user's own function, such as a hook, which expects new tensors on the default device that they chose."""
    was_inside = _is_inside.set(False)  # the function may call us in turn
    try:
        with _callers_device.get() or nullcontext():
            yield
    finally:
        _is_inside.reset(was_inside)


def in_usual_modes(function: Function) -> Function:
    """The function, run in `usual_modes`. If it gives steps, so is each step, and the caller's code between is not."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with usual_modes():
            result = function(*arguments, **keywords)
        return step_by_step(result) if isinstance(result, Generator) else result

    return cast(Function, call)


def step_by_step(steps: Generator[Any, None, Any]) -> Generator[Any, None, Any]:
    take_step = in_usual_modes(steps.__next__)
    with closing(steps):
        while True:
            try:
                yield take_step()
            except StopIteration as end:
                return end.value


def methods_in_usual_modes(kind: Class, with_properties: bool = False) -> Class:
    """A class decorator: `in_usual_modes` for each public method and cached property that the class itself defines.

    A plain property mostly looks a value up, which takes far less time than changing the modes does.
    """
    for name, member in list(vars(kind).items()):
        if name.startswith("_"):
            continue
        if inspect.isfunction(member):
            setattr(kind, name, in_usual_modes(member))
        elif with_properties and isinstance(member, property) and member.fget:
            setattr(kind, name, member.getter(in_usual_modes(member.fget)))
        elif isinstance(member, cached_property):
            member.func = in_usual_modes(member.func)
    return kind


def export_in_usual_modes(package: dict[str, Any], names: Iterable[str]) -> None:
    """`in_usual_modes` for each function among these names of a package, given as its `globals()`."""
    for name in names:
        if inspect.isfunction(package[name]):
            package[name] = in_usual_modes(package[name])
            package[name].__module__ = package["__name__"]  # where pickle is to find it
