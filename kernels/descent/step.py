"""What a start does with its loss and gradient: check, record, update, and come to rest.

It is written without branches on one start's numbers, and so serves one start or one in each lane.
"""

import inspect
import math

from fastneuron.kernels.descent.optimizers import OPTIMIZERS, Optimizer
from fastneuron.kernels.descent.recording import record
from fastneuron.kernels.descent.rule import Rule, mapped_slope, next_parameter, step_size_at, window_at
from fastneuron.kernels.descent.starts import (
    AT_REST,
    BLOWN_UP,
    MOVING,
    Shape,
    replaced,
    unit_size,
)
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, LARGEST_SIZE, OUTPUT, PARAMETER
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import lane_of, like, lowest_lane, mask_bits, seldom
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Truth, fma, where
from fastneuron.kernels.simd.structs import Record, Records, Struct, call, method

_COLLAPSED_WEIGHT = math.sqrt(COLLAPSED_SIZE)
_NEGLIGIBLE_MOMENT = 1e-290  # a decaying moment ends here, short of the slow subnormal numbers

for _kind in OPTIMIZERS.values():
    for _name, _function in inspect.getmembers(_kind, inspect.isfunction):
        if not _name.startswith("_"):
            method(_function)  # Each is compiled only if it is used.


class Learned(Struct):
    """Which of a unit's numbers move."""

    weights: int  # the first so many
    biases: int  # likewise
    parameter: bool
    outputs: int  # how many of the output weight's parts
    weight_decay: float


class Descent(Struct):
    rule: Rule
    optimizer: Optimizer
    moments: int
    can_rest: bool  # as the optimizer declares
    shape: Shape
    learned: Learned
    starts: Records
    count: int
    bundle: int  # records that step together, so that one's work hides another's latency
    due: Array  # (row): the step to record there
    rows: Array
    off_grid: int  # the last step if a longer run would not record it, else −1


@inlined
def squared_size(point: Array, unit: int, count: int) -> Real:
    """Of a unit's first so many numbers."""
    size = load(point, (unit, 0)) * load(point, (unit, 0))
    for k in range(1, count):
        size = fma(load(point, (unit, k)), load(point, (unit, k)), size)
    return size


@inlined
def squared_output(shape: Shape, point: Array, unit: int) -> Real:
    """|o|²."""
    re, im = (
        load(point, (unit, 2 * shape.dim + OUTPUT)),
        load(point, (unit, unit_size(shape.dim, shape.parts) - 1)),
    )
    return fma(im, im, re * re) if shape.parts == 2 else re * re


@inlined
def strength_of(shape: Shape, point: Array) -> Real:
    """Σ |o|²·|w|², which says how fast a step can move an edge."""
    strength = like(load(point, (0, 0)), 0.0)
    for unit in range(shape.width):
        strength = fma(squared_output(shape, point, unit), squared_size(point, unit, 2 * shape.dim), strength)
    return strength


@inlined
def _keep_moment(start: Record, place: tuple[int, int, int], moment: Real, moving: Truth) -> Truth:
    old = load(start.moments, place)
    kept = replaced(moving, where(abs(moment) < _NEGLIGIBLE_MOMENT, 0.0, moment), old)
    store(start.moments, place, kept)
    return kept != old


@inlined
def _move(
    descent: Descent,
    start: Record,
    unit: int,
    k: int,
    decay: float,
    is_parameter: bool,
    rate: Real,
    moving: Truth,
) -> Truth:
    """Update one number and its moments, with the step size `rate`. Returns where any of them changed."""
    old, slope, moved = load(start.point, (unit, k)), load(start.gradient, (unit, k)), moving & ~moving
    slope = mapped_slope(descent.rule, old, slope) if is_parameter else slope
    first = load(start.moments, (0, unit, k)) if descent.moments > 0 else slope
    second = load(start.moments, (1, unit, k)) if descent.moments > 1 else slope
    direction, first, second = descent.optimizer.direction(start.step + 1.0, old, slope, decay, first, second)
    if descent.moments > 0:
        moved |= _keep_moment(start, (0, unit, k), first, moving)
    if descent.moments > 1:
        moved |= _keep_moment(start, (1, unit, k), second, moving)
    direction = where(moving, direction, 0.0)
    new = next_parameter(descent.rule, old, direction, rate) if is_parameter else fma(-rate, direction, old)
    store(start.point, (unit, k), new)
    return moved | (moving & (new != old))


