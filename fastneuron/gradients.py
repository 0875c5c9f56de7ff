"""`sampled_gradient` and `population_gradient`: the loss and gradient of one `Neuron` or `Network`.

They check a user's arguments, and then call the engine's own kernels.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.activations.exact import Method, exact_method
from fastneuron.arguments import checked
from fastneuron.arrays import Floats
from fastneuron.engine.exact.methods import exact_gradients
from fastneuron.engine.exact.real import Side, typical_parameter
from fastneuron.engine.models import Model, in_parts
from fastneuron.engine.sampled.given import gradient_on
from fastneuron.exceptions import BadInput
from fastneuron.kernels.descent.rule import AUTOMATIC
from fastneuron.models import Network, Neuron, Numbers
from fastneuron.sample_file import checked_labels
from fastneuron.spec import values


@dataclass(frozen=True, eq=False)
class Gradient:
    """The loss and its derivatives, each shaped like the student's own parameter, or None if it has none.

    A complex derivative is ∂/∂re + i·∂/∂im, so that subtracting it descends.
    """

    loss: float
    weights: Numbers
    phase: float | Floats | None = None
    bias: complex | Numbers | None = None
    output_weights: Numbers | None = None
    parameter: float | Floats | None = None

    @property
    def phases(self) -> float | Floats | None:
        """`phase`, as a network calls it."""
        return self.phase


def _gradient(student: Neuron | Network, loss: float, slopes: Floats) -> Gradient:
    """The `Gradient` for slopes in the layout of a point. An overflow is refused."""
    parts = student.model.parts(slopes)
    if not math.isfinite(loss) or not all(np.isfinite(part).all() for part in parts.values()):
        raise BadInput("the loss overflows float64; scale the weights or the samples down")
    return Gradient(float(loss), **student.as_given(slopes))


def _require_model(name: str, model: object) -> None:
    if not isinstance(model, Neuron | Network):
        raise BadInput(f"{name} must be a fastneuron.Neuron or Network, not {type(model).__name__}")


def sampled_gradient(
    student: Neuron | Network, x: ArrayLike, y: ArrayLike, edge_window: float | Literal["auto"] = "auto"
) -> Gradient:
    """The loss on these samples and its gradient, with zReLU's term for its moving edges.

    If `y` is complex, so is the student's output, and so are the slopes in its output weights.
    `edge_window` is in radians: "auto" is 12/√n, and 0 is plain autodiff.
    """
    _require_model("student", student)
    inputs = student.inputs_in(x)
    labels = checked_labels(y, len(inputs), "y")
    if np.iscomplexobj(labels):
        student = student.with_complex_labels()
    labels = in_parts(labels, student.model.label_parts)
    edge_window = checked("edge_window", values.edge_window, edge_window)
    window = AUTOMATIC if edge_window == "auto" else float(edge_window)
    return _gradient(student, *gradient_on(student.model, student.point, inputs, labels, window))


def population_gradient(student: Neuron | Network, teacher: Neuron | Network) -> Gradient:
    """The exact loss over standard normal inputs, and its gradient (at a kink, a subgradient)."""
    for name, model in (("student", student), ("teacher", teacher)):
        _require_model(name, model)
        if model.labels == "complex":
            raise BadInput(
                f"no exact gradient is known for this {name}'s complex labels; use sampled_gradient"
            )
    own, other = 2 * student.model.dim, 2 * teacher.model.dim
    if own != other:
        raise BadInput(f"student has {own} weights and teacher has {other}; they must have the same number")
    parameter = 0.0 if student.parameter is None else typical_parameter(np.asarray(student.parameter))
    method, record, evaluate = _exact_evaluator(teacher, student.model, parameter, threading.get_ident())
    record["point"][:] = student.point
    evaluate()
    if method is Method.SERIES and np.isnan(record["loss"]):
        raise BadInput(
            "the weights are too large for the exact loss of these activations; use sampled_gradient"
        )
    return _gradient(student, record["loss"].item(), record["gradient"])


def _exact_method(student: Model, teacher: Model) -> Method:
    """The method of the exact loss between two models. If there is none, the error says why."""
    activations = student.activation, teacher.activation
    if method := exact_method(*activations, student.has_bias or teacher.has_bias):
        return method
    if exact_method(*activations, has_bias=False):
        name = "student" if student.has_bias else "teacher"
        raise BadInput(f"{name} has a bias, for which no exact gradient is known; use sampled_gradient")
    raise BadInput("no exact gradient is known between these activations; use sampled_gradient")


@lru_cache(8)
def _exact_evaluator(
    teacher: Neuron | Network, model: Model, parameter: float, thread: int
) -> tuple[Method, dict[str, Floats], Callable[[], None]]:
    """The method, and `ExactGradients.for_one_point`, for students of this model and typical p.

    Setting up takes longer than evaluating, so it is cached for a user's loop. `thread` is only part of the
    cache's key, which keeps threads from sharing the arrays.
    """
    method = _exact_method(model, teacher.model)
    student = Side(model.activation, model.has_bias, model.activation.parameter_name is not None, parameter)
    exact = exact_gradients(
        method, teacher.point, teacher.model.activation, student, model.width, scales=None, starts=1
    )
    return method, *exact.for_one_point()
