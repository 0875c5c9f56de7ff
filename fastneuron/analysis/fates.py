"""What became of each start. docs/rates.md states the rules."""

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.history import HALF_PI, History
from fastneuron.analysis.thresholds import AS_GOOD, HUGE, NEAR
from fastneuron.analysis.units import Units, dead_units
from fastneuron.store import DIVERGED

# Collected files hold a fate's place here, so a new one goes last.
FATES = ("converged", "dead", "collapsed", "stalled", "diverged", "undecided")

Words = NDArray[np.str_]


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def fates_of(run: History) -> Words:
    end = run.endings
    first_loss, loss = run.first_loss, end.mean
    settled = end.level | ((loss < run.rounding(run.loss_name())) & (end.last_row > 0))
    # About the loss of a student that is silent.
    scale = (run.teacher_norm**2 + 2 * np.sum(run.teacher_bias**2)) / 4 if run.teacher_norm else None
    scale = scale or np.fmin.reduce(first_loss)

    def parameter(name: str) -> Floats:
        """The last value, or for a settled start the mean over the second half, which evens out a jitter."""
        first = np.where(settled, end.half_row, end.last_row)
        return run.by_blocks(lambda some: _mean_over_rows(run[name][some], first[some], end.last_row[some]))

    diverged = loss > HUGE * np.fmax(scale, first_loss)
    if "outcome" in run:
        diverged |= run["outcome"] == DIVERGED
    dead = collapsed = np.zeros(len(loss), bool)
    if "phase" in run:
        widest = parameter("phase").reshape(len(loss), -1).max(axis=1)
        dead = (widest == 0) | (settled & (widest <= NEAR**2))
    if run.is_neuron:
        # The student's output is then negligible beside its error; a silent one has the loss |teacher|²/4.
        length = np.linalg.norm(parameter("weights") * run.input_scales, axis=1)
        collapsed = settled & (length <= NEAR**2 * np.sqrt(4 * loss))
    elif run.is_network:
        collapsed = settled & dead_units(run).all(axis=1)

    noise = run.spec.data.noise if run.spec else 0
    share = (loss - (noise**2 / 2 if run.loss_name() != "population" else 0)) / scale
    tiny, alive = share <= NEAR**4, ~(dead | collapsed | diverged | np.isnan(loss))
    moving = run.creeping
    if not run.teacher_norm or run.cannot_represent:
        as_good_as_any = (loss <= AS_GOOD * np.min(loss, where=alive, initial=np.inf)) & (loss < first_loss)
        converged = alive & (tiny | np.where(settled, as_good_as_any, loss <= NEAR * first_loss))
    elif run.has_target:
        misses = [(parameter("weights") - run["teacher_weights"]) * run.input_scales]
        if "bias" in run:
            misses.append(run.bias_miss(parameter("bias")))
        near = np.linalg.norm(np.hstack(misses), axis=1) <= NEAR * run.teacher_norm
        trapped = np.zeros_like(near)
        if "phase" in run:
            phase, target = parameter("phase"), float(run.teacher_phase)
            near &= np.abs(phase - target) <= NEAR
            trapped = (phase < target / 2) | (phase > (target + HALF_PI) / 2)
        arrived = ((near | tiny) & ~trapped) | (share <= NEAR**8)
        converged = arrived & (settled | (loss <= first_loss / 2))
    else:
        # Of one unit of the teacher, so that a start that misses one has not converged.
        share = share * run.teacher_norm**2 / np.mean(Units.of_teacher(run).sizes ** 2)
        moving = moving | end.falling
        # Noisy labels, weight decay or a step that never rests keep a network a little way from zero.
        excused = (
            ~settled | _shaken(run, share) | (noise > 0) | bool(run.spec and run.spec.descent.weight_decay)
        )
        converged = alive & ((share <= NEAR**4) | (excused & (share <= NEAR**2)))
    rules = {
        "diverged": diverged,
        "converged": converged,
        "dead": dead,
        "collapsed": collapsed,
        "stalled": settled & ~moving,
    }
    return np.select(list(rules.values()), list(rules), "undecided")


def _shaken(run: History, share: Floats) -> Flags:
    """Whether a constant step's jitter is large enough to explain the level, and does not just ride on it."""
    end, rows = run.endings, np.arange(len(run.steps))

    def swing(some: slice) -> Floats:
        loss = np.where(rows >= end.half_row[some, None], run.loss()[some], np.nan)
        return np.fmax.reduce(loss, axis=1) - np.fmin.reduce(loss, axis=1)

    # A short cycle about the teacher hardly shows in the loss.
    explains = (run.by_blocks(swing) >= NEAR * end.mean) | (share <= NEAR**3)
    return run.has_constant_step & run.jittering & explains


def _mean_over_rows(values: Floats, first: NDArray[np.int64], last: NDArray[np.int64]) -> Floats:
    rows = np.arange(first.min(), last.max() + 1)
    inside = (rows >= first[:, None]) & (rows <= last[:, None])
    inside = inside.reshape(inside.shape + (1,) * (values.ndim - 2))
    return np.mean(values[:, rows[0] : rows[-1] + 1], axis=1, where=inside)
