"""When a list stops being exact.

Gates and bands depend on the direction of θ = (w, b) alone. With θ scaled to lie nearest the anchor θ₀, at a
distance turn·|θ₀|, z moves by at most turn·|θ₀|·|x|, and the margin m by that plus |z₀|·|ψ − ψ₀|. So a sample
further than reach·|z₀| + skin·|θ₀|·|x| from a threshold on m stays on its side while

    (1 + h)·turn + max(0, |ψ − ψ₀| + |h − h₀| − reach) < skin.

A plain list holds the whole window, so for it a shrinking h counts in its favour: h − h₀ replaces |h − h₀|.
"""

import math
from typing import Any

from fastneuron.kernels.compiling import inlined
from fastneuron.kernels.neuron import PHASE, POINT_EXTRAS
from fastneuron.kernels.primitives import fma
from fastneuron.kernels.tiles import Array

ROUNDING = 1e-11  # an angle well above the error in m
# A form is only accurate relative to its anchor, so it goes once the weights or the loss fall this far.
LARGEST_SHRINK, LARGEST_LOSS_DROP, NEGLIGIBLE_LOSS = 1e4, 1e6, 1e-26


@inlined
def turn_between(point: Array, anchor: Array) -> float:
    """The sine of the angle between their θ, or infinity if the anchor cannot serve the point."""
    size = len(point) - 1
    overlap = point_size = anchor_size = 0.0
    for k in range(size):
        overlap = fma(point[k], anchor[k], overlap)
        point_size, anchor_size = fma(point[k], point[k], point_size), fma(anchor[k], anchor[k], anchor_size)
    scale = overlap / point_size
    if not 0.0 < scale < LARGEST_SHRINK:
        return math.inf
    distance = 0.0
    for k in range(size):
        gap = fma(scale, point[k], -anchor[k])
        distance = fma(gap, gap, distance)
    return math.sqrt(distance / anchor_size)


@inlined
def is_exact(start: Any, level: int, anchor: Array, point: Array, window: float) -> bool:
    phase, widening = len(point) - POINT_EXTRAS + PHASE, window - start.window[level]
    drift = abs(point[phase] - anchor[phase]) + (abs(widening) if start.banded[level] else widening)
    overreach = max(0.0, drift - start.reach[level])
    return (1.0 + window) * turn_between(point, anchor) + overreach + ROUNDING < start.skin[level]


@inlined
def is_accurate(loss: float, anchor_loss: float, squared_size: float) -> bool:
    return anchor_loss <= LARGEST_LOSS_DROP * loss + NEGLIGIBLE_LOSS * squared_size
