"""The evaluators for ReLUs and zReLUs without a bias, whose gates are sectors of the complex plane.

They lay out the teacher and the scratch for the kernels in `kernels/exact/`. `choice.py` compares them.
"""

import math
from functools import cached_property

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.arrays import Floats
from fastneuron.engine.exact.choice import LONG_DIM, InLanes, is_neuron_pair
from fastneuron.engine.exact.gradients import BoundKernel, ExactGradients
from fastneuron.engine.pool import Pool
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.exact.coordinates import CoordinateRows, SpreadSource, fill_spread
from fastneuron.kernels.exact.networks import Narrow, Wide, evaluate_narrow, fill_units, prepare_teacher
from fastneuron.kernels.exact.neuron_loss import SMALL_TANGENT
from fastneuron.kernels.exact.neuron_sources import (
    NeuronPair,
    PlacedNeurons,
    evaluate_neuron_pair,
    evaluate_placed,
    fill_phase,
)
from fastneuron.kernels.exact.overlap import REAL_PHASE, make_corners
from fastneuron.kernels.exact.pairs import ANGLE, PROFILE, REAL_PARTNERS, SUM_EXTRAS, Pairs
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Part, Records


def is_real(point: Floats) -> bool:
    """Whether all of a point's units have the phase π/2, and so are ReLUs."""
    return bool((point[:, PARAMETER - EXTRAS] == HALF_PI).all())


class SectorGradients(ExactGradients):
    """A neuron pair, or the sum over pairs. `all_real` says that the student's units are ReLUs."""

    def __init__(
        self, teacher: Floats, width: int, all_real: bool, scales: Floats | None = None, starts: int = LANES
    ) -> None:
        super().__init__(Method.SECTORS, teacher, width, scales, starts)
        self._all_real = all_real
        self._is_neuron_pair = is_neuron_pair(self.in_lanes, width, len(teacher))
        self._is_prepared = len(teacher) == 0 or self._is_neuron_pair
        self._is_spread = self.in_lanes is InLanes.COORDINATES
        self._rows = tiles_for(self._dim) if self._is_spread else self._dim  # for each part of the weights
        lanes = 1 if self.in_lanes is InLanes.UNITS else LANES
        self.scratch_bytes = 5 * 8 * teacher.shape[1] * (width + 2 * len(teacher) + 3) * lanes

    def _prepare_teacher(self, pool: Pool) -> None:
        """Find `teacher_loss`, as the loss of the teacher against a network of no units."""
        teacher = self._teacher
        alone = SectorGradients(teacher[:0], len(teacher), is_real(teacher), self._scales)
        if self.in_lanes is InLanes.UNITS:
            alone.in_lanes = InLanes.UNITS  # So no other kernel is compiled.
        self.teacher_loss = float(alone.losses(teacher[None], pool, piece=1)[0])

    def _with_lanes(self, units: Floats) -> Floats:
        """Units (…, numbers) with a last axis of lanes. Each lane has a copy, except of spread weights."""
        inputs, shape = 2 * self._dim, units.shape[:-1]
        laned = aligned_zeros((*shape, 2 * self._rows + units.shape[-1] - inputs, LANES))
        laned[..., 2 * self._rows :, :] = units[..., inputs:, None]
        for part, weights in enumerate(np.split(units[..., :inputs], 2, axis=-1)):
            rows = laned[..., part * self._rows : (part + 1) * self._rows, :]
            if self._is_spread:
                rows[..., *divmod(np.arange(self._dim), LANES)] = weights
            else:
                rows[:] = weights[..., None]
        return laned

    def narrow_source(self, starts: Records, pace: Array) -> BoundKernel:
        coordinates = CoordinateRows(self._rows, Constant(self._dim >= LONG_DIM), Constant(self._is_spread))
        scales = self._with_lanes(self._scales) if self._is_spread else self._scales
        if self._is_neuron_pair:
            teacher = self._teacher[0] * np.pad(self._scales, (0, EXTRAS), constant_values=1)
            size = math.fsum(teacher[:-EXTRAS] ** 2)
            pair = NeuronPair(starts, coordinates, scales, self._with_lanes(teacher), size, make_corners())
            return evaluate_neuron_pair, pair
        pairs = self._pairs(self._with_lanes(self._units), coordinates, scales)
        return evaluate_narrow, Narrow(starts, pairs, self._sums(self._width), pace)

    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> BoundKernel:
        if self._is_spread:
            spread = make_starts(1, self._width, self._rows, moments=0, lanes=LANES)
            evaluate = Part(*self.narrow_source(spread, pace), index=0, served=False, idle=False)
            return fill_spread, SpreadSource(starts, self._dim, shares, spread, evaluate)
        own, gradient = (aligned_zeros((2 * self._dim + rows, LANES)) for rows in (PROFILE, EXTRAS))
        pairs = self._plain_pairs(self._units.copy())
        return fill_units, Wide(starts, pairs, shares, own, self._sums(1), gradient)

    def _sums(self, count: int) -> Floats:
        """Zeroed sums for so many units."""
        return aligned_zeros((count, 2 * self._rows + SUM_EXTRAS, LANES))

    def _pairs(self, units: Floats, coordinates: CoordinateRows, scales: Floats) -> Pairs:
        """One thread's `Pairs`, around its own copy of `_units`."""
        real_units = 0
        if self._all_real:
            real_units = len(units) if is_real(self._teacher) else self._width
        return Pairs(
            width=self._width,
            coordinates=coordinates,
            real_units=real_units,
            scales=scales,
            teacher_loss=self.teacher_loss,
            units=units,
            rest=aligned_zeros((2 * self._rows, LANES)),
            angles=aligned_zeros((REAL_PARTNERS, 3, LANES)),
            corners=make_corners(),
        )

    def _plain_pairs(self, units: Floats) -> Pairs:
        """`_pairs` for units without lanes."""
        coordinates = CoordinateRows(self._dim, is_long=Constant(False), is_spread=Constant(False))
        return self._pairs(units, coordinates, self._scales)

    @cached_property
    def _units(self) -> Floats:
        """The first contents of `Pairs.units`: a real phase for each student's unit, then the teacher's."""
        units = np.zeros((self._width + len(self._teacher), 2 * self._dim + PROFILE))
        units[:, 2 * self._dim + ANGLE :] = REAL_PHASE
        negated = self._teacher.copy()
        negated[:, 2 * self._dim + OUTPUT] *= -1
        prepare_teacher(self._plain_pairs(units), negated)
        return units


