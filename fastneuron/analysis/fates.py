"""What became of each start, by its loss beside a silent student's and beside the least that can be reached.

The rules are the same for every student. docs/rates.md states them.
"""

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.history import History
from fastneuron.analysis.thresholds import AS_GOOD, FALLEN, HUGE, LEARNED, NEAR, TINY, VANISHED
from fastneuron.analysis.units import Units, dead_units
from fastneuron.spec import facts
from fastneuron.store import DIVERGED

# Collected files hold a fate's place here, so a new one goes last.
FATES = ("converged", "dead", "collapsed", "stalled", "diverged", "undecided")

Words = NDArray[np.str_]
_DIPS = 10  # A jitter explains a level of up to this many times its dips.


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def fates_of(run: History) -> Words:
    ends, silent = run.endings, run.silent_loss - run.noise_in_loss
    loss = ends.value - run.noise_in_loss
    diverged = ends.value > HUGE * np.fmax(run.silent_loss, run.first_loss)
    if "outcome" in run:
        diverged |= run["outcome"] == DIVERGED

    by_chance = np.where(ends.jitters, ends.margin * ends.value, 0)
    has_learned = ~diverged & (loss + by_chance < np.where(ends.settled, LEARNED, FALLEN) * silent)
    # To miss one of m units of the teacher may cost as little as 1/m² of the silent student's loss.
    width = (run.spec and run.spec.value("teacher.width")) or 1
    tolerance = silent / width**2 * np.where(ends.settled & ~ends.jitters, TINY, NEAR)
    is_least = loss <= _least_loss(run, loss[has_learned], silent) + tolerance

    dead = collapsed = np.zeros(len(loss), bool)
    if "phase" in run:
        widest = run.by_blocks(lambda some: run.at_last_row("phase", some)).reshape(len(loss), -1).max(axis=1)
        dead = (widest == 0) | (ends.settled & (widest <= VANISHED))
    if "weights" in run:
        collapsed = ends.settled & dead_units(run).all(axis=1)
    rules: dict[str, Flags] = {
        "diverged": diverged,
        "converged": ends.vanished | (has_learned & is_least),
        "dead": dead,
        "collapsed": collapsed,
        "stalled": ends.level & ~ends.creeping,
    }
    return np.select(list(rules.values()), list(rules), "undecided")


def _least_loss(run: History, learned: Floats, silent: float) -> Floats | float:
    """A bound on the least loss that this descent can reach. Some starts reached the `learned` ones."""
    spec = run.spec
    if spec is None or "teacher_weights" not in run or not facts.can_represent(spec):
        best = np.min(learned, initial=np.inf)
        return min(AS_GOOD * best, (best + silent) / 2) if best > 0 else 0

    # What the descent minimises is no greater at its optimum than at the teacher's own parameters.
    size = np.sum(run["teacher_weights"] ** 2) + np.sum(Units.of_teacher(run).outputs ** 2)
    least = (spec.descent.weight_decay * size + spec.data.noise**2) / 2 + _DIPS * run.endings.dip
    if spec.data.mode == "fixed":  # n samples leave about 1/n of the silent loss for each parameter.
        least += silent * (spec.student.width or 1) * (2 * spec.data.dim + 2) / spec.data.samples
    return least
