"""How an anchor pass sums a plain form: sample by sample, or in tables by gate pattern, whichever costs less.

`kernels/screening/patterns.py` explains the tables. Here a *group* is a few units that share a table.
Costs are rough, and in multiplications of one lane.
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
    """The cost of clearing a chunk's part of a form and adding it to the others.

    It is higher where the parts of all chunks together outgrow the cache.
    """
    return numbers * (16.0 if numbers * chunks <= _CACHED_NUMBERS else 40.0)


class PatternSizes(NamedTuple):
    """The sizes and costs of the tables, if a network's units are cut into groups of this size."""

    width: int
    coordinates: int
    group: int  # how many units a group has; 0 for no tables

    @classmethod
    def cheapest(cls, width: int, coordinates: int, chunks: int, chunk_samples: int) -> Self:
        """The size of group that sums a chunk of so many samples at the least cost."""
        # A table joins two groups, so a group is smaller than the width. Above MOST_UNITS there is no table.
        groups = range(min(width, _LARGEST_GROUP + 1) if width <= MOST_UNITS else 1)
        return min(
            (cls(width, coordinates, group) for group in groups),
            key=lambda each: each.sample_cost * chunk_samples + part_cost(each.part_size, chunks),
        )

    @property
    def _firsts(self) -> list[tuple[int, ...]]:
        """For each table, the first units of its two groups."""
        return list(combinations(range(0, self.width, self.group), 2)) if self.group else []

    @property
    def _bin_size(self) -> int:
        """The numbers in a bin: the products of any two of x and the residual, padded to whole vectors."""
        return tiles_for((self.coordinates + 1) * (self.coordinates + 2) // 2) * LANES

    @property
    def size(self) -> int:
        """The numbers in one chunk's tables."""
        return len(self._firsts) * self._bin_size * 4**self.group

    @property
    def sample_cost(self) -> float:
        """The cost of freezing one sample."""
        if self.group:
            return self._bin_size * (4.0 + 5.0 * len(self._firsts))
        size = form_size(self.width, self.coordinates)
        return size * (size + 4) / 2 + 2 * size

    @property
    def part_size(self) -> int:
        """The numbers that each chunk fills."""
        return self.size or form_size(self.width, self.coordinates) ** 2

    def tables(self) -> PatternTables:
        """One thread's index and scratch for the tables."""
        factors = np.zeros((self._bin_size if self.group else 0, 2), np.int64)
        if self.group:
            triangle = np.column_stack(np.tril_indices(self.coordinates + 1))
            factors[: len(triangle)] = triangle * LANES
        return PatternTables(
            self.group,
            np.array(self._firsts, np.int64).reshape(-1, 2),
            self._bin_size,
            factors.ravel(),
            bins=aligned_zeros((len(self._firsts), LANES), np.uint64),
            gates=aligned_zeros((self.width + self.group, 2)),
        )
