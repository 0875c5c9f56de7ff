"""The optimizer's update of a start's point and moments.

`_move` is the update itself. The classes only walk over the point differently, and give the same bits.
"""

import inspect
import math

from fastneuron.kernels.descent.optimizers import OPTIMIZERS, Optimizer, Time
from fastneuron.kernels.descent.rule import Rule, mapped_slope, next_parameter
from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.descent.starts import Shape, replaced
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, OUTPUT, PARAMETER
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import LANES, broadcast, count_from, like, mask_bits, seldom, total
from fastneuron.kernels.simd.memory import Array, flat, in_runs, load, load_run, store
from fastneuron.kernels.simd.primitives import Real, Truth, fma, where
from fastneuron.kernels.simd.rows import row_at
from fastneuron.kernels.simd.structs import Record, Struct, method

Arrays = tuple[Array, Array, Array]  # a point and its two moments

_COLLAPSED_WEIGHT = math.sqrt(COLLAPSED_SIZE)
_NEGLIGIBLE_MOMENT = 1e-290  # A smaller moment becomes 0, before it decays into the slow subnormal numbers.

# The optimizers' module loads no Numba, so their public methods are made known to it here.
for _kind in OPTIMIZERS.values():
    for _name, _function in inspect.getmembers(_kind, inspect.isfunction):
        if not _name.startswith("_"):
            method(_function)  # Each is compiled only if it is used.


class Update(Struct):
    """What every kind of update offers."""

    rule: Rule
    optimizer: Optimizer
    moments: int  # how many the optimizer keeps
    shape: Shape
    learns_parameter: bool
    weights: int  # The first so many of a unit's weights are learned,
    biases: int  # of its bias's parts,
    outputs: int  # and of its output weight's parts.

    @method
    def apply(self, start: Record, time: Time, rate: Real, moving: Truth) -> Real:
        """Update the `moving` starts, with the step size `rate`. Returns the sum of all changes' sizes.

        That sum tells whether a start is at rest, and is added to its `length_bound`. So it must never
        understate a move.
        """
        raise NotImplementedError

    @method
    def weight_slope(self, start: Record, unit: int, k: int) -> Real:
        return load(start.gradient, (unit, k))

    @method
    def learned_slope(self, start: Record, unit: int, k: int) -> Real:
        """The loss's slope in number k of a unit, or 0 if that number is not learned.

        A recorded quantity reads the gradient through this, since a source may leave parts of it unwritten.
        It has no weight decay. A phase's slope is in ψ under any `phase_map`. At ψ = 0 the exact loss may
        still have a slope, which the limit keeps the phase from following; samples give 0 there.
        """
        if k < self.weights:
            return self.weight_slope(start, unit, k)
        extra = k - 2 * self.shape.dim
        is_parameter = extra == PARAMETER and self.learns_parameter
        if 0 <= extra < self.biases or is_parameter or OUTPUT <= extra < OUTPUT + self.outputs:
            return load(start.gradient, (unit, k))
        return like(start.step, 0.0)


@inlined
def _arrays_of(update: Update, start: Record) -> Arrays:
    """The point and its two moments. Another array stands in for a moment that is not kept."""
    first = start.moments[0] if update.moments > 0 else start.point
    return start.point, first, start.moments[1] if update.moments > 1 else first


@inlined
def _keep_moment(moments: Array, place: int | tuple[int, int], moment: Real, moving: Truth) -> Real:
    """Store the new moment of the moving starts. Returns the size of its change."""
    old = load(moments, place)
    kept = replaced(moving, where(abs(moment) < _NEGLIGIBLE_MOMENT, 0.0, moment), old)
    store(moments, place, kept)
    return abs(kept - old)


