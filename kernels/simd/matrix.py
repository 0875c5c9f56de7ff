"""Matrix products with tiles (tile, row, LANES), blocked in registers.

BLAS would round by the matrices' sizes and its threads. Here each number has one order of sums, whatever the
block that it falls in.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import LANES, REGISTER, pick_elements, spread, totals
from fastneuron.kernels.simd.memory import Array, element_at, emit_prefetch
from fastneuron.kernels.simd.registers import REGISTER_TYPE, ZEROS, add_product, transposed

FULL_ROWS = REGISTER  # So many rows of weights keep the multipliers busy. Fewer wait for memory.
_WIDEST = REGISTER // 2  # columns in a block of `add_products`
_ROWS_AHEAD = 512 // LANES  # 4 kB of float64, the best distance measured
_index = cgutils.intp_t


class _Matrix:
    """An array argument of an intrinsic, for emitting loads and stores.

    It is a plain matrix, or tiles (tile, row, LANES), where a row's lanes are two registers, its *halves*.
    """

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._place, self._builder = (context, builder, kind, value), builder
        self._element, self._bytes = context.get_value_type(kind.dtype), kind.dtype.bitwidth // 8
        self.shape = cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape)

    def at(self, first: Any, second: Any, offset: int) -> Any:
        """A pointer to the element or the row [first, second + offset]."""
        return element_at(*self._place, [first, self._builder.add(second, _index(offset))])

    def _half(self, start: Any, half: int) -> Any:
        place = self._builder.gep(start, [_index(half * REGISTER)])
        return self._builder.bitcast(place, ir.VectorType(self._element, REGISTER).as_pointer())

    def load(self, tile: Any, row: Any, offset: int, half: int) -> Any:
        value = self._builder.load(self._half(self.at(tile, row, offset), half), align=4)
        return self._builder.fpext(value, REGISTER_TYPE)

    def store(self, tile: Any, row: Any, offset: int, half: int, value: Any) -> None:
        self._builder.store(value, self._half(self.at(tile, row, offset), half), align=8)

    def fetch_ahead(self, row: Any) -> None:
        """Prefetch one row, a fixed way past this one. Rows are counted through the tiles."""
        first = element_at(
            *self._place, [_index(0), self._builder.add(row, _index(_ROWS_AHEAD))], checked=False
        )
        emit_prefetch(self._builder, first, LANES * self._bytes)


def _slots_holding(builder: Any, values: list[Any]) -> list[Any]:
    """Emit a stack variable for each of these first values of a sum. LLVM keeps them in registers."""
    return [cgutils.alloca_once_value(builder, value) for value in values]


def _multiplier(rows: int) -> Any:
    """An intrinsic that does `multiply` for so many rows of the weights, from the row `first` on."""

    @intrinsic
    def multiply_rows(_typer: Any, weights: Any, tiles: Any, out: Any, first: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            weights, tiles, out = (_Matrix(context, builder, signature.args[k], args[k]) for k in range(3))
            first, inputs = args[3], builder.sub(weights.shape[1], _index(1))

            def weight(row: int, column: Any) -> Any:
                return spread(
                    builder, builder.load(weights.at(builder.add(first, _index(row)), column, 0)), REGISTER
                )

            with cgutils.for_range(builder, tiles.shape[0]) as tile:
                sums = [_slots_holding(builder, [weight(row, inputs)] * 2) for row in range(rows)]
                with cgutils.for_range(builder, inputs) as k:
                    tiles.fetch_ahead(builder.add(builder.mul(tile.index, tiles.shape[1]), k.index))
                    halves = [tiles.load(tile.index, k.index, 0, half) for half in range(2)]
                    for row in range(rows):
                        factor = weight(row, k.index)
                        for slot, x in zip(sums[row], halves, strict=True):
                            add_product(builder, slot, factor, x)
                for row in range(rows):
                    for half, slot in enumerate(sums[row]):
                        out.store(tile.index, first, row, half, builder.load(slot))
            return context.get_dummy_value()

        return types.none(weights, tiles, out, types.intp), emit

    return multiply_rows


def _adder(rows: int, columns: int) -> Any:
    """An intrinsic that does one block of `add_products`, of so many rows and columns.

    The block begins at the row `row` of `left` and the row `column` of `right`. In `out` it lies `shift`
    columns further right.
    """

    @intrinsic
    def add_block(_typer: Any, left: Any, right: Any, out: Any, row: Any, column: Any, shift: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, right, out = (_Matrix(context, builder, signature.args[k], args[k]) for k in range(3))
            row, column, shift = args[3:]
            sums = _slots_holding(builder, [ZEROS] * (rows * columns))
            with cgutils.for_range(builder, right.shape[0]) as tile:
                for half in range(2):
                    xs = [right.load(tile.index, column, j, half) for j in range(columns)]
                    for i in range(rows):
                        factor = left.load(tile.index, row, i, half)
                        for j, x in enumerate(xs):
                            add_product(builder, sums[i * columns + j], factor, x)
            block = totals(builder, [builder.load(slot) for slot in sums])
            for i in range(rows):
                line = pick_elements(builder, block, range(i * columns, (i + 1) * columns))
                place = out.at(builder.add(row, _index(i)), builder.add(column, shift), 0)
                place = builder.bitcast(place, line.type.as_pointer())
                builder.store(builder.fadd(builder.load(place, align=8), line), place, align=8)
            return context.get_dummy_value()

        return types.none(left, right, out, types.intp, types.intp, types.intp), emit

    return add_block


_multiply_full, _multiply_two, _multiply_one = (_multiplier(rows) for rows in (FULL_ROWS, 2, 1))
_add_wide, _add_two_wide, _add_one_wide = (_adder(rows, _WIDEST) for rows in (4, 2, 1))
_add_narrow, _add_one_narrow = (_adder(rows, 2) for rows in (4, 1))


@inlined
def multiply(weights: Array, tiles: Array, out: Array) -> None:
    """out[t, i] = Σ_k weights[i, k]·tiles[t, k] + weights[i, −1]. The weights' last column is a bias."""
    first = 0
    while first + FULL_ROWS <= len(weights):
        _multiply_full(weights, tiles, out, first)
        first += FULL_ROWS
    while first + 2 <= len(weights):
        _multiply_two(weights, tiles, out, first)
        first += 2
    if first < len(weights):
        _multiply_one(weights, tiles, out, first)


