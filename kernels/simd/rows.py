"""Products of rows that may lie anywhere in memory, blocked in registers.

The lanes run along a row, so one long sample fills them. A row is given by its address. An array called
`kind` only says what such rows are like: its type is theirs, and its last axis has their length. Some loads
go up to LANES numbers past a row's end, so an array of rows comes from `empty_rows`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import LANES, REALS, REGISTER, pick_elements, spread, totals
from fastneuron.kernels.simd.memory import (
    CACHE_LINE,
    Array,
    aligned_zeros,
    array_view,
    emit_prefetch,
)
from fastneuron.kernels.simd.registers import REGISTER_TYPE, ZEROS, Arguments, add_product, run_at

# A dot product with more columns is summed in pieces, so that the rows of a block stay in the first cache.
# For one sample the pieces are shorter, so that the core can begin one while it waits for the last one's sum.
LONGEST_DOT, LONGEST_LONE_DOT = 512, 256

_WIDEST = REGISTER // 2  # samples, or registers of columns, in a block of up to 4 rows
_index = cgutils.intp_t


def empty_rows(count: int, length: int, dtype: DTypeLike) -> Array:
    """Zeros of the shape (count, length), with room for loads that go past the last row."""
    return aligned_zeros((count * length + LANES,), dtype)[: count * length].reshape(count, length)


def addresses_of(rows: Array) -> Array:
    """The address of each row of an array, whose last axis is contiguous, in one flat list."""
    offsets = np.tensordot(rows.strides[:-1], np.indices(rows.shape[:-1]), 1)
    return (rows.ctypes.data + offsets).astype(np.uint64).ravel()


def _load(builder: Any, row: Any, column: Any) -> Any:
    """Emit a load of one register from this column of a row on, with float32 widened."""
    return builder.fpext(builder.load(run_at(builder, row, column), align=4), REGISTER_TYPE)


def _dots(builder: Any, lefts: list[Any], rights: list[Any], first: Any, end: Any) -> Any:
    """Emit one vector of each left row's dot product with each right row, over the columns first to end.

    `first` is a multiple of REGISTER. Each place in a register keeps its own sum, and `totals` adds those.
    """
    sums = [[cgutils.alloca_once_value(builder, ZEROS) for _ in rights] for _ in lefts]

    def add(run_of: Any) -> None:
        runs = [run_of(right) for right in rights]
        for left, slots in zip(lefts, sums, strict=True):
            run = run_of(left)
            for slot, other in zip(slots, runs, strict=True):
                add_product(builder, slot, run, other)

    whole = builder.and_(end, _index(-REGISTER))
    with cgutils.for_range_slice(builder, first, whole, _index(REGISTER)) as (column, _):
        add(lambda row: _load(builder, row, column))
    with builder.if_then(builder.icmp_signed("<", whole, end)):
        places = ir.Constant(ir.VectorType(_index, REGISTER), list(range(REGISTER)))
        is_inside = builder.icmp_signed("<", places, spread(builder, builder.sub(end, whole), REGISTER))
        add(lambda row: builder.select(is_inside, _load(builder, row, whole), ZEROS))
    return totals(builder, [builder.load(slot) for slots in sums for slot in slots])


def _dots_in_lanes(builder: Any, left: Any, right: Any, count: Any) -> Any:
    """Emit a dot product in each lane of two arrays (count, LANES), summed in the order of `_dots`."""
    zeros = ir.Constant(ir.VectorType(ir.DoubleType(), LANES), None)
    sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(REGISTER)]

    def add(first: Any, place: int) -> None:
        offset = builder.mul(builder.add(first, _index(place)), _index(LANES))
        runs = (builder.load(run_at(builder, row, offset, LANES), align=4) for row in (left, right))
        add_product(builder, sums[place], *(builder.fpext(run, zeros.type) for run in runs))

    whole = builder.and_(count, _index(-REGISTER))
    with cgutils.for_range_slice(builder, _index(0), whole, _index(REGISTER)) as (first, _):
        for place in range(REGISTER):
            add(first, place)
    for place in range(REGISTER - 1):
        with builder.if_then(builder.icmp_signed("<", _index(place), builder.sub(count, whole))):
            add(whole, place)
    values = [builder.load(slot) for slot in sums]
    while half := len(values) // 2:
        values = [builder.fadd(low, high) for low, high in zip(values[:half], values[half:], strict=True)]
    return values[0]


@intrinsic
def dot(_typer: Any, left: Any, right: Any, count: Any) -> Any:
    """The dot product of the first `count` numbers of two rows.

    Arrays (number, LANES) give one in each lane, which rounds just as that of two rows does.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = Arguments(context, builder, signature, args)
        if left.ndim == 2:
            return _dots_in_lanes(builder, given.at(0), given.at(1), args[2])
        return builder.extract_element(
            _dots(builder, [given.at(0)], [given.at(1)], _index(0), args[2]), _index(0)
        )

    return (REALS if left.ndim == 2 else types.float64)(left, right, types.intp), emit


