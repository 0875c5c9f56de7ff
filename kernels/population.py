"""The exact loss and gradient of many points, one in each lane. A point's bits depend on no other lane."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastneuron.kernels.compiling import inlined, kernel
from fastneuron.kernels.exact import Teacher, Terms, corner_terms, finished, phase_of, planar_terms
from fastneuron.kernels.frame import compose, project, teacher_of
from fastneuron.kernels.lanes import LANES, REALS, broadcast, count_from, mask_bits
from fastneuron.kernels.neuron import BIAS_IM, BIAS_RE, LOSS, PHASE, POINT_EXTRAS
from fastneuron.kernels.primitives import Real, fma, sqrt, where
from fastneuron.kernels.tiles import Array


@intrinsic
def lane_of(_typer: Any, lanes: Any, lane: Any) -> Any:
    return types.float64(REALS, types.intp), lambda _context, builder, _, args: builder.extract_element(*args)


@inlined
def exact_terms(along: Real, across: Real, rest: Real, gap: Real, phase: Real, teacher: Teacher) -> Terms:
    """Each lane takes the planar form if it applies. The branches only skip what no lane needs."""
    own, zero = phase_of(phase), broadcast(0.0)
    in_line = rest == 0.0
    planar = in_line | ((own.cosine == 0.0) & (teacher.phase.cosine == 0.0))
    terms = Terms(zero, zero, zero, zero, zero)
    if mask_bits(~planar):
        terms = corner_terms(along, across, rest, own, teacher)
    if mask_bits(planar):
        lateral = abs(across)
        to_across, to_rest = where(across > 0.0, 1.0, where(across < 0.0, -1.0, 0.0)), zero
        if mask_bits(~in_line):  # to two real neurons, Q and ρ are one direction
            lateral = where(in_line, lateral, sqrt(fma(across, across, rest * rest)))
            alone = in_line | (lateral == 0.0)
            to_across, to_rest = where(alone, to_across, across / lateral), where(alone, 0.0, rest / lateral)
        loss, by_along, by_lateral, by_phase = planar_terms(along, gap, lateral, own, teacher)
        terms = Terms(
            where(planar, loss, terms.loss),
            where(planar, by_along, terms.along),
            where(planar, by_lateral * to_across, terms.across),
            where(planar, by_lateral * to_rest, terms.rest),
            where(planar, by_phase, terms.phase),
        )
    return finished(terms, fma(along, along, fma(across, across, rest * rest)))


@kernel
def population_gradients(points: Array, teacher_point: Array, gradients: Array) -> None:
    """Fill `gradients` (k, 2d + 4) for `points` (k, 2d + 3), whose biases are 0."""
    teacher, inputs = teacher_of(teacher_point), len(teacher_point) - POINT_EXTRAS
    for first in range(0, len(points), LANES):
        along = across = rest = gap = phase = broadcast(0.0)
        count = min(LANES, len(points) - first)
        for lane in range(count):
            point, onward = points[first + lane], count_from(0) >= lane
            place = project(point, teacher_point, teacher.norm, gradients[first + lane])
            along, across = where(onward, place[0], along), where(onward, place[1], across)
            rest, gap = where(onward, place[2], rest), where(onward, place[3], gap)
            phase = where(onward, point[inputs + PHASE], phase)
        terms = exact_terms(along, across, rest, gap, phase, teacher)
        for lane in range(count):
            gradient = gradients[first + lane]
            slopes = lane_of(terms.along, lane), lane_of(terms.across, lane), lane_of(terms.rest, lane)
            compose(slopes[0], slopes[1], slopes[2], teacher_point, teacher.norm, gradient, gradient)
            gradient[inputs + BIAS_RE] = gradient[inputs + BIAS_IM] = 0.0
            gradient[inputs + PHASE] = lane_of(terms.phase, lane)
            gradient[inputs + LOSS] = lane_of(terms.loss, lane)