class PlacedNeuronGradients(SectorGradients):
    """A neuron and its teacher in the coordinates of `Spans`, with the weights (P + iQ, ρ) and (|v|, 0)."""

    bundle = 8

    def __init__(self, teacher: Floats) -> None:
        super().__init__(teacher, width=1, all_real=False)
        self._has_real_teacher = is_real(teacher)

    def narrow_source(self, starts: Records, pace: Array) -> BoundKernel:
        (teacher,), phase = self._teacher, np.empty(4)
        fill_phase(teacher[2 * self._dim + PARAMETER], phase)
        return evaluate_placed, PlacedNeurons(
            starts=starts,
            count=len(starts.array),
            bundle=self.bundle,
            dim=Constant(self._dim),
            is_real=Constant(self._has_real_teacher),
            norm=float(teacher[0]),
            phase=phase,
            corners=make_corners(),
        )

    def sort_keys(self, starts: Records) -> Array:
        """How costly a neuron's formula is: 2 if ρ is not 0, else 1 if it is turned from the teacher, else 0.

        It is turned if Q is not 0 beside a real teacher, or not small beside a complex one.
        """
        point = starts.array["point"][:, 0]
        along, across = point[:, 0], point[:, self._dim]
        is_turned = np.abs(across) > (0 if self._has_real_teacher else SMALL_TANGENT * along)
        return is_turned if self._dim == 1 else np.where(point[:, 1] != 0, 2, is_turned)
