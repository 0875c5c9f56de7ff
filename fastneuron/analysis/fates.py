"""What became of each start, by its loss beside a silent student's and beside the least that can be reached.

The rules are the same for every student. docs/rates.md states them.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.history import History
from fastneuron.analysis.judging import judge_together
from fastneuron.analysis.thresholds import AS_GOOD, FALLEN, HUGE, LEARNED, NEAR, SILENT_SHARE, TINY
from fastneuron.analysis.units import dead_units
from fastneuron.spec import Spec, facts
from fastneuron.store import DIVERGED, Result

# Collected files hold a fate's place here, so a new one goes last.
FATES = ("converged", "dead", "collapsed", "stalled", "diverged", "undecided")

Words = NDArray[np.str_]
_WORDS, _UNDECIDED = np.array(FATES), FATES.index("undecided")
_LEEWAY = 10  # What keeps a descent from zero is known only to within about this factor.
_STANDARD_ERRORS = 3  # The noise in a set of labels may exceed its mean by this many standard errors.
_RARE = 1e-3  # What is less likely than this is not put down to chance.


def fates_of(run: History) -> Words:
    return _WORDS[_fate_numbers(run)]


def fates_of_each(runs: Iterable[Result]) -> list[NDArray[np.int8]]:
    """For each run, each start's place in FATES."""
    judge_together(histories := [History(run) for run in runs])
    return [_fate_numbers(history) for history in histories]


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def _fate_numbers(run: History) -> NDArray[np.int8]:
    numbers = np.full(len(run.repeats), _UNDECIDED, np.int8)
    for fate, holds in _rules(run):
        if np.count_nonzero(holds):
            numbers[holds & (numbers == _UNDECIDED)] = FATES.index(fate)
            if _UNDECIDED not in numbers.tolist():
                break
    return numbers


def _rules(run: History) -> Iterator[tuple[str, Flags]]:
    """A start has the first fate whose rule holds. A rule is worked out only if some start is left for it."""
    ends, silent = run.endings, run.silent_loss - run.noise_in_loss
    diverged = ~ends.vanished & (ends.value > HUGE * np.fmax(run.silent_loss, run.first_loss))
    if "outcome" in run:
        diverged |= run["outcome"] == DIVERGED
    yield "diverged", diverged

    if np.count_nonzero(seems_to_fit := _could_be_silent_on_batches(run)):
        seems_to_fit &= _are_all_dead(run)
    yield "converged", ends.vanished & ~seems_to_fit

    loss, settled = ends.value - run.noise_in_loss, ends.settled
    random_margin = np.where(ends.jitters, ends.margin * ends.value, 0)
    has_learned = ~(diverged | seems_to_fit) & (
        loss + random_margin < np.where(settled, LEARNED, FALLEN) * silent
    )
    if np.count_nonzero(has_learned):
        # To miss one of m units of the teacher may cost as little as 1/m² of the silent student's loss.
        width = (run.spec and run.spec.value("teacher.width")) or 1
        tolerance = silent / width**2 * np.where(settled & ~ends.jitters, TINY, NEAR)
        yield "converged", has_learned & (loss <= _least_loss(run, loss[has_learned], silent) + tolerance)

    if (name := run.activation.parameter_name) and name in run:
        last = run.by_blocks(lambda some: run.at_last_row(name, some)).reshape(len(loss), -1)
        widest = np.abs(last - run.activation.shut_parameter).max(axis=1)
        yield "dead", (widest == 0) | (settled & (widest <= SILENT_SHARE))
    if np.count_nonzero(settled):
        yield "collapsed", settled & _are_all_dead(run)
    yield "stalled", ends.level & ~ends.creeping


def _are_all_dead(run: History) -> Flags:
    return np.all(dead_units(run), axis=1) & ("weights" in run)


def _could_be_silent_on_batches(run: History) -> Flags:
    """Whether chance could give a silent student such a late loss, where only that of small batches is known.

    The bound is Chernoff's, for the mean square of normal labels. Half of a ReLU's are 0, so half count.
    """
    if not (run.spec and run.has_batches and run.loss_name() == "train"):
        return np.zeros(len(run.repeats), bool)
    batch, late = run.spec.data.random_batch, run.steps >= run.steps[-1] / 2
    late[-math.ceil(-math.log2(_RARE) / batch) :] = True  # So many labels are rarely all 0.
    means = run.by_blocks(lambda some: run.loss()[some][:, late].mean(axis=1))
    share, labels = np.minimum(means / run.silent_loss, 1), batch * late.sum() / 2
    return labels / 2 * (np.log(share) + 1 - share) > np.log(_RARE)


def _is_held_back(run: History, spec: Spec) -> bool:
    """Whether a weight decay λ that is no penalty may keep the student from the teacher, at an unknown loss.

    Under AdamW the decay moves a weight by λ·w step sizes, and the slope by about one. So the decay hardly
    matters while λ·w is small.
    """
    assert run.teacher
    if not spec.descent.weight_decay or spec.descent.optimizer_used.decay_is_penalty:
        return False
    largest = max(np.abs(run["teacher_weights"]).max(), np.abs(run.teacher.outputs).max())
    return spec.descent.weight_decay * largest > 0.5


def _least_loss(run: History, learned: Floats, silent: float) -> Floats | float:
    """A bound on the least loss that this descent can reach. Some starts reached the `learned` ones."""
    spec, best = run.spec, max(learned.min(), 0)
    if spec is None or run.teacher is None or not facts.can_represent(spec) or _is_held_back(run, spec):
        return min(AS_GOOD * best, (best + silent) / 2)

    bound = one_sample = 0.0
    if (
        spec.descent.weight_decay
    ):  # The optimum's loss is at most the penalty of the teacher's own parameters.
        size = np.sum(run["teacher_weights"] ** 2) + np.sum(np.abs(run.teacher.outputs) ** 2)
        bound = spec.descent.weight_decay * size / 2
    if spec.data.mode != "population":  # Each parameter takes on the error of about one sample.
        parameters = (spec.student.width or 1) * (2 * spec.data.dim + 2)
        share = _LEEWAY * parameters / (spec.data.random_batch or spec.data.samples)
        one_sample = silent / spec.data.samples if spec.data.mode == "fixed" else 0
        # Too few samples may leave nearly all of the loss, and that is not to have converged.
        bound += min(share, 1) * facts.noise_loss(spec) + min(parameters * one_sample, FALLEN * silent)
        bound += _STANDARD_ERRORS * _error_of_noise(run, spec)
    return min(bound, _LEEWAY * (best + one_sample)) + _LEEWAY * run.endings.dip


def _error_of_noise(run: History, spec: Spec) -> float:
    """The standard error of what label noise adds to the default loss, if that is of one set of samples."""
    count = spec.data.test_samples if run.loss_name() == "test" else spec.data.samples * spec.uses_all_samples
    return run.noise_in_loss * math.sqrt(2 / (count * (1 + run.has_complex_labels))) if count else 0
