"""Vector operations give what their plain Python bodies give, on every kind of processor."""

import ctypes
import mmap
import platform
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from tests.jit.small_install import run_in
from treejit._jit import kernel, lanes, vectors


def every_operation(numbers, places, bits, out, whole, sums):
    values = vectors.load(numbers, 1)
    indices = vectors.load(places, 0)
    mask = (values > 0.0) | (indices == 3)
    vectors.store(out, 0, lanes.running_sum(values, 2 * values - 1.5))
    vectors.store(out, 1, vectors.take(numbers, indices) / vectors.load_or(numbers, 29, 4.0))
    vectors.store(out, 2, lanes.where(mask, values, lanes.larger(values, -0.5)))
    vectors.store(out, 3, vectors.gather(np.int64(numbers.ctypes.data), indices, 8, np.float64))
    vectors.store(out, 4, vectors.load_fours(numbers, 0)[2] + lanes.cast(indices, np.float64))
    vectors.store_chosen(out, 5, values, bits)
    vectors.store_chosen(whole, 0, lanes.smaller(indices, 9) + lanes.lane_numbers(), bits)
    vectors.add_at(sums, indices, (values, values * values))
    out[6, 0] = lanes.summed(values)
    out[6, 1] = lanes.highest(values)
    out[6, 2] = lanes.lowest(indices)
    out[6, 3] = lanes.bits_of(values < 0.0)
    out[6, 4] = lanes.lane(values, lanes.first_bit(bits | 128))


def check_every_choice_of_lanes():
    compiled = kernel(every_operation)
    rng = np.random.default_rng(0)
    for bits in range(256):
        numbers = rng.normal(size=32)
        places = 2 * rng.integers(0, 16, 8).astype(np.uint32)
        results = [(np.zeros((7, 8)), np.zeros(8, np.uint32), np.zeros(32)) for _ in range(2)]
        for function, (out, whole, sums) in zip((compiled, every_operation), results, strict=True):
            function(numbers, places, bits, out, whole, sums)
            out[5, bits.bit_count() :] = 0  # the places after the chosen lanes may hold anything
            whole[bits.bit_count() :] = 0
        for found, expected in zip(*results, strict=True):
            np.testing.assert_array_equal(found, expected)


def load_tail(numbers, start, out):
    vectors.store(out, 0, vectors.load_or(numbers, start, -1.0))


@pytest.mark.skipif(sys.platform != "linux", reason="calls mprotect")
def test_a_load_past_the_end_does_not_touch_the_next_page():
    memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    page = np.frombuffer(memory, np.float64, mmap.PAGESIZE // 8)
    page[:] = np.arange(len(page))
    next_page = ctypes.c_void_p(page.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(next_page, mmap.PAGESIZE, 0) == 0  # any access now faults
    compiled = kernel(load_tail)
    out = np.empty(8)
    for n_unused in range(10):
        numbers = page[: len(page) - n_unused]
        for n_left in range(10):
            compiled(numbers, len(numbers) - n_left, out)
            expected = [*numbers[len(numbers) - n_left :], *[-1.0] * 8][:8]
            assert out.tolist() == expected


def test_on_this_processor():
    check_every_choice_of_lanes()


@pytest.mark.parametrize("features", ["", "+avx,+avx2"])
def test_on_narrower_ones(features, install):
    if features and "+avx2" not in llvm.get_host_cpu_features().flatten():
        pytest.skip(f"This {platform.machine()} has no AVX2.")
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    script = f"""
import sys
import treejit  # the installed copy, before the clone comes first in the path
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.jit.test_lanes import check_every_choice_of_lanes
check_every_choice_of_lanes()
print("same")
"""
    assert run_in(install, script, **settings) == "same"
