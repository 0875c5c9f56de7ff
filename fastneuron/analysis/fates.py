"""What became of each start, by its loss beside a silent student's and beside the least that can be reached.

The rules are the same for every student. docs/rates.md sums them up.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.history import History
from fastneuron.analysis.judging import judge_together
from fastneuron.analysis.thresholds import AS_GOOD, FALLEN, HUGE, LEARNED, NEAR, SILENT_SHARE, TINY
from fastneuron.analysis.units import dead_units
from fastneuron.arrays import Flags, Floats
from fastneuron.spec import Spec, facts
from fastneuron.store import DIVERGED, Result

# Collected files hold a fate's place here, so a new one goes last.
FATES = ("converged", "dead", "collapsed", "stalled", "diverged", "undecided")

Words = NDArray[np.str_]
_WORDS = np.array(FATES)
_UNDECIDED = FATES.index("undecided")
_LEEWAY = 10  # What keeps a descent from zero is known only to within about this factor.
_STANDARD_ERRORS = 3  # The noise in a set of labels may exceed its mean by this many standard errors.
_RARE = 1e-3  # What is less likely than this is not put down to chance.
_STRONG_DECAY = 0.5  # the λ·w over which a weight decay that is no penalty may hold a weight back


def fates_of(run: History) -> Words:
    return _WORDS[_fate_numbers(run)]


def fates_of_each(runs: Iterable[Result]) -> list[NDArray[np.int8]]:
    """For each run, each start's place in FATES."""
    judge_together(histories := [History(run) for run in runs])
    return [_fate_numbers(history) for history in histories]


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def _fate_numbers(run: History) -> NDArray[np.int8]:
    """Each start's place in FATES. It has the first fate whose rule holds, or else is undecided."""
    numbers = np.full(len(run.repeats), _UNDECIDED, np.int8)
    for fate, holds in _rules(run):
        if np.count_nonzero(holds):
            numbers[holds & (numbers == _UNDECIDED)] = FATES.index(fate)
            if _UNDECIDED not in numbers.tolist():
                break
    return numbers


def _rules(run: History) -> Iterator[tuple[str, Flags]]:
    """Each fate in order, with the starts for which its rule holds. A rule is worked out only on demand."""
    ends = run.endings
    diverged = ~ends.vanished & (ends.value > HUGE * np.fmax(run.silent_loss, run.first_loss))
    if "outcome" in run:
        diverged |= run["outcome"] == DIVERGED
    yield "diverged", diverged

    # A silent student seems to fit if its last batches happened to have small labels.
    if np.count_nonzero(seems_to_fit := _could_be_silent_on_batches(run)):
        seems_to_fit &= _are_all_dead(run)
    yield "converged", ends.vanished & ~seems_to_fit
    yield "converged", _is_at_least_loss(run, eligible=~(diverged | seems_to_fit))

    settled = ends.settled
    if (name := run.activation.parameter_name) and name in run:
        last = run.by_blocks(lambda some: run.at_last_row(name, some)).reshape(len(settled), -1)
        widest = np.abs(last - run.activation.shut_parameter).max(axis=1)  # the phase of the most open unit
        yield "dead", (widest == 0) | (settled & (widest <= SILENT_SHARE))
    if np.count_nonzero(settled):
        yield "collapsed", settled & _are_all_dead(run)
    yield "stalled", ends.level & ~ends.creeping


def _is_at_least_loss(run: History, eligible: Flags) -> Flags:
    """Which of the eligible starts have learned, and are near the least loss that can be reached."""
    ends, settled = run.endings, run.endings.settled
    loss, silent = ends.value - run.noise_in_loss, run.silent_loss - run.noise_in_loss
    random_margin = np.where(ends.jitters, ends.margin * ends.value, 0)
    has_learned = eligible & (loss + random_margin < np.where(settled, LEARNED, FALLEN) * silent)
    if not np.count_nonzero(has_learned):
        return has_learned
    # To miss one of m units of the teacher may cost as little as 1/m² of the silent student's loss.
    width = (run.spec and run.spec.value("teacher.width")) or 1
    tolerance = silent / width**2 * np.where(settled & ~ends.jitters, TINY, NEAR)
    return has_learned & (loss <= _least_loss(run, loss[has_learned], silent) + tolerance)


def _are_all_dead(run: History) -> Flags:
    """For each start, whether all its units are dead. Without recorded weights, none are."""
    return np.all(dead_units(run), axis=1) & ("weights" in run)


def _could_be_silent_on_batches(run: History) -> Flags:
    """Whether chance could give a silent student such a late loss, where only that of small batches is known.

    The bound is Chernoff's, for the mean square of normal labels. Half of a ReLU's are 0, so half count.
    """
    if not (run.spec and run.has_batches and run.loss_name() == "train"):
        return np.zeros(len(run.repeats), bool)
    batch = run.spec.data.random_batch
    late = run.steps >= run.steps[-1] / 2
    late[-math.ceil(-math.log2(_RARE) / batch) :] = True  # So many labels are rarely all 0.
    means = run.by_blocks(lambda some: run.loss()[some][:, late].mean(axis=1))
    share = np.minimum(means / run.silent_loss, 1)
    labels = batch * late.sum() / 2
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
    return spec.descent.weight_decay * largest > _STRONG_DECAY


def _least_loss(run: History, learned: Floats, silent: float) -> Floats | float:
    """A bound on the least loss that this descent can reach, without the label noise.

    `learned` has the losses of the starts that have learned, and `silent` that of a silent student. If the
    student cannot be expected to reach its teacher, the best start sets the bound.
    """
    spec, best = run.spec, max(learned.min(), 0)
    if spec is None or run.teacher is None or not facts.can_represent(spec) or _is_held_back(run, spec):
        return min(AS_GOOD * best, (best + silent) / 2)

    bound = one_sample = 0.0
    if spec.descent.weight_decay:
        # The optimum's loss is at most the penalty of the teacher's own parameters.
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
    if run.loss_name() == "test":
        count = spec.data.test_samples
    else:
        count = spec.data.samples if spec.uses_all_samples else 0
    parts = 2 if run.has_complex_labels else 1
    return run.noise_in_loss * math.sqrt(2 / (count * parts)) if count else 0
