"""How an anchor pass sums a plain form: sample by sample, or in tables of bins, whichever costs less.

`kernels/screening/patterns.py` explains the tables. Costs are in multiplications of one lane.
"""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.screening.patterns import MOST_UNITS, PatternTables
from fastneuron.kernels.screening.records import form_size
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import aligned_zeros

_LARGEST_GROUP = 4
_CACHED_NUMBERS = 2**21


def part_cost(numbers: int, chunks: int) -> float:
    """Of clearing a chunk's part of a form and adding it to the others, in the cache or in main memory."""
    return numbers * (16.0 if numbers * chunks <= _CACHED_NUMBERS else 40.0)


class PatternSizes(NamedTuple):
    width: int
    coordinates: int
    group: int  # how many units one has; 0 for no tables

    @classmethod
    def cheapest(cls, width: int, coordinates: int, chunks: int, chunk_samples: int) -> Self:
        groups = range(min(width, _LARGEST_GROUP + 1) if width <= MOST_UNITS else 1)
        return min(
            (cls(width, coordinates, group) for group in groups),
            key=lambda each: each.sample_cost * chunk_samples + part_cost(each.part_size, chunks),
        )

    @property
    def _firsts(self) -> list[tuple[int, ...]]:
        return list(combinations(range(0, self.width, self.group), 2)) if self.group else []

    @property
    def _moments(self) -> int:
        return tiles_for((self.coordinates + 1) * (self.coordinates + 2) // 2) * LANES

    @property
    def size(self) -> int:
        """The numbers in one chunk's tables."""
        return len(self._firsts) * self._moments * 4**self.group

    @property
    def sample_cost(self) -> float:
        if self.group:
            return self._moments * (4.0 + 5.0 * len(self._firsts))
        size = form_size(self.width, self.coordinates)
        return size * (size + 4) / 2 + 2 * size

    @property
    def part_size(self) -> int:
        """The numbers that each chunk fills."""
        return self.size or form_size(self.width, self.coordinates) ** 2

    def tables(self) -> PatternTables:
        """One thread's."""
        factors = np.zeros((self._moments * bool(self.group), 2), np.int64)
        if self.group:
            triangle = np.column_stack(np.tril_indices(self.coordinates + 1))
            factors[: len(triangle)] = triangle * LANES
        return PatternTables(
            self.group,
            np.array(self._firsts, np.int64).reshape(-1, 2),
            self._moments,
            factors.ravel(),
            bins=aligned_zeros((len(self._firsts), LANES), np.uint64),
            gates=aligned_zeros((self.width + self.group, 2)),
        )
