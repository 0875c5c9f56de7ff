"""A real or complex neuron as the student."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.contracts import Floats, Integers
from fastneuron.engine.draws import Purpose, given_starts, normals, uniforms
from fastneuron.engine.team import Team
from fastneuron.kernels.elementary import HALF_PI
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import BIAS_RE, PHASE, POINT_EXTRAS
from fastneuron.kernels.passes import add_squared_errors
from fastneuron.kernels.population import population_gradients
from fastneuron.spec import Spec

_EXACT_VALUES = 2**16  # parameters in one call
_PIECE_VALUES = 2**22  # sample coordinates read by one call


def neuron_parts(points: Floats, *, is_complex: bool, has_bias: bool) -> dict[str, Floats]:
    """The weights of a point or of a stack of them, and the phase and bias where they apply."""
    inputs = points.shape[-1] - POINT_EXTRAS
    parts = {"weights": points[..., :inputs]}
    if is_complex:
        parts["phase"] = points[..., inputs + PHASE]
    if has_bias:
        parts["bias"] = points[..., inputs + BIAS_RE : inputs + PHASE]
    return parts


def exact_gradients(points: Floats, teacher: Floats) -> Floats:
    """For each point without bias, the gradient of its exact loss and then that loss."""
    gradients = np.empty((len(points), len(teacher) + 1))
    population_gradients(np.ascontiguousarray(points), teacher, gradients)
    return gradients


def start_weights(spec: Spec, repeats: Integers, unit: int | Integers = 0) -> Floats:
    scale = spec.student.init_scale or (2 * spec.data.dim) ** -0.5
    return scale * normals(spec.seed, Purpose.START_WEIGHTS, repeats, spec.data.dim, unit)


class NeuronStudent:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.point_size = 2 * spec.data.dim + POINT_EXTRAS
        dimensions = {"weights": {"input": 2 * spec.data.dim}, "phase": {}, "bias": {"part": 2}}
        self.columns = {name: dimensions[name] for name in self.split(np.zeros(self.point_size))}

    def starts(self, repeats: Integers) -> Floats:
        spec, student = self._spec, self._spec.student
        weights = given_starts(student.weights, repeats) if student.weights else start_weights(spec, repeats)
        bias = given_starts(student.bias if isinstance(student.bias, tuple) else ((0, 0),), repeats)
        if student.kind == "complex" and student.phase is None:
            phase = HALF_PI * uniforms(spec.seed, Purpose.START_PHASE, repeats)
        else:
            phase = given_starts(student.phase or (HALF_PI,), repeats)
        return np.column_stack([weights, bias, phase])

    def split(self, points: Floats) -> dict[str, Floats]:
        student = self._spec.student
        return neuron_parts(points, is_complex=student.kind == "complex", has_bias=student.bias is not False)

    def population_loss(self, points: Floats, teacher: Floats, team: Team) -> Floats:
        losses = np.empty(len(points))

        def evaluate(part: slice) -> None:
            losses[part] = exact_gradients(points[part], teacher)[:, -1]

        team.finish(evaluate, len(points), max(LANES, _EXACT_VALUES // self.point_size))
        return losses

    def sample_loss(self, points: Floats, tiles: NDArray[Any], samples: int, team: Team) -> Floats:
        points, errors = np.ascontiguousarray(points), np.zeros(len(points))
        piece = max(1, min(max(8, _PIECE_VALUES // tiles.size), len(points) // team.size))
        team.finish(lambda part: add_squared_errors(points[part], tiles, errors[part]), len(points), piece)
        return errors / (2 * samples)
