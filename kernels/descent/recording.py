"""Writing a start's row of the result: the numbers of `Recorded`, and then its point.

This happens only at the recorded steps, so what is measured here costs the other steps nothing.
"""

from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import ROW_POINT, Recorded, Shape, unit_size
from fastneuron.kernels.descent.update import Update
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import lane_of, lowest_lane, with_lane
from fastneuron.kernels.simd.memory import Array, load, prefetch, store
from fastneuron.kernels.simd.primitives import fma, where
from fastneuron.kernels.simd.structs import Record, Struct, method


class Recorder(Struct):
    """Where the rows go, and what their numbers may be computed from."""

    rule: Rule
    update: Update
    shape: Shape
    due: Array  # the step of each of the `rows`, or just one start's steps if all starts share them
    rows: Array

    @method
    def measure(self, start: Record, lane: int) -> Recorded:
        """The numbers of one start's row, after its evaluation and before its update.

        `lane_of` picks the start's own value of a field. The gradient is `self.update.learned_slope`, and the
        step size `step_size_at(self.rule, start.step, start.factor)`. In a span, the weights and their slopes
        have rotated coordinates, so only their lengths and inner products are those of the result's.
        No update follows the last row, so there the schedule may have no value, and `factor` is then NaN.
        """
        loss = lane_of(start.loss, lane)
        return Recorded(loss=loss, mean_loss=_mean_loss(start, lane, loss))


@inlined
def _mean_loss(start: Record, lane: int, loss: float) -> float:
    """The mean loss of the steps since the row before, up to this step, which has this `loss`.

    Steps at rest are counted and never added one by one, so the mean does not depend on where a run stopped.
    """
    steps = lane_of(start.step, lane) + 1.0 - lane_of(start.since, lane)
    moves = lane_of(start.moves, lane)
    return fma(steps - moves, loss, lane_of(start.total, lane)) / steps if moves > 0.0 else loss


@inlined
def record(recorder: Recorder, start: Record, lanes: int) -> None:
    """Write a row for each lane whose bit is set in `lanes`, and look up the step of its next row."""
    shape, due_steps, rows = recorder.shape, recorder.due, recorder.rows
    width, size = shape.width, unit_size(shape.dim, shape.parts)
    due = start.due
    while lanes:  # Each field is read within the loop, since picking a lane is quicker from memory.
        lane = lowest_lane(lanes)
        row, recorded = int(lane_of(start.row, lane)), recorder.measure(start, lane)
        prefetch(rows, (row + 1, 0))
        for place in range(ROW_POINT):
            store(rows, (row, place), recorded[place])
        for unit in range(width):
            for k in range(size):
                store(rows, (row, ROW_POINT + unit * size + k), lane_of(load(start.point, (unit, k)), lane))
        next_step = due_steps[(row + 1) % len(due_steps)] if row + 1 < lane_of(start.end, lane) else -1
        due = with_lane(due, lane, next_step)
        lanes &= lanes - 1
    start.row += where(start.step == start.due, 1.0, 0.0)
    start.due = due
