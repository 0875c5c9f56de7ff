"""What a start does with its loss and gradient: check, record, update, and come to rest.

The step has no branches on one start's numbers, and so serves one start or one in each lane. A `Truth` has
an answer for each start, so "where" in a docstring means "for which of the starts".
"""

import math

from fastneuron.kernels.descent.recording import Recorder, record
from fastneuron.kernels.descent.rule import Rule, step_size_at, window_at
from fastneuron.kernels.descent.sizes import squared_output, squared_size, strength_of
from fastneuron.kernels.descent.starts import AT_REST, BLOWN_UP, MOVING, Shape, unit_size
from fastneuron.kernels.descent.update import Update
from fastneuron.kernels.maths.unit import LARGEST_SIZE, PARAMETER
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import lane_of, like, lowest_lane, mask_bits, seldom
from fastneuron.kernels.simd.memory import Array, load
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where
from fastneuron.kernels.simd.structs import Record, Records, Struct, call

_SAFE_LENGTH = math.sqrt(LARGEST_SIZE) / 2  # A point that is known to be shorter need not be measured.


class Stepping(Struct):
    """All that the step needs for a group of starts."""

    rule: Rule
    update: Update
    can_rest: bool  # as the optimizer declares
    shape: Shape
    starts: Records
    count: int  # of the records in use
    bundle: int  # So many records step together, so that one's work hides another's latency.
    recorder: Recorder
    off_grid: int  # the last step if a longer run would not record it, else −1


@inlined
def _may_be_stuck(stepping: Stepping, point: Array, unit: int, size: Real) -> Truth:
    """Where no sample can move this unit, given that the size of its weights and bias is 0 or not."""
    is_shut = load(point, (unit, 2 * stepping.shape.dim + PARAMETER)) == stepping.rule.shut_parameter
    return is_shut | ((size == 0.0) & stepping.rule.is_stuck_at_zero)


@inlined
def _stays(stepping: Stepping, start: Record, step_size: Real, still: Truth) -> Truth:
    """Where a start will never move again. `still` says where this step has left it as it was."""
    rule, shape, point = stepping.rule, stepping.shape, start.point
    time, strength = start.step + 1.0, strength_of(shape, point)
    still &= time >= rule.never_grows_from  # A larger step may move what this one did not.
    last_size = where(time >= rule.constant_from, step_size, 0.0)
    for unit in range(shape.width):
        if rule.per_batch > 0.0:  # The next batch may move it, unless no sample can.
            still &= _may_be_stuck(
                stepping, point, unit, squared_size(point, unit, 2 * shape.dim + PARAMETER)
            )
        else:  # A shrinking step narrows the automatic window, and with it the gradient may change.
            parameter = load(point, (unit, 2 * shape.dim + PARAMETER))
            output = squared_output(shape, point, unit)
            last_window = window_at(rule, last_size, parameter, output, strength)
            still &= window_at(rule, step_size, parameter, output, strength) == last_window
    return still & stepping.can_rest


@inlined
def _is_sound(shape: Shape, start: Record) -> Truth:
    """Where the loss is finite and the point is small enough to go on from. It renews `length_bound`."""
    size = like(start.step, 0.0)
    for unit in range(shape.width):
        size += squared_size(start.point, unit, unit_size(shape.dim, shape.parts))
    start.length_bound = sqrt(size)
    return (size < LARGEST_SIZE) & (start.loss < math.inf)


@inlined
def _step(stepping: Stepping, start: Record) -> Truth:
    """Take one step of an evaluated start, and record its row if one is due. Returns where more are wanted.

    Most steps only update. The others are *eventful*: the start is due, at rest, or may have blown up.
    """
    step, loss, due = start.step, start.loss, start.due
    live = wanted = due >= step  # A start is live if it wants this step and has not blown up.
    is_safe = fma(loss, 0.0, start.length_bound) < _SAFE_LENGTH  # The sum is NaN if the loss is not finite.
    moving = wanted & (start.status == MOVING)
    eventful = mask_bits(wanted) ^ mask_bits(moving & is_safe & (due > step))
    if seldom(eventful):
        if mask_bits(wanted & ~is_safe):
            live &= _is_sound(stepping.shape, start)
        start.status = where(wanted & ~live, BLOWN_UP, start.status)
        start.due = where(live, start.due, -1.0)
        moving &= live
        record(stepping.recorder, start, mask_bits(live & (due == step)))

    step_size = step_size_at(stepping.rule, step, start.factor)
    change = stepping.update.apply(start, stepping.update.optimizer.time(step + 1.0), step_size, moving)
    start.length_bound += change
    still = moving & (change == 0.0)
    if stepping.rule.per_batch > 0.0:
        # A batch often misses a start. One weight that is not 0 then spares it the whole test for rest.
        still &= _may_be_stuck(stepping, start.point, 0, abs(load(start.point, (0, 0))))
    start.total += where(moving & ~still, loss, 0.0)
    start.moves += where(moving & ~still, 1.0, 0.0)
    if not seldom(eventful | mask_bits(still)):
        start.step = step + where(wanted, 1.0, 0.0)
        return wanted

    if mask_bits(still):
        rests = _stays(stepping, start, step_size, still)
        start.status = where(rests, AT_REST, start.status)
        waits = still & ~rests
        start.total += where(waits, loss, 0.0)  # Its loss may yet change, so this one must be added now.
        start.moves += where(waits, 1.0, 0.0)
    # A last row off the grid leaves the mean open, since an extended run drops that row.
    closes_mean = live & (due == step) & (step != stepping.off_grid)
    goes_on = start.due > step
    start.since = where(closes_mean, step + 1.0, start.since)
    start.total, start.moves = where(closes_mean, 0.0, start.total), where(closes_mean, 0.0, start.moves)
    start.step = where(goes_on & (start.status == AT_REST), start.due, where(live, step + 1.0, step))
    return goes_on


@inlined
def _put_factors(stepping: Stepping, first: int, end: int) -> None:
    """Give the schedule's factor to each start of these records that wants a step, and 0 to the others.

    Most are at the same step, and then share one call of the schedule.
    """
    t = factor = 0.0
    for place in range(first, end):
        start = stepping.starts[place]
        time, wanted = start.step + 1.0, start.due >= start.step
        factors, lanes = like(time, 0.0), mask_bits(wanted)
        while lanes:
            if lane_of(time, lowest_lane(lanes)) != t:
                t = lane_of(time, lowest_lane(lanes))
                factor = call(stepping.rule.schedule, t)
            factors = where(wanted & (time == t), factor, factors)
            lanes &= ~mask_bits(time == t)
        start.factor = factors


@kernel
def take_step(stepping: Stepping, index: int) -> bool:
    """Step a bundle of starts. One at rest goes straight to its next row. Returns whether any wants more."""
    first, end = index * stepping.bundle, min((index + 1) * stepping.bundle, stepping.count)
    if stepping.rule.has_schedule:  # This comes first, since a call within the step would slow every run.
        _put_factors(stepping, first, end)
    going_on = 0
    for place in range(first, end):
        going_on |= mask_bits(_step(stepping, stepping.starts[place]))
    return going_on != 0
