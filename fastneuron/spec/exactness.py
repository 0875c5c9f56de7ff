"""Which loss over the whole population a spec has, and why it has no exact one.

An exact `Method` gives the loss and its gradient, as population mode needs. Some specs without one still have
the loss alone, from sums along lines.
"""

import itertools

import numpy as np

from fastneuron.activations.exact import Method, exact_method, has_short_series
from fastneuron.spec.tables import TEACHER_BIAS_SCALE, Tables, Teacher

_DRAWN_BIASES = (-3 * TEACHER_BIAS_SCALE, 3 * TEACHER_BIAS_SCALE)  # A random bias lies between these.


def _has_gaussian_teacher(spec: Tables) -> bool:
    return spec.teacher is not None and not spec.data.file and spec.data.inputs == "gaussian"


def _method_of_activations(spec: Tables) -> Method | None:
    """The method that the activations, the biases and the data allow, whatever the teacher's size."""
    if spec.teacher is None or not _has_gaussian_teacher(spec) or spec.data.has_complex_labels:
        return None
    has_bias = bool(spec.teacher.bias or spec.student.bias)
    return exact_method(spec.student.activation_used, spec.teacher.activation_used, has_bias)


def _largest_norm(teacher: Teacher, spec: Tables) -> float:
    """The length of the teacher's longest unit, times the inputs' scales. It is a bound for random ones."""
    scales = np.array(spec.data.scales or [1.0])
    inputs = 2 * spec.data.dim
    if not teacher.weights or len(teacher.weights) % inputs or len(scales) not in (1, spec.data.dim):
        return teacher.norm * float(scales.max())
    weights = np.reshape(teacher.weights, (-1, inputs)) * np.resize(scales, inputs)
    return float(np.linalg.norm(weights, axis=1).max())


def _teacher_suits_series(teacher: Teacher, spec: Tables) -> bool:
    """Whether the teacher's Hermite series is short at its largest norm and extreme biases and parameters."""
    activation, norm = teacher.activation_used, _largest_norm(teacher, spec)
    common_bias = _DRAWN_BIASES if teacher.bias is True else (teacher.bias or [0.0])[0]
    biases = teacher.biases or common_bias
    parameters = (activation.usual_parameter or 0.0) if teacher.parameter is None else teacher.parameter
    extremes = ({float(np.min(each)), float(np.max(each))} for each in (np.real(biases), parameters))
    return all(has_short_series(activation, norm, *each) for each in itertools.product(*extremes))


def method_of(spec: Tables) -> Method | None:
    """The method that gives the exact loss and its gradient, if any does."""
    method = _method_of_activations(spec)
    if method is Method.SERIES and spec.teacher and not _teacher_suits_series(spec.teacher, spec):
        return None
    return method


def has_population_loss(spec: Tables) -> bool:
    if spec.teacher is None or not _has_gaussian_teacher(spec):
        return False
    activations = spec.student.activation_used, spec.teacher.activation_used
    has_lines = all(each.has_line_loss(spec.data.has_complex_labels) for each in activations)
    return has_lines or method_of(spec) is not None


def why_not_exact(spec: Tables) -> str:
    """The reason that a spec with Gaussian inputs has no method, as the start of a message."""
    if spec.data.has_complex_labels:
        return "no exact loss is known for complex labels"
    if _method_of_activations(spec):
        return "the teacher's activation varies too fast, at the size of its weights, for the exact loss"
    return "no exact loss is known between these activations"
