"""The exact loss and gradient of any student for Gaussian inputs, whatever the method that gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastneuron.engine.exact.lanes import from_lanes, put_lanes
from fastneuron.engine.pool import NEVER_STOPS, Pool
from fastneuron.engine.source import Floats
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.exact.networks import WideSource, evaluate_wide
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Records, Struct

_WIDEST_NARROW, _WIDEST_NARROW_TEACHER = 8, 64
_DIVIDED_PRODUCTS = 2**21  # a step with fewer is not worth dividing among threads


class ExactGradients(ABC):
    """Threads may share one. A narrow student has a start in each lane, and a wide one a unit.

    Where the two round differently, the choice must not depend on the number of starts.
    """

    scratch_bytes: int  # that one thread needs

    def __init__(self, teacher: Floats, width: int, scales: Floats | None) -> None:
        self._teacher, self._width = teacher, width
        self._dim = (teacher.shape[1] - EXTRAS) // 2
        self._scales = np.ones(2 * self._dim) if scales is None else scales
        self.is_narrow = width <= _WIDEST_NARROW and len(teacher) <= _WIDEST_NARROW_TEACHER
        self.cost = width * (width + len(teacher)) * (200 + 20 * self._dim)
        """Roughly the multiplications for one student."""
        self._is_prepared = False
        self.teacher_loss = 0.0
        """The share of the teacher's own pairs, where `prepare` needs and finds it."""

    @abstractmethod
    def _prepare_teacher(self, pool: Pool) -> None:
        """Find what the teacher alone decides, such as its own pairs' share of the loss."""

    @abstractmethod
    def narrow(self, starts: Records, pace: Array) -> tuple[Callable[..., int], Struct]:
        """A kernel that evaluates one tile of starts, and its first argument."""

    @abstractmethod
    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> tuple[Callable[..., bool], Struct]:
        """A kernel that fills some tiles of one start's units, and its first argument."""

    def shares_for(self, count: int) -> Floats:
        """Where the threads that share so many wide starts put their parts of the losses."""
        return np.zeros((count, self._width))

    def wide(self, starts: Records, shares: Floats, pace: Array) -> WideSource:
        fill, units = self._wide_units(starts, shares, pace)
        divides = self._width > LANES and self.cost > _DIVIDED_PRODUCTS
        return WideSource(units, tiles_for(self._width), divides, pace, Part(fill, units, 0, 0, 0, pace))

    def sort_keys(self, starts: Records) -> Array:
        """A number for each narrow start. A tile is quicker if its lanes' numbers are alike."""
        return np.zeros(1)

    def prepare(self, pool: Pool) -> None:
        """`narrow` and `wide` need this. For a wide teacher it takes long, so a stop raises Interrupted."""
        if not self._is_prepared:
            self._prepare_teacher(pool)
            self._is_prepared = True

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
        if not self._is_prepared:
            with Pool(1) as pool:
                self.prepare(pool)
        kernel: Any
        if self.is_narrow:
            starts = make_starts(tiles_for(count), self._width, self._dim, 0, LANES)
            kernel, source = self.narrow(starts, pace)
        else:
            starts = make_starts(count, self._width, self._dim, 0)
            kernel, source = evaluate_wide, self.wide(starts, self.shares_for(count), pace)
        Part(kernel, source, 0, False, False)  # making one compiles the kernel

        def evaluate() -> None:
            for index in range(len(starts.array)):
                kernel(source, index, False, False)

        return starts, evaluate
