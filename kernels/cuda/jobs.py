"""What the host tells the GPU's kernels: where the samples lie, and what to do for each start.

Each chunk of a tier is cut into *pieces*. A *job* is one start's share of a launch, and a block of threads
works on one piece for one job.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.screening.margins import LIMITS

DeviceArray: TypeAlias = Any

# A *place* says where the pieces of a launch lie: the first piece's tile, each piece's room in tiles, and the
# first piece's entry in the counts.
TILE, ROOM, COUNT = range(PLACE_SIZE := 3)


class GpuStorage(NamedTuple):
    """All samples on the GPU: tier 0, the lists, and the room in which a pass makes its own."""

    tiles: DeviceArray  # flat, so that a tile's rows lie at constant offsets
    counts: DeviceArray  # the samples in each piece


def job_type(dim: int) -> np.dtype[np.void]:
    """The record of a job. Each kernel reads the fields that it needs.

    `source` is the place of the samples that it reads or makes, and `target` that of the list that it sifts.
    `point` is the start's one unit, or in an anchor pass its anchor.
    """
    places = [(name, "i8", (PLACE_SIZE,)) for name in ("source", "target")]
    counters = [(name, "i8") for name in ("step", "repeat", "banded", "coordinates")]
    units = [(name, "f8", (2 * dim + EXTRAS,)) for name in ("point", "lead")]
    return np.dtype([*places, *counters, ("window", "f8"), ("limits", "f8", (LIMITS,)), *units], align=True)
