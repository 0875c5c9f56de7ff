"""One sample's share of the gradient in the span, and of the Gram matrix of the units' slopes.

A sample may be one in each lane. The point then has lanes too, or is the same for all of them.
"""

from fastneuron.kernels.maths.activations import COSTLY, Sigma
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    OUTPUT,
    PARAMETER,
    Complex,
    add_conjugated,
    add_coordinate,
    add_weight_terms,
    add_weighted,
    residual_of,
)
from fastneuron.kernels.passes.tiles import add_square, sector_in
from fastneuron.kernels.reduced.columns import Columns, add_inner, number_at, put_number
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.memory import Array, load, store, with_item
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.structs import Struct

A, C, FIRST_COSTLY = range(3)  # the places of a unit's kept values


class Sums(Struct):
    """One thread's own. The arrays have lanes if the samples do."""

    sigma: Sigma
    columns: Columns
    per_sample: float  # 1 over the batch's size
    kept: Array  # (unit, value): from the forward pass, for the slopes
    deltas: Array  # (row, parts·unit): a row of Δ's transpose for each sample
    gram: Array  # (unit, parts·unit): the lower triangle of Δ·Δᴴ


@inlined
def _is_complex(sums: Sums) -> bool:
    return sums.sigma.lines == 2 or sums.columns.parts == 2


@inlined
def _output_weight(sums: Sums, point: Array, unit: int) -> Complex:
    first = 2 * sums.columns.dim + OUTPUT
    return load(point, (unit, first)), load(point, (unit, first + sums.sigma.parts - 1))


@inlined
def _residual(sums: Sums, point: Array, sectors: Array, sample: Array) -> Complex:
    """The forward pass."""
    sigma, columns, zero = sums.sigma, sums.columns, like(load(sample, 0), 0.0)
    dim, sample_dim, output = columns.dim, columns.sample_dim, (zero, zero)
    for unit in range(columns.width):
        a = like(zero, load(point, (unit, 2 * dim + BIAS_RE)))
        c = like(zero, load(point, (unit, 2 * dim + BIAS_IM)))
        if _is_complex(sums):
            for k in range(columns.seen):
                w_re, w_im = load(point, (unit, k)), load(point, (unit, dim + k))
                a, c = add_coordinate(a, c, w_re, w_im, load(sample, k), load(sample, sample_dim + k))
        else:
            for k in range(columns.seen):
                a = fma(load(point, (unit, k)), load(sample, k), a)
        inner = sigma.inner(a, c, load(point, (unit, 2 * dim + PARAMETER)))
        store(sums.kept, (unit, A), a)
        if sigma.lines == 2:
            store(sums.kept, (unit, C), c)
        for k in range(sigma.costly):
            store(sums.kept, (unit, FIRST_COSTLY + k), inner[COSTLY + k])
        value = sigma.output(inner, sector_in(sectors, unit))
        output = add_weighted(output, _output_weight(sums, point, unit), value, sigma.parts)
    re = residual_of(output[0], load(sample, 2 * sample_dim))
    return re, residual_of(output[1], load(sample, 2 * sample_dim + 1)) if sigma.parts == 2 else zero


@inlined
def _add_to(gradient: Array, place: tuple[int, int], value: Real, is_first: bool) -> None:
    store(gradient, place, value if is_first else load(gradient, place) + value)


@inlined
def _add_to_weights(
    sums: Sums, gradient: Array, unit: int, slope: Complex, sample: Array, is_first: bool
) -> None:
    dim, sample_dim, zero = sums.columns.dim, sums.columns.sample_dim, like(slope[0], 0.0)
    for k in range(sums.columns.seen):
        re = zero if is_first else load(gradient, (unit, k))
        if _is_complex(sums):
            im, x_im = zero if is_first else load(gradient, (unit, dim + k)), load(sample, sample_dim + k)
            re, im = add_weight_terms(re, im, slope[0], slope[1], load(sample, k), x_im)
            store(gradient, (unit, dim + k), im)
        else:
            re = fma(slope[0], load(sample, k), re)
        store(gradient, (unit, k), re)


@inlined
def _add_to_gram(sums: Sums, row: int, is_first: bool) -> None:
    parts = sums.columns.parts
    for unit in range(sums.columns.width):
        slope = number_at(sums.deltas, row, unit, parts)
        zero = like(slope[0], 0.0)
        for other in range(unit + 1):
            total = (zero, zero) if is_first else number_at(sums.gram, unit, other, parts)
            total = add_inner(total, slope, number_at(sums.deltas, row, other, parts), parts)
            put_number(sums.gram, unit, other, total, parts)


@inlined
def add_sample(
    sums: Sums, point: Array, sectors: Array, sample: Array, row: int, gradient: Array, is_first: bool
) -> Real:
    """Add to the gradient and the Gram matrix, and fill this row of the slopes. Returns |residual|².

    The first sample of a sum replaces what is there.
    """
    sigma, columns, residual = sums.sigma, sums.columns, _residual(sums, point, sectors, sample)
    inputs, zero = 2 * columns.dim, like(residual[0], 0.0)
    share = residual[0] * sums.per_sample, residual[1] * sums.per_sample
    for unit in range(columns.width):
        a, c = load(sums.kept, (unit, A)), load(sums.kept, (unit, C)) if sigma.lines == 2 else zero
        inner, sector = sigma.inner(a, c, load(point, (unit, inputs + PARAMETER))), sector_in(sectors, unit)
        for k in range(sigma.costly):  # The compiler then drops the work of computing them again.
            inner = with_item(inner, COSTLY + k, load(sums.kept, (unit, FIRST_COSTLY + k)))
        own_share = add_conjugated((zero, zero), _output_weight(sums, point, unit), share, sigma.parts)
        along, across, by_parameter = sigma.slopes(inner, sector, own_share)
        by_output = add_conjugated((zero, zero), sigma.output(inner, sector), share, sigma.parts)
        put_number(sums.deltas, row, unit, (along, across), columns.parts)
        _add_to_weights(sums, gradient, unit, (along, across), sample, is_first)
        _add_to(gradient, (unit, inputs + BIAS_RE), along, is_first)
        _add_to(gradient, (unit, inputs + BIAS_IM), across, is_first)
        _add_to(gradient, (unit, inputs + PARAMETER), by_parameter, is_first)
        for part in range(sigma.parts):
            _add_to(gradient, (unit, inputs + OUTPUT + part), by_output[part], is_first)
    if columns.has_gram:
        _add_to_gram(sums, row, is_first)
    return add_square(zero, residual, sigma.parts)
