"""How each unit moves, and the margins that a list therefore needs to last for so many steps.

A unit that keeps its course is anchored halfway along it, and its list is wide only in that direction.
One that does not is anchored where it is, with the same margin all round.
"""

import math
from typing import NamedTuple

from fastneuron.kernels.descent.rule import within_range
from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.maths.unit import EXTRAS, PARAMETER
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.screening.records import (
    BAND_SPEED,
    BEND,
    JITTER,
    LEAD,
    REACH,
    REACH_SPEED,
    SHRINKING,
    SKIN,
    SLOWING,
    STRIDE,
    TURN_SPEED,
    WIDENING,
    WINDOW,
    Screening,
)
from fastneuron.kernels.screening.validity import ROUNDING, scale_towards, turn_between, turning_size
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma, sqrt
from fastneuron.kernels.simd.structs import Record

_STEADY = 0.04  # the most JITTER of a unit that keeps its course
_LEAST_SWERVE, _MOST_SWERVE = 0.06, 0.6  # the room to stray from that course, over its length
_SPARE = 0.03  # the same room for a motion that can go only one way, such as the phase's
_WANDERING = 4.0  # the most by which a speed is marked down for getting nowhere


class Draft(NamedTuple):
    """A list that the planner considers making."""

    banded: int
    span: float  # the steps that its margins cover, at the present speeds
    life: float  # the steps that it should last, over which its margins allow the courses to bend
    padding: float  # a skin for every unit, whatever its speed
    length: float  # the samples that it is expected to hold


@inlined
def _note_bend(speeds: Array, unit: int, turn: float, change: float, along: float) -> None:
    """Update a unit's BEND, from its squared velocity, the squared change in that, and their dot product.

    A great circle is straight for `validity.py`, so the bend that it has in space is taken off.
    """
    bend = (change - along * along / (turn + 1e-300)) / (turn + 1e-300) - turn
    store(speeds, (unit, BEND), max(min(bend, 1.0), 0.25 * load(speeds, (unit, BEND)), 1e-100))


@inlined
def track_motion(screening: Screening, point: Array, work: Record, plan: Record) -> None:
    """Update each unit's velocity and speeds in the plan, from the step that has just led to `point`.

    The estimates follow a rise in speed at once and a fall slowly, so none is 0 while anything moves.
    """
    speeds, velocity, phase = plan.speeds, plan.velocity, 2 * screening.shape.dim + PARAMETER
    for unit in range(screening.shape.width):
        opening = load(point, (unit, phase)) - load(plan.anchors, (0, unit, phase))  # the step in ψ
        change = load(velocity, (unit, phase)) - opening
        turn = jitter = slowing = 0.0
        phase_jitter, phase_slowing = change * change, change * opening
        store(velocity, (unit, phase), opening)
        scale, size = scale_towards(screening, plan.anchors[0], point, unit)
        per_length = 1.0 / sqrt(size) if scale else 0.0
        for k in range(turning_size(screening)):
            step = fma(-scale, load(plan.anchors, (0, unit, k)), load(point, (unit, k))) * per_length
            change = load(velocity, (unit, k)) - step
            turn = fma(step, step, turn)
            jitter = fma(change, change, jitter)
            slowing = fma(change, step, slowing)
            store(velocity, (unit, k), step)
        _note_bend(speeds, unit, turn, jitter, slowing)
        jitter, slowing = jitter + phase_jitter, slowing + phase_slowing
        squared_speed = fma(opening, opening, turn) + 1e-300
        if scale or size == 0.0:
            jitter, turn = jitter / squared_speed, sqrt(turn)
        else:  # The step was too long to measure.
            jitter = turn = 1.0
        store(speeds, (unit, JITTER), max(min(jitter, 1.0), 0.5 * load(speeds, (unit, JITTER))))
        store(speeds, (unit, SLOWING), max(slowing / squared_speed, 0.0))

        widening = sector_in(work.sectors, unit).window - load(plan.margins, (0, unit, WINDOW))
        opening = abs(opening)
        stride = 2.0 * (turn + abs(widening)) + opening + 1e-15
        store(speeds, (unit, STRIDE), stride if scale else math.inf)
        store(speeds, (unit, SHRINKING), max(1.0 - scale, 0.0))
        reach = max(opening + widening, 0.05 * opening, 0.5 * load(speeds, (unit, REACH_SPEED)))
        store(speeds, (unit, WIDENING), widening)
        store(speeds, (unit, REACH_SPEED), reach)
        band = max(opening + abs(widening), 0.5 * load(speeds, (unit, BAND_SPEED)))
        store(speeds, (unit, BAND_SPEED), band)
        turn = max(min(turn, 1.0), 0.02 * reach, 0.5 * load(speeds, (unit, TURN_SPEED)))
        store(speeds, (unit, TURN_SPEED), turn)


