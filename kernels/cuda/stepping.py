"""The starts as the device holds them, and what one does with a finished pass."""

from typing import NamedTuple

from fastneuron.kernels.rule import (
    DIVERGED,
    HEAD,
    LAST_LOSS,
    MOVING,
    STATUS,
    STEP,
    Rule,
    is_bounded,
    squared_norm,
    update,
)
from numba import cuda

from fastneuron.kernels.cuda.compiling import DeviceArray, device_function
from fastneuron.kernels.formulas.unit import LOSS, POINT_EXTRAS

FILLED, WANTED = range(HEAD, MARKS := HEAD + 2)


class Ensemble(NamedTuple):
    """Starts that advance together; the first axis of each array is the start."""

    marks: DeviceArray
    points: DeviceArray
    partials: DeviceArray  # (2d + 4, chunk)
    due: DeviceArray  # (row): the steps to record
    rows: DeviceArray  # (row, point and loss)


@device_function
def is_active(ensemble: Ensemble, start: int) -> bool:
    marks = ensemble.marks[start]
    return marks[STATUS] == MOVING and marks[FILLED] < marks[WANTED]


@device_function
def _record_and_update(rule: Rule, ensemble: Ensemble, start: int) -> None:
    marks, point, gradient = ensemble.marks[start], ensemble.points[start], ensemble.partials[start, :, 0]
    size, filled = len(point), int(marks[FILLED])
    for k in range(size + 1):
        gradient[k] /= rule.samples
    marks[LAST_LOSS] = 0.5 * gradient[size - POINT_EXTRAS + LOSS]
    if not is_bounded(squared_norm(point, size), marks[LAST_LOSS]):
        marks[STATUS] = DIVERGED
        return
    if marks[STEP] == ensemble.due[start, filled]:
        for k in range(size):
            ensemble.rows[start, filled, k] = point[k]
        ensemble.rows[start, filled, size] = marks[LAST_LOSS]
        marks[FILLED] += 1.0
    marks[STATUS] = update(rule, marks[STEP], point, gradient)
    marks[STEP] += 1.0


@device_function
def take_step(rule: Rule, ensemble: Ensemble) -> None:
    """For a whole block, once it has put its start's sums in the first column of the partials."""
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        _record_and_update(rule, ensemble, cuda.blockIdx.x)
    cuda.syncthreads()
