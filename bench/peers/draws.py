"""Fresh samples from NumPy's quickest generator, a block of many steps at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from bench.peers.case import Floats
from fastneuron.resources import available_threads

Draws = Callable[[int], Iterator[Any]]  # It gives so many blocks, and draws nothing before or after.

IN_TURN = "SFC64"  # The caller draws each block when it needs it.
AHEAD = "SFC64 ahead"  # All cores draw the next block while the caller uses this one.
HALF_WIDTH = math.sqrt(3)  # of uniform inputs


def aligned_empty(shape: tuple[int, ...]) -> Floats:
    """JAX takes an array without copying it only if it begins on a cache line."""
    room = np.empty(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_threads())


def numpy_draws(name: str, shape: tuple[int, ...], uniform: bool) -> Draws:
    generators = np.random.Generator(np.random.SFC64(0)).spawn(available_threads())

    def fill(generator: np.random.Generator, block: Floats) -> Floats:
        if not uniform:
            return generator.standard_normal(out=block)
        generator.random(out=block)
        block -= 0.5
        block *= 2 * HALF_WIDTH
        return block

    def begun() -> tuple[Floats, list[Future[Floats]]]:
        block = aligned_empty(shape)
        shares = np.array_split(block.reshape(-1), len(generators))
        return block, [_pool().submit(fill, *each) for each in zip(generators, shares, strict=True)]

    def in_turn(count: int) -> Iterator[Floats]:
        return (fill(generators[0], aligned_empty(shape)) for _ in range(count))

    def ahead(count: int) -> Iterator[Floats]:
        coming = begun()
        for left in reversed(range(count)):
            block, shares = coming
            for share in shares:
                share.result()
            coming = begun() if left else coming
            yield block

    return {IN_TURN: in_turn, AHEAD: ahead}[name]
