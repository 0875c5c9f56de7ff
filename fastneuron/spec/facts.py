"""What follows from a spec for the course of its descent. The analysis asks here."""

from collections import Counter

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.activations.symmetries import matching_parameters, symmetries_of
from fastneuron.arrays import Complexes, Floats
from fastneuron.spec.resolved import Spec
from fastneuron.spec.tables import Student, Teacher
from fastneuron.spec.values import Outputs

ROUNDING = 1e-13  # times |teacher|²: a smaller loss may be rounding,
FINE_ROUNDING = 1e-20  # or this, where the exact loss has a form without cancellation,
SERIES_ROUNDING = 1e-12  # or this, where it is a series that has been cut


def input_scales(spec: Spec) -> Floats:
    """The standard deviation of the inputs along each real coordinate of a result's weights."""
    scales, inputs = spec.data.scales, 2 * spec.weights_dim
    return np.resize(scales, inputs) if scales else np.ones(inputs)


def has_constant_step(spec: Spec, steps: float) -> bool:
    """Whether the first so many updates have one size, but for a warm-up in their first tenth."""
    return spec.descent.step_sizes.is_constant(max(steps / 10, 1), max(steps, 1))


def rounding_of(spec: Spec, loss: str) -> float:
    """The share of |teacher|² under which this loss means nothing. docs/exact.md gives the accuracy."""
    method = spec.exact_method if loss == "population" else None
    if method is Method.SERIES:
        return SERIES_ROUNDING
    student, teacher = spec.student, spec.teacher
    is_fine = (
        teacher is not None
        and method is Method.SECTORS
        and spec.data.precision == "float64"
        and teacher.kind == "real"
        and (student.kind == "real" or (student.kind == "complex" and spec.data.dim == 1))
    )
    return FINE_ROUNDING if is_fine else ROUNDING


def noise_loss(spec: Spec) -> float:
    """What label noise adds to a loss on samples. Complex labels have it in both parts."""
    return spec.data.noise**2 / 2 * spec.data.label_parts


def held_parameters(spec: Spec) -> Floats | None:
    """The values of a formula's p that the student's units keep. None means that any value can occur."""
    student = spec.student
    if student.learn_parameter or not student.parameter:
        return None
    return np.unique(np.hstack(student.parameter))


def can_represent(spec: Spec) -> bool:
    """Whether the student is known to have parameters at which it equals the teacher."""
    student, teacher = spec.student, spec.teacher
    if teacher is None or not _has_activation_of(teacher, spec):
        return False
    if (teacher.bias is True or any(teacher.bias or ())) and student.bias is False:
        return False
    if "network" not in (student.kind, teacher.kind):
        return True
    if student.kind == "network" and student.learn_outputs:
        return (student.width or 1) >= len(_outputs_in_use(teacher, teacher.output_weights))
    if student.kind == "network" and not student.output_weights:
        return False  # The held output weights are random, and may lack a sign.
    wanted = _kinds_of_output(teacher, teacher.output_weights, spec)
    held = [_kinds_of_output(student, outputs, spec) for outputs in student.output_weights or [None]]
    # A unit that is not needed cannot lose a held output weight, so it must be silent without weights.
    parameters = held_parameters(spec)
    can_be_silent = not student.activation_used(0, 1.0 if parameters is None else parameters).any()
    return all(kinds >= wanted if can_be_silent else kinds == wanted for kinds in held)


def can_reach_zero(spec: Spec) -> bool:
    """Whether the teacher itself is a minimum of what the descent lowers, with the loss 0."""
    return can_represent(spec) and not (spec.data.noise or spec.descent.weight_decay)


def _has_activation_of(teacher: Teacher, spec: Spec) -> bool:
    """Whether the student's units can give the output of each of the teacher's, at the same weights."""
    held = held_parameters(spec)
    if held is not None and len(held) > 1:  # The units differ, so they must be the teacher's, one for one.
        is_alike = (spec.student.activation, spec.student.width) == (teacher.activation, teacher.width)
        has_outputs = spec.student.learn_outputs or spec.student.output_weights == (teacher.output_weights,)
        return is_alike and has_outputs and set(spec.student.parameter or ()) == {teacher.parameter}
    activations = spec.student.activation_used, teacher.activation_used
    taught = teacher.phase or teacher.parameter or 0.0
    matching = matching_parameters(*activations, taught, spec.data.has_complex_labels, held)
    return bool(np.isfinite(matching).all())


def _outputs_in_use(table: Student | Teacher, outputs: Outputs | None) -> Complexes:
    """The output weight of each of the table's units, but for those that are 0."""
    each = np.broadcast_to(np.asarray(outputs or 1.0, np.complex128), table.width or 1)
    return each[each != 0]


def _kinds_of_output(table: Student | Teacher, outputs: Outputs | None, spec: Spec) -> Counter[complex]:
    """Count the output weights other than 0. Those that the student's symmetries exchange count as equal."""
    held = held_parameters(spec)
    turns, scaling, _ = symmetries_of(spec.student.activation_used, held, spec.data.has_complex_labels)
    each = _outputs_in_use(table, outputs)
    trades_scale = scaling is not None and (held is None or not scaling.parameter_degree)
    kinds = np.round((each / np.abs(each)) ** turns.output_turns, 12) * (1 if trades_scale else np.abs(each))
    return Counter(kinds.tolist())
