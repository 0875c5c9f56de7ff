"""Students and teachers as points: their first values, and the named arrays that results show of them.

The kernels see every model as a *point*, an array (unit, ·) whose layout `kernels/maths/unit.py` gives.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.activations import RELU, Activation
from fastneuron.arrays import Floats, Integers
from fastneuron.engine.draws import Purpose, normals, uniforms
from fastneuron.engine.sigmas import sigma_of
from fastneuron.kernels.descent.starts import unit_size
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, OUTPUT, PARAMETER
from fastneuron.spec import Spec
from fastneuron.spec.tables import TEACHER_BIAS_SCALE, Data, Student, Teacher


@dataclass(frozen=True)
class Model:
    """The form of a student or a teacher. A point's numbers that it lacks keep the values of `blank`."""

    dim: int
    width: int = 1
    is_network: bool = False
    activation: Activation = RELU
    has_bias: bool = False
    label_parts: int = 1  # 2 with complex labels, which make a network's output weights complex too

    @classmethod
    def of(cls, table: Student | Teacher, data: Data) -> Self:
        is_network, has_bias = table.kind == "network", table.bias is not False
        return cls(data.dim, table.width or 1, is_network, table.activation_used, has_bias, data.label_parts)

    @property
    def is_complex(self) -> bool:
        return self.activation.is_complex

    @property
    def sigma(self) -> Sigma:
        """The activation, as kernels take it."""
        return sigma_of(self.activation, self.label_parts)

    @property
    def shape(self) -> tuple[int, int]:
        return self.width, unit_size(self.dim, self.label_parts)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def blank(self, *count: int) -> Floats:
        """Points (*count, unit, ·) with no weights and no bias, the parameter π/2 and the output weight 1."""
        points = np.zeros((*count, *self.shape))
        points[..., 2 * self.dim + PARAMETER], points[..., 2 * self.dim + OUTPUT] = HALF_PI, 1.0
        return points

    def _places(self) -> dict[str, tuple[int | slice, dict[str, int]]]:
        """For each named array of a result: its place in a unit, and the name and size of any axis there."""
        inputs = 2 * self.dim
        places: dict[str, tuple[int | slice, dict[str, int]]] = {
            "weights": (slice(inputs), {"input": inputs})
        }
        if self.is_network and self.label_parts == 2:
            places["output_weights"] = slice(inputs + OUTPUT, None), {"part": 2}
        elif self.is_network:
            places["output_weights"] = inputs + OUTPUT, {}
        if name := self.activation.parameter_name:
            places[name] = inputs + PARAMETER, {}
        if self.has_bias and self.is_network and not self.is_complex:
            places["bias"] = inputs + BIAS_RE, {}
        elif self.has_bias:
            places["bias"] = slice(inputs + BIAS_RE, inputs + BIAS_IM + 1), {"part": 2}
        return places

    def dimensions(self, unit: str = "unit") -> dict[str, dict[str, int]]:
        """The names and sizes of each named array's axes. A network's arrays begin with the axis `unit`."""
        first = {unit: self.width} if self.is_network else {}
        return {name: first | last for name, (_, last) in self._places().items()}

    def parts(self, points: Floats) -> dict[str, Floats]:
        """The named arrays of a result, such as "weights", as views of a point or of a stack of points."""
        unit = slice(None) if self.is_network else 0
        return {name: points[..., unit, place] for name, (place, _) in self._places().items()}

    def points(self, parts: Mapping[str, Any], *count: int) -> Floats:
        """Points (*count, unit, ·) that hold these named arrays. It is the reverse of `parts`."""
        points = self.blank(*count)
        for name, view in self.parts(points).items():
            view[...] = parts[name]
        return points


def in_parts(values: ArrayLike, parts: int) -> Floats:
    """Numbers with a new last axis: the real part, and with two parts the imaginary one."""
    return np.ascontiguousarray(np.stack([np.real(values), np.imag(values)][:parts], axis=-1), np.float64)


def with_norm(weights: Floats, norm: float) -> Floats:
    """Each row scaled to this length. It is summed in order, since BLAS would round by the CPU."""
    return norm * (weights / np.sqrt(np.cumsum(weights * weights, axis=1)[:, -1:]))


def teacher_model(spec: Spec) -> Model:
    """The teacher's form. A ReLU neuron stands in if the labels come from a file."""
    if spec.teacher is None:
        return Model(spec.data.dim, label_parts=spec.data.label_parts)
    return Model.of(spec.teacher, spec.data)


