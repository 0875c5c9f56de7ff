"""A single neuron from Python: its output, and its gradient on samples or exactly."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arguments import checked
from fastneuron.engine.contracts import Floats
from fastneuron.engine.neuron_student import exact_gradients, neuron_parts
from fastneuron.engine.team import Team, thread_count
from fastneuron.errors import BadInput
from fastneuron.kernels.elementary import HALF_PI
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.rows import fill_outputs, sum_terms
from fastneuron.kernels.rule import AUTOMATIC, Rule, window_at
from fastneuron.kernels.tiles import tiles_for
from fastneuron.sample_file import checked_inputs, checked_labels
from fastneuron.spec import values

_PIECE_VALUES = 2**19  # input coordinates in one thread's call
_BLOCK_VALUES = 2**11


@dataclass(frozen=True, eq=False, init=False)
class Neuron:
    """A zReLU neuron with a phase in [0, π/2], or without one a ReLU neuron.

    `weights` are 2d real numbers, the real parts first, or d complex ones. `bias` is a number or (re, im).
    """

    weights: Floats
    phase: float | None
    bias: tuple[float, float] | None

    def __init__(self, weights: Any, phase: float | str | None = None, bias: Any = None) -> None:
        try:
            vector = checked_inputs([weights], "weights")[0].copy()
        except BadInput:
            raise BadInput("weights must be a vector of 2d real or d complex numbers, all finite") from None
        vector.flags.writeable = False
        if isinstance(bias, complex | np.complexfloating):
            bias = (bias.real, bias.imag)
        if bias is not None:
            bias = checked("bias", values.bias, bias)
            if isinstance(bias, bool):
                raise BadInput("bias must be a number or (re, im); leave it out for none")
            if phase is None and bias[1]:
                raise BadInput("a real neuron's bias has no imaginary part; give one number, or a phase")
        object.__setattr__(self, "weights", vector)
        object.__setattr__(self, "phase", None if phase is None else checked("phase", values.angle, phase))
        object.__setattr__(self, "bias", bias)

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs (n,) for real inputs (n, 2d) or complex ones (n, d)."""
        inputs, point = self._inputs(x), self._point
        out = aligned_zeros((tiles_for(len(inputs)), LANES))

        def forward(tiles: slice) -> None:
            block = aligned_zeros((1, inputs.shape[1] + 1, LANES))
            fill_outputs(point, inputs[tiles.start * LANES : tiles.stop * LANES], block, out[tiles])

        with Team(thread_count(None)) as team:
            team.finish(forward, len(out), tiles_for(max(1, _PIECE_VALUES // inputs.shape[1])))
        return out.reshape(-1)[: len(inputs)]

    @property
    def _point(self) -> Floats:
        return np.array(
            [*self.weights, *(self.bias or (0, 0)), HALF_PI if self.phase is None else self.phase]
        )

    def _inputs(self, x: ArrayLike) -> Floats:
        inputs = checked_inputs(x, "x")
        if inputs.shape[1] != len(self.weights):
            raise BadInput(
                f"x has {inputs.shape[1]} real coordinates and the neuron has {len(self.weights)} weights"
            )
        return inputs


@dataclass(frozen=True, eq=False)
class Gradient:
    """The loss and its derivatives. `phase` and `bias` are None where the student has none."""

    loss: float
    weights: Floats
    phase: float | None = None
    bias: Floats | None = None


def _gradient(student: Neuron, slopes: Floats, loss: float) -> Gradient:
    if not np.isfinite([*slopes, loss]).all():
        raise BadInput("the loss overflows float64; scale the weights or the samples down")
    parts = neuron_parts(slopes, is_complex=student.phase is not None, has_bias=student.bias is not None)
    phase = float(parts["phase"]) if "phase" in parts else None
    return Gradient(float(loss), parts["weights"], phase, parts.get("bias"))


def _require_neuron(name: str, neuron: object) -> None:
    if not isinstance(neuron, Neuron):
        raise BadInput(f"{name} must be a fastneuron.Neuron, not {type(neuron).__name__}")


def sampled_gradient(
    student: Neuron, x: ArrayLike, y: ArrayLike, edge_window: float | Literal["auto"] = "auto"
) -> Gradient:
    """The loss on these samples and its gradient, with the term for the sector's moving edges.

    `edge_window` is in radians: "auto" is 12/√n, and 0 is plain autodiff.
    """
    _require_neuron("student", student)
    inputs, point = student._inputs(x), student._point
    samples, width = inputs.shape
    labels = checked_labels(y, samples, "y")
    edge_window = checked("edge_window", values.edge_window, edge_window)
    rule = Rule(
        0.0, math.inf, AUTOMATIC if edge_window == "auto" else edge_window, samples, False, False, False
    )
    with np.errstate(all="ignore"):  # an overflow is reported below
        window = float(window_at(rule, 0.0, point))
    piece = max(1, _PIECE_VALUES // width)
    partials = np.empty((-(-samples // piece), len(point) + 1))

    def backward(part: slice) -> None:
        block = aligned_zeros((tiles_for(max(1, _BLOCK_VALUES // width)), width + 1, LANES))
        sums = aligned_zeros((len(point) + 1, LANES))
        sum_terms(point, window, inputs[part], labels[part], block, sums, partials[part.start // piece])

    with Team(thread_count(None)) as team:
        team.finish(backward, samples, piece)
    means = partials.sum(axis=0) / samples
    return _gradient(student, means[:-1], means[-1] / 2)


def population_gradient(student: Neuron, teacher: Neuron) -> Gradient:
    """The exact loss over standard normal inputs, and its gradient (at a kink, a subgradient)."""
    for name, neuron in (("student", student), ("teacher", teacher)):
        _require_neuron(name, neuron)
        if neuron.bias is not None:
            raise BadInput(f"{name} has a bias, for which no exact loss is known; use sampled_gradient")
    if len(student.weights) != len(teacher.weights):
        raise BadInput(
            f"student has {len(student.weights)} weights and teacher has {len(teacher.weights)}; "
            "they must have the same number"
        )
    gradient = exact_gradients(student._point[None], teacher._point)[0]
    return _gradient(student, gradient[:-1], gradient[-1])
