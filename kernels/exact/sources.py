"""The exact gradient as a source for the descent's loop. A point's bits depend on no other lane."""

from fastneuron.kernels.descent.loop import ASKS_THREADS, NOTHING, READY
from fastneuron.kernels.exact.overlap import Teacher, exact_terms, phase_of
from fastneuron.kernels.exact.pairs import COEFFICIENT, Pairs, prepare, unit_gradient
from fastneuron.kernels.formulas.elementary import larger
from fastneuron.kernels.formulas.unit import EXTRAS, PHASE
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, where
from fastneuron.kernels.simd.structs import Part, Records, Struct, call
from fastneuron.kernels.simd.threads import ABORT, Thread, read, share_of

_NEGLIGIBLE = 1e-20  # Q or ρ beside P: far under the weights' rounding, and at 0 cheaper formulas apply


class Neurons(Struct):
    """A neuron in each lane, in its span with one teacher unit: its weights are (P + iQ, ρ)."""

    starts: Records
    count: int
    bundle: int
    dim: int  # 1 or 2
    norm: float  # the teacher's
    phase: float


@inlined
def _beside(point: Array, k: int, along: Real) -> Real:
    value = load(point, (0, k))
    value = where(abs(value) < _NEGLIGIBLE * abs(along), 0.0, value)
    store(point, (0, k), value)
    return value


@kernel
def evaluate_neurons(source: Neurons, index: int, _served: bool, _idle: bool) -> int:
    dim, teacher = source.dim, Teacher(source.norm, phase_of(source.phase))
    for place in range(index * source.bundle, min((index + 1) * source.bundle, source.count)):
        start = source.starts[place]
        along, own = load(start.point, (0, 0)), phase_of(load(start.point, (0, 2 * dim + PHASE)))
        across, rest = (
            _beside(start.point, dim, along),
            _beside(start.point, 1, along) if dim == 2 else broadcast(0.0),
        )
        terms = exact_terms(along, across, rest, along - teacher.norm, own, teacher)
        start.loss = terms.loss
        store(start.gradient, (0, 1), terms.rest)
        store(start.gradient, (0, 0), terms.along)
        store(start.gradient, (0, dim), terms.across)
        store(start.gradient, (0, 2 * dim + PHASE), terms.phase)
    return READY


class Narrow(Struct):
    """A narrow model in each lane. One thread's own."""

    starts: Records
    count: int
    bundle: int
    pairs: Pairs


@inlined
def _prepare_all(pairs: Pairs, point: Array) -> tuple[Real, Real]:
    own, taught = prepare(pairs, point, 0, 1.0), prepare(pairs, pairs.teacher, len(point), -1.0)
    return own[0] + taught[0], own[1] + taught[1]


@kernel
def evaluate_narrow(source: Narrow, index: int, _served: bool, _idle: bool) -> int:
    pairs = source.pairs
    for place in range(index * source.bundle, min((index + 1) * source.bundle, source.count)):
        start = source.starts[place]
        balance, energy = _prepare_all(pairs, start.point)
        loss = 0.5 * balance * energy + pairs.constant
        for unit in range(pairs.shape.width):
            loss += unit_gradient(pairs, pairs.units[unit], unit, balance, energy, start.gradient[unit])
        start.loss = larger(loss, 0.0)
    return READY


class Wide(Struct):
    """One model, with a unit in each lane. One thread's own."""

    starts: Records
    pairs: Pairs
    shares: Array  # (start, unit and one more): of the loss
    own: Array  # scratch: a prepared unit in each lane,
    slopes: Array  # and its gradient
    divides: bool  # whether a step is long enough to divide among threads
    pace: Array


@kernel
def _fill_units(source: Wide, index: int, low: int, high: int) -> bool:
    """The gradient of the units in tiles `low` to `high`. False if aborted."""
    pairs, start, width = source.pairs, source.starts[index], source.pairs.shape.width
    balance, energy = _prepare_all(pairs, start.point)
    source.shares[index, width] = 0.5 * balance * energy + pairs.constant
    inputs = 2 * pairs.shape.dim
    for first in range(low * LANES, min(high * LANES, width), LANES):
        if read(source.pace, 0) >= ABORT:
            return False
        for lane in range(LANES):
            for k in range(inputs + COEFFICIENT + 1):
                store(source.own, (k, lane), load(pairs.units, (min(first + lane, width - 1), k)))
        shares = unit_gradient(pairs, source.own, -1, broadcast(balance), broadcast(energy), source.slopes)
        for lane in range(min(LANES, width - first)):
            source.shares[index, first + lane] = lane_of(shares, lane)
            for k in range(inputs + EXTRAS):
                store(start.gradient, (first + lane, k), load(source.slopes, (k, lane)))
    return True


class WideSource(Struct):
    wide: Wide
    tiles: int
    fill: Part


def wide_source(wide: Wide) -> WideSource:
    return WideSource(wide, -(-wide.pairs.shape.width // LANES), Part(_fill_units, wide, 0, 0, 0))


@kernel
def evaluate_wide(source: WideSource, index: int, served: bool, idle: bool) -> int:
    if not served:
        if idle and source.wide.divides:
            return ASKS_THREADS
        if not call(source.fill, index, 0, source.tiles):
            return NOTHING
    loss = 0.0
    for share in source.wide.shares[index]:
        loss += share
    source.wide.starts[index].loss = larger(loss, 0.0)
    return READY


@kernel
def serve_wide(source: WideSource, waiting: Array, thread: Thread) -> None:
    for turn in range(len(waiting)):
        low, high = share_of(thread, source.tiles, turn)
        if not call(source.fill, waiting[turn], low, high):
            return
