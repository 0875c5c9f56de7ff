"""Copying a start's loss and point into a row of the result."""

from fastneuron.kernels.descent.starts import ROW_LOSS, ROW_MEAN, ROW_POINT, Shape, unit_size
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import lane_of, lowest_lane, with_lane
from fastneuron.kernels.simd.memory import Array, load, prefetch, store
from fastneuron.kernels.simd.primitives import fma, where
from fastneuron.kernels.simd.structs import Record


@inlined
def _mean_loss(start: Record, lane: int, loss: float) -> float:
    """Steps at rest are never added up one by one, so the mean does not depend on where a run was stopped."""
    steps, moves = lane_of(start.step, lane) + 1.0 - lane_of(start.since, lane), lane_of(start.moves, lane)
    return fma(steps - moves, loss, lane_of(start.total, lane)) / steps if moves > 0.0 else loss


@inlined
def record(shape: Shape, due_steps: Array, rows: Array, start: Record, lanes: int) -> None:
    """Write a row for each of these lanes, and look up the step of its next one.

    `due_steps` has the step of each of the `rows`, or just one start's steps if all starts share them.
    """
    width, size = shape.width, unit_size(shape.dim, shape.parts)
    due = start.due
    while lanes:  # Each field is read within the loop, since picking a lane is quicker from memory.
        lane = lowest_lane(lanes)
        row, loss = int(lane_of(start.row, lane)), lane_of(start.loss, lane)
        prefetch(rows, (row + 1, 0))
        store(rows, (row, ROW_LOSS), loss)
        store(rows, (row, ROW_MEAN), _mean_loss(start, lane, loss))
        for unit in range(width):
            for k in range(size):
                store(rows, (row, ROW_POINT + unit * size + k), lane_of(load(start.point, (unit, k)), lane))
        next_step = due_steps[(row + 1) % len(due_steps)] if row + 1 < lane_of(start.end, lane) else -1
        due = with_lane(due, lane, next_step)
        lanes &= lanes - 1
    start.row, start.due = start.row + where(start.step == start.due, 1.0, 0.0), due
