"""Curves averaged in bins of equal length on logarithmic axes.

A bin closes when the steps have grown or the loss has fallen by some factor. So a sudden fall gets as many
bins as a slow one, and no fit depends on how densely a run was recorded.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis.thresholds import BINS, STEEP, UNRESOLVED
from fastneuron.arrays import Flags, Floats, Integers

# A loss and the training loss of the same starts. Their falls differ by the error of the training samples.
LossPair = tuple[Floats, Floats]

BIN_NUMBERS = np.arange(BINS)
_KINK = 5  # the bins in a row whose departure from a cubic measures the noise; a cubic fits any four
_OUTLIER = 5  # A bin's roughness is cut to this many times the sum of four nearby, as noise seldom has more.
_USUAL_LENGTH = 0.38  # The samples' error is stated for a bin of this length, however long a curve's are.
_WANDER = 6  # Random batches make a curve wander by this many times the variance of its roughness.
_VALUES_AT_ONCE = 2**18  # the most values of one curve-by-row array in a block of starts
_BINNED_AT_ONCE = 2**13  # Rows are binned once so many values wait, which keeps the arrays in the cache.


def blocks(starts: int, rows: int) -> Iterator[slice]:
    """Slices that divide the starts into blocks, which bound the memory and let a large run stay on disk."""
    size = max(_VALUES_AT_ONCE // rows, 1)
    return (slice(begin, min(begin + size, starts)) for begin in range(0, starts, size))


def joined(parts: Sequence[Any]) -> Any:
    """Join named tuples of arrays field by field, into one that has the curves of them all."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def first_of(chosen: Flags) -> Integers:
    """Each curve's first chosen bin, or BINS if there is none."""
    return np.where(chosen.any(axis=1), chosen.argmax(axis=1), BINS)


def last_of(chosen: Flags) -> Integers:
    """Each curve's last chosen bin, or -1 if there is none."""
    return BINS - 1 - first_of(chosen[:, ::-1])


def between(first: Integers, last: Integers) -> Flags:
    """For each curve, flags for the bins from its `first` to its `last`, both included."""
    return (first[:, None] <= BIN_NUMBERS) & (last[:, None] >= BIN_NUMBERS)


def at_bin(values: Floats, bins: Integers) -> Floats:
    """Each curve's value in its own bin. A bin beyond either end stands for that end."""
    return values[np.arange(len(values)), np.clip(bins, 0, BINS - 1)]


class RecordedCurves(NamedTuple):
    """Curves as they were recorded, ready for `Curves.binned`."""

    steps: Floats  # by curve and row, and positive
    values: Floats  # NaN where a row is to be left out
    pair: LossPair | None
    wanders: bool  # whether they are on random batches, whose error shows in their own roughness


class CurveBinner:
    """Collects the curves of many runs and bins those of small runs together, which is far quicker."""

    def __init__(self) -> None:
        self._binned: list[Curves] = []
        self._waiting: list[RecordedCurves] = []
        self._values = 0

    def add(self, rows: RecordedCurves) -> None:
        self._waiting.append(rows)
        self._values += rows.values.size
        if self._values >= _BINNED_AT_ONCE:
            self._bin_waiting()

    def take(self) -> "Curves":
        """Hand over all the curves added since the last call, binned and in their order."""
        self._bin_waiting()
        binned, self._binned = self._binned, []
        return joined(binned)

    def _bin_waiting(self) -> None:
        """Bin the waiting curves, with one call for each stretch of them that can be stacked."""
        for (_, has_pair, wanders), alike in groupby(
            self._waiting, lambda rows: (rows.values.shape[1], rows.pair is not None, rows.wanders)
        ):
            steps, values, pairs, _ = zip(*alike, strict=True)
            pair: Any = tuple(map(np.concatenate, zip(*pairs, strict=True))) if has_pair else None
            self._binned.append(Curves.binned(np.concatenate(steps), np.concatenate(values), pair, wanders))
        self._waiting, self._values = [], 0


