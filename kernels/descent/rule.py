"""The descent's rule: the step size, the edge window, and the step of an activation's parameter.

A zReLU jumps at the edges of its sector, so the slope in its phase ψ is estimated from the samples within a
window around them. docs/model.md gives the formulas.
"""

import math

from fastneuron.kernels.maths.elementary import HALF_PI, larger, phase_sin_cos, power, smaller
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Part, Struct

AUTOMATIC = -1.0  # stands for edge_window = "auto"
WINDOW_SCALE = 12.0  # The automatic window is at least this over √n. One with fewer samples traps the phase.
NO_SCHEDULE = Part.absent(t=0.0, result=0.0)

_LARGEST_POWER = HALF_PI * math.sqrt(HALF_PI)  # u = (π/2 − ψ)^(3/2) at ψ = 0


class Rule(Struct):
    """What the kernels need of a spec's descent, apart from the optimizer. `stepper.rule_of` makes it."""

    step_size: float = 0.0
    decay: float = math.inf
    decay_power: float = 1.0
    has_schedule: bool = False
    schedule: Part = NO_SCHEDULE  # (t) → the factor of update t
    never_grows_from: float = 1.0  # From this t on, no update is larger than the one before it,
    constant_from: float = 1.0  # and from this one on, all have one size.
    phase_speed: float = 1.0
    power_map: bool = False  # whether u descends in place of ψ
    edge_window: float = 0.0  # or AUTOMATIC
    complex_labels: bool = False  # With them, zReLU still jumps at ψ = π/2.
    per_sample: float = 0.0  # 1/n of a fixed set
    per_batch: float = 0.0  # the optimizer's gain over the size of a random batch; 0 without such batches
    lowest: float = -math.inf  # The activation's parameter stays between these two.
    highest: float = math.inf
    shut_parameter: float = math.nan  # the parameter at which no sample can move a unit, if there is one
    is_stuck_at_zero: bool = False  # whether no sample can move a unit whose weights and bias are 0


@inlined
def step_size_at(rule: Rule, step: Real, factor: Real) -> Real:
    """The step size η of the update that leaves this step. `factor` is the schedule's, if there is one."""
    size, time = like(step, rule.step_size), step + 1.0
    if rule.decay != math.inf:
        divisor = time if rule.decay_power == 1.0 else power(time, rule.decay_power)
        size = smaller(size, rule.decay / divisor)
    return size * factor if rule.has_schedule else size


@inlined
def window_at(rule: Rule, step_size: Real, phase: Real, squared_output: Real, strength: Real) -> Real:
    """The half-width h of a unit's edge window, or 0 for units without edges. `strength` is Σ |o|²·|w|².

    The automatic window holds enough samples, and is wide enough that a step cannot make the edge oscillate.
    A step moves an edge through the weights, in proportion to o², and through the phase, to the strength.
    """
    if rule.edge_window == 0.0:
        return like(phase, 0.0)
    jump = where(rule.complex_labels, 1.0, phase_sin_cos(phase)[1])  # at the edge, over |z|
    populated = WINDOW_SCALE * sqrt(larger(rule.per_sample, step_size * rule.per_batch))
    stiffness = larger(larger(1.0, squared_output), rule.phase_speed * strength)
    stable = step_size * jump * jump * stiffness
    window = where(rule.edge_window == AUTOMATIC, larger(populated, stable), rule.edge_window)
    return smaller(window, smaller(phase, where(rule.complex_labels, HALF_PI / 2, HALF_PI - phase)))


@inlined
def mapped_slope(rule: Rule, phase: Real, slope: Real) -> Real:
    """From the slope in the parameter to that in what descends: the same, or u = (π/2 − ψ)^(3/2)."""
    if not rule.power_map:
        return slope
    root = sqrt(HALF_PI - phase)
    return where(root > 0.0, -(2.0 / 3.0) * slope / root, 0.0)


@inlined
def within_range(rule: Rule, parameter: Real) -> Real:
    return smaller(larger(parameter, rule.lowest), rule.highest)


@inlined
def next_parameter(rule: Rule, parameter: Real, direction: Real, step_size: Real) -> Real:
    """The activation's parameter after a step against `direction`, kept within its range."""
    rate = -step_size * rule.phase_speed
    if rule.power_map:
        mapped = (HALF_PI - parameter) * sqrt(HALF_PI - parameter)
        moved = larger(fma(rate, direction, mapped), 0.0)
        back = where(moved >= _LARGEST_POWER, 0.0, HALF_PI - power(moved, 2.0 / 3.0))
        parameter = where(moved == mapped, parameter, back)  # The round trip must not move a phase at rest.
    else:
        parameter = fma(rate, direction, parameter)
    return within_range(rule, parameter)
