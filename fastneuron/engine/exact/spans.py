"""The coordinates in which a start's exact step does not grow with d."""

import numpy as np

from fastneuron.engine.models import Model
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats, Integers, State
from fastneuron.kernels.descent.starts import ROW_POINT, Shapes
from fastneuron.kernels.exact.span import leave_spans, place_in_spans
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros

_CALL_PRODUCTS = 2**27  # multiplications in one call, unless a single start has more


class Spans:
    """Each start's span with the teacher. It moves there as `span_point`, and its `point` only follows."""

    def __init__(self, model: Model, teacher: Floats, is_complex: bool) -> None:
        self._model, self._teacher, self._is_complex = model, teacher, is_complex
        units = len(teacher) + model.width
        self.dim = min(model.dim, units if is_complex else -(-units // 2))
        self._stored = self.dim if is_complex else 2 * self.dim  # the basis's other rows follow from these
        self.fields: Shapes = {
            "basis": (self._stored, 2 * model.dim),
            "span_point": (model.width, 2 * self.dim + EXTRAS),
        }

    def _place(self, units: Floats, pace: Array) -> tuple[Floats, Floats]:
        bases = np.zeros((len(units), 2 * self.dim, 2 * self._model.dim))
        placed = np.zeros((*units.shape[:2], 2 * self.dim + EXTRAS))
        units = np.ascontiguousarray(units)
        place_in_spans(units, bases, np.zeros((1, 2 * self._model.dim)), placed, self._is_complex, pace)
        return bases[:, : self._stored], placed

    def placed_teacher(self, pool: Pool) -> Floats:
        """The teacher's coordinates, which are the same in every start's span. Call this before `enter`."""
        teachers = self._teacher[None]
        placed: list[Floats] = []
        self._place(teachers[:0], pool.pace)  # compiles, where a signal can stop it
        pool.finish_long(lambda part: placed.extend(self._place(teachers[part], pool.pace)[1]), 1, 1)
        return np.array(placed[0])

    def enter(self, state: State, pool: Pool) -> None:
        """Place the starts that have no basis yet."""
        new, taught = np.flatnonzero(~state["basis"].any(axis=(1, 2))), len(self._teacher)

        def place(part: slice) -> None:
            chosen = new[part]
            teachers = np.broadcast_to(self._teacher, (len(chosen), *self._teacher.shape))
            bases, placed = self._place(np.concatenate([teachers, state["point"][chosen]], axis=1), pool.pace)
            state["basis"][chosen], state["span_point"][chosen] = bases, placed[:, taught:]

        cost = 64 * (taught + self._model.width) * self.dim * self._model.dim
        pool.finish_long(place, len(new), max(1, _CALL_PRODUCTS // cost))

    def placed(self, points: Floats, pool: Pool) -> Floats:
        """The coordinates of points that belong to no descent."""
        fields = self.fields | {"point": self._model.shape}
        state = np.zeros(len(points), [(name, "f8", shape) for name, shape in fields.items()])
        state["point"] = points
        self.enter(state, pool)
        return state["span_point"]

    def leave(self, state: State, rows: Floats, filled: Integers, begins: Integers, pool: Pool) -> None:
        """Turn the rows that these starts `filled`, and their points, into weights.

        The starts that were at step 0, `begins`, keep their own digits there.
        """

        def leave(part: slice) -> None:
            self._leave(state[part], rows[part], filled[part], begins[part], pool.pace)

        leave(slice(0))  # compiles, where a signal can stop it
        pool.finish_long(leave, len(state), -(-len(state) // pool.size))

    def _leave(self, state: State, rows: Floats, filled: Integers, begins: Integers, pace: Array) -> None:
        model, stored = self._model, state["basis"]
        inputs, placed = (
            2 * model.dim,
            state["span_point"].reshape(len(state), model.width * (2 * self.dim + EXTRAS)),
        )
        bases = aligned_zeros((len(state), 2 * self.dim, LANES * tiles_for(inputs)))
        bases[:, : self._stored, :inputs] = stored
        if self._is_complex:
            bases[:, self.dim :, :inputs] = np.roll(stored, model.dim, axis=2) * np.repeat([-1, 1], model.dim)
        last, scratch = (
            np.empty((len(state), 1, rows.shape[2])),
            aligned_zeros(bases.shape[2:]),
        )
        last[:, 0, ROW_POINT : ROW_POINT + placed.shape[1]] = placed
        leave_spans(bases, filled, rows, model.width, scratch, pace)
        leave_spans(bases, np.ones_like(filled), last, model.width, scratch, pace)
        rows[begins, 0, ROW_POINT:] = state["point"][begins].reshape(-1, model.size)
        moved = state["step"] > 0
        state["point"][moved] = last[moved, 0, ROW_POINT:].reshape(-1, *model.shape)