class Curves(NamedTuple):
    """Binned curves. Each field has the shape (curve, bin). A curve with few rows begins with empty bins."""

    log: Floats  # the mean of ln(loss)
    arithmetic: Floats  # the mean step, to which that belongs under an exponential
    geometric: Floats  # the geometric mean step, to which it belongs under a power law
    first: Floats  # the first step in the bin
    last: Floats
    roughness: Floats  # the variance of the noise from bin to bin
    wander: Floats  # the variance of the noise that lasts from bin to bin
    sampling: Floats  # the variance of the samples' relative error
    known: Flags  # The bin is not empty.
    resolved: Flags  # It is known, and the samples resolve it and all the bins before it.

    @classmethod
    @np.errstate(all="ignore")  # empty bins, and diverging starts
    def binned(cls, steps: Floats, values: Floats, pair: LossPair | None, wanders: bool) -> Self:
        """Bin the curves that the fields of a `RecordedCurves` describe."""
        log, log_steps = np.log(values), np.log(steps)
        rows = np.isfinite(log)
        # The distance along a curve grows with ln t and with the fall of ln(loss), and is cut evenly.
        travelled = log_steps - _lowest_so_far(np.where(rows, log, np.nan)) / STEEP
        begin = np.fmin.reduce(travelled, 1, keepdims=True, where=rows, initial=np.nan)
        end = np.fmax.reduce(travelled, 1, keepdims=True, where=rows, initial=np.nan)
        length = np.maximum(end - begin, 1e-9) * (1 + 1e-9) / BINS
        # This is each row's bin, counted through all the curves.
        number = (BINS * np.arange(len(log))[:, None] + (travelled - begin) / length)[rows].astype(int)

        # Each curve's bins are moved to its end, so that the empty ones come first.
        opens = np.flatnonzero(np.diff(number, prepend=-1))  # the first row of each bin that has rows
        sizes = np.diff(opens, append=len(number))
        curve = number[opens] // BINS
        known = BINS - np.bincount(curve, minlength=len(log))[:, None] <= BIN_NUMBERS

        def placed(of_bins: Floats, empty: float = 1) -> Floats:
            whole = np.full(known.shape, empty, float)
            whole[known] = of_bins
            return whole

        def means(of_rows: Floats) -> Floats:
            return placed(np.add.reduceat(of_rows[rows], opens) / sizes, np.nan)

        log, log_steps = means(log), means(log_steps)
        roughness, error = _roughness(log_steps, log), np.zeros(known.shape)
        if pair is not None:
            # Falls are compared, since label noise adds a constant to the training loss.
            loss, gap = means(pair[0]), means(pair[1] - pair[0])
            error[:, 1:] = np.diff(gap) / np.maximum(loss[:, 1:], loss[:, :-1])
            error = np.nan_to_num(error, posinf=0, neginf=0) * np.sqrt(_USUAL_LENGTH / length)
        return cls(
            log=np.nan_to_num(log),
            arithmetic=np.nan_to_num(means(steps), nan=1),
            geometric=np.exp(np.nan_to_num(log_steps)),
            first=placed(steps[rows][opens]),
            last=placed(steps[rows][opens + sizes - 1]),
            roughness=roughness,
            wander=wanders * _WANDER * roughness,
            sampling=error**2,
            known=known,
            resolved=known & ~np.logical_or.accumulate(np.abs(error) > UNRESOLVED, axis=1),
        )

    def take(self, curves: Any) -> Self:
        return type(self)(*(field[curves] for field in self))


def _lowest_so_far(log: Floats) -> Floats:
    """The least value of each curve up to each row. A dip that lasts under eight rows does not count.

    This overwrites `log`.
    """
    for rows in (1, 2, 4):
        log[:, :-rows] = np.fmax(log[:, :-rows], log[:, rows:])
    return np.fmin.accumulate(log, axis=1)


def _roughness(x: Floats, y: Floats) -> Floats:
    """Estimate the variance of the noise in y at each bin, from how far the bins around it miss a cubic in x.

    It is the square of a fourth divided difference, scaled so that noise of variance 1 gives 1.
    """
    shifted = [slice(place, BINS - _KINK + 1 + place) for place in range(_KINK)]
    weights = [
        1 / np.prod([x[:, own] - x[:, other] for other in shifted if other != own], 0) for own in shifted
    ]
    kink = sum(weight * y[:, own] for weight, own in zip(weights, shifted, strict=True))
    roughness = np.zeros_like(y)
    roughness[:, shifted[_KINK // 2]] = np.nan_to_num(kink**2 / sum(weight**2 for weight in weights))
    # A jump is no noise: it raises only the bins around it.
    around = sum(np.roll(roughness, side * bins, axis=1) for side in (-1, 1) for bins in (_KINK, _KINK + 1))
    return np.minimum(roughness, _OUTLIER * around)
