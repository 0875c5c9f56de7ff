"""Finding starts that lie on a kink of the exact loss, or only step back and forth over one.

The loss has no Hessian there, so the differences of `hessians.py` would give numbers that mean nothing.
"""

import numpy as np

from fastneuron.arrays import Flags, Floats
from fastneuron.engine.hessians import STEP
from fastneuron.engine.models import Model
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER

# A kink this near, in radians or as a share of the teacher's length, is within the differences.
_ON = 4 * STEP
_NEAR_EDGES, _NEAR_ZERO = 0.1, 0.01  # One further away is never counted, however steep the loss is.


@np.errstate(all="ignore")  # A unit without weights or output has no direction or stride, and needs none.
def beside_kink(
    model: Model, points: Floats, gradients: Floats, teacher: Model, teacher_point: Floats, scales: Floats
) -> Flags:
    """Whether each start is on a kink, or so near to one that its gradient would carry it across.

    A gated unit has a kink at w = 0, and a zReLU has one at the phase 0 and where an edge meets another's.
    """
    if not model.activation.is_gated:
        return np.zeros(len(points), bool)
    inputs = len(scales)
    weights, teacher_weights = points[..., :inputs] * scales, teacher_point[:, :inputs] * scales
    lengths, size = np.linalg.norm(weights, axis=-1), np.linalg.norm(teacher_weights, axis=-1).max()
    # The loss's curvature in a unit's weights is about o²/2, so the gradient carries them this far.
    stiffness = points[..., inputs + OUTPUT] ** 2 / 2
    stride = np.nan_to_num(np.linalg.norm(gradients[..., :inputs] / scales, axis=-1) / stiffness)
    is_beside = lengths <= _ON * size + np.minimum(stride, _NEAR_ZERO * size)
    if model.activation.has_edges:
        phases = points[..., inputs + PARAMETER]
        turn = stride / lengths + np.abs(gradients[..., inputs + PARAMETER]) / (stiffness * lengths**2)
        teacher_phases = teacher_point[:, inputs + PARAMETER] if teacher.activation.has_edges else np.zeros(0)
        gaps = _edge_gaps(weights, phases, teacher_weights[: len(teacher_phases)], teacher_phases)
        is_beside |= (phases == 0) | (gaps <= _ON + np.fmin(turn, _NEAR_EDGES))
    return np.asarray(is_beside.any(axis=1))


def _edge_gaps(weights: Floats, phases: Floats, teacher_weights: Floats, teacher_phases: Floats) -> Floats:
    """For each unit of each start, the least angle between an edge of its own and one of another unit."""
    count, width = phases.shape
    units = np.hstack([weights, np.broadcast_to(teacher_weights, (count, *teacher_weights.shape))])
    all_phases = np.hstack([phases, np.broadcast_to(teacher_phases, (count, len(teacher_phases)))])
    real, imaginary = np.split(units / np.linalg.norm(units, axis=-1, keepdims=True), 2, axis=-1)
    directions = real + 1j * imaginary
    cosines = directions[:, :width] @ directions.conj().mT
    own, other = phases[:, :, None], all_phases[:, None, :]
    turns = (sign * (own + side * other) for sign in (-1, 1) for side in (-1, 1))
    nearest = np.max([(cosines * np.exp(1j * turn)).real for turn in turns], axis=0)
    # At the phase π/2 a unit is a ReLU, which does not jump along its edges.
    counts = (own < HALF_PI) & (other < HALF_PI) & ~np.eye(width, len(all_phases[0]), dtype=bool)
    return np.arccos(np.where(counts & ~np.isnan(nearest), nearest, -1).clip(-1, 1).max(axis=2))
