"""A student's weights in the teacher's frame: w = (P + iQ)·v/|v| + ρ·u, with u a unit vector orthogonal to v.

The exact gradient has the same form with the same u. For v = 0 all of w is ρ·u.
"""

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.exact import Teacher, phase_of
from fastneuron.kernels.neuron import PHASE, POINT_EXTRAS, add_coordinate, add_weight_terms
from fastneuron.kernels.primitives import fma, sqrt
from fastneuron.kernels.rule import COLLAPSED_SIZE, squared_norm
from fastneuron.kernels.tiles import Array


@subroutine
def teacher_of(point: Array) -> Teacher:
    inputs = len(point) - POINT_EXTRAS
    size = squared_norm(point, inputs)
    return Teacher(sqrt(size) if size >= COLLAPSED_SIZE else 0.0, phase_of(point[inputs + PHASE]))


@subroutine
def project(weights: Array, teacher: Array, norm: float, direction: Array) -> tuple[float, ...]:
    """P, Q, ρ and P − |v| of the first 2d `weights`. Writes u to `direction`, or zeros if ρ = 0."""
    dim = (len(teacher) - POINT_EXTRAS) // 2
    dot = 0.0
    for k in range(2 * dim):
        dot = fma(weights[k], teacher[k], dot)
    base = 1.0 if dot > 0.5 * norm * norm else 0.0  # measure from v or from 0, whichever is nearer
    re = im = 0.0
    for k in range(dim):
        v_re, v_im = teacher[k], teacher[dim + k]
        direction[k], direction[dim + k] = weights[k] - base * v_re, weights[dim + k] - base * v_im
        re, im = add_coordinate(re, im, direction[k], direction[dim + k], v_re, v_im)
    per_norm = 1.0 / norm if norm > 0.0 else 0.0
    re, im = re * per_norm, im * per_norm
    for k in range(dim):
        direction[k], direction[dim + k] = add_weight_terms(
            direction[k], direction[dim + k], -re * per_norm, -im * per_norm, teacher[k], teacher[dim + k]
        )
    rest = 0.0 if dim == 1 and norm > 0.0 else sqrt(squared_norm(direction, 2 * dim))
    per_rest = 1.0 / rest if rest > 0.0 else 0.0
    for k in range(2 * dim):
        direction[k] *= per_rest
    return fma(base, norm, re), im, rest, fma(base - 1.0, norm, re)


@inlined
def compose(
    along: float, across: float, rest: float, teacher: Array, norm: float, direction: Array, weights: Array
) -> None:
    """The reverse of `project`. `weights` may be `direction` itself."""
    dim = (len(teacher) - POINT_EXTRAS) // 2
    re, im = (along / norm, across / norm) if norm > 0.0 else (0.0, 0.0)
    for k in range(dim):
        weights[k], weights[dim + k] = add_weight_terms(
            rest * direction[k], rest * direction[dim + k], re, im, teacher[k], teacher[dim + k]
        )
