"""The population loss of ReLUs and zReLUs with biases, for standard normal inputs.

This makes the scratch for `kernels/lines/`, which integrates the loss along straight lines in the inputs.
"""

import math

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.engine.pool import NEVER_STOPS
from fastneuron.kernels.lines.geometry import Geometry
from fastneuron.kernels.lines.integration import COSETS, EVENT_FIELDS, LineTile, fewest_lines, line_losses
from fastneuron.kernels.lines.span import UNIT_FIELDS, SignedUnits
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros

# The relative standard error at which no more lines are added. It overstates the error in few dimensions.
_NEURON_TOLERANCE, _NETWORK_TOLERANCE = 0.0025, 0.005


class LineLoss:
    """The loss of students of this `width` against one teacher. Threads may share an instance.

    Both are arrays of units `[w_re (d), w_im (d), b_re, b_im, ψ, o]`.
    """

    def __init__(self, teacher: Floats, width: int) -> None:
        self._teacher = np.array(teacher, np.float64, order="C")
        self._shape = (width, self._teacher.shape[1])
        self._units, self._inputs = width + len(self._teacher), self._teacher.shape[1] - EXTRAS
        self._rank = min(2 * self._units, self._inputs)  # the most coordinates that the span can have
        self._tolerance = _NEURON_TOLERANCE if self._units == 2 else _NETWORK_TOLERANCE
        lines = fewest_lines(self._rank - 1) * min(max(self._rank // 2, 1), 32)
        per_unit = 100 + 3 * self._rank + 8 * math.log2(2 * self._units) ** 2
        self.cost = int(self._units * (lines * per_unit + 6 * self._rank * self._inputs))
        """Roughly the multiplications for one student."""

    def __call__(self, students: Floats, pace: Array = NEVER_STOPS) -> Floats:
        """The losses of (k, width, 2d + 4) students. They are left unfinished once the pace says ABORT."""
        students = np.require(students, np.float64, ["C", "W"])
        if students.shape[1:] != self._shape:
            raise ValueError(f"each student must have the shape {self._shape}, not {students.shape[1:]}")
        losses = np.empty(len(students))
        line_losses(students, self._teacher, self._tolerance, *self._scratch(), losses, pace)
        return losses

    def _scratch(self) -> tuple[SignedUnits, Geometry, LineTile]:
        """Zeroed scratch for one call."""
        units, columns = self._units, 1 + self._rank
        affines = 5 * units + 3  # A unit has up to 3, and 2 far edges. The kernel reads them 4 at a time.
        vectors = aligned_zeros((2 * units, -(-self._inputs // LANES), LANES))
        span = SignedUnits(
            units=np.zeros((units, UNIT_FIELDS)),
            parts=np.zeros((2 * units, columns)),
            vectors=vectors,
            flat=vectors.reshape(2 * units, -1),
            sizes=np.zeros((2 * units, 2)),
        )
        geometry = Geometry(
            affines=np.zeros((affines, columns)),
            first_affine=np.zeros(units, np.int64),
            rises=np.zeros((units, 3)),
            normals=np.zeros((2 * units, columns)),
            nearest=np.zeros((2 * units, columns)),
            shares=np.zeros(2 * units),
            directions=np.zeros((3, columns)),
        )
        tile = LineTile(
            point=aligned_zeros((columns, LANES)),
            values=aligned_zeros((affines, LANES)),
            events=aligned_zeros((2 * units, EVENT_FIELDS, LANES)),
            fresh=aligned_zeros((COSETS // LANES, LANES)),
            sums=np.zeros((2, COSETS)),
        )
        return span, geometry, tile
