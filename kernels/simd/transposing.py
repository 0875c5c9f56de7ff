"""Copying LANES samples between rows, where each is contiguous, and a tile, where each has a lane.

That is a transposition, and it is done in squares of REGISTER × REGISTER numbers that stay in registers.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import LANES, REGISTER
from fastneuron.kernels.simd.memory import Array, emit_prefetch, load, store
from fastneuron.kernels.simd.registers import Arguments, run_at, transposed

_index = cgutils.intp_t


@intrinsic
def rows_to_tile(_typer: Any, tile: Any, rows: Any, later: Any) -> Any:
    """Copy the row at each of the LANES addresses in `rows` into its lane of a tile (number, LANES).

    Meanwhile it prefetches the rows at the `later` addresses, unless that is None. It reads up to a register
    past each row's end.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = Arguments(context, builder, signature, args)  # 0 is `tile`, 1 is `rows` and 2 is `later`.
        length = given.shape(0)[0]
        whole = builder.and_(length, _index(-REGISTER))  # So many columns fill whole squares.

        def turned(lanes: list[Any], first: Any) -> list[Any]:
            """For REGISTER columns from `first` on, a register of that column of these lanes' rows."""
            for lane in lanes if later != types.none else ():
                emit_prefetch(builder, builder.gep(given.row(2, lane, dtype=tile.dtype), [first]), 1)
            runs = (run_at(builder, given.row(1, lane, dtype=tile.dtype), first) for lane in lanes)
            return transposed(builder, [builder.load(run, align=4) for run in runs])

        def put(run: Any, first: Any, k: int, lane: Any) -> None:
            builder.store(run, run_at(builder, given.at(0, builder.add(first, _index(k))), lane), align=4)

        with cgutils.for_range_slice(builder, _index(0), _index(LANES), _index(REGISTER)) as (lane, _):
            lanes = [builder.add(lane, _index(k)) for k in range(REGISTER)]
            with cgutils.for_range_slice(builder, _index(0), whole, _index(REGISTER)) as (first, _):
                for k, run in enumerate(turned(lanes, first)):
                    put(run, first, k, lane)
            # Fewer than REGISTER columns are left, and only those within the length are stored.
            for k, run in enumerate(turned(lanes, whole)[:-1]):
                with builder.if_then(builder.icmp_signed("<", builder.add(whole, _index(k)), length)):
                    put(run, whole, k, lane)
        return context.get_dummy_value()

    return types.none(tile, rows, later), emit


@intrinsic
def _copy_square(_typer: Any, tile: Any, rows: Any, first: Any, lane: Any) -> Any:
    """Copy one square of a tile, from the number `first` and this `lane` on, into the lanes' rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given, (first, lane) = Arguments(context, builder, signature, args), args[2:]
        numbers, lanes = ([builder.add(base, _index(k)) for k in range(REGISTER)] for base in (first, lane))
        runs = [builder.load(run_at(builder, given.at(0, number), lane), align=4) for number in numbers]
        for each, run in zip(lanes, transposed(builder, runs), strict=True):
            builder.store(run, run_at(builder, given.at(1, each), first), align=4)
        return context.get_dummy_value()

    return types.none(tile, rows, types.intp, types.intp), emit


@inlined
def tile_to_rows(rows: Array, tile: Array) -> None:
    """Copy each lane of a tile (number, LANES) into its row of `rows` (LANES, number)."""
    whole = len(tile) & -REGISTER
    for lane in range(0, LANES, REGISTER):
        for first in range(0, whole, REGISTER):
            _copy_square(tile, rows, first, lane)
    for number in range(whole, len(tile)):
        for lane in range(LANES):
            store(rows, (lane, number), load(tile, (number, lane)))
