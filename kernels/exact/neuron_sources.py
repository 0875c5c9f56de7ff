"""Two sources for the descent's loop that give the exact gradient between single ReLU or zReLU units.

Both apply `neuron_loss.py`, whose symbols they use. `PlacedNeurons` is the quicker, since its points already
are the three numbers P, Q and ρ. `NeuronPair` takes weights in any coordinates, and output weights.
"""

from fastneuron.kernels.descent.loop import READY
from fastneuron.kernels.descent.starts import replaced
from fastneuron.kernels.exact.coordinates import CoordinateRows, complex_inner, real_inner
from fastneuron.kernels.exact.neuron_loss import Position, neuron_slopes, size_of
from fastneuron.kernels.exact.overlap import PER_TURN, Phase, phase_of
from fastneuron.kernels.maths.elementary import larger
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, OUTPUT, PARAMETER, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where
from fastneuron.kernels.simd.structs import Record, Records, Struct

_NEGLIGIBLE = 1e-16  # A Q or ρ under this share of |P| is below the weights' rounding.


class PlacedNeurons(Struct):
    """A neuron in each lane, in the coordinates of its span with the teacher: its weights are (P + iQ, ρ)."""

    starts: Records
    count: int  # of tiles
    bundle: int  # how many tiles one call evaluates
    dim: int  # 1, where there is no ρ, or 2
    is_real: int  # whether the teacher is
    norm: float  # the teacher's
    phase: Array  # (4): the teacher's `Phase`, from `fill_phase`
    corners: Array  # from `make_corners`


@kernel
def fill_phase(angle: float, phase: Array) -> None:
    """Write the `Phase` of an angle into an array. NumPy would not round it as a student's is."""
    phase[0], phase[1], phase[2], phase[3] = phase_of(angle)


@inlined
def _flushed(point: Array, k: int, along: Real) -> Real:
    """Weight k of the neurons, first set to 0 where it is negligible, since quicker formulas apply at 0."""
    value = load(point, (0, k))
    value = replaced(abs(value) < _NEGLIGIBLE * abs(along), 0.0, value)
    store(point, (0, k), value)
    return value


@inlined
def _evaluate_tile(source: PlacedNeurons, start: Record, other: Phase, rest: Real, wanted: Truth) -> None:
    """Fill in one tile's losses and gradients. `rest` is their ρ, and `other` the teacher's phase."""
    dim, point, gradient = source.dim, start.point, start.gradient
    along, own = load(point, (0, 0)), phase_of(load(point, (0, 2 * dim + PARAMETER)))
    position = Position(along, along - source.norm, _flushed(point, dim, along), rest * rest)
    loss, by_along, by_across, by_rest, by_phase = neuron_slopes(
        position, own, source.norm, other, source.is_real != 0, wanted, source.corners
    )
    start.loss = replaced(wanted, loss, start.loss)
    if dim == 2:
        store(gradient, (0, 1), by_rest * rest)
    store(gradient, (0, 0), by_along)
    store(gradient, (0, dim), by_across)
    store(gradient, (0, 2 * dim + PARAMETER), by_phase)


@kernel
def evaluate_placed(source: PlacedNeurons, index: int, _served: bool, _idle: bool) -> int:
    """Fill in the losses and gradients of the bundle of tiles `index`, as the loop's `Worker.evaluate`."""
    phase, zero = source.phase, broadcast(0.0)
    other = Phase(phase[0], phase[1], phase[2], phase[3])
    for tile in range(index * source.bundle, min((index + 1) * source.bundle, source.count)):
        start = source.starts[tile]
        wanted = start.due >= 0.0
        rest = _flushed(start.point, 1, load(start.point, (0, 0))) if source.dim == 2 else zero
        if mask_bits(wanted & (rest != 0.0)):
            _evaluate_tile(source, start, other, rest, wanted)
        elif mask_bits(wanted):  # This call is compiled without the formulas for ρ > 0, and so is quicker.
            _evaluate_tile(source, start, other, zero, wanted)
    return READY


class NeuronPair(Struct):
    """A student of one unit in each lane, and a teacher of one unit."""

    starts: Records
    coordinates: CoordinateRows
    scales: Array  # (2d), with lanes if a start is spread
    teacher: Array  # (·, LANES): its unit, with scaled weights
    size: float  # the squared length of those weights
    corners: Array  # from `make_corners`


