"""The closed form between ReLUs and zReLUs without a bias."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats
from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.exact.networks import Narrow, Wide, evaluate_narrow, fill_units, prepare_teacher
from fastneuron.kernels.exact.neurons import Single, evaluate_single
from fastneuron.kernels.exact.overlap import REAL_PHASE, make_corners
from fastneuron.kernels.exact.pairs import ANGLE, PROFILE, REAL_PARTNERS, SUM_EXTRAS, Pairs
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Records, Struct


def is_real(point: Floats) -> bool:
    return bool((point[:, PARAMETER - EXTRAS] == HALF_PI).all())


class SectorGradients(ExactGradients):
    def __init__(self, teacher: Floats, width: int, all_real: bool, scales: Floats | None = None) -> None:
        super().__init__(teacher, width, scales)
        self._all_real, self._is_single = all_real, self.is_narrow and width == len(teacher) == 1
        self.scratch_bytes = 5 * 8 * teacher.shape[1] * (width + 2 * len(teacher) + 3) * LANES**self.is_narrow
        self._is_prepared = len(teacher) == 0 or self._is_single

    def _prepare_teacher(self, pool: Pool) -> None:
        """Its own pairs' share is its loss beside no units at all."""
        teacher = self._teacher
        alone = SectorGradients(teacher[:0], len(teacher), is_real(teacher), self._scales)
        alone.is_narrow &= self.is_narrow  # so that no other kernel is compiled
        self.teacher_loss = float(alone.losses(teacher[None], pool, 1)[0])

    def narrow(self, starts: Records, pace: Array) -> tuple[Callable[..., int], Struct]:
        if self._is_single:
            factors = np.pad(self._scales, (0, EXTRAS), constant_values=1)
            return evaluate_single, Single(starts, self._scales, self._teacher[0] * factors, make_corners())
        units = aligned_zeros((*self._units.shape, LANES))
        units[:] = self._units[..., None]
        pairs = self._pairs(units, self.teacher_loss)
        return evaluate_narrow, Narrow(starts, pairs, self._sums(self._width), pace)

    def _wide_units(self, starts: Records, shares: Floats) -> tuple[Callable[..., bool], Struct]:
        own, gradient = (aligned_zeros((2 * self._dim + rows, LANES)) for rows in (PROFILE, EXTRAS))
        pairs = self._pairs(self._units.copy(), self.teacher_loss)
        return fill_units, Wide(starts, pairs, shares, own, self._sums(1), gradient)

    def _sums(self, count: int) -> Floats:
        return aligned_zeros((count, 2 * self._dim + SUM_EXTRAS, LANES))

    def _pairs(self, units: Floats, constant: float) -> Pairs:
        real_units = (len(units) if is_real(self._teacher) else self._width) if self._all_real else 0
        scratch = (
            aligned_zeros((2 * self._dim, LANES)),
            aligned_zeros((REAL_PARTNERS, 3, LANES)),
            make_corners(),
        )
        return Pairs(Shape(self._width, self._dim), real_units, self._scales, constant, units, *scratch)

    @cached_property
    def _units(self) -> Floats:
        """Real units for the student, and the teacher's prepared."""
        units, negated = (
            np.zeros((self._width + len(self._teacher), 2 * self._dim + PROFILE)),
            self._teacher.copy(),
        )
        units[:, 2 * self._dim + ANGLE :] = REAL_PHASE
        negated[:, 2 * self._dim + OUTPUT] *= -1
        prepare_teacher(self._pairs(units, 0.0), negated)
        return units