@inlined
def keeps_course(plan: Record, unit: int) -> bool:
    """Whether the unit's velocity changes so little that its anchor can lie ahead of it."""
    return load(plan.speeds, (unit, JITTER)) < _STEADY


@inlined
def _edge_speeds(screening: Screening, plan: Record, unit: int) -> tuple[float, float]:
    """How fast the window's upper and lower end move outwards."""
    opening = load(plan.velocity, (unit, 2 * screening.shape.dim + PARAMETER))
    widening = load(plan.speeds, (unit, WIDENING))
    return max(widening + opening, 0.0), max(widening - opening, 0.0)


@inlined
def margin_speeds(
    screening: Screening, start: Record, work: Record, plan: Record, unit: int, banded: int, life: float
) -> tuple[float, float, float]:
    """The reach, skin and lead for each step that a list covers, if it is to last for `life` steps."""
    turn, widened = load(plan.speeds, (unit, TURN_SPEED)), 1.0 + sector_in(work.sectors, unit).window
    reach = load(plan.speeds, (unit, BAND_SPEED if banded else REACH_SPEED))
    if not keeps_course(plan, unit):
        if work.tier:  # A unit that wanders gets less far than its speed suggests.
            net_turn = turn_between(screening, start.point, plan, 1, unit, False)
            turn = min(turn, max(net_turn / (start.step - plan.outer_step), turn / _WANDERING))
        return reach, turn * widened, 0.0
    upper, lower = _edge_speeds(screening, plan, unit)
    reach = 0.5 * (reach if banded else upper + lower) + _SPARE * reach
    if screening.coordinates == 2:  # In a plane there is only one way to turn, so a skin serves as a lead.
        return reach, (0.5 + _SPARE) * turn * widened, 0.0
    # A course that bends by a small angle ends half that angle off its first direction.
    swerve = min(_LEAST_SWERVE + 0.5 * life * sqrt(load(plan.speeds, (unit, BEND))), _MOST_SWERVE)
    return reach, swerve * turn * widened, 0.5 * turn


@inlined
def place_anchor(
    screening: Screening, start: Record, work: Record, plan: Record, tier: int, draft: Draft
) -> None:
    """Set a tier's anchor, leads and margins in the plan, to cover `draft.span` steps from here."""
    phase, banded, steps = 2 * screening.shape.dim + PARAMETER, draft.banded, draft.span
    for unit in range(screening.shape.width):
        reach, skin, lead = margin_speeds(screening, start, work, plan, unit, banded, draft.life)
        ahead = 0.5 * steps if keeps_course(plan, unit) else 0.0
        length, turn = sqrt(squared_size(start.point, unit, phase)), 0.0
        for k in range(turning_size(screening)):
            turn = fma(load(plan.velocity, (unit, k)), load(plan.velocity, (unit, k)), turn)
        turn *= ahead * ahead
        for k in range(2 * screening.shape.dim + EXTRAS):
            now = load(start.point, (unit, k))
            move = ahead * length * load(plan.velocity, (unit, k)) if k < phase else 0.0
            store(plan.anchors, (tier, unit, k), now + move)
            # The last term makes the lead perpendicular to the anchor, so that it lies in its tangent plane.
            store(plan.leads, (tier, unit, k), move - turn * now if lead and k < phase else 0.0)

        window = sector_in(work.sectors, unit).window
        upper, lower = _edge_speeds(screening, plan, unit)
        opening = load(plan.velocity, (unit, phase)) if banded else 0.5 * (upper - lower)
        window += ahead * load(plan.speeds, (unit, WIDENING)) if banded else 0.0
        phase_ahead = fma(ahead, opening, load(start.point, (unit, phase)))
        store(plan.anchors, (tier, unit, phase), within_range(screening.rule, phase_ahead))
        store(plan.margins, (tier, unit, WINDOW), min(max(window, 0.0), math.pi / 4))
        store(plan.margins, (tier, unit, REACH), reach * steps)
        store(plan.margins, (tier, unit, SKIN), skin * steps + draft.padding + 100.0 * ROUNDING)
        store(plan.leeway, (tier, unit), 0.0)
        store(plan.margins, (tier, unit, LEAD), lead * steps)
