"""When a new list pays, and how wide to make it. Costs are counted in samples, never in seconds.

No choice here can make a result wrong, only slow. A start stakes a small allowance, plus what its lists have
saved so far, so screening that never pays costs little.
"""

import math
from typing import Any

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.ensemble import LEVELS
from fastneuron.kernels.forms import FORMS
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.screening import ROUNDING, turn_between
from fastneuron.kernels.tiles import Array

ALLOWANCE = 0.07  # of a full pass, for each step
NESTING = 6.0  # a list with levels left below it aims at this fraction of its parent
WORTHWHILE = 0.7  # a step on a new list must cost at most this share of one now
WANDERING = 4.0  # the most by which a speed is marked down for getting nowhere
FILL = 0.75  # of a list's room, by the estimate
_THRESHOLDS = 5.0  # on each edge, for a banded list: m = 0, ±h/2, ±h
_PRIOR = 10.0  # samples that steady an estimate from a short list


@inlined
def _share(angle: float, skin: float, coordinates: int) -> float:
    """The share of Gaussian samples within this of an edge. The factor on the skin is about E[|x|/|z|]."""
    return 2.0 / math.pi * (angle + skin * 1.25 * math.sqrt(coordinates - 1.36))


@inlined
def measured_density(start: Any, slot: Any, level: int, listed: int, coordinates: int) -> float:
    """A list's length over that expected of Gaussian inputs."""
    margin = _share(start.reach[level], start.skin[level], coordinates)
    share = margin + _share(start.window[level], 0.0, coordinates)
    if start.banded[level]:
        share = min(share, _THRESHOLDS * margin)
    return (listed + _PRIOR) / (slot.samples[0] * share + _PRIOR)


@inlined
def _anchor_cost(samples: float, coordinates: int, banded: bool) -> float:
    """Forms make an anchor dearer than a pass, more so in high dimension."""
    forms = FORMS if banded else 1
    return samples * (1.6 + forms * (0.5 + coordinates / 10.0)) + forms * 100.0 * coordinates


@inlined
def _step_cost(listed: float, segments: int, coordinates: int, banded: bool) -> float:
    """A list and its segments, its forms and the checks."""
    return listed + 64.0 * segments + 100.0 + (FORMS if banded else 1) * 4.0 * coordinates


@inlined
def track_speeds(start: Any, turn: float, phase_change: float, window_change: float) -> None:
    """Follow a rise in speed at once and a fall slowly. No estimate is 0 while anything moves."""
    start.band_speed = max(phase_change + abs(window_change), 0.5 * start.band_speed)
    start.reach_speed = max(phase_change + window_change, 0.05 * phase_change, 0.5 * start.reach_speed)
    start.turn_speed = max(min(turn, 1.0), 0.02 * start.reach_speed, 0.5 * start.turn_speed)


@subroutine
def plan_list(start: Any, slot: Any, coordinates: int, list_ends: Array, point: Array, outer: Array) -> bool:
    """Book this step's cost, and decide on a new innermost list, anchored at `point`. `outer` is anchor 1."""
    depth, everything = int(start.depth), slot.samples[0]
    cost, density = float(everything), start.density
    if depth:
        cost = _step_cost(slot.samples[depth], slot.segments[depth], coordinates, start.banded[depth] > 0)
    start.credit += (1.0 + ALLOWANCE) * everything - cost
    if start.step < start.calm_until:
        return False
    if depth:
        density = measured_density(start, slot, depth, slot.samples[depth], coordinates)

    parent = min(depth, LEVELS - 1)
    room = FILL * LANES * (list_ends[parent + 1] - list_ends[parent] - slot.chunks[parent])
    turn_speed = start.turn_speed
    if depth:  # a start that wanders gets less far than its speed suggests
        drift = turn_between(point, outer) / (start.step - start.outer_step)
        turn_speed = min(turn_speed, max(drift, turn_speed / WANDERING))
    turn_speed *= 1.0 + slot.window
    # Bands triple the forms, so they wait until a parent is short and plain lists shrink it no further.
    for kind in range(int(start.banded[parent]), 2 if parent else 1):
        banded = kind == 1
        # A list meant to last `life` steps holds floor + growth·life samples.
        reach_speed = start.band_speed if banded else start.reach_speed
        floor = 0.0 if banded else everything * density * _share(slot.window, 0.0, coordinates)
        growth = everything * density * _share(reach_speed, turn_speed, coordinates) + 1e-300
        growth *= _THRESHOLDS if banded else 1.0
        price = _anchor_cost(slot.samples[parent], coordinates, banded)
        life = math.sqrt(price / growth)  # the best for the last level
        if parent < LEVELS - 1:
            life = max(life, (slot.samples[parent] - floor) / (NESTING * growth))
        life = min(life, (room - floor) / growth, 8.0 * start.step)

        new_cost = _step_cost(floor + growth * life, slot.chunks[parent], coordinates, banded)
        saving = (cost - new_cost) * min(life, start.step)
        if life >= 2.0 and new_cost <= WORTHWHILE * cost and saving >= 1.2 * price and start.credit >= price:
            level = parent + 1
            if level == 1:
                start.outer_step = start.step
            start.credit, start.depth = start.credit - price, level
            start.banded[level], start.window[level] = banded, slot.window
            start.reach[level], start.skin[level] = reach_speed * life, turn_speed * life + 100.0 * ROUNDING
            return True
    start.calm_until = start.step + 1.0 + start.step // 64.0  # little changes in so few steps
    return False
