"""Making the `ExactGradients` that belong to a method, or to a spec."""

import numpy as np

from fastneuron.activations import Activation
from fastneuron.activations.exact import Method
from fastneuron.arrays import Floats
from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.exact.real import RealGradients, Side, typical_parameter
from fastneuron.engine.exact.sectors import SectorGradients
from fastneuron.engine.models import Model, teacher_model
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import Spec


def exact_gradients(
    method: Method,
    teacher: Floats,
    teacher_activation: Activation,
    student: Side,
    width: int,
    scales: Floats | None,
    starts: int,
) -> ExactGradients:
    """The evaluator for students of this `width`, of which a thread takes about `starts` at a time."""
    if method is Method.SECTORS:
        all_real = not student.activation.is_complex
        return SectorGradients(teacher, width, all_real, scales, starts)
    return RealGradients(method, teacher, teacher_activation, student, width, scales, starts)


def gradients_of(
    spec: Spec, model: Model, teacher: Floats, scales: Floats | None, starts: int = LANES
) -> ExactGradients:
    """The evaluator for a spec's students as this `model`, and its `teacher` in the same coordinates."""
    method = spec.exact_method
    assert method is not None
    parameters = spec.student.parameter or [model.activation.usual_parameter or 1.0]
    needs_slope = spec.learns_parameter and spec.data.mode == "population"
    student = Side(model.activation, model.has_bias, needs_slope, typical_parameter(np.hstack(parameters)))
    teacher_activation = teacher_model(spec).activation
    return exact_gradients(method, teacher, teacher_activation, student, model.width, scales, starts)
