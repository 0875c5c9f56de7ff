"""Moving starts into the span of their units and the teacher's, and their recorded rows back out of it.

The exact gradient lies in that span, so a step in its coordinates does not grow with d. A point in those
coordinates is *placed*. `kernels/exact/span.py` describes the basis.
"""

import numpy as np

from fastneuron.arrays import Floats, Integers, State
from fastneuron.engine.models import Model
from fastneuron.engine.pool import Pool
from fastneuron.kernels.descent.starts import ROW_POINT, Shapes
from fastneuron.kernels.exact.span import leave_spans, place_in_spans
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros

_CALL_PRODUCTS = 2**27  # multiplications in one call, unless a single start has more


class Spans:
    """Each start's span with the teacher, in which its units have 2·`dim` weights.

    It adds two `fields` to a start's state. The descent moves `span_point`, and `point` is made from that and
    the `basis` whenever rows are recorded.
    """

    def __init__(self, model: Model, teacher: Floats, is_complex: bool) -> None:
        self._model, self._teacher, self._is_complex = model, teacher, is_complex
        units = len(teacher) + model.width
        self.dim = min(model.dim, units if is_complex else -(-units // 2))
        self._stored = self.dim if is_complex else 2 * self.dim  # The basis's other rows follow from these.
        self.fields: Shapes = {
            "basis": (self._stored, 2 * model.dim),
            "span_point": (model.width, 2 * self.dim + EXTRAS),
        }

    def _place(self, units: Floats, pace: Array) -> tuple[Floats, Floats]:
        """The stored rows of the bases, and the placed units, for `units` (start, unit, ·)."""
        bases = np.zeros((len(units), 2 * self.dim, 2 * self._model.dim))
        placed = np.zeros((*units.shape[:2], 2 * self.dim + EXTRAS))
        units = np.ascontiguousarray(units)
        place_in_spans(units, bases, np.zeros((1, 2 * self._model.dim)), placed, self._is_complex, pace)
        return bases[:, : self._stored], placed

    def placed_teacher(self, pool: Pool) -> Floats:
        """The teacher's coordinates, which are the same in every start's span. Call this before `enter`."""
        teachers = self._teacher[None]
        placed: list[Floats] = []
        self._place(teachers[:0], pool.pace)  # This compiles in the main thread, where a signal can stop it.
        pool.finish_long(
            lambda part: placed.extend(self._place(teachers[part], pool.pace)[1]), count=1, piece=1
        )
        return np.array(placed[0])

    def enter(self, state: State, pool: Pool) -> None:
        """Place the starts that have no basis yet."""
        new = np.flatnonzero(~state["basis"].any(axis=(1, 2)))
        teacher_width = len(self._teacher)

        def place(part: slice) -> None:
            chosen = new[part]
            teachers = np.broadcast_to(self._teacher, (len(chosen), *self._teacher.shape))
            bases, placed = self._place(np.concatenate([teachers, state["point"][chosen]], axis=1), pool.pace)
            state["basis"][chosen], state["span_point"][chosen] = bases, placed[:, teacher_width:]

        cost = 64 * (teacher_width + self._model.width) * self.dim * self._model.dim
        pool.finish_long(place, len(new), max(1, _CALL_PRODUCTS // cost))

    def placed(self, points: Floats, pool: Pool) -> Floats:
        """Place points that belong to no descent, each in its own span with the teacher."""
        fields = self.fields | {"point": self._model.shape}
        state = np.zeros(len(points), [(name, "f8", shape) for name, shape in fields.items()])
        state["point"] = points
        self.enter(state, pool)
        return state["span_point"]

    def leave(self, state: State, rows: Floats, filled: Integers, at_zero: Integers, pool: Pool) -> None:
        """Turn each start's first `filled` rows into weights, and bring its `point` up to date.

        The starts that were at step 0, `at_zero`, get their own first weights in that row, without rounding.
        """

        def leave(part: slice) -> None:
            self._leave(state[part], rows[part], filled[part], at_zero[part], pool.pace)

        leave(slice(0))  # This compiles in the main thread, where a signal can stop it.
        pool.finish_long(leave, len(state), -(-len(state) // pool.size))

    def _leave(self, state: State, rows: Floats, filled: Integers, at_zero: Integers, pace: Array) -> None:
        """`leave`, for one thread's starts."""
        model, stored, inputs = self._model, state["basis"], 2 * self._model.dim
        bases = aligned_zeros((len(state), 2 * self.dim, LANES * tiles_for(inputs)))
        bases[:, : self._stored, :inputs] = stored
        if self._is_complex:  # The second half is i times the first.
            bases[:, self.dim :, :inputs] = np.roll(stored, model.dim, axis=2) * np.repeat([-1, 1], model.dim)
        scratch = aligned_zeros(bases.shape[2:])
        leave_spans(bases, filled, rows, model.width, scratch, pace)
        rows[at_zero, 0, ROW_POINT:] = state["point"][at_zero].reshape(-1, model.size)

        # The present point goes through the same kernel, as one more row.
        placed = state["span_point"].reshape(len(state), model.width * (2 * self.dim + EXTRAS))
        last = np.empty((len(state), 1, rows.shape[2]))
        last[:, 0, ROW_POINT : ROW_POINT + placed.shape[1]] = placed
        leave_spans(bases, np.ones_like(filled), last, model.width, scratch, pace)
        moved = state["step"] > 0
        state["point"][moved] = last[moved, 0, ROW_POINT:].reshape(-1, *model.shape)
