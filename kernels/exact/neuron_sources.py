"""The exact gradient between two single units, as sources for the descent's loop. Each lane has a start."""

from fastneuron.kernels.descent.loop import READY
from fastneuron.kernels.descent.starts import replaced
from fastneuron.kernels.exact.coordinates import Coordinates, complex_inner, real_inner
from fastneuron.kernels.exact.neuron_loss import Position, neuron_slopes
from fastneuron.kernels.exact.overlap import PER_TURN, Phase, phase_of
from fastneuron.kernels.maths.elementary import larger
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, OUTPUT, PARAMETER, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where
from fastneuron.kernels.simd.structs import Record, Records, Struct

_NEGLIGIBLE = 1e-16  # Q or ρ beside P: under the weights' rounding, and at 0 cheaper formulas apply


class PlacedNeurons(Struct):
    """Neurons in their spans with the teacher: their weights are (P + iQ, ρ)."""

    starts: Records
    count: int
    bundle: int
    dim: int  # 1 or 2
    is_real: int  # whether the teacher is
    norm: float  # the teacher's
    phase: Array  # (4): the teacher's `Phase`, from `fill_phase`
    corners: Array  # from `make_corners`


@kernel
def fill_phase(angle: float, phase: Array) -> None:
    """With a student's rounding, which NumPy's is not."""
    phase[0], phase[1], phase[2], phase[3] = phase_of(angle)


@inlined
def _beside(point: Array, k: int, along: Real) -> Real:
    value = load(point, (0, k))
    value = replaced(abs(value) < _NEGLIGIBLE * abs(along), 0.0, value)
    store(point, (0, k), value)
    return value


@inlined
def _evaluate_tile(source: PlacedNeurons, start: Record, other: Phase, rest: Real, wanted: Truth) -> None:
    dim, point, gradient = source.dim, start.point, start.gradient
    along, own = load(point, (0, 0)), phase_of(load(point, (0, 2 * dim + PARAMETER)))
    position = Position(along, along - source.norm, _beside(point, dim, along), rest * rest)
    slopes = neuron_slopes(position, own, source.norm, other, source.is_real != 0, wanted, source.corners)
    start.loss = replaced(wanted, slopes[0], start.loss)
    if dim == 2:
        store(gradient, (0, 1), slopes[3] * rest)
    store(gradient, (0, 0), slopes[1])
    store(gradient, (0, dim), slopes[2])
    store(gradient, (0, 2 * dim + PARAMETER), slopes[4])


@kernel
def evaluate_placed(source: PlacedNeurons, index: int, _served: bool, _idle: bool) -> int:
    phase, zero = source.phase, broadcast(0.0)
    other = Phase(phase[0], phase[1], phase[2], phase[3])
    for tile in range(index * source.bundle, min((index + 1) * source.bundle, source.count)):
        start = source.starts[tile]
        wanted = start.due >= 0.0
        rest = _beside(start.point, 1, load(start.point, (0, 0))) if source.dim == 2 else zero
        if mask_bits(wanted & (rest != 0.0)):
            _evaluate_tile(source, start, other, rest, wanted)
        elif mask_bits(wanted):  # This call is compiled without the forms for ρ > 0, and is quicker for it.
            _evaluate_tile(source, start, other, zero, wanted)
    return READY


class NeuronPair(Struct):
    """Single units in any coordinates, with any output weights."""

    starts: Records
    coordinates: Coordinates
    scales: Array  # (2d), with lanes if a start is spread
    teacher: Array  # (·, LANES): its unit, with scaled weights
    size: float  # their squared length
    corners: Array  # from `make_corners`


@inlined
def _position_of(source: NeuronPair, point: Array, norm: float, per_norm: float, rest: Array) -> Position:
    """`rest` gets the part of the scaled weights that is orthogonal to v."""
    teacher, coordinates, dim = source.teacher, source.coordinates, source.coordinates.dim
    for k in range(2 * dim):
        store(rest, k, load(point, k) * load(source.scales, k))
    # It measures from v or from 0, whichever is nearer.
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
    """With the loss D of outputs 1, and E = E[f²], L = o·o'·D + ½·(o − o')·(o·E − o'·E')."""
    start, teacher, dim, size = source.starts[index], source.teacher, source.coordinates.dim, source.size
    point, gradient, wanted, inputs = start.point[0], start.gradient[0], start.due >= 0.0, 2 * dim
    norm, per_norm = (sqrt(size), 1.0 / sqrt(size)) if size >= COLLAPSED_SIZE else (0.0, 0.0)
    own, other = phase_of(load(point, inputs + PARAMETER)), phase_of(load(teacher, (inputs + PARAMETER, 0)))
    position = _position_of(source, point, norm, per_norm, gradient)
    loss, by_along, by_across, by_rest, by_phase = neuron_slopes(
        position, own, norm, other, other.cosine == 0.0, wanted, source.corners
    )

    output, taught = load(point, inputs + OUTPUT), load(teacher, (inputs + OUTPUT, 0))
    own_size = fma(position.along, position.along, fma(position.across, position.across, position.rest_size))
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
    store(
        gradient, inputs + PARAMETER, fma(both, by_phase, 2.0 * surplus * own.cosine * own.cosine * own_size)
    )
    energies = 0.5 * fma(output, own_energy, -taught * PER_TURN * other.power * size)
    by_output = fma(taught, loss, fma(0.5 * (output - taught), own_energy, energies))
    store(gradient, inputs + OUTPUT, where(is_open & (own.angle > 0.0), by_output, 0.0))
    start.loss = replaced(wanted, larger(fma(both, loss, (output - taught) * energies), 0.0), start.loss)
    return READY