@inlined
def _update(descent: Descent, start: Record, rate: Real, moving: Truth) -> Truth:
    """Returns where anything changed."""
    learned, point, inputs = descent.learned, start.point, 2 * descent.shape.dim
    moved = moving & ~moving
    for unit in range(descent.shape.width):
        for k in range(learned.weights):
            moved |= _move(descent, start, unit, k, learned.weight_decay, False, rate, moving)
        for k in range(inputs, inputs + learned.biases):
            moved |= _move(descent, start, unit, k, 0.0, False, rate, moving)
        if learned.parameter:
            moved |= _move(descent, start, unit, inputs + PARAMETER, 0.0, True, rate, moving)
        for k in range(inputs + OUTPUT, inputs + OUTPUT + learned.outputs):
            moved |= _move(descent, start, unit, k, learned.weight_decay, False, rate, moving)
        if seldom(mask_bits(moving & (abs(load(point, (unit, 0))) < _COLLAPSED_WEIGHT))):
            collapsed = moving & (squared_size(point, unit, inputs + PARAMETER) < COLLAPSED_SIZE)
            for k in range(inputs + PARAMETER if mask_bits(collapsed) else 0):
                store(point, (unit, k), where(collapsed, 0.0, load(point, (unit, k))))
    return moved


@inlined
def _stays(descent: Descent, start: Record, step_size: Real, still: Truth) -> Truth:
    """Where a start that this step left as it was will never move again."""
    rule, shape, point = descent.rule, descent.shape, start.point
    time, strength = start.step + 1.0, strength_of(shape, point)
    still &= time >= rule.never_grows_from  # A larger step may move what this one did not.
    last_size = where(time >= rule.constant_from, step_size, 0.0)
    for unit in range(shape.width):
        parameter = load(point, (unit, 2 * shape.dim + PARAMETER))
        if rule.per_batch > 0.0:  # the next batch may move it, unless no sample can
            is_zero = squared_size(point, unit, 2 * shape.dim + PARAMETER) == 0.0
            still &= (parameter == rule.shut_parameter) | (is_zero & rule.is_stuck_at_zero)
        else:  # a shrinking step narrows the automatic window, and with it the gradient may change
            output = squared_output(shape, point, unit)
            last_window = window_at(rule, last_size, parameter, output, strength)
            still &= window_at(rule, step_size, parameter, output, strength) == last_window
    return still & descent.can_rest


@inlined
def _step(descent: Descent, start: Record) -> Truth:
    step, loss, size = start.step, start.loss, like(start.step, 0.0)
    for unit in range(descent.shape.width):
        size += squared_size(start.point, unit, unit_size(descent.shape.dim, descent.shape.parts))
    wanted = start.due >= step
    is_sound = fma(loss, 0.0, size) < LARGEST_SIZE  # The sum is NaN if the loss is not finite.
    moving, due = wanted & (start.status == MOVING), start.due
    eventful = mask_bits(wanted) ^ mask_bits(moving & is_sound & (due > step))
    if seldom(eventful):
        live = wanted & is_sound
        start.status, start.due = where(wanted & ~live, BLOWN_UP, start.status), where(live, start.due, -1.0)
        moving &= live
        record(descent.shape, descent.due, descent.rows, start, mask_bits(live & (due == step)))

    step_size = step_size_at(descent.rule, step, start.factor)
    moved = _update(descent, start, step_size, moving)
    start.total += where(moved, loss, 0.0)
    start.moves += where(moved, 1.0, 0.0)
    if not seldom(eventful | mask_bits(moving & ~moved)):
        start.step = step + where(wanted, 1.0, 0.0)
        return wanted

    if mask_bits(moving & ~moved):
        rests = _stays(descent, start, step_size, moving & ~moved)
        start.status, waits = where(rests, AT_REST, start.status), moving & ~moved & ~rests
        start.total += where(waits, loss, 0.0)  # Its loss may yet change, so this one must be added now.
        start.moves += where(waits, 1.0, 0.0)
    live = wanted & is_sound
    closes_mean, goes_on = live & (due == step) & (step != descent.off_grid), start.due > step
    start.since = where(closes_mean, step + 1.0, start.since)
    start.total, start.moves = where(closes_mean, 0.0, start.total), where(closes_mean, 0.0, start.moves)
    start.step = where(goes_on & (start.status == AT_REST), start.due, where(live, step + 1.0, step))
    return goes_on


@inlined
def _put_factors(descent: Descent, first: int, end: int) -> None:
    """Give each moving start of these records the schedule's factor, and the others 0.

    Most are at the same step, and then share one call of the schedule.
    """
    t = factor = 0.0
    for place in range(first, end):
        start = descent.starts[place]
        time, moving = start.step + 1.0, (start.due >= start.step) & (start.status == MOVING)
        factors, lanes = like(time, 0.0), mask_bits(moving)
        while lanes:
            if lane_of(time, lowest_lane(lanes)) != t:
                t = lane_of(time, lowest_lane(lanes))
                factor = call(descent.rule.schedule, t)
            factors = where(moving & (time == t), factor, factors)
            lanes &= ~mask_bits(time == t)
        start.factor = factors


@kernel
def take_step(descent: Descent, index: int) -> bool:
    """Step a bundle of starts. One at rest goes straight to its next row. Returns whether any wants more."""
    going_on, first, end = 0, index * descent.bundle, min((index + 1) * descent.bundle, descent.count)
    if descent.rule.has_schedule:  # This comes first, since a call within the step would slow every run.
        _put_factors(descent, first, end)
    for place in range(first, end):
        going_on |= mask_bits(_step(descent, descent.starts[place]))
    return going_on != 0
