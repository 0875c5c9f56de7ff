"""Curves reduced to bins of steps, so that no fit depends on how densely a run was recorded."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastneuron.analysis.thresholds import BINS_PER_DECADE, CLEARANCE, UNRESOLVED

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_FEWEST_DECADES = 3  # a shorter run gets narrower bins
_KINK = 5
_VALUES_AT_ONCE = 2**18


def blocks(starts: int, rows: int) -> Iterator[slice]:
    """Of starts. Working through them bounds the memory, and lets a large run stay on disk."""
    size = max(_VALUES_AT_ONCE // rows, 1)
    return (slice(begin, min(begin + size, starts)) for begin in range(0, starts, size))


class Bins:
    """Of increasing positive steps. Runs with the same steps share one, through `bins_of`."""

    def __init__(self, steps: Floats) -> None:
        decades = np.log10(steps[-1] / steps)
        density = BINS_PER_DECADE * max(1, _FEWEST_DECADES / (decades[0] or 1))
        self._begins = np.flatnonzero(np.diff(np.floor(decades * density * (1 - 1e-9)), prepend=-1))
        self._sizes = np.diff(self._begins, append=len(steps))
        self.first, self.last = steps[self._begins], steps[self._begins + self._sizes - 1]
        # The mean over a bin of a power law belongs to the geometric mean of its steps, and that of an
        # exponential to the arithmetic mean.
        self.geometric, self.arithmetic = np.exp(self.means(np.log(steps))), self.means(steps)

    def __len__(self) -> int:
        return len(self.first)

    def means(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._begins, axis=-1) / self._sizes

    @cached_property
    def kinks(self) -> Floats:
        """For each five bins in a row, weights that cancel a smooth mix of the laws and keep noise's size."""
        geometric, arithmetic = (
            sliding_window_view(steps, _KINK) for steps in (self.geometric, self.arithmetic)
        )
        x = np.log(geometric / geometric[:, :1])
        return np.linalg.svd(np.stack([x**0, x, x**2, arithmetic / arithmetic[:, :1]], axis=1))[2][:, -1]


def bins_of(steps: Floats) -> Bins:
    return _bins_of(steps.tobytes())


@lru_cache(maxsize=8)
def _bins_of(steps: bytes) -> Bins:
    return Bins(np.frombuffer(steps))


class Curves(NamedTuple):
    """Each of shape (start, bin)."""

    log: Floats  # the mean of the logarithm; NaN where that is rounding, or was not reached
    roughness: Floats  # the variance of its noise from bin to bin
    sampling: Floats  # the variance of the samples' relative error
    resolved: Flags

    @classmethod
    @np.errstate(all="ignore")  # zeros, and diverging starts
    def binned(
        cls, bins: Bins, values: Floats, lowest: float, pair: tuple[Floats, Floats] | None, wanders: bool
    ) -> Self:
        """`pair` holds a loss and the training loss, whose falls differ by the samples' error.

        A curve that `wanders`, as on fresh samples, shows that error in its own roughness.
        """
        log = bins.means(np.log(np.where(values > lowest, values, np.nan)))
        known = np.isfinite(log)
        log[~known] = np.nan
        roughness = np.zeros_like(log)
        if len(bins) >= _KINK:
            kinks = np.vecdot(sliding_window_view(log, _KINK, axis=1), bins.kinks)
            roughness[:, _KINK // 2 : -(_KINK // 2)] = np.nan_to_num(kinks) ** 2
        error = np.zeros_like(log)
        if pair is not None:
            # Falls are compared, since label noise adds a constant to the training loss.
            loss, gap = bins.means(pair[0]), bins.means(pair[1] - pair[0])
            error[:, 1:] = np.diff(gap) / np.maximum(loss[:, 1:], loss[:, :-1])
            error[~(known & np.isfinite(error))] = 0
        return cls(log, roughness, error**2 + wanders * roughness, known).cut(np.abs(error) > UNRESOLVED)

    def cut(self, unresolved: Flags) -> Self:
        """From the first such bin on."""
        return self._replace(resolved=self.resolved & ~np.logical_or.accumulate(unresolved, axis=1))

    def above(self, floor: Floats) -> Self:
        """With each start's floor taken off, if it has one, and only the bins that lie well above it."""
        share = np.exp(np.log(np.nan_to_num(floor, nan=1)[:, None]) - self.log) * ~np.isnan(floor)[:, None]
        clear = share < 1 / CLEARANCE
        return self._replace(
            log=self.log + np.log1p(-np.where(clear, share, 0)), resolved=self.resolved & clear
        )

    def of_starts(self, starts: Flags | slice) -> Self:
        return type(self)(
            self.log[starts], self.roughness[starts], self.sampling[starts], self.resolved[starts]
        )
