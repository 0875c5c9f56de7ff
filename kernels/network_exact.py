"""A network's exact pulls and loss (`network.py`), without biases, with one unit in each lane.

With H(w, w') = E[f_w·f_w'], unit i has G_i = Σ_j o_j·∂H(W_i, W_j) − ∂H(W_i, v). H is of degree 1 in W_i, so
W_i·∂H is H itself, and the loss comes from the same sums.
"""

import math
from typing import NamedTuple

from fastneuron.kernels.compiling import kernel, subroutine
from fastneuron.kernels.elementary import HALF_PI, angle_of, larger
from fastneuron.kernels.frame import teacher_of
from fastneuron.kernels.lane_memory import load, store
from fastneuron.kernels.lanes import LANES, broadcast
from fastneuron.kernels.network import OUTPUT, UNIT_BIAS, UNIT_EXTRAS
from fastneuron.kernels.neuron import PHASE
from fastneuron.kernels.population import population_gradients
from fastneuron.kernels.primitives import fma, sqrt
from fastneuron.kernels.rule import COLLAPSED_SIZE, squared_norm
from fastneuron.kernels.tiles import Array


class PairScratch(NamedTuple):
    """One thread's own, zeroed at first."""

    points: Array  # (LANES, 2d + 3): the units as real neurons
    gradients: Array  # (LANES, 2d + 4)
    directions: Array  # (2d, LANES)
    sums: Array  # (2d + 1, LANES)


@subroutine
def _sum_pairs(units: Array, directions: Array, sums: Array) -> None:
    """2π·∂H(w, W_j) = (π − θ)·W_j + |W_j|·sin θ·w/|w|. Sums its two parts over j, weighted by o_j."""
    inputs, heights = len(directions), broadcast(0.0)
    for k in range(inputs):
        store(sums, k, broadcast(0.0))
    for j in range(len(units)):
        dot, size = broadcast(0.0), 0.0
        for k in range(inputs):
            dot, size = fma(units[j, k], load(directions, k), dot), fma(units[j, k], units[j, k], size)
        # Near θ = 0 and π this keeps half its digits, but the errors of the two parts cancel.
        height = sqrt(larger(fma(-dot, dot, size), 0.0))
        heights = fma(units[j, inputs + OUTPUT], height, heights)
        weight = units[j, inputs + OUTPUT] * angle_of(height, -dot)
        for k in range(inputs):
            store(sums, k, fma(weight, units[j, k], load(sums, k)))
    store(sums, inputs, heights)


@subroutine
def fill_exact_pulls(units: Array, teacher: Array, first: int, scratch: PairScratch, pulls: Array) -> None:
    """For the LANES units from `first` on. Unit 0's share of the loss includes the teacher's own E[y²]/2."""
    points, gradients, directions, sums = scratch
    inputs, count = units.shape[1] - UNIT_EXTRAS, min(LANES, len(units) - first)
    for lane in range(count):
        size = squared_norm(units[first + lane], inputs)
        per_norm = 1.0 / sqrt(size) if size >= COLLAPSED_SIZE else 0.0
        for k in range(inputs):
            points[lane, k] = units[first + lane, k]
            directions[k, lane] = units[first + lane, k] * per_norm
        points[lane, inputs + PHASE] = HALF_PI
    population_gradients(points[:count], teacher, gradients)
    _sum_pairs(units, directions, sums)

    for lane in range(count):
        unit, share = first + lane, 0.0
        is_open = squared_norm(units[unit], inputs) >= COLLAPSED_SIZE  # at W = 0 no input opens the gate
        for k in range(inputs):
            own = fma(sums[inputs, lane], directions[k, lane], sums[k, lane]) / (2 * math.pi)
            taught = 0.5 * units[unit, k] - gradients[lane, k]  # a real neuron's loss is |w|²/4 − H + const
            pulls[unit, k] = own - taught if is_open else 0.0
            share = fma(units[unit, k], 0.5 * own - taught, share)
        pulls[unit, inputs + UNIT_BIAS], pulls[unit, inputs + OUTPUT] = (
            0.0,
            units[unit, inputs + OUTPUT] * share,
        )
    if first == 0:
        norm, phase = teacher_of(teacher)
        pulls[0, inputs + OUTPUT] += norm * norm * phase.power / (4 * math.pi)


@subroutine
def loss_in(pulls: Array) -> float:
    loss = 0.0
    for unit in range(len(pulls)):
        loss += pulls[unit, pulls.shape[1] - 1]
    return larger(loss, 0.0)


@kernel
def network_losses(
    networks: Array, teacher: Array, scratch: PairScratch, pulls: Array, losses: Array
) -> None:
    for index in range(len(networks)):
        for first in range(0, len(pulls), LANES):
            fill_exact_pulls(networks[index], teacher, first, scratch, pulls)
        losses[index] = loss_in(pulls)
