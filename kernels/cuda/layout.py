"""How a block's threads divide the samples, and what the host tells a block.

Samples lie in tiles of `lanes`, by coordinate: rows `x_re (d)`, `x_im (d)`, then the label. A sample is
shared by `parts` threads. Thread `part·lanes + lane` holds the coordinates `part`, `part + parts`, … of its
lane, so neighbouring threads read neighbouring numbers at any d, and each number leaves main memory once.

Each chunk of a level is cut into *pieces*, and a block works on one piece for one *job*.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.screening.margins import LIMITS

DeviceArray: TypeAlias = Any

THREADS = 256
MOST_HELD = 5  # coordinates of a thread whose weights, inputs and sums all fit in its registers
_BYTES_IN_FLIGHT = 160  # of one thread; 512 of them then keep a multiprocessor's share of the bus busy
_MOST_DEPTH = 4

# A *place* is where the pieces of a launch lie: the first one's tile, each one's room in tiles, and the
# first one's entry in the counts.
TILE, ROOM, COUNT = range(3)


class Store(NamedTuple):
    """All samples on the GPU: level 0, the lists, and the room in which a pass makes its own."""

    tiles: DeviceArray  # flat, so that a tile's rows lie at constant offsets
    counts: DeviceArray  # the samples in each piece


class Layout(NamedTuple):
    """Constants of a compiled kernel."""

    dim: int
    parts: int
    lanes: int
    held: int
    depth: int  # tiles that are loaded before the first is used

    @property
    def threads(self) -> int:
        return self.parts * self.lanes

    @property
    def tile_values(self) -> int:
        return (2 * self.dim + 1) * self.lanes


def layout_of(dim: int, itemsize: int) -> Layout:
    parts = 1
    while parts * MOST_HELD < dim and parts < THREADS:
        parts *= 2
    held = -(-dim // parts)
    depth = min(max(1, _BYTES_IN_FLIGHT // ((2 * held + 1) * itemsize)), _MOST_DEPTH)
    return Layout(dim, parts, THREADS // parts, held, depth)


def job_type(dim: int) -> np.dtype[np.void]:
    """One start's share of a launch. Each kernel reads the fields that it needs."""
    places = [(name, "i8", (3,)) for name in ("source", "target")]
    counters = [(name, "i8") for name in ("step", "repeat", "banded", "coordinates")]
    units = [(name, "f8", (2 * dim + EXTRAS,)) for name in ("point", "lead")]
    return np.dtype([*places, *counters, ("window", "f8"), ("limits", "f8", (LIMITS,)), *units], align=True)
