"""Fresh samples from NumPy's quickest generator, SFC64, a block of many steps at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from bench.peers.case import Floats
from bench.timing import best_of, seconds_of
from fastneuron.resources import available_threads

Draws = Callable[[int], Iterator[Any]]  # It gives so many blocks, and draws nothing before or after.
Fill = Callable[[Generator, Floats], None]

IN_TURN = "SFC64"  # The caller draws each block when it needs it.
AHEAD = "SFC64 ahead"  # All cores draw the next block while the caller uses this one.
ZIGGURAT = "SFC64 ahead, by NumPy's own normals"  # Each core then takes the GIL only once for a block.
GENERATORS = [AHEAD, IN_TURN, ZIGGURAT]
HALF_WIDTH = math.sqrt(3)  # of uniform inputs

_PIECE = 2**15  # So many numbers stay in the cache while they are made normal.
_FEWEST_TRANSFORMED = 2048
_APART = 32  # Generators that lie side by side share a cache line, and two threads are then as slow as one.


def _uniform(generator: Generator, block: Floats) -> None:
    generator.random(out=block)
    block -= 0.5
    block *= 2 * HALF_WIDTH


def _ziggurat(generator: Generator, block: Floats) -> None:
    generator.standard_normal(out=block)


def box_muller(generator: Generator, block: Floats) -> None:
    """The sine and cosine come from the half angle's tangent, since NumPy vectorizes only that one."""
    for first in range(0, len(block), _PIECE):
        piece = block[first : first + _PIECE]
        if len(piece) < _FEWEST_TRANSFORMED or len(piece) % 2:
            _ziggurat(generator, piece)
            continue
        radius, tangent = generator.random(out=piece).reshape(2, -1)
        np.sqrt(-2 * np.log(1 - radius), out=radius)
        np.tan(math.pi * tangent, out=tangent)
        twice = 2 * radius / (1 + tangent * tangent)
        tangent *= twice
        np.subtract(twice, radius, out=radius)


@cache
def _quickest_normals() -> Fill:
    """That depends on whether NumPy has vector code for this CPU."""
    block, generator = np.empty(_PIECE), Generator(np.random.SFC64(0))
    timers = {fill: partial(seconds_of, partial(fill, generator, block)) for fill in (_ziggurat, box_muller)}
    best = best_of(timers, 5)
    return min(best, key=best.__getitem__)


def _aligned_empty(shape: tuple[int, ...]) -> Floats:
    """JAX takes an array without copying it only if it begins on a cache line."""
    room = np.empty(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_threads())


def numpy_draws(name: str, shape: tuple[int, ...], uniform: bool) -> Draws:
    generators = Generator(np.random.SFC64(0)).spawn(_APART * available_threads())[::_APART]
    fill = _uniform if uniform else _ziggurat if name == ZIGGURAT else _quickest_normals()

    def in_turn(count: int) -> Iterator[Floats]:
        for _ in range(count):
            block = _aligned_empty(shape)
            fill(generators[0], block.reshape(-1))
            yield block

    def begun() -> tuple[Floats, list[Future[None]]]:
        block = _aligned_empty(shape)
        shares = np.array_split(block.reshape(-1), len(generators))
        return block, [_pool().submit(fill, *each) for each in zip(generators, shares, strict=True)]

    def ahead(count: int) -> Iterator[Floats]:
        coming = begun()
        for left in reversed(range(count)):
            block, shares = coming
            for share in shares:
                share.result()
            coming = begun() if left else coming
            yield block

    return in_turn if name == IN_TURN else ahead
