"""The exact loss and gradient of any student, for a teacher without bias and Gaussian inputs."""

import math
from collections.abc import Mapping

import numpy as np

from fastneuron.engine.source import Floats, Integers
from fastneuron.kernels.descent.starts import Shape, make_starts
from fastneuron.kernels.exact.pairs import PROFILE, Pairs
from fastneuron.kernels.exact.sources import (
    Narrow,
    Wide,
    WideSource,
    evaluate_narrow,
    evaluate_wide,
    wide_source,
)
from fastneuron.kernels.formulas.unit import EXTRAS, OUTPUT, PHASE
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Records

_WIDEST_NARROW, _WIDEST_NARROW_TEACHER = 8, 64
_DIVIDED_PRODUCTS = 2**17  # a step with fewer is not worth dividing among threads


def put_lanes(starts: Records, fields: Mapping[str, Floats], chosen: Integers) -> None:
    """Put the chosen starts into lanes. Spare lanes copy the last one, and so take no slower formula."""
    lanes = chosen.take(np.arange(tiles_for(len(chosen)) * LANES), mode="clip").reshape(-1, LANES)
    for name, values in fields.items():
        starts.array[name][: len(lanes)] = np.moveaxis(values[lanes], 1, -1)
    starts.array["due"][len(lanes) - 1, len(chosen) % LANES or LANES :] = -1


def from_lanes(starts: Records, name: str, count: int) -> Floats:
    values = np.moveaxis(starts.array[name][: tiles_for(count)], -1, 1)
    return values.reshape(len(values) * LANES, *values.shape[2:])[:count]


class ExactGradients:
    """Threads may share one. A narrow student has a start in each lane, and a wide one a unit."""

    def __init__(self, teacher: Floats, width: int, all_real: bool, scales: Floats | None = None) -> None:
        self._teacher, self._width, self._all_real = teacher, width, all_real
        self._dim = (teacher.shape[1] - EXTRAS) // 2
        self._scales = np.ones(2 * self._dim) if scales is None else scales
        self.is_narrow = width <= _WIDEST_NARROW and len(teacher) <= _WIDEST_NARROW_TEACHER
        self.cost = width * (width + len(teacher)) * (200 + 20 * self._dim)
        """Roughly the multiplications for one student."""
        self.scratch_bytes = 8 * teacher.shape[1] * (width + 2 * len(teacher) + 3) * LANES**self.is_narrow
        self._constant: float | None = None

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The losses and gradients."""
        count = len(points)
        if self.is_narrow:
            starts = make_starts(tiles_for(count), self._width, self._dim, 0, LANES)
            put_lanes(starts, {"point": points}, np.arange(count))
            evaluate_narrow(self.narrow(starts, tiles_for(count), tiles_for(count)), 0, False, False)
            return from_lanes(starts, "loss", count), from_lanes(starts, "gradient", count)
        starts = make_starts(count, self._width, self._dim, 0)
        starts.array["point"] = points
        source = self.wide(starts, np.zeros((count, self._width + 1)), np.zeros(1, np.int64))
        for index in range(count):
            evaluate_wide(source, index, False, False)
        return starts.array["loss"], starts.array["gradient"]

    def narrow(self, starts: Records, count: int, bundle: int) -> Narrow:
        return Narrow(starts, count, bundle, self._pairs(LANES))

    def wide(self, starts: Records, shares: Floats, pace: Array) -> WideSource:
        own, slopes = (aligned_zeros((2 * self._dim + rows, LANES)) for rows in (PROFILE, EXTRAS))
        divides = self._width > LANES and self.cost > 16 * _DIVIDED_PRODUCTS
        return wide_source(Wide(starts, self._pairs(), shares, own, slopes, divides, pace))

    def _pairs(self, *lanes: int) -> Pairs:
        teacher = aligned_zeros((*self._teacher.shape, *lanes))
        teacher.T[:] = self._teacher.T
        units = aligned_zeros((self._width + len(teacher), 2 * self._dim + PROFILE, *lanes))
        shape, rest = Shape(self._width, self._dim), aligned_zeros((2 * self._dim, LANES))
        return Pairs(shape, self._all_real, self._scales, self._teacher_pairs(), teacher, units, rest)

    def _teacher_pairs(self) -> float:
        """Their share of the loss: the teacher's loss beside nothing, less its units' own shares."""
        if len(self._teacher) < 2:
            return 0.0
        if self._constant is None:
            teacher, inputs = self._teacher, 2 * self._dim
            whole = ExactGradients(teacher[:0], len(teacher), False, self._scales)(teacher[None])[0][0]
            phases, outputs = teacher[:, inputs + PHASE], teacher[:, inputs + OUTPUT]
            sizes = ((teacher[:, :inputs] * self._scales) ** 2).sum(axis=1)
            energy = (outputs * sizes * (2 * phases + np.sin(2 * phases))).sum() / (2 * math.pi)
            self._constant = float(whole - 0.5 * outputs.sum() * energy)
        return self._constant
