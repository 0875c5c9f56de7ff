"""The exact loss and gradient of any student, for a teacher without bias and Gaussian inputs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastneuron.engine.exact.lanes import from_lanes, put_lanes
from fastneuron.engine.pool import NEVER_STOPS, Pool
from fastneuron.engine.source import Floats
from fastneuron.kernels.descent.starts import Shape, make_starts
from fastneuron.kernels.exact.networks import (
    Narrow,
    Wide,
    WideSource,
    evaluate_narrow,
    evaluate_wide,
    prepare_teacher,
    wide_source,
)
from fastneuron.kernels.exact.neurons import Single, evaluate_single
from fastneuron.kernels.exact.pairs import ANGLE, PROFILE, REAL_PARTNERS, REAL_PHASE, SUM_EXTRAS, Pairs
from fastneuron.kernels.maths.elementary import HALF_PI
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Part, Records, Struct

_WIDEST_NARROW, _WIDEST_NARROW_TEACHER = 8, 64
_DIVIDED_PRODUCTS = 2**21  # a step with fewer is not worth dividing among threads


def is_real(point: Floats) -> bool:
    return bool((point[:, PARAMETER - EXTRAS] == HALF_PI).all())


class ExactGradients:
    """Threads may share one. A narrow student has a start in each lane, and a wide one a unit.

    The two round differently, so the choice must not depend on the number of starts.
    """

    def __init__(self, teacher: Floats, width: int, all_real: bool, scales: Floats | None = None) -> None:
        self._teacher, self._width, self._all_real = teacher, width, all_real
        self._dim = (teacher.shape[1] - EXTRAS) // 2
        self._scales = np.ones(2 * self._dim) if scales is None else scales
        self.is_narrow = width <= _WIDEST_NARROW and len(teacher) <= _WIDEST_NARROW_TEACHER
        self.cost = width * (width + len(teacher)) * (200 + 20 * self._dim)
        """Roughly the multiplications for one student."""
        self.scratch_bytes = 8 * teacher.shape[1] * (width + 2 * len(teacher) + 3) * LANES**self.is_narrow
        self._is_single = self.is_narrow and width == len(teacher) == 1
        self._constant, self._lacks_constant = 0.0, len(teacher) > 0 and not self._is_single

    def prepare(self, pool: Pool) -> None:
        """Find the teacher's own pairs' share of the loss, which is its loss beside no units at all.

        `narrow` and `wide` need it. For a wide teacher it takes long, so a stop raises Interrupted.
        """
        if self._lacks_constant:
            teacher = self._teacher
            alone = ExactGradients(teacher[:0], len(teacher), is_real(teacher), self._scales)
            alone.is_narrow &= self.is_narrow  # so that no other kernel is compiled
            self._constant, self._lacks_constant = float(alone.losses(teacher[None], pool, 1)[0]), False

    def losses(self, points: Floats, pool: Pool, piece: int) -> Floats:
        """The losses alone, with so many points in a thread's call. A stop raises Interrupted."""
        self.prepare(pool)
        losses = np.empty(len(points))

        def fill(part: slice) -> None:
            losses[part] = self(points[part], pool.pace)[0]

        self.evaluator(0)  # compiles, where a signal can stop it
        pool.finish_long(fill, len(points), piece)
        return losses

    def __call__(self, points: Floats, pace: Array = NEVER_STOPS) -> tuple[Floats, Floats]:
        """The losses and gradients. They are left unfinished once the pace says ABORT."""
        count = len(points)
        starts, evaluate = self.evaluator(count, pace)
        if self.is_narrow:
            put_lanes(starts, {"point": points}, np.arange(count))
            evaluate()
            return from_lanes(starts, "loss", count), from_lanes(starts, "gradient", count)
        starts.array["point"] = points
        evaluate()
        return starts.array["loss"], starts.array["gradient"]

    def evaluator(self, count: int, pace: Array = NEVER_STOPS) -> tuple[Records, Callable[[], None]]:
        """Records for so many points, and a compiled function that fills in their losses and gradients."""
        if self._lacks_constant:
            with Pool(1) as pool:
                self.prepare(pool)
        kernel: Any
        if self.is_narrow:
            starts = make_starts(tiles_for(count), self._width, self._dim, 0, LANES)
            kernel, source = self.narrow(starts, pace)
        else:
            starts = make_starts(count, self._width, self._dim, 0)
            kernel, source = evaluate_wide, self.wide(starts, np.zeros((count, self._width)), pace)
        Part(kernel, source, 0, False, False)  # making one compiles the kernel

        def evaluate() -> None:
            for index in range(len(starts.array)):
                kernel(source, index, False, False)

        return starts, evaluate

    def narrow(self, starts: Records, pace: Array) -> tuple[Callable[..., int], Struct]:
        """A kernel that evaluates one tile of starts, and its first argument."""
        if self._is_single:
            factors = np.pad(self._scales, (0, EXTRAS), constant_values=1)
            return evaluate_single, Single(starts, self._scales, self._teacher[0] * factors)
        units = aligned_zeros((*self._units.shape, LANES))
        units[:] = self._units[..., None]
        pairs = self._pairs(units, self._constant)
        return evaluate_narrow, Narrow(starts, pairs, self._sums(self._width), pace)

    def wide(self, starts: Records, shares: Floats, pace: Array) -> WideSource:
        own, gradient = (aligned_zeros((2 * self._dim + rows, LANES)) for rows in (PROFILE, EXTRAS))
        wide = Wide(
            starts, self._pairs(self._units.copy(), self._constant), shares, own, self._sums(1), gradient
        )
        return wide_source(wide, self._width > LANES and self.cost > _DIVIDED_PRODUCTS, pace)

    def _sums(self, count: int) -> Floats:
        return aligned_zeros((count, 2 * self._dim + SUM_EXTRAS, LANES))

    def _pairs(self, units: Floats, constant: float) -> Pairs:
        real_units = (len(units) if is_real(self._teacher) else self._width) if self._all_real else 0
        scratch = aligned_zeros((2 * self._dim, LANES)), aligned_zeros((REAL_PARTNERS, 3, LANES))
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
