"""A network unit by unit. A neuron counts as a network of one."""

from typing import NamedTuple, Self

import numpy as np

from fastneuron.activations import Activation
from fastneuron.analysis.curves import Flags, Floats, Integers, blocks
from fastneuron.analysis.history import HALF_PI, History
from fastneuron.analysis.thresholds import SILENT_BIAS, VANISHED

_PARTS = ("weights", "output_weights", "phase", "bias")


class Units(NamedTuple):
    """Each array has the axes (..., unit), and a vector one more."""

    activation: Activation
    weights: Floats  # on inputs of variance 1
    outputs: Floats
    phase: Floats
    bias: Floats

    @classmethod
    def of_student(cls, run: History, starts: slice) -> Self:
        """By start and step."""
        parts = {name: run[name][starts] for name in _PARTS if name in run}
        return cls._of(run, run.activation, parts, 2)

    @classmethod
    def at_last_row(cls, run: History, starts: slice) -> Self:
        """By start."""
        return cls._of(
            run, run.activation, {name: run.at_last_row(name, starts) for name in _PARTS if name in run}, 1
        )

    @classmethod
    def of_teacher(cls, run: History) -> Self:
        parts = {name: np.asarray(run[f"teacher_{name}"]) for name in _PARTS if f"teacher_{name}" in run}
        return cls._of(run, run.teacher_activation, parts, 0)

    @classmethod
    def _of(cls, run: History, activation: Activation, parts: dict[str, Floats], unit_axis: int) -> Self:
        if parts["weights"].ndim == unit_axis + 1:  # a neuron
            parts = {name: np.expand_dims(part, unit_axis) for name, part in parts.items()}
        shape = parts["weights"].shape[:-1]
        bias = parts.get("bias", np.zeros(shape))
        return cls(
            activation,
            parts["weights"] * run.input_scales,
            np.broadcast_to(parts.get("output_weights", 1.0), shape),
            np.broadcast_to(parts.get("phase", HALF_PI), shape),
            bias[..., None] * [1, 0] if bias.shape == shape else bias,  # real units store no imaginary part
        )

    @property
    def lengths(self) -> Floats:
        return np.sqrt(np.vecdot(self.weights, self.weights))

    @property
    def sizes(self) -> Floats:
        """The weights' length of the ReLU whose output is as large, with the output weight's sign."""
        return self.outputs * self.lengths * np.sqrt(self.activation.share(self.phase))

    def is_shut(self, within: float) -> Flags:
        """Whose parameter is this near to one that silences the unit."""
        return np.abs(self.phase - self.activation.shut_parameter) <= within


def _nearest(own: Floats, theirs: Floats) -> Integers:
    """For each direction, the number of the teacher's at the least angle. A few are compared at a time."""
    flat = own.reshape(-1, own.shape[-1])
    nearest = np.empty(len(flat), np.int64)
    for some in blocks(len(flat), len(theirs)):
        nearest[some] = np.argmax(flat[some] @ theirs.T, axis=1)
    return nearest.reshape(own.shape[:-1])


@np.errstate(all="ignore")  # a unit without weights, or a diverging start
def unit_errors(run: History, starts: slice) -> dict[str, Floats]:
    """Each unit's errors from the teacher's unit at the least angle, and the network's.

    The network's are means weighted by the units' sizes, so that a dead unit does not count. Only `norm` is
    not: it is how far the sizes fail to add up to those of the teacher's units.
    """
    student, teacher = Units.of_student(run, starts), Units.of_teacher(run)
    lengths, sizes = student.lengths[..., None], student.sizes
    own, theirs = student.weights / lengths, teacher.weights / teacher.lengths[:, None]
    nearest = _nearest(own, theirs)
    aim = theirs[nearest]
    # From the difference, which keeps its digits near the teacher.
    by_unit = {
        "angle": 2 * np.arctan2(np.linalg.norm(own - aim, axis=-1), np.linalg.norm(own + aim, axis=-1))
    }
    if "phase" in run:
        by_unit["phase"] = np.abs(student.phase - teacher.phase[nearest])
    if "bias" in run:  # a unit may carry any share of its teacher, and its bias scales with its weights
        miss = student.bias / lengths - (teacher.bias / teacher.lengths[:, None])[nearest]
        by_unit["bias"] = np.linalg.norm(miss[..., : 2 if run.teacher_is_complex else 1], axis=-1)
    shares = np.abs(sizes) / np.abs(sizes).sum(axis=-1, keepdims=True)
    errors = {name: np.sum(shares * error, axis=-1, where=shares != 0) for name, error in by_unit.items()}
    width, count = len(theirs), nearest[..., 0].size
    places = nearest.reshape(count, nearest.shape[-1]) + width * np.arange(count)[:, None]
    gathered = np.bincount(places.ravel(), sizes.ravel(), count * width).reshape(*sizes.shape[:-1], width)
    errors["norm"] = np.abs(gathered - teacher.sizes).sum(axis=-1)
    return errors | {f"unit_{name}": error for name, error in by_unit.items()}


@np.errstate(all="ignore")  # a diverging start
def dead_units(run: History) -> Flags:
    """By start and unit: whether it is all but silent at the last row. None are known without `weights`."""
    if "weights" not in run:
        return np.zeros((len(run.repeats), 0), bool)

    def of_starts(some: slice) -> Flags:
        last = Units.at_last_row(run, some)
        strength = np.abs(last.outputs) * np.hypot(last.lengths, np.linalg.norm(last.bias, axis=-1))
        fair_share = (run.teacher_norm or np.sqrt(4 * run.silent_loss)) / strength.shape[1]
        # Only made inputs are known to have a variance of 1.
        shut = (last.bias[..., 0] < -SILENT_BIAS * last.lengths) & bool(run.teacher_norm)
        return last.is_shut(VANISHED) | (strength <= VANISHED * fair_share) | shut

    return run.by_blocks(of_starts)
