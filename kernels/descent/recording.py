"""Copying a start's loss and point into a row of the result."""

from fastneuron.kernels.descent.starts import ROW_LOSS, ROW_MEAN, ROW_POINT, Shape, unit_size
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import lane_of, lowest_lane, with_lane
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma, where
from fastneuron.kernels.simd.structs import Record


@inlined
def record(shape: Shape, due_steps: Array, rows: Array, start: Record, lanes: int) -> None:
    """Write a row for each of these lanes, and look up the step of its next one."""
    width, size = shape.width, unit_size(shape.dim, shape.parts)
    # Steps at rest are never added up one by one, so the mean does not depend on where a run was stopped.
    steps, loss = start.step + 1.0 - start.since, start.loss
    mean = where(start.moves > 0.0, fma(steps - start.moves, loss, start.total) / steps, loss)
    places, ends, due = start.row, start.end, start.due
    while lanes:
        lane = lowest_lane(lanes)
        row = int(lane_of(places, lane))
        store(rows, (row, ROW_LOSS), lane_of(loss, lane))
        store(rows, (row, ROW_MEAN), lane_of(mean, lane))
        for unit in range(width):
            for k in range(size):
                store(rows, (row, ROW_POINT + unit * size + k), lane_of(load(start.point, (unit, k)), lane))
        due = with_lane(due, lane, due_steps[row + 1] if row + 1 < lane_of(ends, lane) else -1)
        lanes &= lanes - 1
    start.row, start.due = places + where(start.step == start.due, 1.0, 0.0), due
