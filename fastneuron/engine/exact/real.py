"""The evaluator for real units with formulas: by arcsines, as ramps, or by Hermite series.

It lays out the teacher and the scratch for the kernels in `kernels/exact/real/`, whose terms it uses.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastneuron.activations import Activation
from fastneuron.activations.exact import NO_PARITY, Method, degree_of, erf_factors, parity_of
from fastneuron.arrays import Floats
from fastneuron.engine.exact import grades
from fastneuron.engine.exact.gradients import BoundKernel, ExactGradients
from fastneuron.engine.pool import Pool
from fastneuron.kernels.exact.real.closed import RAMP_TERMS, Arcsines, Ramps
from fastneuron.kernels.exact.real.networks import (
    WIDE_TOTALS,
    RealNarrow,
    RealWide,
    TileKernels,
    evaluate_real_narrow,
    fill_real_units,
)
from fastneuron.kernels.exact.real.pairs import (
    PARTNERS,
    TOGETHER,
    RealPairs,
    evaluate_real_tile,
    prepare_student,
)
from fastneuron.kernels.exact.real.series import GRADE, TOLERANCE, HermiteSeries, expand
from fastneuron.kernels.exact.real.units import (
    ERROR,
    PROFILE,
    SHARE,
    SIZE,
    SUM_EXTRAS,
    TOTALS,
    OverlapMethod,
    PreparedUnits,
    TiledStudent,
)
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Part, Records
from fastneuron.kernels.simd.threads import ABORT

_LOW_DEGREE = 5  # The shortest series holds a polynomial of this degree.
# A loss under these shares of Σ o²·E[σ²] is given as 0.
_CLOSED_RESOLUTION, _SERIES_RESOLUTION = 4e-15, 2 * TOLERANCE


class Side(NamedTuple):
    """What is known of the student's or the teacher's units before any is seen."""

    activation: Activation
    has_bias: bool = True
    learns_parameter: bool = False
    parameter: float = 0.0  # a typical p, from which the length of a series is guessed

    @property
    def parity(self) -> int:
        """The parity of σ(|w|·g + b) in g, as far as the series may rely on it."""
        return NO_PARITY if self.has_bias or self.learns_parameter else parity_of(self.activation)


def typical_parameter(values: Floats) -> float:
    """The median of some units' p, rounded so that similar values share the cache of `reaches_of`."""
    return float(f"{np.median(values):.2g}")


class _PreparedTeacher(NamedTuple):
    """The teacher's units, their SIZE and ERROR, and the grade that their series need."""

    units: PreparedUnits
    size: float = 0.0
    error: float = 0.0
    grade: int = 0


def _loss_within(pairs: RealPairs, points: Floats, pool: Pool) -> float:
    """½·Σ o·o'·E[σ·σ'] over the pairs of a teacher's units, which `pairs` holds in both of its places."""
    gradient, shares = np.zeros_like(points[0]), list[float]()
    # This compiles in the main thread, where a signal can stop it.
    Part(evaluate_real_tile, pairs, tile=0, point=gradient, gradient=gradient)

    def add_shares(_: slice) -> None:
        for tile in range(len(points)):
            if pool.pace[0] < ABORT:
                evaluate_real_tile(pairs, tile, points[tile], gradient)
                shares.extend(pairs.student.totals[SHARE])

    pool.finish_long(add_shares, count=1, piece=1)
    return math.fsum(shares) / 2


