"""The interface of all evaluators of the exact loss and gradient. `sectors.py` and `real.py` implement it.

An evaluator offers its kernels as a source for the descent's loop, and can also be called on an array of
points. Its source is *narrow*, with a start in each lane of a record, or *wide*, with one start in a record.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.arrays import Floats
from fastneuron.engine.exact.choice import InLanes, in_lanes_for
from fastneuron.engine.pool import NEVER_STOPS, Pool
from fastneuron.engine.stepper import from_lanes, put_starts
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.exact.networks import WideSource, evaluate_wide
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Records, Struct

BoundKernel = tuple[Callable[..., Any], Struct]  # a kernel, and its first argument

_DIVIDED_PRODUCTS = 2**21  # A step with fewer multiplications is not worth dividing among threads.


class ExactGradients(ABC):
    """The exact loss and gradient of students of one `width` against one teacher. Threads may share one.

    `scales` are those of the inputs, or None for 1. A thread will evaluate about so many `starts` at a time.
    """

    scratch_bytes: int  # what one thread needs
    bundle = 1  # how many tiles one call of the narrow source evaluates

    def __init__(
        self, method: Method, teacher: Floats, width: int, scales: Floats | None, starts: int
    ) -> None:
        self._method, self._teacher, self._width = method, teacher, width
        self._dim = (teacher.shape[1] - EXTRAS) // 2
        self._scales = np.ones(2 * self._dim) if scales is None else scales
        self.in_lanes = in_lanes_for(method, width, len(teacher), self._dim, starts)
        self.cost = width * (width + len(teacher)) * (200 + 20 * self._dim)
        """Roughly the multiplications for one student."""
        self._is_prepared = False
        self.teacher_loss = 0.0
        """The loss's share from the pairs within the teacher. `prepare` finds it, where it is needed."""

    @property
    def is_narrow(self) -> bool:
        """Whether the source to use is the narrow one. A spread start has the records of a wide one."""
        return self.in_lanes is InLanes.STARTS

    @abstractmethod
    def _prepare_teacher(self, pool: Pool) -> None:
        """Find what the teacher alone decides, such as its own pairs' share of the loss."""

    @abstractmethod
    def narrow_source(self, starts: Records, pace: Array) -> BoundKernel:
        """The kernel that evaluates a bundle of tiles of these starts, for one thread."""

    @abstractmethod
    def _wide_units(self, starts: Records, shares: Floats, pace: Array) -> BoundKernel:
        """The kernel that evaluates some tiles of one start's units, for `WideSource.fill`."""

    def shares_for(self, count: int) -> Floats:
        """An array in which the threads that share so many wide starts put their parts of the losses."""
        return np.zeros((count, self._width))

    def wide_source(self, starts: Records, shares: Floats, pace: Array) -> WideSource:
        """One thread's first argument to `evaluate_wide` and `serve_wide`, for these starts."""
        kernel, units = self._wide_units(starts, shares, pace)
        fill = Part(kernel, units, index=0, low=0, high=0, pace=pace)
        divides = self._width > LANES and self.cost > _DIVIDED_PRODUCTS
        return WideSource(units, tiles_for(self._width), divides, pace, fill)

    def sort_keys(self, starts: Records) -> Array:
        """A number for each narrow start, or one for all. A tile is quicker if its numbers are near."""
        return np.zeros(1)

    def prepare(self, pool: Pool) -> None:
        """Do the work on the teacher that the sources need. It can be long, so a stop raises Interrupted."""
        if not self._is_prepared:
            self._prepare_teacher(pool)
            self._is_prepared = True

    def losses(self, points: Floats, pool: Pool, piece: int) -> Floats:
        """The losses of these points, with `piece` of them in a thread's call. A stop raises Interrupted."""
        self.prepare(pool)
        losses = np.empty(len(points))

        def fill(part: slice) -> None:
            losses[part] = self(points[part], pool.pace)[0]

        self._evaluator(0)  # This compiles in the main thread, where a signal can stop it.
        pool.finish_long(fill, len(points), piece)
        return losses

    def __call__(self, points: Floats, pace: Array = NEVER_STOPS) -> tuple[Floats, Floats]:
        """The losses and gradients of these points. They are left unfinished once the pace says ABORT."""
        count = len(points)
        starts, evaluate = self._evaluator(count, pace)
        put_starts(starts, {"point": points})
        evaluate()
        if self.is_narrow:
            return from_lanes(starts, "loss", count), from_lanes(starts, "gradient", count)
        return starts.array["loss"], starts.array["gradient"]

    def for_one_point(self) -> tuple[dict[str, Floats], Callable[[], None]]:
        """Views of a "point", "loss" and "gradient", and a function that fills in the last two."""
        starts, evaluate = self._evaluator(1)
        if self.is_narrow:
            starts.array["due"][0, 1:] = -1
        first = (0, ..., 0) if self.is_narrow else (0, ...)
        return {name: starts.array[name][first] for name in ("point", "loss", "gradient")}, evaluate

    def _evaluator(self, count: int, pace: Array = NEVER_STOPS) -> tuple[Records, Callable[[], None]]:
        """Records for so many points, and a compiled function that fills in their losses and gradients."""
        if not self._is_prepared:
            with Pool(1) as pool:
                self.prepare(pool)
        if self.is_narrow:
            starts = make_starts(tiles_for(count), self._width, self._dim, moments=0, lanes=LANES)
            kernel, source = self.narrow_source(starts, pace)
        else:
            starts = make_starts(count, self._width, self._dim, moments=0)
            kernel, source = evaluate_wide, self.wide_source(starts, self.shares_for(count), pace)
        Part(kernel, source, index=0, served=False, idle=False)  # Making one compiles the kernel.

        def evaluate() -> None:
            for index in range(len(starts.array)):
                kernel(source, index, False, False)

        return starts, evaluate
