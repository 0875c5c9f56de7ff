"""When a list stops being exact.

A unit's gates and bands depend on the direction of θ = (w, b) alone. Let θ, once scaled, be the anchor θ₀,
plus at most its lead λ either way, plus a rest of length turn·|θ₀|. Then z moves by at most |z(λ)| +
turn·|θ₀|·|x|. Its distance m from an edge (`margin_of`) moves by that plus |z₀|·|ψ − ψ₀|. So a sample further
than reach·|z₀| + (1 + h)·|z(λ)| + skin·|θ₀|·|x| from a threshold on m stays on its side while

    (1 + h)·turn + max(0, |ψ − ψ₀| + |h − h₀| − reach) < skin.

A plain list holds the whole window, so for it a shrinking h counts in its favour: h − h₀ replaces |h − h₀|.

That need not be checked at each step. A step that turns θ by δ raises the left side by at most its *stride*,
2·δ + 2·|Δh| + |Δψ|, times 1 + (lead + skin)², which is the most that the tangent plane stretches an angle. So
a check gives a *leeway*, and the next is due when the strides since then add up to it.
"""

import math

from fastneuron.kernels.descent.sizes import squared_size, strength_of
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.screening.records import LEAD, REACH, SHRINKING, SKIN, STRIDE, WINDOW, Screening
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma, sqrt
from fastneuron.kernels.simd.structs import Record

ROUNDING = 1e-11  # an angle well above the error in m
# A form is only accurate relative to its anchor, so it is dropped once the weights or the loss fall this far.
# But it stays while its error is below what the weights' last bits change, which is relative to √loss.
LARGEST_SHRINK, LARGEST_LOSS_DROP, NEGLIGIBLE_LOSS = 1e4, 1e6, 1e-26


@inlined
def turning_size(screening: Screening) -> int:
    """How many of a unit's first numbers make up θ: its weights, and both parts of its bias if it has one."""
    inputs = 2 * screening.shape.dim
    return inputs + PARAMETER if screening.coordinates > inputs else inputs


@inlined
def scale_towards(screening: Screening, point: Array, anchor: Array, unit: int) -> tuple[float, float]:
    """The factor that scales a unit's θ into the plane tangent at the anchor's θ₀, and |θ₀|².

    The factor is 0 if θ points away from θ₀, or is too short along it.
    """
    overlap = size = 0.0
    for k in range(turning_size(screening)):
        then = load(anchor, (unit, k))
        overlap, size = fma(load(point, (unit, k)), then, overlap), fma(then, then, size)
    return size / overlap if size < LARGEST_SHRINK * overlap else 0.0, size


@inlined
def turn_between(screening: Screening, point: Array, plan: Record, tier: int, unit: int, led: bool) -> float:
    """A unit's turn from a tier's anchor: the distance of the scaled θ from θ₀, over |θ₀|.

    If `led`, the distance is from the nearest point between θ₀ − λ and θ₀ + λ. It is infinite where θ cannot
    be scaled, unless both θ and θ₀ are 0.
    """
    anchor, leads = plan.anchors[tier], plan.leads[tier]
    scale, size = scale_towards(screening, point, anchor, unit)
    if not scale:
        return 0.0 if size == squared_size(point, unit, turning_size(screening)) == 0.0 else math.inf
    along = distance = 0.0
    if led and screening.coordinates > 2 and load(plan.margins, (tier, unit, LEAD)):
        lead_size = 1e-300
        for k in range(turning_size(screening)):
            gap = fma(scale, load(point, (unit, k)), -load(anchor, (unit, k)))
            lead = load(leads, (unit, k))
            along, lead_size = fma(gap, lead, along), fma(lead, lead, lead_size)
        along = min(max(along / lead_size, -1.0), 1.0)
    for k in range(turning_size(screening)):
        gap = fma(scale, load(point, (unit, k)), -load(anchor, (unit, k)))
        gap = fma(-along, load(leads, (unit, k)), gap)
        distance = fma(gap, gap, distance)
    return sqrt(distance / size)


@inlined
def _leeway(screening: Screening, point: Array, work: Record, plan: Record, tier: int, unit: int) -> float:
    """What the unit's strides may still add up to on this tier. It is positive only if its margins hold."""
    phase, window = 2 * screening.shape.dim + PARAMETER, sector_in(work.sectors, unit).window
    margins = plan.margins[tier, unit]
    widening = window - load(margins, WINDOW)
    drift = abs(load(point, (unit, phase)) - load(plan.anchors, (tier, unit, phase)))
    drift += abs(widening) if load(plan.banded, tier) else widening
    overreach = max(0.0, drift - load(margins, REACH))
    turn = turn_between(screening, point, plan, tier, unit, True)
    farthest = load(margins, LEAD) + load(margins, SKIN)
    return (load(margins, SKIN) - (1.0 + window) * turn - overreach - ROUNDING) / fma(farthest, farthest, 1.0)


@inlined
def tiers_that_hold(screening: Screening, index: int) -> int:
    """The deepest tier whose list and form, and those of all before it, still serve the start's new point.

    It also takes the last step off each unit's leeway.
    """
    start, work, plan = screening.starts[index], screening.work[index], screening.plans[index]
    strength = strength_of(screening.shape, start.point)
    corner = screening.shape.width * screening.coordinates  # A form's squared residuals lie there.
    most_loss = LARGEST_LOSS_DROP * start.loss + sqrt(start.loss * strength) + NEGLIGIBLE_LOSS * strength
    for tier in range(1, work.tier + 1):
        if load(screening.frozen[index].forms, (tier, corner, corner)) > 2.0 * work.samples[0] * most_loss:
            return tier - 1
        for unit in range(screening.shape.width):
            # Shrinking uses up leeway too, so that the weights' size is checked whenever it has fallen by e.
            shrinking = load(plan.speeds, (unit, SHRINKING)) * load(plan.margins, (tier, unit, SKIN))
            leeway = load(plan.leeway, (tier, unit)) - load(plan.speeds, (unit, STRIDE)) - shrinking
            if not leeway > 0.0:
                leeway = _leeway(screening, start.point, work, plan, tier, unit)
                if not leeway > 0.0:
                    return tier - 1
            store(plan.leeway, (tier, unit), leeway)
    return work.tier
