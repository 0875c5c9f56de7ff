"""What follows from a spec for the course of its descent. The analysis asks here."""

import math

import numpy as np
from numpy.typing import NDArray

from fastneuron.spec.resolved import Spec
from fastneuron.spec.tables import Student, Teacher
from fastneuron.spec.values import Outputs

ROUNDING = 1e-13  # times |teacher|²: a smaller loss may be rounding,
FINE_ROUNDING = 1e-20  # or this, where the exact loss has a form without cancellation


def input_scales(spec: Spec) -> NDArray[np.float64]:
    """The standard deviation of each real coordinate of the inputs."""
    return np.tile(np.broadcast_to(spec.data.scales or 1.0, spec.data.dim), 2)


def has_constant_step(spec: Spec, steps: float) -> bool:
    """Whether the first so many updates all have one size. A decay may begin later."""
    descent = spec.descent
    return descent.decay is None or descent.decay >= descent.step_size * steps**descent.decay_power


def rounding_of(spec: Spec, loss: str) -> float:
    """The share of |teacher|² under which this loss means nothing. docs/exact.md gives the accuracy."""
    student, teacher = spec.student, spec.teacher
    is_fine = (
        teacher is not None
        and loss == "population"
        and spec.has_closed_form
        and spec.data.precision == "float64"
        and teacher.kind == "real"
        and (student.kind == "real" or (student.kind == "complex" and spec.data.dim == 1))
    )
    return FINE_ROUNDING if is_fine else ROUNDING


def can_represent(spec: Spec) -> bool:
    """Whether the student is known to have parameters at which it equals the teacher."""
    student, teacher = spec.student, spec.teacher
    if teacher is None:
        return False
    if student.activation or teacher.activation or spec.data.has_complex_labels:
        return False
    needs_phase = teacher.is_complex and bool(np.any(np.asarray(teacher.phase) < math.pi / 2))
    needs_bias = teacher.bias is True or any(teacher.bias or ())
    if (needs_phase and not student.is_complex) or (needs_bias and student.bias is False):
        return False
    wanted = _signs(teacher, teacher.output_weights)
    if student.kind == "network" and student.learn_outputs:
        return (student.width or 1) >= sum(wanted)
    if student.kind == "network" and not student.output_weights:
        return False  # the held output weights are random, and may lack a sign
    held = (_signs(student, outputs) for outputs in student.output_weights or [None])
    return all(positive >= wanted[0] and negative >= wanted[1] for positive, negative in held)


def can_reach_zero(spec: Spec) -> bool:
    """Whether the teacher itself is a minimum of what the descent lowers, with the loss 0."""
    return can_represent(spec) and not (spec.data.noise or spec.descent.weight_decay)


def _signs(table: Student | Teacher, outputs: Outputs | None) -> tuple[int, int]:
    """How many units have a positive output weight, and how many a negative one."""
    each = np.broadcast_to(outputs or 1.0, table.width or 1)
    return int(np.sum(each > 0)), int(np.sum(each < 0))
