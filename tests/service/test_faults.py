"""Running out of memory gets one message, however a device reports it."""

import pytest
import torch

import encoder
from encoder.service.faults import reporting_faults


@pytest.mark.parametrize(
    ("error", "key"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), "memory"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GiB, max allowed: 9.32 GiB)."), "memory"),
        (RuntimeError("Invalid buffer size: 24.00 GiB"), "memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "memory"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."), "memory"),
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), "internal"),
    ],
)
def test_only_a_lack_of_memory_is_reported_as_one(error, key):
    with pytest.raises(encoder.InputError) as refusal, reporting_faults():
        raise error
    assert refusal.value.key == key


def test_torchs_own_failure_to_allocate_is_recognised():
    with pytest.raises(encoder.InputError, match="not enough memory"), reporting_faults():
        torch.empty(2**60, dtype=torch.uint8)