class RealGradients(ExactGradients):
    """The sum over pairs of real units, by any method but SECTORS."""

    def __init__(
        self,
        method: Method,
        teacher: Floats,
        teacher_activation: Activation,
        student: Side,
        width: int,
        scales: Floats | None,
        starts: int,
    ) -> None:
        super().__init__(method, teacher, width, scales, starts)
        self._student = student
        parameter = typical_parameter(teacher[:, PARAMETER - EXTRAS])
        self._teacher_side = Side(teacher_activation, parameter=parameter)
        self._terms = {Method.SERIES: grades.MOST_TERMS + 2, Method.RAMPS: RAMP_TERMS}.get(method, 0)
        self._tiles = width if self.is_narrow else tiles_for(width)
        own_tiles = 2 * self._tiles if student.learns_parameter else self._tiles
        tiles = own_tiles + TOGETHER + 2 * tiles_for(len(teacher))
        self.scratch_bytes = 8 * LANES * tiles * (3 * teacher.shape[1] + self._terms)
        if method is Method.SERIES:
            self.cost += width * (width + len(teacher) + 100) * 200

    def _overlaps(self, side: Side, tiles: int, taught: _PreparedTeacher) -> OverlapMethod:
        """The method's own struct, with scratch for so many tiles of this side's units."""
        if self._method is Method.RAMPS:
            return Ramps(*grades.formula_at(side.activation, np.ones((1, 2))))
        if self._method is Method.ARCSINES:
            outer, inner = erf_factors(side.activation) or (0.0, 0.0)
            return Arcsines(outer * math.sqrt(2 / math.pi), inner * math.sqrt(2))
        expansion = grades.expansion_of(side.activation, side.parity)
        partners, is_student = aligned_zeros((self._terms, LANES)), side is self._student
        return HermiteSeries(
            expansion=expansion,
            expand=Part(expand, expansion, grade=0, slope=0, terms=partners, kept=0),
            reaches=grades.reaches_of(side.activation, side.parity, side.parameter),
            # A low polynomial has no later terms that could meet the teacher's.
            least_grade=0 if is_student and degree_of(side.activation) <= _LOW_DEGREE else taught.grade,
            teacher_size=taught.size,
            learns_parameter=side.learns_parameter,
            by_parameter=aligned_zeros((tiles if side.learns_parameter else 0, self._terms, LANES)),
            means=aligned_zeros((tiles, LANES)),
            partners=partners,
            cut=np.zeros(2, np.int64),
        )

    def _pairs(self, side: Side, count: int, tiles: int, taught: _PreparedTeacher) -> RealPairs:
        """One thread's `RealPairs`, with so many tiles of this side's units in the student's place.

        The first `count` units are each other's partners. It is 0 while the teacher is being prepared there.
        """
        inputs = 2 * self._dim
        padding = TOGETHER - 1 if self.is_narrow else 0
        rows = aligned_zeros((tiles + padding, inputs + PROFILE, LANES))
        terms = aligned_zeros((tiles, self._terms, LANES))
        units = PreparedUnits(count, Constant(self.is_narrow), rows, terms)
        is_one_start = count == 0 or not self.is_narrow
        sums, totals = aligned_zeros((inputs + SUM_EXTRAS, LANES)), aligned_zeros((TOTALS, LANES))
        student = TiledStudent(units, tiles, is_one_start, self._scales, sums, totals)
        factors = aligned_zeros((PARTNERS, LANES))
        return RealPairs(self._overlaps(side, tiles, taught), student, taught.units, factors)

    def _teacher_tiles(self) -> Floats:
        """The teacher with a unit in each lane, and its output weights negated. Spare lanes are silent."""
        count, inputs = len(self._teacher), 2 * self._dim
        units = self._teacher.take(np.arange(tiles_for(count) * LANES), axis=0, mode="clip")
        units[:, inputs + OUTPUT] *= -1
        units[count:, :inputs] = units[count:, inputs + OUTPUT] = 0.0
        return units.reshape(-1, LANES, units.shape[1]).mT.copy()

    def _prepare_teacher(self, pool: Pool) -> None:
        """Prepare the teacher's units, with every term of their series, and find `teacher_loss`.

        The teacher takes the student's place for this, so that no other kernels are compiled.
        """
        points, side = self._teacher_tiles(), self._teacher_side
        nobody = PreparedUnits(0, Constant(False), points[:0], points[:0])
        pairs = self._pairs(side, 0, len(points), _PreparedTeacher(nobody, grade=grades.TOP_GRADE))
        prepare_student(pairs, points)
        prepared = pairs.student.units
        units = PreparedUnits(len(self._teacher), Constant(False), prepared.rows, prepared.terms)
        size, error = pairs.student.totals[[SIZE, ERROR], 0].tolist()
        self.teacher_loss = _loss_within(replace(pairs, teacher=units), points, pool)
        self._taught = _PreparedTeacher(units, size, error)
        if self._method is Method.SERIES:
            # A second expansion, which is free to stop early, shows the grade that the teacher needs.
            again = self._pairs(side, 0, len(points), self._taught)
            prepare_student(again, points)
            assert isinstance(again.overlaps, HermiteSeries)
            lowest, stride = grades.stored_terms(self._student.parity)
            terms = units.terms[:, lowest - 1 :: stride].copy()  # Only these meet a term of the student's.
            grade = int(again.overlaps.cut[GRADE])
            self._taught = _PreparedTeacher(replace(units, terms=terms), size, error, grade)

    def _kernels(self, points: Floats) -> TileKernels:
        """One thread's kernels for the student. `points` is only an example of its tiles' type."""
        pairs = self._pairs(self._student, self._width, self._tiles, self._taught)
        return TileKernels(
            prepare=Part(prepare_student, pairs, points=points),
            fill=Part(evaluate_real_tile, pairs, tile=0, point=points[0], gradient=points[0]),
            totals=pairs.student.totals,
            teacher_loss=self.teacher_loss,
            teacher_size=self._taught.size,
            teacher_error=self._taught.error,
            resolution=_SERIES_RESOLUTION if self._method is Method.SERIES else _CLOSED_RESOLUTION,
        )

    def narrow_source(self, starts: Records, pace: Array) -> BoundKernel:
        return evaluate_real_narrow, RealNarrow(starts, self._kernels(np.zeros((1, 1, LANES))), pace)

    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> BoundKernel:
        points = aligned_zeros((self._tiles, 2 * self._dim + EXTRAS, LANES))
        gradient = aligned_zeros(points.shape[1:])
        return fill_real_units, RealWide(starts, self._kernels(points), shares, points, gradient)

    def shares_for(self, count: int) -> Floats:
        return np.zeros((count, self._width + WIDE_TOTALS))

    def sort_keys(self, starts: Records) -> Array:
        """Each start's largest squared norm, since that decides the length of its series."""
        if self._method is not Method.SERIES:
            return super().sort_keys(starts)
        with np.errstate(all="ignore"):  # A start that has diverged may hold anything.
            weights = starts.array["point"][:, :, :-EXTRAS] * self._scales[:, None]
            return np.nan_to_num(np.square(weights).sum(axis=2).max(axis=1))