def _dot_adder(height: int, width: int) -> Any:
    """An intrinsic that does one block of `add_dots`: `height` left rows by `width` samples.

    Its `place` is the block's first left row, its line and its first sample. `columns` is a first and an end.
    """

    @intrinsic
    def add_block(_typer: Any, lefts: Any, rights: Any, kind: Any, out: Any, place: Any, columns: Any) -> Any:
        wide = width if out.ndim == 3 else 1

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = Arguments(context, builder, signature, args)
            unit, line, sample = cgutils.unpack_tuple(builder, args[4])
            units = [builder.add(unit, _index(k)) for k in range(height)]
            samples = [
                given.row(1, line, builder.add(sample, _index(k)), dtype=kind.dtype) for k in range(wide)
            ]
            columns = cgutils.unpack_tuple(builder, args[5])
            block = _dots(builder, [given.row(0, each) for each in units], samples, *columns)
            for k, each in enumerate(units):
                target = run_at(builder, given.at(3, each, line), sample, wide)
                added = pick_elements(builder, block, range(k * wide, (k + 1) * wide))
                builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)
            return context.get_dummy_value()

        places = (types.UniTuple(types.intp, count) for count in (3, 2))
        return types.none(lefts, rights, kind, out, *places), emit

    return add_block


def _combiner(height: int, registers: int) -> Any:
    """An intrinsic that does one block of `put_combinations`: `height` rows by so many `registers`.

    Its `place` is the block's first row and first column.
    """

    @intrinsic
    def put_block(
        _typer: Any, outs: Any, rights: Any, kind: Any, factors: Any, place: Any, counts: Any, adds: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = Arguments(context, builder, signature, args)
            (unit, column), (samples, lines) = (cgutils.unpack_tuple(builder, args[k]) for k in (4, 5))
            units = [builder.add(unit, _index(k)) for k in range(height)]
            columns = [builder.add(column, _index(k * REGISTER)) for k in range(registers)]
            rows = [given.row(0, each) for each in units]
            targets = [run_at(builder, row, each) for row in rows for each in columns]
            sums = [cgutils.alloca_once_value(builder, ZEROS) for _ in targets]
            with builder.if_then(args[6]):
                for slot, target in zip(sums, targets, strict=True):
                    builder.store(builder.load(target, align=8), slot)
            with cgutils.for_range(builder, samples) as sample, cgutils.for_range(builder, lines) as line:
                right = given.row(1, line.index, sample.index, dtype=kind.dtype)
                runs = [_load(builder, right, each) for each in columns]
                if height == 4 and registers == _WIDEST:
                    # While it multiplies, each such block fetches half of these columns of the next samples.
                    later = given.row(1, _index(2), sample.index, dtype=kind.dtype)
                    turn = builder.mul(builder.and_(unit, _index(4)), _index(registers * REGISTER // 8))
                    first = builder.gep(later, [builder.add(column, turn)])
                    emit_prefetch(
                        builder, first, registers * REGISTER * kind.dtype.bitwidth // 16, nearness=2
                    )
                for k, each in enumerate(units):
                    factor = builder.load(builder.gep(given.at(3, each, line.index), [sample.index]))
                    for j, run in enumerate(runs):
                        add_product(builder, sums[k * registers + j], spread(builder, factor, REGISTER), run)
            for slot, target in zip(sums, targets, strict=True):
                builder.store(builder.load(slot), target, align=8)
            return context.get_dummy_value()

        pair = types.UniTuple(types.intp, 2)
        return types.none(outs, rights, kind, factors, pair, pair, types.boolean), emit

    return put_block


_add_four, _add_two, _add_one = _dot_adder(4, _WIDEST), _dot_adder(2, REGISTER), _dot_adder(1, REGISTER)
_put_four_wide, _put_two_wide, _put_one_wide = (_combiner(height, _WIDEST) for height in (4, 2, 1))
_put_four, _put_one = _combiner(4, 1), _combiner(1, 1)


@inlined
def add_dots(
    lefts: Array, rights: Array, kind: Array, columns: int, samples: int, lines: int, out: Array
) -> None:
    """out[i, l, s] += the dot product of the rows lefts[i] and rights[l, s], over so many columns.

    Here i is a unit, s a sample, and l one of the sample's `lines`: the sample itself, which gives a, or a
    turned copy, which gives c. Samples go a few at a time, so `rights` must hold valid addresses past
    `samples` too. For one sample, `out` has no last axis.
    """
    longest = LONGEST_DOT if out.ndim == 3 else LONGEST_LONE_DOT
    fours, first = len(lefts) & -4, 0
    while first < columns:
        piece = first, min(first + longest, columns)
        for line in range(lines):
            for unit in range(0, fours, 4):
                for sample in range(0, samples, _WIDEST):
                    _add_four(lefts, rights, kind, out, (unit, line, sample), piece)
            for sample in range(0, samples, REGISTER):
                if len(lefts) & 2:
                    _add_two(lefts, rights, kind, out, (fours, line, sample), piece)
                if len(lefts) & 1:
                    _add_one(lefts, rights, kind, out, (len(lefts) - 1, line, sample), piece)
        first += longest


@inlined
def put_combinations(
    outs: Array, rights: Array, kind: Array, columns: int, counts: tuple[int, int], factors: Array, adds: bool
) -> None:
    """Fill the row outs[i] with Σ factors[i, l, s]·rights[l, s], or with `adds` add that to it.

    The sum goes in order over the `counts` of samples s and lines l. Whole registers are written, so up to
    REGISTER − 1 numbers past the `columns` are spoiled. The rows `rights[2]` are prefetched for the next
    call.
    """
    fours, column = len(outs) & -4, 0
    while column + (_WIDEST - 1) * REGISTER < columns:
        for unit in range(0, fours, 4):
            _put_four_wide(outs, rights, kind, factors, (unit, column), counts, adds)
        if len(outs) & 2:
            _put_two_wide(outs, rights, kind, factors, (fours, column), counts, adds)
        if len(outs) & 1:
            _put_one_wide(outs, rights, kind, factors, (len(outs) - 1, column), counts, adds)
        column += _WIDEST * REGISTER
    while column < columns:
        for unit in range(0, fours, 4):
            _put_four(outs, rights, kind, factors, (unit, column), counts, adds)
        for unit in range(fours, len(outs)):
            _put_one(outs, rights, kind, factors, (unit, column), counts, adds)
        column += REGISTER


@intrinsic
def row_at(_typer: Any, address: Any, kind: Any) -> Any:
    """The row at this address, as an array with the type and length of a row of `kind`."""
    row = kind.copy(ndim=1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = Arguments(context, builder, signature, args).shape(1)[-1]
        return array_view(context, builder, row, args[0], [length])

    return row(types.uint64, kind), emit


@intrinsic
def fetch_row(_typer: Any, address: Any, lines: Any) -> Any:
    """Start fetching so many cache lines from this address on. A wrong one is harmless."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        with cgutils.for_range(builder, args[1]) as line:
            place = builder.add(args[0], builder.mul(line.index, _index(CACHE_LINE)))
            emit_prefetch(builder, builder.inttoptr(place, cgutils.voidptr_t), CACHE_LINE)
        return context.get_dummy_value()

    return types.none(types.uint64, types.intp), emit


@intrinsic
def address_of(_typer: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, _index)

    return types.uint64(array), emit
