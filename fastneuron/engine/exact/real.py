"""The exact loss between real units with formulas: by arcsines, as ramps, or by Hermite series."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastneuron.activations import Activation
from fastneuron.activations.exact import NO_PARITY, Method, degree_of, erf_factors, parity_of
from fastneuron.engine.exact import levels
from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats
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
from fastneuron.kernels.exact.real.series import LEVEL, TOLERANCE, HermiteSeries, expand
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
from fastneuron.kernels.simd.structs import Constant, Part, Records, Struct
from fastneuron.kernels.simd.threads import ABORT

_LOW_DEGREE = 5  # The shortest series holds it.
_CLOSED_RESOLUTION, _SERIES_RESOLUTION = 4e-15, 2 * TOLERANCE


class Side(NamedTuple):
    """What is known of the student's or the teacher's units before any is seen."""

    activation: Activation
    has_bias: bool = True
    learns_parameter: bool = False
    parameter: float = 0.0  # a typical p, from which the length of a series is guessed

    @property
    def parity(self) -> int:
        """That of σ(|w|·g + b) in g, where the series may rely on it."""
        return NO_PARITY if self.has_bias or self.learns_parameter else parity_of(self.activation)


def typical_parameter(values: Floats) -> float:
    """Their median, rounded so that like values share what is cached."""
    return float(f"{np.median(values):.2g}")


class _Taught(NamedTuple):
    """The teacher's part in every loss."""

    units: PreparedUnits
    size: float = 0.0
    error: float = 0.0
    level: int = 0


