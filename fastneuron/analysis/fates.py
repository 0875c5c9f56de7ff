"""What became of each start. docs/rates.md states the rules."""

import math

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.history import MEAN_LOSS, History
from fastneuron.store import DIVERGED

FATES = ("converged", "dead", "collapsed", "stalled", "diverged", "undecided")

NEAR = 0.1  # of the teacher: in radians, and as a share of the length of its weights
VANISHED = 0.01  # likewise, of zero
TINY_LOSS = 1e-4  # as a share of the loss's scale
HUGE_LOSS = 1e6


class _Ending:
    """How each start's loss and parameters stood over the second half of the steps it has made."""

    def __init__(self, history: History) -> None:
        self._history = history
        steps, loss = history.steps, history[MEAN_LOSS] if MEAN_LOSS in history else history.loss()
        self.begun = ~np.isnan(loss).all(axis=1)
        self.last_row = len(steps) - 1 - np.argmax(~np.isnan(loss[:, ::-1]), axis=1)
        half, quarter = (np.searchsorted(steps, steps[self.last_row] / k, "right") - 1 for k in (2, 4))
        self._half = np.minimum(half, self.last_row - 1)
        self.first_loss = history.loss()[:, 0]
        self.loss = _mean_over_rows(loss, self._half + 1, self.last_row)
        half = np.maximum(half, 0)
        fall = _mean_over_rows(loss, np.minimum(quarter + 1, half), half) - self.loss
        # The second test tells a loss that has stopped from one that has hardly begun to move.
        moved = np.abs(self.first_loss - self.loss) + 1e-12 * self.loss
        self.settled = (fall <= 0.1 * self.loss) & (np.abs(fall) <= 0.1 * moved)
        self.settled |= self.loss < history.rounding(history.loss_name())
        self.settled &= self.last_row > 0

    def parameter(self, name: str) -> Floats:
        """Its last value, or for a settled start its mean, which evens out an oscillation."""
        first_row = np.where(self.settled, self._half + 1, self.last_row)
        return _mean_over_rows(self._history[name], first_row, self.last_row)


def _mean_over_rows(values: Floats, first: NDArray[np.int64], last: NDArray[np.int64]) -> Floats:
    rows = np.arange(first.min(), last.max() + 1)
    inside = (rows >= first[:, None]) & (rows <= last[:, None])
    inside = inside.reshape(inside.shape + (1,) * (values.ndim - 2))
    return np.mean(values[:, rows[0] : rows[-1] + 1], axis=1, where=inside)


@np.errstate(over="ignore", invalid="ignore")  # a diverging start
def fates_of(history: History) -> NDArray[np.str_]:
    end = _Ending(history)
    never = np.zeros(len(end.loss), bool)
    norm = history.teacher_norm
    scale = norm**2 / 4 if norm else np.fmin.reduce(end.first_loss)

    diverged = end.loss > HUGE_LOSS * np.fmax(scale, end.first_loss)
    if "outcome" in history:
        diverged |= history["outcome"] == DIVERGED
    dead = collapsed = never
    if "phase" in history:
        phase = end.parameter("phase")
        dead = (phase == 0) | (end.settled & (phase <= VANISHED))
    if history.is_neuron:
        # The student's output is then negligible beside its error; a silent one has the loss |teacher|²/4.
        length = np.linalg.norm(end.parameter("weights"), axis=1)
        collapsed = end.settled & (length <= VANISHED * np.sqrt(4 * end.loss))

    tiny = end.loss <= TINY_LOSS * scale
    if history.is_neuron and norm and not history.cannot_represent:
        converged = _near_teacher(history, end, tiny) & (end.settled | (end.loss <= end.first_loss / 2))
    else:
        alive = end.begun & ~(dead | collapsed | diverged)
        best = np.min(end.loss, where=alive, initial=np.inf)
        as_good_as_any = (end.loss <= 2 * best) & (end.loss < end.first_loss)
        converged = alive & (tiny | np.where(end.settled, as_good_as_any, end.loss <= end.first_loss / 10))
    rules = {
        "diverged": diverged,
        "converged": converged,
        "dead": dead,
        "collapsed": collapsed,
        "stalled": end.settled & ~history.creeping(),
    }
    return np.select(list(rules.values()), list(rules), "undecided")


def _near_teacher(history: History, end: _Ending, tiny_loss: Flags) -> Flags:
    target = history.teacher_phase
    misses = [end.parameter("weights") - history["teacher_weights"]]
    if "bias" in history:
        misses.append(history.bias_miss(end.parameter("bias")))
    near = tiny_loss | (np.linalg.norm(np.hstack(misses), axis=1) <= NEAR * (history.teacher_norm or 0))
    if "phase" not in history:
        return near
    # Nearer to the teacher's phase than to 0 or π/2, where a start can be trapped.
    tolerance = min(NEAR, target / 2, (math.pi / 2 - target) / 2 or NEAR)
    return near & (np.abs(end.parameter("phase") - target) <= tolerance)


def count_fates(fates: NDArray[np.str_]) -> dict[str, int]:
    return {fate: int(np.sum(fates == fate)) for fate in FATES}
