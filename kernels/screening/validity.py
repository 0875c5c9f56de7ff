"""When a list stops being exact.

A unit's gates and bands depend on the direction of θ = (w, b) alone. With θ scaled to lie nearest the anchor
θ₀, at a distance turn·|θ₀|, z moves by at most turn·|θ₀|·|x|, and the margin m by that plus |z₀|·|ψ − ψ₀|.
So a sample further than reach·|z₀| + skin·|θ₀|·|x| from a threshold on m stays on its side while

    (1 + h)·turn + max(0, |ψ − ψ₀| + |h − h₀| − reach) < skin.

A plain list holds the whole window, so for it a shrinking h counts in its favour: h − h₀ replaces |h − h₀|.
"""

import math

from fastneuron.kernels.descent.step import strength_of
from fastneuron.kernels.formulas.unit import PHASE
from fastneuron.kernels.passes.tiles import sector_in
from fastneuron.kernels.screening.records import REACH, SKIN, WINDOW, Screening
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.memory import Array, load
from fastneuron.kernels.simd.primitives import fma, sqrt
from fastneuron.kernels.simd.structs import Record

ROUNDING = 1e-11  # an angle well above the error in m
# A form is only accurate relative to its anchor, so it goes once the weights or the loss fall this far.
LARGEST_SHRINK, LARGEST_LOSS_DROP, NEGLIGIBLE_LOSS = 1e4, 1e6, 1e-26


@inlined
def turn_between(screening: Screening, point: Array, anchors: Array, level: int, unit: int) -> float:
    """The sine of the angle between their θ, or infinity if the anchor cannot serve the point."""
    inputs = 2 * screening.shape.dim
    size = inputs + PHASE if screening.coordinates > inputs else inputs
    overlap = point_size = anchor_size = distance = 0.0
    for k in range(size):
        now, then = load(point, (unit, k)), load(anchors, (level, unit, k))
        overlap, point_size, anchor_size = (
            fma(now, then, overlap),
            fma(now, now, point_size),
            fma(then, then, anchor_size),
        )
    scale = overlap / point_size
    if not 0.0 < scale < LARGEST_SHRINK:
        return 0.0 if point_size == anchor_size == 0.0 else math.inf
    for k in range(size):
        gap = fma(scale, load(point, (unit, k)), -load(anchors, (level, unit, k)))
        distance = fma(gap, gap, distance)
    return sqrt(distance / anchor_size)


@inlined
def _is_exact(screening: Screening, point: Array, work: Record, plan: Record, level: int, unit: int) -> bool:
    phase, window = 2 * screening.shape.dim + PHASE, sector_in(work.sectors, unit).window
    widening = window - load(plan.margins, (level, unit, WINDOW))
    drift = abs(load(point, (unit, phase)) - load(plan.anchors, (level, unit, phase)))
    drift += abs(widening) if load(plan.banded, level) else widening
    overreach = max(0.0, drift - load(plan.margins, (level, unit, REACH)))
    turn = turn_between(screening, point, plan.anchors, level, unit)
    return (1.0 + window) * turn + overreach + ROUNDING < load(plan.margins, (level, unit, SKIN))


@inlined
def levels_that_hold(screening: Screening, index: int) -> int:
    start, work, plan = screening.starts[index], screening.work[index], screening.plans[index]
    loss = LARGEST_LOSS_DROP * start.loss + NEGLIGIBLE_LOSS * strength_of(screening.shape, start.point)
    corner = screening.shape.width * screening.coordinates
    for level in range(1, work.level + 1):
        if load(screening.forms[index].forms, (level, corner, corner)) > 2.0 * work.samples[0] * loss:
            return level - 1
        for unit in range(screening.shape.width):
            if not _is_exact(screening, start.point, work, plan, level, unit):
                return level - 1
    return work.level
