"""The gradient outside the columns that the weights reach.

It is Δ·Z, where Δ (unit, sample) holds the units' slopes and Z is standard normal. No output depends on Z, so
any L with L·Lᴴ = Δ·Δᴴ may stand for Δ. A rotation of the space beyond the moments then turns Z into the
triangular T of Bartlett's decomposition.
"""

from fastneuron.kernels.maths.unit import add_weighted
from fastneuron.kernels.reduced.columns import add_inner, number_at, put_number
from fastneuron.kernels.reduced.sums import Sums
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import sqrt, where

_ROUNDING = 1e-13  # A unit whose squared slopes leave less than this share depends on those before it.


@inlined
def _factorize(gram: Array, width: int, parts: int, factor: Array) -> None:
    """Factorize a Gram matrix of any rank as L·Lᴴ, by Cholesky's method.

    `factor` (column, parts·unit) gets L's transpose, and the diagonal of `gram` is left with 1 over L's, or
    0. Equal units get equal rows.
    """
    for unit in range(width):
        whole = left = load(gram, (unit, parts * unit))
        zero = like(whole, 0.0)
        for column in range(unit + 1):
            rest = number_at(gram, unit, column, parts)
            for k in range(column):
                re, im = number_at(factor, k, unit, parts)
                rest = add_inner(rest, (-re, -im), number_at(factor, k, column, parts), parts)
            is_new = left > _ROUNDING * whole
            if column == unit:
                store(gram, (unit, parts * unit), where(is_new, 1.0 / sqrt(left), 0.0))
            scale = where(is_new, load(gram, (column, parts * column)), 0.0)
            entry = rest[0] * scale, rest[1] * scale
            put_number(factor, column, unit, entry, parts)
            left = add_inner((left, zero), (-entry[0], -entry[1]), entry, parts)[0]


@inlined
def fill_outside(sums: Sums, bartlett: Array, gradient: Array) -> None:
    """Write L·T into the gradient's hidden and added columns. `bartlett` is T.

    With a Gram matrix, its factor L first replaces Δ in `terms.staged`. Without one, L is Δ itself.
    """
    columns, factor, lines = sums.columns, sums.terms.staged, sums.terms.sigma.lines
    parts, zero = columns.parts, like(load(gradient, (0, 0)), 0.0)
    if columns.has_gram:
        _factorize(sums.gram, columns.width, lines, factor)
    for unit in range(columns.width):
        for column in range(columns.hidden + columns.added):
            total = zero, zero
            for k in range(max(column - columns.hidden, 0), unit + 1 if columns.has_gram else columns.added):
                entries = number_at(factor, k, unit, lines), number_at(bartlett, k, column, parts)
                total = add_weighted(total, entries[0], entries[1], parts)
            store(gradient, (unit, columns.seen + column), total[0])
            if parts == 2:
                store(gradient, (unit, columns.dim + columns.seen + column), total[1])
