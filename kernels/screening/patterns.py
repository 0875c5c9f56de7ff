"""A quicker way to a network's plain form: the samples with the same gates are summed up first.

A gate has two values, so a sample's gates are a *pattern* with one bit for each unit. An entry of the form is
a sum of two gates times a *moment*, which is a product of two of the numbers (x, residual). So the anchor
pass only adds each sample's moments to the *bin* of its pattern, and the gates are applied once, to the bins.

A wide network has too many patterns. So the units are cut into *groups*, and each two groups have a *table*
of bins, for the patterns of their own units.
"""

import numpy as np

from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import Sector
from fastneuron.kernels.maths.shuffle import choose
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of
from fastneuron.kernels.simd.matrix import add_to_bins
from fastneuron.kernels.simd.memory import Array, flat, load, load_run, store, store_run
from fastneuron.kernels.simd.primitives import Truth, Word, fma
from fastneuron.kernels.simd.structs import Struct

MOST_UNITS = 64  # the bits of a pattern
_LOW = np.uint64(2**32 - 1)


class PatternTables(Struct):
    """One thread's index and scratch for the tables. They lie one after the other in a chunk's part."""

    group: int  # how many units a group has; 0 if there are no tables
    firsts: Array  # (table, 2): the first units of the groups that give a bin's low and high bits
    moments: int  # in a bin: a lower triangle, row by row, and then more to fill the lanes
    factors: Array  # two for each moment: where its factors' rows begin in a flattened tile
    bins: Array  # (table, LANES): where each sample's bin begins
    gates: Array  # (unit, 2): the values for a clear and a set bit; 0 for the units that fill the last group


@inlined
def table_size(tables: PatternTables) -> int:
    """The numbers in one table: a bin of moments for each pattern of two groups."""
    return tables.moments << 2 * tables.group


@inlined
def with_bit(pattern: Word, unit: int, is_set: Truth) -> Word:
    """The pattern with this unit's bit set in some lanes: where zReLU's gate is open, or a ramp has a > 0."""
    return choose(is_set, pattern | np.uint64(1 << (unit & (MOST_UNITS - 1))), pattern)


@inlined
def note_gates(tables: PatternTables, sigma: Sigma, anchor: Array, dim: int) -> None:
    """Fill `tables.gates` with each unit's gate for a clear and for a set bit.

    A unit without weights has a = 0 on every sample, so its clear bit stands for the gate there.
    """
    # Every sector holds z = 1, and none holds −1 or 0. So any will do.
    sector = Sector(sine=0.0, cosine=1.0, window=0.0, edge_unit=0.0, outer=0.0, inner=0.0)
    for unit in range(len(anchor)):
        parameter = load(anchor, (unit, 2 * dim + PARAMETER))
        for bit in range(2):
            a = 1.0
            if not bit:
                a = -1.0 if squared_size(anchor, unit, 2 * dim + PARAMETER) else 0.0
            inner = sigma.inner(broadcast(a), broadcast(0.0), parameter)
            gate = sigma.interior(inner, sector, broadcast(1.0))
            store(tables.gates, (unit, bit), lane_of(gate, 0))


@inlined
def add_to_tables(tables: PatternTables, numbers: Array, pattern: Word, part: Array) -> None:
    """Add each sample's moments to its bin in every table. `numbers` is a tile of x and the residual."""
    group, mask = np.uint64(tables.group), np.uint64((1 << tables.group) - 1)
    for table in range(len(tables.firsts)):
        low, high = np.uint64(tables.firsts[table, 0]), np.uint64(tables.firsts[table, 1])
        place = ((pattern >> low) & mask) | ((pattern >> high) & mask) << group
        place = (place & _LOW) * (np.uint64(tables.moments) & _LOW)  # x86 has a quick 32-bit product.
        store(tables.bins, table, place + np.uint64(table * table_size(tables)))
    add_to_bins(flat(numbers), tables.factors, tables.bins, flat(part))


@inlined
def _unit_of(tables: PatternTables, table: int, bit: int) -> int:
    """The unit that a bit of this table's bins stands for."""
    return tables.firsts[table, bit // tables.group] + bit % tables.group


@inlined
def _apply_gates(tables: PatternTables, table: int, bins: Array) -> None:
    """Turn a table's sums by pattern into sums with gates, in place and one bit at a time.

    Afterwards bin B holds the sum over all samples of their moments times the gates of the units in B.
    """
    for bit in range(2 * tables.group):
        unit, apart = _unit_of(tables, table, bit), tables.moments << bit
        if_clear, if_set = load(tables.gates, (unit, 0)), load(tables.gates, (unit, 1))
        for first in range(0, table_size(tables), 2 * apart):
            for place in range(first, first + apart, LANES):
                without, with_it = load_run(bins, place), load_run(bins, place + apart)
                store_run(bins, place, without + with_it)
                store_run(bins, place + apart, fma(if_clear, without, if_set * with_it))


@inlined
def _moment(first: int, second: int) -> int:
    """The place in a bin of the product of these two numbers."""
    return max(first, second) * (max(first, second) + 1) // 2 + min(first, second)


@inlined
def unfold(tables: PatternTables, part: Array, form: Array, width: int, count: int) -> None:
    """Write the lower triangle of the form that these tables stand for. A unit has `count` coordinates."""
    size, last = tables.moments, width * count
    for table in range(len(tables.firsts)):
        bins = flat(part)[table * table_size(tables) :]
        _apply_gates(tables, table, bins)
        store(form, (last, last), load(bins, _moment(count, count)))
        for bit in range(2 * tables.group):
            unit = _unit_of(tables, table, bit)
            if unit >= width:
                break
            if_clear, if_set = load(tables.gates, (unit, 0)), load(tables.gates, (unit, 1))
            for k in range(count):
                row = unit * count + k
                store(form, (last, row), load(bins, (size << bit) + _moment(count, k)))
                for j in range(k + 1):  # A gate's square is linear in the gate, since it has two values.
                    gated, plain = load(bins, (size << bit) + _moment(k, j)), load(bins, _moment(k, j))
                    squared = (if_clear + if_set) * gated - if_clear * if_set * plain
                    store(form, (row, unit * count + j), squared)
                for other in range(bit):
                    both, column = (size << bit) + (size << other), _unit_of(tables, table, other) * count
                    for j in range(count):
                        store(form, (row, column + j), load(bins, both + _moment(k, j)))
