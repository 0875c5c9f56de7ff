"""When a new list pays, and how wide to make it. No choice here can make a result wrong, only slow.

Wide margins last longer, but put more samples on the list. Costs are counted in samples of a pass, never in
seconds, so that a plan does not depend on the clock. A start pays for its anchor passes out of its *credit*:
a small allowance for each step, plus what its lists have saved so far. So screening that never pays costs
little.
"""

import math

from fastneuron.kernels.descent.starts import MOVING
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.passes.work import TIERS, aim
from fastneuron.kernels.screening.motion import Draft, keeps_course, margin_speeds, place_anchor, track_motion
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, SLOWING, WINDOW, Screening
from fastneuron.kernels.screening.validity import tiers_that_hold
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Record, Struct

_ALLOWANCE = 0.07  # of a full pass, added to the credit at each step
_NESTING = 5.0  # A list with tiers left below it aims to be so many times shorter than its parent.
_PADDING = 0.02  # the share of its parent that such a list holds besides, in case a slow unit speeds up
_WORTHWHILE = 0.55  # A step on a new list must cost at most this share of a step without it.
_FILL = 0.75  # the most of a tier's room that a list's expected length may take
_SPARE = 1.6  # a segment's room over its expected length
_SLOWING = 0.4  # the share of a fall in speed that is trusted to go on
_FARTHEST = 0.8  # the share of a slowing start's remaining way that a list may cover
_THRESHOLDS = 5.0  # on each edge, for a banded list: m = 0, ±h/2, ±h
_PRIOR = 10.0  # samples that steady an estimate from a short list


class Planner(Struct):
    """The costs by which lists are planned. Each pair has the cost for a plain and for a banded list."""

    screening: Screening
    rooms: Array  # as in `Storage`
    advance: float  # the full passes that a start may stake beyond its credit
    list_types: int  # 1 if all lists are plain, and 2 if they may be banded
    sifting: tuple[float, float]  # the cost of an anchor pass for each sample of its parent
    chunking: tuple[float, float]  # its cost for each chunk of the parent
    anchoring: tuple[float, float]  # its fixed cost
    stepping: tuple[float, float]  # the cost of a step besides its list


@inlined
def _share(screening: Screening, angle: float, skin: float, lead: float) -> float:
    """The share of Gaussian samples within these margins of a unit's thresholds.

    The skin and the lead move a threshold by more than their angle, by factors of about E[|x|/|z|].
    """
    lead *= 1.4 if screening.has_edges else 1.0
    return 2.0 / math.pi * (angle + lead + skin * 1.25 * math.sqrt(screening.coordinates - 1.36))


@inlined
def _density(screening: Screening, plan: Record, tier: int, everything: int, listed: int) -> float:
    """The `listed` samples of a tier, over the number that its margins would hold of Gaussian ones.

    `everything` is the size of the data set.
    """
    share = 0.0
    for unit in range(screening.shape.width):
        margins = plan.margins[tier, unit]
        margin = _share(screening, load(margins, REACH), load(margins, SKIN), load(margins, LEAD))
        plain = margin + _share(screening, load(margins, WINDOW), 0.0, 0.0)
        share += min(plain, _THRESHOLDS * margin) if load(plan.banded, tier) else plain
    return (listed + _PRIOR) / (everything * share + _PRIOR)


@inlined
def note_density(screening: Screening, plan: Record, everything: int, listed: int) -> None:
    """Keep the density of a new list of tier 1, for drafts that are made while there is no list."""
    plan.density = _density(screening, plan, 1, everything, listed)


@inlined
def _price(planner: Planner, work: Record, parent: int, banded: int) -> float:
    """The cost of an anchor pass over the tier `parent`."""
    sifting = work.samples[parent] * planner.sifting[banded]
    return sifting + work.chunks[parent] * planner.chunking[banded] + planner.anchoring[banded]