@inlined
def _move(
    update: Update,
    time: Time,
    arrays: Arrays,
    place: int | tuple[int, int],
    slope: Real,
    decay: Real,
    is_parameter: bool,
    rate: Real,
    moving: Truth,
) -> Real:
    """Update one number and its moments, or one in each lane. Returns the sum of the changes' sizes."""
    point, firsts, seconds = arrays
    old = load(point, place)
    slope = mapped_slope(update.rule, old, slope) if is_parameter else slope
    first = load(firsts, place) if update.moments > 0 else slope
    second = load(seconds, place) if update.moments > 1 else slope
    direction, first, second = update.optimizer.direction(time, old, slope, decay, first, second)
    direction = where(moving, direction, 0.0)
    new = next_parameter(update.rule, old, direction, rate) if is_parameter else fma(-rate, direction, old)
    store(point, place, new)
    change = abs(new - old)
    if update.moments > 0:
        change += _keep_moment(firsts, place, first, moving)
    if update.moments > 1:
        change += _keep_moment(seconds, place, second, moving)
    return change


@inlined
def _finish_unit(update: Update, start: Record, unit: int, time: Time, rate: Real, moving: Truth) -> Real:
    """Update the activation's parameter, and return the size of that change as `_move` does.

    It also sets the unit's weights and bias to 0 if they are so small that their squares would underflow.
    """
    point, place, change = start.point, 2 * update.shape.dim + PARAMETER, like(rate, 0.0)
    if update.learns_parameter:
        arrays, slope = _arrays_of(update, start), load(start.gradient, (unit, place))
        change = _move(update, time, arrays, (unit, place), slope, 0.0, True, rate, moving)
    if seldom(mask_bits(moving & (abs(load(point, (unit, 0))) < _COLLAPSED_WEIGHT))):
        collapsed = moving & (squared_size(point, unit, place) < COLLAPSED_SIZE)
        for k in range(place if mask_bits(collapsed) else 0):
            store(point, (unit, k), where(collapsed, 0.0, load(point, (unit, k))))
    return change


class ByNumber(Update):
    """Updates one number after another. It suits a start in each lane, and a point of a compiled-in size."""

    weight_decay: float

    @method
    def move_weights(self, start: Record, unit: int, time: Time, rate: Real, moving: Truth) -> Real:
        """The part of `apply` that updates one unit's weights."""
        arrays, change = _arrays_of(self, start), like(rate, 0.0)
        for k in range(self.weights):
            slope = self.weight_slope(start, unit, k)
            change += _move(self, time, arrays, (unit, k), slope, self.weight_decay, False, rate, moving)
        return change

    @method
    def apply(self, start: Record, time: Time, rate: Real, moving: Truth) -> Real:
        arrays, inputs = _arrays_of(self, start), 2 * self.shape.dim
        change = like(rate, 0.0)
        for unit in range(self.shape.width):
            change += self.move_weights(start, unit, time, rate, moving)
            for k in range(inputs, inputs + self.biases):
                slope = load(start.gradient, (unit, k))
                change += _move(self, time, arrays, (unit, k), slope, 0.0, False, rate, moving)
            for k in range(inputs + OUTPUT, inputs + OUTPUT + self.outputs):
                slope = load(start.gradient, (unit, k))
                change += _move(self, time, arrays, (unit, k), slope, self.weight_decay, False, rate, moving)
            change += _finish_unit(self, start, unit, time, rate, moving)
        return change


class ByTiles(ByNumber):
    """The update for a start in each lane, each on one sample. Every thread needs its own.

    The source does not write out the slopes in a unit's weights. They are Σ factor·sample over the *lines*:
    the sample itself and, for a complex unit, its copy that is turned by a right angle.
    """

    lines: int  # 1 or 2
    factors: Array  # (unit, line, LANES)
    samples: Array  # (line, number, LANES)

    @method
    def weight_slope(self, start: Record, unit: int, k: int) -> Real:
        slope = load(self.factors, (unit, 0)) * load(self.samples, (0, k))
        if self.lines == 2:
            slope = fma(load(self.factors, (unit, 1)), load(self.samples, (1, k)), slope)
        return slope


