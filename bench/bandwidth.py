"""How fast all cores together can read memory: the best of several kernels that do nothing else."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bench.runner import BenchFailure
from bench.timing import Timer, seconds_each, wait_until_quiet
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.memory import aligned_zeros, load, prefetch, store
from fastneuron.resources import available_threads

Floats = NDArray[np.float64]

_BLOCK = 4  # vectors read side by side, so that no add waits for the one before
_STREAMS = (1, 2, 4, 8)  # places read at once: one alone may not keep the memory busy
_AHEAD = (0, 8, 32)  # blocks prefetched; 0 leaves it to the hardware


@njit(nogil=True)
def _add_up(blocks: Floats, ahead: int, passes: int, total: Floats) -> None:
    """`blocks` is (stream, block, _BLOCK, LANES)."""
    first = second = third = fourth = broadcast(0.0)
    for _ in range(passes):
        for block in range(blocks.shape[1]):
            for stream in range(blocks.shape[0]):
                if ahead:
                    for part in range(_BLOCK):
                        prefetch(blocks, (stream, block + ahead, part))
                first = first + load(blocks, (stream, block, 0))
                second = second + load(blocks, (stream, block, 1))
                third = third + load(blocks, (stream, block, 2))
                fourth = fourth + load(blocks, (stream, block, 3))
    store(total, 0, first + second + third + fourth)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_threads())


def _read(shares: Floats, streams: int, ahead: int, passes: int) -> None:
    """Each core reads its share `passes` times, and never waits for another."""

    def total_of(share: Floats) -> float:
        total = np.zeros((1, LANES))
        _add_up(share.reshape(streams, -1, _BLOCK, LANES), ahead, passes, total)
        return total.sum()

    if sum(_pool().map(total_of, shares)) != passes * shares.size:
        raise BenchFailure("a bandwidth kernel did not read every number")


def _read_with_blas(values: Floats, passes: int) -> None:
    for _ in range(passes):
        np.dot(*values.reshape(2, -1))


def read_timer(size: int, at_least: float) -> Timer:
    """Gives the seconds in which the fastest kernel reads `size` bytes, pass after pass."""
    threads, unit = available_threads(), max(_STREAMS) * _BLOCK * LANES
    shares = aligned_zeros((threads, max(1, round(size / 8 / threads / unit)) * unit))
    shares[:] = 1  # untouched pages would all be the same page of zeros
    _read(shares, 1, 0, 1)  # compiles
    kernels: list[Callable[[int], Any]] = [
        partial(_read, shares, streams, ahead) for streams in _STREAMS for ahead in _AHEAD
    ]
    kernels.append(partial(_read_with_blas, shares))

    def timer() -> float:
        best = min(seconds_each(kernel, at_least) for kernel in kernels)
        wait_until_quiet()
        return best * size / shares.nbytes

    return timer