def teacher_point(spec: Spec) -> Floats:
    """The teacher, as given or drawn from the seed. It is a blank unit if the labels come from a file.

    Unit 0 of a random network is the random neuron of the same seed.
    """
    return _teacher_point(spec).copy()


@lru_cache(1)  # A run asks several times.
def _teacher_point(spec: Spec) -> Floats:
    """The teacher's units as a point. What the spec leaves open is drawn from the seed."""
    teacher, inputs = spec.teacher, 2 * spec.data.dim
    model = teacher_model(spec)
    if teacher is None:
        return model.blank()
    point, units = model.blank(), np.arange(model.width)
    if teacher.weights is None:
        weights = normals(spec.seed, Purpose.TEACHER_WEIGHTS, units, model.dim)
        point[:, :inputs] = with_norm(weights, teacher.norm)
    else:
        point[:, :inputs] = np.reshape(teacher.weights, (model.width, inputs))
    bias = point[:, inputs + BIAS_RE : inputs + BIAS_IM + 1]
    if teacher.biases:
        bias[:] = in_parts(teacher.biases, 2)
    elif teacher.bias is True:
        has_part = (1, 1 if model.is_complex else 0)
        bias[:] = TEACHER_BIAS_SCALE * normals(spec.seed, Purpose.TEACHER_BIAS, units, 1) * has_part
    elif teacher.bias:
        bias[:] = teacher.bias
    if name := model.activation.parameter_name:
        point[:, inputs + PARAMETER] = getattr(teacher, name)
    point[:, inputs + OUTPUT :] = in_parts(teacher.output_weights or 1.0, model.label_parts)
    return point


def start_points(spec: Spec, repeats: Integers) -> Floats:
    """The first points of the starts with these numbers, as given or drawn from the seed.

    A unit's draws of weights and phase do not depend on the width, and unit 0 has those of a neuron's start.
    """
    student, model = spec.student, Model.of(spec.student, spec.data)
    points, inputs, grid = model.blank(len(repeats)), 2 * model.dim, (len(repeats), model.width)
    repeat, unit = np.repeat(repeats, model.width), np.tile(np.arange(model.width), len(repeats))

    def given(starts: tuple[Any, ...], *shape: int) -> Floats:
        """An array (start, unit, *shape) from a key that has one entry for each start, or one for all."""
        chosen = (np.reshape(starts[repeat % len(starts)], (-1, *shape)) for repeat in repeats)
        return np.array([np.broadcast_to(start, (model.width, *shape)) for start in chosen])

    if student.weights:
        points[..., :inputs] = given(student.weights, inputs)
    else:
        weights = normals(spec.seed, Purpose.START_WEIGHTS, repeat, model.dim, unit[:, None])
        points[..., :inputs] = spec.init_scale_used * weights.reshape(*grid, inputs)
    if student.biases:
        points[..., inputs + BIAS_RE : inputs + BIAS_IM + 1] = in_parts(given(student.biases), 2)
    elif isinstance(student.bias, tuple):
        points[..., inputs + BIAS_RE : inputs + BIAS_IM + 1] = given(student.bias, 2)
    if parameters := student.phase or student.parameter:
        points[..., inputs + PARAMETER] = given(parameters)
    elif model.activation.has_edges:
        shares = uniforms(spec.seed, Purpose.START_PHASE, repeat, unit)
        points[..., inputs + PARAMETER] = HALF_PI * shares.reshape(grid)
    if student.output_weights:
        points[..., inputs + OUTPUT :] = in_parts(given(student.output_weights), model.label_parts)
    elif model.is_network:
        drawn = normals(spec.seed, Purpose.START_OUTPUTS, repeats, model.width).reshape(-1, 2, model.width)
        outputs = drawn.mT[..., : model.label_parts]
        points[..., inputs + OUTPUT :] = outputs / np.sqrt(model.width * model.label_parts)
    return points


def continued_points(model: Model, parts: Mapping[str, Floats], repeats: Integers) -> Floats:
    """The points at an earlier run's parameters. A bias or an imaginary output weight that it lacked is 0."""
    points = model.blank(len(repeats))
    for name, view in model.parts(points).items():
        if name in parts:
            earlier = parts[name][repeats % len(parts[name])]
            view[...] = earlier if earlier.ndim == view.ndim else in_parts(earlier, 2)
    return points