@inlined
def _draft(
    planner: Planner, start: Record, work: Record, plan: Record, banded: int, life: float
) -> tuple[Draft, float]:
    """Size a new innermost list, with margins that let the courses bend for `life` steps.

    Returns it and the steps that it should last, which exceed its span if the start is slowing down.
    """
    screening, depth, everything = planner.screening, work.tier, work.samples[0]
    parent, density = min(depth, TIERS - 1), plan.density or 1.0
    if depth:
        density = _density(screening, plan, depth, everything, work.samples[depth])
    # The list will hold floor + growth·span samples.
    floor, growth, slowing = 0.0, 1e-300, 0.0
    for unit in range(screening.shape.width):
        reach, skin, lead = margin_speeds(screening, start, work, plan, unit, banded, life)
        share = _share(screening, reach, skin, lead)
        growth += share
        slowing += share * load(plan.speeds, (unit, SLOWING)) if keeps_course(plan, unit) else 0.0
        floor += 0.0 if banded else _share(screening, sector_in(work.sectors, unit).window, 0.0, 0.0)
    slowing *= _SLOWING / growth  # A start that slows down never covers a span of more than 1 over this.
    per_share = everything * density * (_THRESHOLDS if banded else 1.0)
    padded = _PADDING * work.samples[parent] if parent < TIERS - 1 else 0.0
    floor, growth = floor * per_share + padded, growth * per_share

    # With no tier below it, a list costs price/span + growth·span a step, which is least at this span.
    span = math.sqrt(_price(planner, work, parent, banded) / growth)
    if parent < TIERS - 1:
        span = max(span, (work.samples[parent] - floor) / (_NESTING * growth))
    tiles = planner.rooms[parent + 1, work.spread[parent] + work.made[parent]] - work.chunks[parent]
    span = min(span, (_FILL * LANES * tiles - floor) / growth, 8.0 * start.step, _FARTHEST / slowing)
    per_skin = _share(screening, angle=0.0, skin=1.0, lead=0.0)
    padding = padded / (per_share * screening.shape.width * per_skin)
    return Draft(banded, span, life, padding, floor + growth * span), span / (1.0 - span * slowing)


@inlined
def _best_draft(
    planner: Planner, start: Record, work: Record, plan: Record, banded: int, cost: float
) -> tuple[Draft, bool]:
    """The best new innermost list, and whether it pays and can be afforded. Without it, a step has `cost`."""
    life = 1e30
    for _ in range(2):  # Margins and life depend on each other, so the widest margins give a first life.
        draft, life = _draft(planner, start, work, plan, banded, max(life, 0.0))
    price = _price(planner, work, min(work.tier, TIERS - 1), banded)
    saving = cost - draft.length - planner.stepping[banded]
    pays = life >= 2.0 and saving >= (1.0 - _WORTHWHILE) * cost and saving * min(life, start.step) >= price
    # The first step's saving is certain, so only the rest of the price is at stake.
    return draft, pays and plan.credit + planner.advance * work.samples[0] >= price - saving


@kernel
def review(planner: Planner, index: int) -> None:
    """After a step, drop the lists that no longer hold, and plan a new one if it pays.

    The start's next `evaluate` then makes the anchor pass.
    """
    screening = planner.screening
    start, work, plan = screening.starts[index], screening.work[index], screening.plans[index]
    if start.status != MOVING:
        return
    aim(screening.rule, screening.shape, start, work)
    track_motion(screening, start.point, work, plan)
    depth = tiers_that_hold(screening, index)
    if depth < work.tier:
        plan.depth, plan.calm_until, work.tier = depth, 0.0, depth

    cost = work.samples[depth] + (planner.stepping[int(load(plan.banded, depth))] if depth else 0.0)
    plan.credit += (1.0 + _ALLOWANCE) * work.samples[0] - cost
    if start.step < plan.calm_until:
        return
    # Bands triple the forms, so they wait until the windows leave a plain list no room or no gain.
    parent = min(depth, TIERS - 1)
    for banded in range(int(load(plan.banded, parent)), planner.list_types):
        draft, is_wanted = _best_draft(planner, start, work, plan, banded, cost)
        if is_wanted:
            place_anchor(screening, start, work, plan, parent + 1, draft)
            # Segments get little more room than they need, since tight ones touch less memory.
            each = draft.length / work.chunks[parent]
            room = work.samples[0] if plan.uneven else (_SPARE * each + 6.0 * math.sqrt(each)) // LANES + 2.0
            plan.rooms[parent + 1] = work.rooms[parent + 1] = room
            store(plan.banded, parent + 1, banded)
            plan.credit -= _price(planner, work, parent, banded)
            plan.depth = parent + 1
            plan.outer_step = plan.outer_step if parent else start.step
            work.tier, work.anchoring = parent, 1
            return
    plan.calm_until = start.step + 1.0 + math.floor(start.step / 64.0)  # Little changes in so few steps.