@inlined
def _position_of(source: NeuronPair, point: Array, norm: float, per_norm: float, rest: Array) -> Position:
    """The `Position` of a point's scaled weights. Their part that is orthogonal to v is left in `rest`."""
    teacher, coordinates, dim = source.teacher, source.coordinates, source.coordinates.dim
    for k in range(2 * dim):
        store(rest, k, load(point, k) * load(source.scales, k))
    # The weights are measured from v or from 0, whichever is nearer, so that a small gap keeps its digits.
    base = where(real_inner(coordinates, rest, teacher) > 0.5 * norm * norm, 1.0, 0.0)
    for k in range(2 * dim):
        store(rest, k, fma(-base, load(teacher, k), load(rest, k)))
    re, im = complex_inner(coordinates, rest, teacher)
    re, im = re * per_norm, im * per_norm
    for k in range(dim):
        v_re, v_im = load(teacher, k), load(teacher, dim + k)
        parts = add_weight_terms(
            load(rest, k), load(rest, dim + k), -re * per_norm, -im * per_norm, v_re, v_im
        )
        store(rest, k, parts[0])
        store(rest, dim + k, parts[1])
    size = broadcast(0.0) if dim == 1 and norm > 0.0 else real_inner(coordinates, rest, rest)
    return Position(fma(base, norm, re), fma(base - 1.0, norm, re), im, size)


@kernel
def evaluate_neuron_pair(source: NeuronPair, index: int, _served: bool, _idle: bool) -> int:
    """Fill in the losses and gradients of the tile `index`, as the loop's `Worker.evaluate`.

    Let o and o' be the student's and the teacher's output weights. With D the loss between the bare units,
    and E and E' their mean squares, L = o·o'·D + ½·(o − o')·(o·E − o'·E').
    """
    start, teacher, dim, size = source.starts[index], source.teacher, source.coordinates.dim, source.size
    point, gradient = start.point[0], start.gradient[0]
    wanted, inputs = start.due >= 0.0, 2 * dim
    norm, per_norm = (sqrt(size), 1.0 / sqrt(size)) if size >= COLLAPSED_SIZE else (0.0, 0.0)
    own, other = phase_of(load(point, inputs + PARAMETER)), phase_of(load(teacher, (inputs + PARAMETER, 0)))
    position = _position_of(source, point, norm, per_norm, gradient)
    loss, by_along, by_across, by_rest, by_phase = neuron_slopes(
        position, own, norm, other, other.cosine == 0.0, wanted, source.corners
    )

    output, taught = load(point, inputs + OUTPUT), load(teacher, (inputs + OUTPUT, 0))
    own_size = size_of(position)
    is_open = own_size >= COLLAPSED_SIZE
    both, surplus = output * taught, where(is_open, PER_TURN * output * (output - taught), 0.0)
    radial, own_energy = surplus * own.power, PER_TURN * own.power * own_size
    by_along = per_norm * fma(both, by_along, radial * position.along)
    by_across = per_norm * fma(both, by_across, radial * position.across)
    by_rest = where(position.rest_size > 0.0, fma(both, by_rest, radial), 0.0)
    for k in range(dim):
        re, im = by_rest * load(gradient, k), by_rest * load(gradient, dim + k)
        re, im = add_weight_terms(re, im, by_along, by_across, load(teacher, k), load(teacher, dim + k))
        store(gradient, k, re * load(source.scales, k))
        store(gradient, dim + k, im * load(source.scales, dim + k))
    by_phase = fma(both, by_phase, 2.0 * surplus * own.cosine * own.cosine * own_size)
    store(gradient, inputs + PARAMETER, by_phase)
    energies = 0.5 * fma(output, own_energy, -taught * PER_TURN * other.power * size)
    by_output = fma(taught, loss, fma(0.5 * (output - taught), own_energy, energies))
    store(gradient, inputs + OUTPUT, where(is_open & (own.angle > 0.0), by_output, 0.0))
    start.loss = replaced(wanted, larger(fma(both, loss, (output - taught) * energies), 0.0), start.loss)
    return READY
