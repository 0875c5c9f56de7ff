"""The closed form between ReLUs and zReLUs without a bias."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.exact.coordinates import Coordinates, SpreadSource, fill_spread
from fastneuron.kernels.exact.networks import Narrow, Wide, evaluate_narrow, fill_units, prepare_teacher
from fastneuron.kernels.exact.neuron_sources import NeuronPair, evaluate_neuron_pair
from fastneuron.kernels.exact.overlap import REAL_PHASE, make_corners
from fastneuron.kernels.exact.pairs import ANGLE, PROFILE, REAL_PARTNERS, SUM_EXTRAS, Pairs
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Part, Records, Struct

_LONG_DIM = 2 * LANES  # From here on, a start may be spread.


def is_real(point: Floats) -> bool:
    return bool((point[:, PARAMETER - EXTRAS] == HALF_PI).all())


class SectorGradients(ExactGradients):
    def __init__(
        self, teacher: Floats, width: int, all_real: bool, scales: Floats | None = None, starts: int = LANES
    ) -> None:
        """A thread will evaluate about so many `starts` at a time."""
        super().__init__(teacher, width, scales)
        self._all_real, self._is_neuron_pair = all_real, self.is_narrow and width == len(teacher) == 1
        self.scratch_bytes = 5 * 8 * teacher.shape[1] * (width + 2 * len(teacher) + 3) * LANES**self.is_narrow
        self._is_prepared = len(teacher) == 0 or self._is_neuron_pair
        self._is_long = self.is_narrow and self._dim >= _LONG_DIM
        # The limits are measured.
        # A spread start has the kernels and the bits of a narrow one, and the record of a wide one.
        self._is_spread = self._is_long and starts <= min(LANES // 2 - 1, self._dim // 16)
        self.is_narrow &= not self._is_spread
        self._rows = tiles_for(self._dim) if self._is_spread else self._dim  # for each part of the weights

    def _prepare_teacher(self, pool: Pool) -> None:
        """Its own pairs' share is its loss beside no units at all."""
        teacher = self._teacher
        alone = SectorGradients(teacher[:0], len(teacher), is_real(teacher), self._scales)
        alone.is_narrow &= self.is_narrow or self._is_spread  # so that no other kernel is compiled
        self.teacher_loss = float(alone.losses(teacher[None], pool, 1)[0])

    def _in_lanes(self, units: Floats) -> Floats:
        """Units (…, numbers) for every start of a tile, or with their weights spread."""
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

    def narrow(self, starts: Records, pace: Array) -> tuple[Callable[..., int], Struct]:
        coordinates = Coordinates(self._rows, Constant(self._is_long), Constant(self._is_spread))
        scales = self._in_lanes(self._scales) if self._is_spread else self._scales
        if self._is_neuron_pair:
            teacher = self._teacher[0] * np.pad(self._scales, (0, EXTRAS), constant_values=1)
            size = math.fsum(teacher[:-EXTRAS] ** 2)
            return evaluate_neuron_pair, NeuronPair(
                starts, coordinates, scales, self._in_lanes(teacher), size, make_corners()
            )
        pairs = self._pairs(self._in_lanes(self._units), self.teacher_loss, coordinates, scales)
        return evaluate_narrow, Narrow(starts, pairs, self._sums(self._width), pace)

    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> tuple[Callable[..., bool], Struct]:
        if self._is_spread:
            spread = make_starts(1, self._width, self._rows, 0, LANES)
            evaluate = Part(*self.narrow(spread, pace), 0, False, False)
            return fill_spread, SpreadSource(starts, self._dim, shares, spread, evaluate)
        own, gradient = (aligned_zeros((2 * self._dim + rows, LANES)) for rows in (PROFILE, EXTRAS))
        pairs = self._plain_pairs(self._units.copy(), self.teacher_loss)
        return fill_units, Wide(starts, pairs, shares, own, self._sums(1), gradient)

    def _sums(self, count: int) -> Floats:
        return aligned_zeros((count, 2 * self._rows + SUM_EXTRAS, LANES))

    def _pairs(self, units: Floats, constant: float, coordinates: Coordinates, scales: Floats) -> Pairs:
        real_units = (len(units) if is_real(self._teacher) else self._width) if self._all_real else 0
        scratch = aligned_zeros((2 * self._rows, LANES)), aligned_zeros((REAL_PARTNERS, 3, LANES))
        return Pairs(self._width, coordinates, real_units, scales, constant, units, *scratch, make_corners())

    def _plain_pairs(self, units: Floats, constant: float) -> Pairs:
        """For units without lanes."""
        return self._pairs(
            units, constant, Coordinates(self._dim, Constant(False), Constant(False)), self._scales
        )

    @cached_property
    def _units(self) -> Floats:
        """Real units for the student, and the teacher's prepared."""
        units, negated = (
            np.zeros((self._width + len(self._teacher), 2 * self._dim + PROFILE)),
            self._teacher.copy(),
        )
        units[:, 2 * self._dim + ANGLE :] = REAL_PHASE
        negated[:, 2 * self._dim + OUTPUT] *= -1
        prepare_teacher(self._plain_pairs(units, 0.0), negated)
        return units
