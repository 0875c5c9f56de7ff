"""Students and teachers as points: their first values, and the named arrays that results show of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np

from fastneuron.activations import RELU, Activation
from fastneuron.engine.draws import Purpose, normals, uniforms
from fastneuron.engine.source import Floats, Integers
from fastneuron.kernels.maths.activations import Relu, Sigma, Zrelu
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, EXTRAS, OUTPUT, PARAMETER
from fastneuron.spec import Spec
from fastneuron.spec.tables import Student, Teacher

TEACHER_BIAS_SCALE = 0.5


@cache
def _sigma_of(activation: Activation) -> Sigma:
    return Zrelu() if activation.has_edges else Relu()


@dataclass(frozen=True)
class Model:
    """Which of a point's numbers a model has. The others keep their values in `blank`."""

    dim: int
    width: int = 1
    is_network: bool = False
    activation: Activation = RELU
    has_bias: bool = False

    @classmethod
    def of(cls, table: Student | Teacher, dim: int) -> Self:
        return cls(dim, table.width or 1, table.kind == "network", table.sigma, table.bias is not False)

    @property
    def is_complex(self) -> bool:
        return self.activation.is_complex

    @property
    def sigma(self) -> Sigma:
        """The activation, as kernels take it."""
        return _sigma_of(self.activation)

    @property
    def shape(self) -> tuple[int, int]:
        return self.width, 2 * self.dim + EXTRAS

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def blank(self, *count: int) -> Floats:
        points = np.zeros((*count, *self.shape))
        points[..., 2 * self.dim + PARAMETER], points[..., 2 * self.dim + OUTPUT] = HALF_PI, 1.0
        return points

    def _places(self) -> dict[str, tuple[int | slice, dict[str, int]]]:
        """Each named array's place in a unit, and its dimension there."""
        inputs = 2 * self.dim
        places: dict[str, tuple[int | slice, dict[str, int]]] = {
            "weights": (slice(inputs), {"input": inputs})
        }
        if self.is_network:
            places["output_weights"] = inputs + OUTPUT, {}
        if name := self.activation.parameter_name:
            places[name] = inputs + PARAMETER, {}
        if self.has_bias and self.is_network and not self.is_complex:
            places["bias"] = inputs + BIAS_RE, {}
        elif self.has_bias:
            places["bias"] = slice(inputs + BIAS_RE, inputs + BIAS_IM + 1), {"part": 2}
        return places

    def dimensions(self, unit: str = "unit") -> dict[str, dict[str, int]]:
        first = {unit: self.width} if self.is_network else {}
        return {name: first | last for name, (_, last) in self._places().items()}

    def parts(self, points: Floats) -> dict[str, Floats]:
        """Views of a point, or of a stack of them."""
        unit = slice(None) if self.is_network else 0
        return {name: points[..., unit, place] for name, (place, _) in self._places().items()}

    def points(self, parts: Mapping[str, Any], *count: int) -> Floats:
        """The reverse of `parts`."""
        points = self.blank(*count)
        for name, view in self.parts(points).items():
            view[...] = parts[name]
        return points


def teacher_model(spec: Spec) -> Model:
    """A ReLU neuron stands in if the labels come from a file."""
    return Model.of(spec.teacher, spec.data.dim) if spec.teacher else Model(spec.data.dim)


def teacher_point(spec: Spec) -> Floats:
    return _teacher_point(spec).copy()


@lru_cache(1)  # a run asks several times
def _teacher_point(spec: Spec) -> Floats:
    """A unit of no weight if the labels come from a file. Unit 0 of a random network is the random neuron."""
    teacher, inputs = spec.teacher, 2 * spec.data.dim
    model = teacher_model(spec)
    if teacher is None:
        return model.blank()
    point, units = model.blank(), np.arange(model.width)
    if teacher.weights is None:
        weights = normals(spec.seed, Purpose.TEACHER_WEIGHTS, units, model.dim)
        # Summed in order, since BLAS would round differently on another CPU.
        point[:, :inputs] = teacher.norm * (weights / np.sqrt(np.cumsum(weights * weights, axis=1)[:, -1:]))
    else:
        point[:, :inputs] = np.reshape(teacher.weights, (model.width, inputs))
    bias = point[:, inputs + BIAS_RE : inputs + BIAS_IM + 1]
    if teacher.bias is True:
        bias[:] = (
            TEACHER_BIAS_SCALE * normals(spec.seed, Purpose.TEACHER_BIAS, units, 1) * (1, model.is_complex)
        )
    elif teacher.bias:
        bias[:] = teacher.bias
    if model.activation.has_edges:
        point[:, inputs + PARAMETER] = teacher.phase
    point[:, inputs + OUTPUT] = teacher.output_weights or 1.0
    return point


def start_points(spec: Spec, repeats: Integers) -> Floats:
    """A unit's draws do not depend on the width, and unit 0 has the weights and phase of a neuron's start."""
    student, model = spec.student, Model.of(spec.student, spec.data.dim)
    points, inputs, grid = model.blank(len(repeats)), 2 * model.dim, (len(repeats), model.width)
    repeat, unit = np.repeat(repeats, model.width), np.tile(np.arange(model.width), len(repeats))

    def given(starts: tuple[Any, ...], *shape: int) -> Floats:
        """A list with one entry for each start, or one for all."""
        chosen = (np.reshape(starts[repeat % len(starts)], (-1, *shape)) for repeat in repeats)
        return np.array([np.broadcast_to(start, (model.width, *shape)) for start in chosen])

    if student.weights:
        points[..., :inputs] = given(student.weights, inputs)
    else:
        weights = normals(spec.seed, Purpose.START_WEIGHTS, repeat, model.dim, unit[:, None])
        points[..., :inputs] = (student.init_scale or inputs**-0.5) * weights.reshape(*grid, inputs)
    if isinstance(student.bias, tuple):
        points[..., inputs + BIAS_RE : inputs + BIAS_IM + 1] = given(student.bias, 2)
    if student.phase:
        points[..., inputs + PARAMETER] = given(student.phase)
    elif model.activation.has_edges:
        points[..., inputs + PARAMETER] = HALF_PI * uniforms(
            spec.seed, Purpose.START_PHASE, repeat, unit
        ).reshape(grid)
    if student.output_weights:
        points[..., inputs + OUTPUT] = given(student.output_weights)
    elif model.is_network:
        outputs = normals(spec.seed, Purpose.START_OUTPUTS, repeats, model.width)[:, : model.width]
        points[..., inputs + OUTPUT] = outputs / np.sqrt(model.width)
    return points
