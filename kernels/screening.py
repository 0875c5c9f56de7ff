"""When a list stops being exact, and when a new one pays. Costs are counted in samples, never in seconds.

The gates depend on the direction of θ = (w, b) alone. With θ scaled to lie nearest the anchor θ₀, at a distance
turn·|θ₀|, z moves by at most turn·|θ₀|·|x| and the margin m by that plus |z₀|·|ψ − ψ₀|. So a sample with
|m₀| > reach·|z₀| + skin·|θ₀|·|x| keeps its gate and stays out of a window h while

    (1 + h)·turn + max(0, h + |ψ − ψ₀| − reach) < skin.
"""

import math
from typing import Any

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.ensemble import LEVELS
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import PHASE, POINT_EXTRAS
from fastneuron.kernels.primitives import fma
from fastneuron.kernels.rule import squared_norm
from fastneuron.kernels.tiles import Array

ROUNDING = 1e-11  # an angle well above the error in m
# A form is only accurate relative to its anchor, so it is replaced once the weights or the loss fall this far.
LARGEST_SHRINK, LARGEST_LOSS_DROP, NEGLIGIBLE_LOSS = 1e4, 1e6, 1e-26

ALLOWANCE = 0.08  # the share of a full pass that each step may stake on anchors that do not pay off
NESTING = 6.0  # a list with levels left below it aims at this fraction of its parent
WORTHWHILE = 0.8  # a new list must be this much shorter than the one in use
FILL = 0.75  # of a list's room, by the estimate
_PRIOR = 10.0  # samples that steady an estimate from a short list


@inlined
def turn_between(point: Array, anchor: Array) -> float:
    """The sine of the angle between their θ, or infinity if the anchor cannot serve the point."""
    size = len(point) - 1
    overlap = 0.0
    for k in range(size):
        overlap = fma(point[k], anchor[k], overlap)
    scale = overlap / squared_norm(point, size)
    if not 0.0 < scale < LARGEST_SHRINK:
        return math.inf
    distance = 0.0
    for k in range(size):
        gap = fma(scale, point[k], -anchor[k])
        distance = fma(gap, gap, distance)
    return math.sqrt(distance / squared_norm(anchor, size))


@inlined
def is_exact(point: Array, window: float, anchor: Array, reach: float, skin: float) -> bool:
    phase = len(point) - POINT_EXTRAS + PHASE
    overreach = max(0.0, window + abs(point[phase] - anchor[phase]) - reach)
    return (1.0 + window) * turn_between(point, anchor) + overreach + ROUNDING < skin


@inlined
def is_accurate(loss: float, anchor_loss: float, point: Array) -> bool:
    return anchor_loss <= LARGEST_LOSS_DROP * loss + NEGLIGIBLE_LOSS * squared_norm(point, len(point) - 1)


@inlined
def listed_share(reach: float, skin: float, inputs: int, has_bias: bool) -> float:
    """The expected share of Gaussian samples on a list. The factor on the skin is about E[|x|/|z|]."""
    return 2.0 / math.pi * (reach + skin * 1.25 * math.sqrt(inputs + has_bias - 1.36))


@inlined
def measured_density(listed: int, samples: int, share: float) -> float:
    return (listed + _PRIOR) / (samples * share + _PRIOR)


@inlined
def _anchor_cost(samples: float, inputs: int) -> float:
    """The Gram matrix makes an anchor dearer than a pass, more so in high dimension."""
    return samples * (2.5 + inputs / 12.0) + 20.0 * LANES * inputs


@inlined
def _step_cost(listed: float, inputs: int) -> float:
    """A list, its form and the checks."""
    return listed + LANES * (4.0 + inputs / 4.0)


@inlined
def track_speeds(start: Any, turn: float, phase_change: float, window_change: float) -> None:
    """Follow a rise in speed at once and a fall slowly. No estimate is 0 while anything moves."""
    reach_speed = max(phase_change + window_change, 0.05 * phase_change)
    start.reach_speed = max(reach_speed, 0.5 * start.reach_speed)
    start.turn_speed = max(min(turn, 1.0), 0.02 * reach_speed, 0.5 * start.turn_speed)


@subroutine
def plan_list(start: Any, slot: Any, window: float, inputs: int, has_bias: bool, list_ends: Array) -> bool:
    """Book this step's cost, and decide on a new innermost list. If True, its anchor is the current point."""
    depth, everything = int(start.depth), slot.samples[0]
    cost = _step_cost(slot.samples[depth], inputs) if depth else everything
    start.credit += (1.0 + ALLOWANCE) * everything - cost

    parent = min(depth, LEVELS - 1)
    price = _anchor_cost(slot.samples[parent], inputs)
    if start.credit < price or start.step < start.calm_until:
        return False
    per_share = everything * start.density
    if depth:
        share = listed_share(start.reach[depth], start.skin[depth], inputs, has_bias)
        per_share = everything * measured_density(slot.samples[depth], everything, share)

    # A list meant to last `life` steps holds floor + growth·life samples.
    turn_speed = (1.0 + window) * start.turn_speed
    floor = per_share * listed_share(window, 0.0, inputs, has_bias)
    growth = per_share * listed_share(start.reach_speed, turn_speed, inputs, has_bias) + 1e-300
    life = math.sqrt(price / growth)  # the best for the last level
    if parent < LEVELS - 1:
        life = max(life, (slot.samples[parent] - floor) / (NESTING * growth))
    room = FILL * LANES * (list_ends[parent + 1] - list_ends[parent] - slot.chunks[parent])
    life = min(life, (room - floor) / growth, 8.0 * start.step)

    new_cost = _step_cost(floor + growth * life, inputs)
    if life < 2.0 or new_cost > WORTHWHILE * cost or (cost - new_cost) * min(life, start.step) < 1.2 * price:
        return False
    start.credit -= price
    start.depth = parent + 1
    start.reach[parent + 1] = window + start.reach_speed * life
    start.skin[parent + 1] = turn_speed * life + 100.0 * ROUNDING
    return True
