"""A network unit by unit: how far each is from its teacher, and which are dead."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.activations.symmetries import Turns
from fastneuron.analysis.curves import blocks
from fastneuron.analysis.history import History
from fastneuron.analysis.thresholds import SILENT_BIAS, SILENT_SHARE
from fastneuron.analysis.unit_arrays import UnitArrays, as_complex, turned
from fastneuron.arrays import Flags, Floats, Integers


def _nearest(own: Floats, theirs: Floats, turns: Turns) -> Integers:
    """For each vector in `own`, the number of the unit vector in `theirs` at the least angle, up to turns."""
    flat = own.reshape(-1, own.shape[-1])
    nearest = np.empty(len(flat), np.int64)
    for some in blocks(len(flat), len(theirs)):
        if turns.order == 1:
            cosines = flat[some] @ theirs.T
        else:
            products = as_complex(flat[some]) @ as_complex(theirs).conj().T
            cosines = (products * turns.best(products)).real
        nearest[some] = np.argmax(cosines, axis=1)
    return nearest.reshape(own.shape[:-1])


def _facing(student: UnitArrays, aims: Floats, turns: Turns) -> UnitArrays:
    """The same units, with each one's weights turned as near to its aim as its symmetry allows."""
    if turns.order == 1:
        return student
    turn = turns.best(np.vecdot(as_complex(aims), as_complex(student.weights)))
    return student._replace(
        weights=turned(student.weights, turn),
        bias=turned(student.bias, turn),
        outputs=student.outputs * turn**turns.winding,
    )


def _shortfall(amounts: NDArray[Any], nearest: Integers, wanted: NDArray[Any]) -> Floats:
    """By how much, in all, the `amounts` of the units `nearest` each teacher's unit miss its `wanted`."""
    width, count = len(wanted), nearest[..., 0].size
    # Each teacher's unit has its own place for each start and step, so that one call makes all the sums.
    places = (nearest.reshape(count, nearest.shape[-1]) + width * np.arange(count)[:, None]).ravel()
    gathered: NDArray[Any] = np.bincount(places, amounts.real.ravel(), count * width)
    if np.iscomplexobj(amounts):
        gathered = gathered + 1j * np.bincount(places, amounts.imag.ravel(), count * width)
    return np.abs(gathered.reshape(*amounts.shape[:-1], width) - wanted).sum(axis=-1)


@np.errstate(all="ignore")  # a unit without weights, or a diverging start
def unit_errors(run: History, starts: slice) -> dict[str, Floats]:
    """A network's errors by start and step, and under `unit_...` each unit's from its nearest teacher's unit.

    The network's are means weighted by the units' sizes, so that a dead unit does not count. But several
    units may share one of the teacher's, so their sizes or their output weights are compared as sums.
    """
    comparison, student, teacher = run.comparison, run.student(starts), run.teacher
    assert teacher and comparison.names
    lengths, taught_lengths = student.lengths, teacher.lengths
    theirs = teacher.weights / taught_lengths[:, None]
    nearest = _nearest(student.weights, theirs, comparison.turns)
    aim = theirs[nearest]
    student = _facing(student, aim, comparison.turns)
    own = student.weights / lengths[..., None]
    # The angle comes from the difference, which keeps its digits near the teacher.
    by_unit = {
        "angle": 2 * np.arctan2(np.linalg.norm(own - aim, axis=-1), np.linalg.norm(own + aim, axis=-1))
    }
    sizes = student.sizes
    # A unit that trades its scale may carry any share of its teacher, so it is compared at the length 1.
    if comparison.trades_scale:
        scales, taught_scales = lengths, taught_lengths
        sums = {"norm": _shortfall(sizes, nearest, teacher.sizes)}
    else:
        scales, taught_scales = np.ones_like(lengths), np.ones_like(taught_lengths)
        by_unit["norm"] = np.abs(lengths - taught_lengths[nearest])
        sums = {"output": _shortfall(student.outputs, nearest, teacher.outputs)}
    if (name := student.activation.parameter_name) in comparison.names:
        degree = comparison.parameter_degree
        targets = comparison.targets / taught_scales**degree
        by_unit[name] = np.abs(student.parameter / scales**degree - targets[nearest])
    if "bias" in comparison.names:
        miss = student.bias / scales[..., None] - (teacher.bias / taught_scales[:, None])[nearest]
        by_unit["bias"] = np.linalg.norm(miss[..., : comparison.bias_parts], axis=-1)
    shares = np.abs(sizes) / np.abs(sizes).sum(axis=-1, keepdims=True)
    means = {name: np.sum(shares * error, axis=-1, where=shares != 0) for name, error in by_unit.items()}
    return means | sums | {f"unit_{name}": error for name, error in by_unit.items()}


@np.errstate(all="ignore")  # a diverging start
def dead_units(run: History) -> Flags:
    """By start and unit: whether it is all but silent at the last row. None are known without `weights`."""
    if "weights" not in run:
        return np.zeros((len(run.repeats), 0), bool)
    # Only made inputs are known to have a variance of 1.
    are_inputs_known = bool(run.teacher_norm)

    def of_starts(some: slice) -> Flags:
        last = run.student_at_last_row(some)
        strength = np.abs(last.outputs) * np.hypot(last.lengths, np.linalg.norm(last.bias, axis=-1))
        least = SILENT_SHARE * run.label_size / strength.shape[1]
        if last.are_rectifiers:
            shut = (last.bias[..., 0] < -SILENT_BIAS * last.lengths) & are_inputs_known
            return last.is_shut(SILENT_SHARE) | (strength <= least) | shut
        return (_attainable_sizes(last, run) <= least) & (are_inputs_known | (strength <= least))

    return run.by_blocks(of_starts)


def _attainable_sizes(units: UnitArrays, run: History) -> Floats:
    """The units' sizes, or those to which small units can still grow.

    Small weights do not silence a unit for good if it has a slope there, as tanh has. Such a unit counts with
    the size that this slope would give it at the length of the teacher's weights.
    """
    if units.activation.is_stuck_at_zero(units.complex_labels):
        return units.sizes_with_bias(units.lengths)
    grown = float(run.teacher.lengths.mean()) if run.teacher else 1.0
    lengths = np.maximum(units.lengths, SILENT_SHARE * grown)
    return units.sizes_with_bias(lengths) * np.maximum(grown / lengths, 1)