class ByFactors(ByNumber):
    """Like `ByTiles`, but for one start, whose weights it updates in runs of LANES numbers.

    Each unit must be padded to whole runs.
    """

    lines: int
    factors: Array  # (unit, line)
    samples: Array  # (line, 1): their addresses
    kind: Array  # an array with the dtype of those samples
    skips_units: bool  # whether a unit without a slope stays as it is, and is long enough to look for that

    @method
    def weight_slope(self, start: Record, unit: int, k: int) -> Real:
        slope = 0.0
        for line in range(self.lines):
            sample = row_at(load(self.samples, (line, 0)), self.kind)
            slope = fma(load(self.factors, (unit, line)), load(sample, k), slope)
        return slope

    @method
    def move_weights(self, start: Record, unit: int, time: Time, rate: Real, moving: Truth) -> Real:
        """Update one unit's weights. Their slopes are formed here, from its factors and the one sample."""
        along, across = load(self.factors, (unit, 0)), load(self.factors, (unit, self.lines - 1))
        if not moving or (self.skips_units and along == 0.0 and across == 0.0):
            return 0.0
        point, first, second = _arrays_of(self, start)
        runs = in_runs(point[unit]), in_runs(first[unit]), in_runs(second[unit])
        x = row_at(load(self.samples, (0, 0)), self.kind)
        turned = row_at(load(self.samples, (1, 0)), self.kind)
        changes, whole, all_lanes = broadcast(0.0), self.weights // LANES, count_from(0) < LANES
        for run in range(whole):
            slope = _combined(self.lines, along, x, across, turned, run * LANES)
            changes += _move(self, time, runs, run, slope, self.weight_decay, False, rate, all_lanes)
        if whole * LANES < self.weights:
            slope = _combined(self.lines, along, x, across, turned, whole * LANES)
            is_weight = count_from(whole * LANES) < self.weights
            changes += _move(self, time, runs, whole, slope, self.weight_decay, False, rate, is_weight)
        return total(changes)


@inlined
def _combined(lines: int, along: float, x: Array, across: float, turned: Array, k: int) -> Real:
    """The slopes in LANES weights from k on: along·x, plus across·turned if there are two lines."""
    slope = along * load_run(x, k)
    return fma(across, load_run(turned, k), slope) if lines == 2 else slope


class ByRun(Update):
    """Updates one start's point as a flat list, in runs of LANES numbers that may span several units."""

    # The weight decay of each of a unit's numbers, or NaN for one that the runs leave alone: a held number,
    # or the activation's parameter. The list then begins again, for LANES more.
    decays: Array
    advance: int  # how far a run moves on in that list

    @method
    def apply(self, start: Record, time: Time, rate: Real, moving: Truth) -> Real:
        """Update the point as one flat array: whole runs of lanes first, and then the numbers left over."""
        if not moving:
            return 0.0
        point, first, second = _arrays_of(self, start)
        runs, slopes = (in_runs(point), in_runs(first), in_runs(second)), in_runs(start.gradient)
        length, k, changes = point.shape[1], 0, broadcast(0.0)
        for run in range(len(runs[0])):
            decay = load_run(self.decays, k)
            is_moved = decay == decay  # It is false for NaN.
            changes += _move(self, time, runs, run, load(slopes, run), decay, False, rate, is_moved)
            k += self.advance
            k -= length if k >= length else 0
        rest, change = (flat(point), flat(first), flat(second)), total(changes)
        for place in range(len(runs[0]) * LANES, point.size):
            own_decay = load(self.decays, k)
            k += 1
            if own_decay == own_decay:
                slope = load(flat(start.gradient), place)
                change += _move(self, time, rest, place, slope, own_decay, False, rate, True)
        for unit in range(self.shape.width):
            change += _finish_unit(self, start, unit, time, rate, True)
        return change
