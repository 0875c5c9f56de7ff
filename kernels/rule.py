"""The descent's rule: step size, edge window, update and projection."""

import math
from typing import Any, NamedTuple

from fastneuron.kernels.compiling import formula
from fastneuron.kernels.elementary import HALF_PI, larger, phase_sin_cos, smaller
from fastneuron.kernels.neuron import BIAS_IM, PHASE, POINT_EXTRAS
from fastneuron.kernels.primitives import Real, Truth, fma, sqrt, where

AUTOMATIC = -1.0
WINDOW_SCALE = 12.0  # over √n: a window with fewer samples traps the phase

# Every back end's record of a start begins with these: the step to evaluate next, and the last one's loss.
STEP, STATUS, LAST_LOSS = range(HEAD := 3)
# A start's status. A row of zeros is a start that has not begun.
NEW, MOVING, AT_REST, DIVERGED = 0.0, 1.0, 2.0, 3.0

# Bounds on the squared size of weights and bias, inside which |z|² neither overflows nor underflows.
DIVERGED_SIZE = 1e200
COLLAPSED_SIZE = 1e-280

_LARGEST_POWER = HALF_PI * math.sqrt(HALF_PI)


class Rule(NamedTuple):
    step_size: float
    decay: float  # infinite for a constant step
    edge_window: float  # or AUTOMATIC
    samples: int
    fresh: bool
    learns_bias: bool
    power_map: bool


@formula
def step_size_at(rule: Rule, step: Real) -> Real:
    """The size of the update that leaves this step."""
    return smaller(rule.step_size, rule.decay / (step + 1.0))


@formula
def squared_norm(values: Any, count: int) -> float:
    result = 0.0
    for k in range(count):
        result = fma(values[k], values[k], result)
    return result


@formula
def window_at(rule: Rule, step_size: float, point: Any) -> float:
    """The half-width h. A real neuron, at ψ = π/2, gets 0."""
    inputs = len(point) - POINT_EXTRAS
    phase = point[inputs + PHASE]
    window = rule.edge_window
    if window == AUTOMATIC:
        cosine = phase_sin_cos(phase)[1]
        populated = WINDOW_SCALE * sqrt((step_size if rule.fresh else 1.0) / rule.samples)
        stable = step_size * cosine * cosine * larger(1.0, squared_norm(point, inputs))
        window = larger(populated, stable)
    return smaller(window, smaller(phase, HALF_PI - phase))


@formula
def next_weight(weight: Real, slope: Real, step_size: Real) -> Real:
    return fma(-step_size, slope, weight)


@formula
def next_phase(phase: Real, slope: Real, step_size: Real, power_map: bool) -> Real:
    """Descend on ψ, or on u = (π/2 − ψ)^(3/2), and project."""
    if power_map:
        root = sqrt(HALF_PI - phase)
        power = (HALF_PI - phase) * root
        moved = larger(power + where(root > 0.0, step_size * (2.0 / 3.0) * slope / root, 0.0), 0.0)
        mapped = where(moved >= _LARGEST_POWER, 0.0, HALF_PI - moved ** (2.0 / 3.0))
        phase = where(moved == power, phase, mapped)  # the round trip must not move a phase at rest
    else:
        phase = next_weight(phase, slope, step_size)
    return smaller(larger(phase, 0.0), HALF_PI)


@formula
def is_bounded(squared_size: Real, loss: Real) -> Truth:
    """False once a start has diverged, NaN included."""
    return (squared_size < DIVERGED_SIZE) & (loss < math.inf)


@formula
def update(rule: Rule, step: float, point: Any, gradient: Any) -> float:
    """Move `point` on from this step, in place. Returns MOVING, or AT_REST if it never moves again."""
    inputs = len(point) - POINT_EXTRAS
    step_size = step_size_at(rule, step)
    moved = False
    for k in range(inputs + BIAS_IM + 1 if rule.learns_bias else inputs):
        value = next_weight(point[k], gradient[k], step_size)
        moved |= value != point[k]
        point[k] = value
    phase = next_phase(point[inputs + PHASE], gradient[inputs + PHASE], step_size, rule.power_map)
    moved |= phase != point[inputs + PHASE]
    point[inputs + PHASE] = phase

    size = squared_norm(point, inputs + BIAS_IM + 1)
    if size < COLLAPSED_SIZE:
        for k in range(inputs + BIAS_IM + 1):
            point[k] = 0.0
    if moved:
        return MOVING
    if rule.fresh:  # the next batch may move it, unless no sample can open its gate
        return AT_REST if phase == 0.0 or size == 0.0 else MOVING
    # A shrinking step narrows the automatic window, and with it the gradient may change.
    settled = rule.decay == math.inf or window_at(rule, step_size, point) == window_at(rule, 0.0, point)
    return AT_REST if settled else MOVING
