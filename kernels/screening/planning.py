"""When a new list pays, and how wide to make it. Costs are counted in samples of a pass, never in seconds.

No choice here can make a result wrong, only slow. A start stakes a small allowance, plus what its lists have
saved so far, so screening that never pays costs little.
"""

import math

from fastneuron.kernels.descent.starts import MOVING
from fastneuron.kernels.formulas.unit import EXTRAS, PHASE
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.passes.work import LEVELS, aim
from fastneuron.kernels.screening.records import (
    BAND_SPEED,
    REACH,
    REACH_SPEED,
    SKIN,
    TURN_SPEED,
    WINDOW,
    Screening,
)
from fastneuron.kernels.screening.validity import ROUNDING, levels_that_hold, turn_between
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Record, Struct

_THRESHOLDS = 5.0  # on each edge, for a banded list: m = 0, ±h/2, ±h
_PRIOR = 10.0  # samples that steady an estimate from a short list


class Planner(Struct):
    """A pair is for a plain and a banded list."""

    screening: Screening
    rooms: Array  # as in `Storage`
    kinds: int  # 2 if lists may be banded
    sifting: tuple[float, float]  # the cost of an anchor for each sample of its parent,
    anchoring: tuple[float, float]  # and besides
    stepping: tuple[float, float]  # the cost of a step besides its list
    allowance: float = 0.07  # of a full pass, for each step
    nesting: float = 6.0  # a list with levels left below it aims at this fraction of its parent
    worthwhile: float = 0.7  # a step on a new list must cost at most this share of one now
    wandering: float = 4.0  # the most by which a speed is marked down for getting nowhere
    fill: float = 0.75  # of a list's room, by the estimate


@inlined
def _share(screening: Screening, angle: float, skin: float) -> float:
    """The share of Gaussian samples within this of an edge. The factor on the skin is about E[|x|/|z|]."""
    return 2.0 / math.pi * (angle + skin * 1.25 * math.sqrt(screening.coordinates - 1.36))


@inlined
def _density(screening: Screening, plan: Record, level: int, everything: int, listed: int) -> float:
    """A list's length over that expected of Gaussian inputs."""
    share = 0.0
    for unit in range(screening.shape.width):
        margin = _share(
            screening, load(plan.margins, (level, unit, REACH)), load(plan.margins, (level, unit, SKIN))
        )
        plain = margin + _share(screening, load(plan.margins, (level, unit, WINDOW)), 0.0)
        share += min(plain, _THRESHOLDS * margin) if load(plan.banded, level) else plain
    return (listed + _PRIOR) / (everything * share + _PRIOR)


@inlined
def note_density(screening: Screening, plan: Record, everything: int, listed: int) -> None:
    plan.density = _density(screening, plan, 1, everything, listed)


@inlined
def _track_speeds(screening: Screening, point: Array, work: Record, plan: Record) -> None:
    """Follow a rise in speed at once and a fall slowly. No estimate is 0 while anything moves."""
    speeds, phase = plan.speeds, 2 * screening.shape.dim + PHASE
    for unit in range(screening.shape.width):
        swing = abs(load(point, (unit, phase)) - load(plan.anchors, (0, unit, phase)))
        widening = sector_in(work.sectors, unit).window - load(plan.margins, (0, unit, WINDOW))
        turn = min(turn_between(screening, point, plan.anchors, 0, unit), 1.0)
        reach = max(swing + widening, 0.05 * swing, 0.5 * load(speeds, (unit, REACH_SPEED)))
        store(speeds, (unit, REACH_SPEED), reach)
        store(speeds, (unit, BAND_SPEED), max(swing + abs(widening), 0.5 * load(speeds, (unit, BAND_SPEED))))
        store(speeds, (unit, TURN_SPEED), max(turn, 0.02 * reach, 0.5 * load(speeds, (unit, TURN_SPEED))))


@inlined
def _turn_speed(planner: Planner, start: Record, work: Record, plan: Record, unit: int) -> float:
    speed = load(plan.speeds, (unit, TURN_SPEED))
    if work.level:  # a start that wanders gets less far than its speed suggests
        drift = turn_between(planner.screening, start.point, plan.anchors, 1, unit) / (
            start.step - plan.outer_step
        )
        speed = min(speed, max(drift, speed / planner.wandering))
    return speed * (1.0 + sector_in(work.sectors, unit).window)


