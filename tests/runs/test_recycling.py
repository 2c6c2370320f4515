"""A large trace's memory is used again, but never while anything can still read it."""

import pytest

from encoder.runs.recycling import RECYCLED_NUMBERS, recycled_tensor

SHAPE = (8, RECYCLED_NUMBERS.start // 4)


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[3, 5:], lambda x: x[1].numpy()[2:], lambda x: x.detach()])
def test_memory_is_recycled_only_after_its_last_view_has_gone(keep):
    first = recycled_tensor(SHAPE).fill_(1)
    kept = keep(first)
    del first
    second = recycled_tensor(SHAPE).fill_(2)
    assert (kept == 1).all()
    del kept
    assert (recycled_tensor(SHAPE) == 1).all() and (second == 2).all()


@pytest.mark.parametrize("rows", [4, 16])
def test_a_block_of_quite_another_size_is_not_used(rows):
    recycled_tensor(SHAPE).fill_(3)
    other = recycled_tensor((rows, SHAPE[1]))
    assert other.shape == (rows, SHAPE[1]) and not (other == 3).any()
