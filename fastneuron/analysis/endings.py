"""How each start's curve stands over the second half of the steps it has made."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.thresholds import FLAT_SLOPE, JITTER, NEAR, SLOWEST_SLOPE, STEADY


class Endings(NamedTuple):
    half_row: NDArray[np.int64]
    last_row: NDArray[np.int64]
    mean: Floats
    level: Flags  # it has stopped, or all but stopped
    creeping: Flags  # it falls at every row and keeps its pace, however slow that is
    jittering: Flags  # it often rises, as under a step that never lets it rest
    falling: Flags  # beyond its noise, even if it is level


def endings_of(steps: Floats, values: Floats) -> Endings:
    """Of `values[start, row]`, which is NaN for the rows that a start has not reached."""
    count = len(values)
    last_rows = len(steps) - 1 - np.argmin(np.isnan(values[:, ::-1]), axis=1)
    ends = Endings(
        last_rows.copy(), last_rows, values[np.arange(count), last_rows], *np.zeros((4, count), bool)
    )
    for last in np.unique(last_rows):
        half, decade = np.searchsorted(steps, steps[last] / np.array([2, 10]), "right") - 1
        half = min(half, last - 2)
        if half < 0 or steps[half] <= 0:
            continue
        decade = min(max(decade, int(steps[0] <= 0)), half)
        starts = np.flatnonzero(last_rows == last)
        late = values[starts, decade : last + 1]
        ends.half_row[starts] = half
        judged = _judged(np.log(steps[decade : last + 1]), late, half - decade, values[starts, 0])
        for field, value in zip(ends[2:], judged, strict=True):
            field[starts] = value
    return ends


@np.errstate(all="ignore")  # zeros, and diverging starts
def _judged(
    log_steps: Floats, values: Floats, half: int, first: Floats
) -> tuple[Floats, Flags, Flags, Flags, Flags]:
    """From the rows of the last decade, of which those from `half` on are the second half."""
    logs, mean = np.log(values), values[:, half:].mean(axis=1)
    changes = np.diff(logs)
    rises = changes > JITTER
    jittering = (rises.mean(axis=1) > NEAR) & rises[:, half:].any(axis=1)
    slope, slope_error = _slopes(log_steps[half:], logs[:, half:])
    long_slope, error = _slopes(log_steps, logs)
    # A curve that has hardly begun to move is not level.
    moved = np.abs(values[:, half] - values[:, -1]) <= NEAR * np.abs(first - mean) + 1e-12 * mean
    level = ((slope > -FLAT_SLOPE) & moved) | (jittering & (np.abs(long_slope) < FLAT_SLOPE + 2 * error))
    rows = [half, (half + len(log_steps) - 1) // 2, -1]
    earlier, later = (-np.diff(logs[:, rows]) / np.diff(log_steps[rows])).T
    creeping = (changes[:, half:] < -1e-12).all(axis=1) & (later >= STEADY * earlier)
    return mean, level, creeping, jittering, slope < -SLOWEST_SLOPE - 3 * slope_error


def _slopes(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """With their standard errors."""
    x, y = x - x.mean(), y - y.mean(axis=1, keepdims=True)
    slope = np.vecdot(y, x) / (x @ x)
    return slope, np.sqrt(np.sum((y - slope[:, None] * x) ** 2, axis=1) / (len(x) - 2) / (x @ x))