class RealGradients(ExactGradients):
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
        """A thread will evaluate about so many `starts` at a time."""
        super().__init__(teacher, width, scales)
        self.is_narrow &= starts >= width  # Fewer starts would leave more lanes idle than the units do.
        self._method, self._student = method, student
        parameter = typical_parameter(teacher[:, PARAMETER - EXTRAS])
        self._teacher_side = Side(teacher_activation, parameter=parameter)
        self._terms = {Method.SERIES: levels.MOST_TERMS + 2, Method.RAMPS: RAMP_TERMS}.get(method, 0)
        self._tiles = width if self.is_narrow else tiles_for(width)
        tiles = (1 + student.learns_parameter) * self._tiles + TOGETHER + 2 * tiles_for(len(teacher))
        self.scratch_bytes = 8 * LANES * tiles * (3 * teacher.shape[1] + self._terms)
        self.cost += width * (width + len(teacher) + 100) * 200 * (method is Method.SERIES)

    def _overlaps(self, side: Side, tiles: int, taught: _Taught) -> OverlapMethod:
        if self._method is Method.RAMPS:
            return Ramps(*levels.formula_at(side.activation, np.ones((1, 2))))
        if self._method is Method.ARCSINES:
            outer, inner = erf_factors(side.activation) or (0.0, 0.0)
            return Arcsines(outer * math.sqrt(2 / math.pi), inner * math.sqrt(2))
        expansion = levels.expansion_of(side.activation, side.parity)
        partners, is_student = aligned_zeros((self._terms, LANES)), side is self._student
        return HermiteSeries(
            expansion=expansion,
            expand=Part(expand, expansion, 0, 0, partners, 0),
            reaches=levels.reaches_of(side.activation, side.parity, side.parameter),
            # A low polynomial has no later terms that could meet the teacher's.
            least_level=0 if is_student and degree_of(side.activation) <= _LOW_DEGREE else taught.level,
            teacher_size=taught.size,
            learns_parameter=side.learns_parameter,
            by_parameter=aligned_zeros((tiles * side.learns_parameter, self._terms, LANES)),
            means=aligned_zeros((tiles, LANES)),
            partners=partners,
            cut=np.zeros(2, np.int64),
        )

    def _pairs(self, side: Side, count: int, tiles: int, taught: _Taught) -> RealPairs:
        """For so many tiles, of which the first `count` units are partners too. A teacher's are not."""
        inputs = 2 * self._dim
        rows = aligned_zeros((tiles + (TOGETHER - 1) * self.is_narrow, inputs + PROFILE, LANES))
        units = PreparedUnits(
            count, Constant(self.is_narrow), rows, aligned_zeros((tiles, self._terms, LANES))
        )
        sums, totals = aligned_zeros((inputs + SUM_EXTRAS, LANES)), aligned_zeros((TOTALS, LANES))
        student = TiledStudent(units, tiles, count == 0 or not self.is_narrow, self._scales, sums, totals)
        factors = aligned_zeros((PARTNERS, LANES))
        return RealPairs(self._overlaps(side, tiles, taught), student, taught.units, factors)

    def _teacher_tiles(self) -> Floats:
        """A unit in each lane, with its output weight negated. Spare lanes have no weights and no output."""
        count, inputs = len(self._teacher), 2 * self._dim
        units = self._teacher.take(np.arange(tiles_for(count) * LANES), axis=0, mode="clip")
        units[:, inputs + OUTPUT] *= -1
        units[count:, :inputs] = units[count:, inputs + OUTPUT] = 0.0
        return units.reshape(-1, LANES, units.shape[1]).mT.copy()

    def _prepare_teacher(self, pool: Pool) -> None:
        """The student's kernels prepare it, so that no others are compiled. Its series get every term."""
        points, side = self._teacher_tiles(), self._teacher_side
        nobody = PreparedUnits(0, Constant(False), points[:0], points[:0])
        pairs = self._pairs(side, 0, len(points), _Taught(nobody, level=levels.TOP_LEVEL))
        prepare_student(pairs, points)
        totals, prepared = pairs.student.totals, pairs.student.units
        size, error = totals[[SIZE, ERROR], 0].tolist()
        units = PreparedUnits(len(self._teacher), Constant(False), prepared.rows, prepared.terms)

        own, shares = RealPairs(pairs.overlaps, pairs.student, units, pairs.factors), []
        gradient = np.zeros_like(points[0])
        Part(evaluate_real_tile, own, 0, gradient, gradient)  # compiles, where a signal can stop it

        def add_share(part: slice) -> None:
            for tile in range(len(points)):
                if pool.pace[0] < ABORT:
                    evaluate_real_tile(own, tile, points[tile], gradient)
                    shares.extend(totals[SHARE])

        pool.finish_long(add_share, 1, 1)
        self.teacher_loss, self._taught = math.fsum(shares) / 2, _Taught(units, size, error)
        if self._method is Method.SERIES:
            again = self._pairs(side, 0, len(points), self._taught)
            prepare_student(again, points)
            assert isinstance(again.overlaps, HermiteSeries)
            lowest, stride = levels.stored_terms(self._student.parity)
            units = replace(units, terms=units.terms[:, lowest - 1 :: stride].copy())  # as the student's lie
            self._taught = self._taught._replace(units=units, level=int(again.overlaps.cut[LEVEL]))

    def _kernels(self, points: Floats) -> TileKernels:
        """`points` shows the type of the student's tiles."""
        taught = self._taught
        pairs, tile = self._pairs(self._student, self._width, self._tiles, taught), points[0]
        parts = Part(prepare_student, pairs, points), Part(evaluate_real_tile, pairs, 0, tile, tile)
        resolution = _SERIES_RESOLUTION if self._method is Method.SERIES else _CLOSED_RESOLUTION
        return TileKernels(
            *parts, pairs.student.totals, self.teacher_loss, taught.size, taught.error, resolution
        )

    def narrow(self, starts: Records, pace: Array) -> tuple[Callable[..., int], Struct]:
        return evaluate_real_narrow, RealNarrow(starts, self._kernels(np.zeros((1, 1, LANES))), pace)

    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> tuple[Callable[..., bool], Struct]:
        points = aligned_zeros((self._tiles, 2 * self._dim + EXTRAS, LANES))
        gradient = aligned_zeros(points.shape[1:])
        return fill_real_units, RealWide(starts, self._kernels(points), shares, points, gradient)

    def shares_for(self, count: int) -> Floats:
        return np.zeros((count, self._width + WIDE_TOTALS))

    def sort_keys(self, starts: Records) -> Array:
        """The largest norm, since that decides the length of a start's series."""
        if self._method is not Method.SERIES:
            return super().sort_keys(starts)
        with np.errstate(all="ignore"):  # A start that has diverged may hold anything.
            weights = starts.array["point"][:, :, :-EXTRAS] * self._scales[:, None]
            return np.nan_to_num(np.square(weights).sum(axis=2).max(axis=1))
