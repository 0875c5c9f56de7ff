"""The exact gradients that two activations call for."""

import numpy as np

from fastneuron.activations import Activation
from fastneuron.activations.exact import Method
from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.exact.real import RealGradients, Side, typical_parameter
from fastneuron.engine.exact.sectors import SectorGradients
from fastneuron.engine.models import Model, teacher_model
from fastneuron.engine.source import Floats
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
    """A thread will evaluate about so many `starts` at a time."""
    if method is Method.SECTORS:
        return SectorGradients(teacher, width, not student.activation.is_complex, scales, starts)
    return RealGradients(method, teacher, teacher_activation, student, width, scales, starts)


def gradients_of(
    spec: Spec, model: Model, teacher: Floats, scales: Floats | None, starts: int = LANES
) -> ExactGradients:
    """For students of this model, and the spec's teacher in any coordinates."""
    method = spec.exact_method
    assert method is not None
    parameter = typical_parameter(
        np.hstack(spec.student.parameter or [model.activation.usual_parameter or 1.0])
    )
    needs_slope = spec.learns_parameter and spec.data.mode == "population"
    student = Side(model.activation, model.has_bias, needs_slope, parameter)
    return exact_gradients(
        method, teacher, teacher_model(spec).activation, student, model.width, scales, starts
    )