@inlined
def _life(planner: Planner, start: Record, work: Record, plan: Record, kind: int, cost: float) -> float:
    """How many steps a new innermost list of this kind should last, or 0 if it would not pay."""
    screening, depth, everything = planner.screening, work.level, work.samples[0]
    parent = min(depth, LEVELS - 1)
    density = plan.density or 1.0
    if depth:
        density = _density(screening, plan, depth, everything, work.samples[depth])
    # A list meant to last `life` steps holds floor + growth·life samples.
    floor, growth = 0.0, 1e-300
    for unit in range(screening.shape.width):
        reach_speed = load(plan.speeds, (unit, BAND_SPEED if kind else REACH_SPEED))
        share = _share(screening, reach_speed, _turn_speed(planner, start, work, plan, unit))
        growth += everything * density * share * (_THRESHOLDS if kind else 1.0)
        floor += (
            0.0
            if kind
            else everything * density * _share(screening, sector_in(work.sectors, unit).window, 0.0)
        )
    price = _price(planner, work, parent, kind)
    life = math.sqrt(price / growth)  # the best for the last level
    if parent < LEVELS - 1:
        life = max(life, (work.samples[parent] - floor) / (planner.nesting * growth))
    room = planner.fill * LANES * (planner.rooms[parent + 1, work.spread[parent]] - work.chunks[parent])
    life = min(life, (room - floor) / growth, 8.0 * start.step)

    new_cost = floor + growth * life + planner.stepping[kind]
    saving = (cost - new_cost) * min(life, start.step)
    pays = life >= 2.0 and new_cost <= planner.worthwhile * cost and saving >= 1.2 * price
    return life if pays and plan.credit >= price else 0.0


@inlined
def _price(planner: Planner, work: Record, parent: int, kind: int) -> float:
    return work.samples[parent] * planner.sifting[kind] + planner.anchoring[kind]


@inlined
def _plan_list(planner: Planner, start: Record, work: Record, plan: Record, kind: int, life: float) -> None:
    screening, level = planner.screening, min(work.level + 1, LEVELS)
    for unit in range(screening.shape.width):
        skin = _turn_speed(planner, start, work, plan, unit) * life + 100.0 * ROUNDING
        reach = load(plan.speeds, (unit, BAND_SPEED if kind else REACH_SPEED)) * life
        store(plan.margins, (level, unit, WINDOW), sector_in(work.sectors, unit).window)
        store(plan.margins, (level, unit, REACH), reach)
        store(plan.margins, (level, unit, SKIN), skin)
        for k in range(2 * screening.shape.dim + EXTRAS):
            store(plan.anchors, (level, unit, k), load(start.point, (unit, k)))
    if level == 1:
        plan.outer_step = start.step
    store(plan.banded, level, kind)
    plan.credit, plan.depth = plan.credit - _price(planner, work, level - 1, kind), level
    work.level, work.anchoring = level - 1, 1


@kernel
def review(planner: Planner, index: int) -> None:
    """After a step: drop the lists that no longer hold, and plan a new one if it pays."""
    screening = planner.screening
    start, work, plan = screening.starts[index], screening.work[index], screening.plans[index]
    if start.status != MOVING:
        return
    aim(screening.rule, screening.shape, start, work)
    _track_speeds(screening, start.point, work, plan)
    depth = levels_that_hold(screening, index)
    if depth < work.level:
        plan.depth, plan.calm_until, work.level = depth, 0.0, depth

    cost = work.samples[depth] + (planner.stepping[int(load(plan.banded, depth))] if depth else 0.0)
    plan.credit += (1.0 + planner.allowance) * work.samples[0] - cost
    if start.step < plan.calm_until:
        return
    # Bands triple the forms, so they wait until a parent is short and plain lists shrink it no further.
    parent = min(depth, LEVELS - 1)
    for kind in range(int(load(plan.banded, parent)), planner.kinds if parent else 1):
        life = _life(planner, start, work, plan, kind, cost)
        if life > 0.0:
            _plan_list(planner, start, work, plan, kind, life)
            return
    plan.calm_until = start.step + 1.0 + math.floor(start.step / 64.0)  # little changes in so few steps