@inlined
def add_products(left: Array, right: Array, columns: int, out: Array) -> None:
    """out[i, j] += Σ left[t, i]·right[t, j] over tiles and lanes, for an even number of columns j."""
    fours, column = len(out) // 4 * 4, 0
    while column + _WIDEST <= columns:
        for row in range(0, fours, 4):
            _add_wide(left, right, out, row, column, 0)
        if len(out) - fours >= 2:
            _add_two_wide(left, right, out, fours, column, 0)
        if len(out) % 2:
            _add_one_wide(left, right, out, len(out) - 1, column, 0)
        column += _WIDEST
    if column < columns:
        for row in range(0, fours, 4):
            _add_narrow(left, right, out, row, column, 0)
        for row in range(fours, len(out)):
            _add_one_narrow(left, right, out, row, column, 0)


@inlined
def add_square_products(left: Array, right: Array, out: Array, shift: int, lower: bool) -> None:
    """out[i, shift + j] += Σ left[t, i]·right[t, j] over tiles and lanes, for all rows i and j.

    Both numbers of rows are multiples of 4. With `lower`, blocks above the diagonal are left out.
    """
    for row in range(0, left.shape[1], 4):
        for column in range(0, row + 4 if lower else right.shape[1], _WIDEST):
            _add_wide(left, right, out, row, column, shift)


@intrinsic
def add_to_bins(_typer: Any, numbers: Any, pairs: Any, bins: Any, out: Any) -> Any:
    """out[bins[b, lane] + q] += numbers[i + lane]·numbers[j + lane], for every b, lane and q.

    Here i and j are pairs[2q] and pairs[2q + 1]. The number of pairs is a multiple of LANES.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def at(array: int, start: Any, offset: int) -> Any:
            first = element_at(context, builder, signature.args[array], args[array], [start])
            return builder.gep(first, [_index(offset)])

        def register_at(array: int, start: Any, half: int) -> Any:
            return builder.bitcast(at(array, start, half * REGISTER), REGISTER_TYPE.as_pointer())

        def product(first: Any, pair: int, half: int) -> Any:
            starts = (builder.load(at(1, builder.shl(first, _index(1)), 2 * pair + side)) for side in (0, 1))
            return builder.fmul(*(builder.load(register_at(0, start, half), align=8) for start in starts))

        count = builder.lshr(_Matrix(context, builder, pairs, args[1]).shape[0], _index(1))
        tables = _Matrix(context, builder, bins, args[2]).shape[0]
        with cgutils.for_range_slice(builder, _index(0), count, _index(LANES)) as (first, _):
            for half in range(2):
                products = [product(first, pair, half) for pair in range(LANES)]
                squares = transposed(builder, products[:REGISTER]), transposed(builder, products[REGISTER:])
                with cgutils.for_range(builder, tables) as table:
                    starts = [
                        builder.load(at(2, table.index, half * REGISTER + lane)) for lane in range(REGISTER)
                    ]
                    for lane, start in enumerate(starts):
                        for part, square in enumerate(squares):
                            place = register_at(3, builder.add(start, first), part)
                            builder.store(builder.fadd(builder.load(place, align=8), square[lane]), place, 8)
        return context.get_dummy_value()

    return types.none(numbers, pairs, bins, out), emit
