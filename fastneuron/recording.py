"""Which steps of a run are recorded. The grid does not depend on the run's length, which may grow."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arrays import Integers


@dataclass(frozen=True)
class Recording:
    """A grid of steps from 0, evenly spaced if `every` is set and logarithmic if not, plus the last step."""

    last_step: int
    per_decade: int | None = None
    every: int | None = None

    @cached_property
    def _log_grid(self) -> Integers:
        """The logarithmic grid, to beyond the last step."""
        assert self.per_decade is not None
        powers = np.arange((math.log10(self.last_step + 1) + 1) * self.per_decade + 1) / self.per_decade
        return np.unique(np.append(np.rint(10.0**powers).astype(np.int64), 0))

    def _grid_steps(self, rows: ArrayLike) -> Integers:
        """The steps at these places of the grid, which goes on beyond the last step."""
        if self.every:
            return np.asarray(rows, np.int64) * self.every
        return self._log_grid.take(np.asarray(rows), mode="clip")

    def _grid_rows_before(self, steps: ArrayLike) -> Integers:
        if self.every:
            return -(-np.asarray(steps, np.int64) // self.every)
        return np.asarray(np.searchsorted(self._log_grid, steps))

    @cached_property
    def rows(self) -> int:
        """How many rows a finished start has."""
        return int(self._grid_rows_before(self.last_step)) + 1

    @property
    def ends_on_grid(self) -> bool:
        """Whether a longer run would record this run's last step too."""
        return int(self._grid_steps(self.rows - 1)) == self.last_step

    def steps(self, rows: ArrayLike) -> Integers:
        """The steps that these rows hold."""
        return np.minimum(self._grid_steps(rows), self.last_step)

    def rows_before(self, steps: ArrayLike) -> Integers:
        """How many rows hold a step smaller than each of these."""
        return np.where(np.asarray(steps) > self.last_step, self.rows, self._grid_rows_before(steps))
