"""A stacked array in HDF5, of which each cell fills only its own starts and steps.

A cell's part has the index of the cell, its number of starts, and the rows of its steps; an array may lack
either axis. Chunks that no cell touches are not stored, and compression takes the padding out of the rest.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import h5py
import numpy as np
from h5py import h5s
from numpy.typing import NDArray

_BLOCK_BYTES = 2**22  # handled at once
_LARGEST_CHUNK = 2**20  # bytes, so that one fits HDF5's cache
_GATHERED_BYTES = 2**20
_FEWEST_GATHERED = 8  # cells; for fewer, the one call takes longer than their own
_CHUNK_COST = 2**14  # bytes that take as long to compress as one more chunk takes to store
_BRIDGED_GAP = 2**15  # bytes; going through a gap this small is quicker than one more call


class Part(NamedTuple):
    cell: tuple[int, ...]
    repeats: int | None
    rows: NDArray[np.intp] | None

    def key(self, rows: Any) -> tuple[Any, ...]:
        starts = () if self.repeats is None else (slice(self.repeats),)
        return (*self.cell, *starts, *(() if self.rows is None else (rows,)))

    @property
    def is_one_block(self) -> bool:
        """Whether no other cell's steps lie between its own."""
        return self.rows is None or (
            len(self.rows) > 0 and self.rows[-1] - self.rows[0] == len(self.rows) - 1
        )

    @property
    def step_axis(self) -> int:
        return int(self.repeats is not None)


def chunk_shape(parts: Sequence[Part], own_shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The chunks that make these parts quickest to store."""
    while len(own_shape) and math.prod(own_shape) * itemsize > _LARGEST_CHUNK:
        own_shape = tuple(-(-size // 2) for size in own_shape)
    row_bytes = math.prod(own_shape) * itemsize
    rows = {id(part.rows): np.zeros(1, np.intp) if part.rows is None else part.rows for part in parts}
    kinds = Counter((part.repeats or 1, id(part.rows)) for part in parts)
    costs = {}
    for steps in _sizes_up_to(max(int(own[-1]) + 1 for own in rows.values())):
        touched = {key: 1 + np.count_nonzero(np.diff(own // steps)) for key, own in rows.items()}
        for starts in _sizes_up_to(max(repeats for repeats, _ in kinds)):
            if (size := starts * steps * row_bytes) <= _LARGEST_CHUNK:
                chunks = sum(n * -(-repeats // starts) * touched[key] for (repeats, key), n in kinds.items())
                costs[starts, steps] = chunks * (size + _CHUNK_COST)
    best, part = min(costs, key=costs.__getitem__), parts[0]
    padded = [size for size, axis in zip(best, (part.repeats, part.rows), strict=True) if axis is not None]
    return (*(1 for _ in part.cell), *padded, *own_shape)


def _sizes_up_to(most: int) -> set[int]:
    return {min(2**power, most) for power in range(most.bit_length() + 1)}


class Gathering:
    """It takes the parts of a contiguous array in their order, and writes those of many cells in one call."""

    def __init__(self, array: h5py.Dataset, cell_axes: int) -> None:
        self._array, self._first = array, tuple[int, ...]()
        self._length, *own_shape = array.shape[cell_axes - 1 :]
        cells = min(self._length, _GATHERED_BYTES // (math.prod(own_shape) * array.dtype.itemsize))
        self._block = np.full((cells, *own_shape), array.fillvalue)

    @classmethod
    def if_quicker(cls, array: h5py.Dataset, cell_axes: int) -> "Target":
        if array.chunks or len((gathering := cls(array, cell_axes))._block) < _FEWEST_GATHERED:
            return array
        return gathering

    def add(self, part: Part, values: NDArray[Any]) -> None:
        slot = part.cell[-1] % len(self._block)
        if (first := (*part.cell[:-1], part.cell[-1] - slot)) != self._first:
            self.flush()
            self._first = first
        write_part(self._block, Part((slot,), part.repeats, part.rows), values)

    def flush(self) -> None:
        if self._first:
            *outer, begin = self._first
            block = self._block[: self._length - begin]
            self._array[(*outer, slice(begin, begin + len(block)))] = block
            block.fill(self._array.fillvalue)
            self._first = ()


Target: TypeAlias = "h5py.Dataset | NDArray[Any] | Gathering"


def write_part(array: Target, part: Part, values: NDArray[Any]) -> None:
    if isinstance(array, Gathering):
        array.add(part, values)
    elif isinstance(array, np.ndarray):
        cell: Any = (*part.cell, ...)
        array[cell][part.key(part.rows)[len(part.cell) :]] = values
    elif part.is_one_block:
        values = np.require(values, requirements="C")
        array.id.write(*_spaces(array, part, values.shape), values)
    else:
        assert part.rows is not None
        by_step, filler = np.moveaxis(values, part.step_axis, 0), array.fillvalue
        for own, span in _spans(array, part):
            block = by_step[own]
            if len(block) < span.stop - span.start:
                block = np.full((span.stop - span.start, *block.shape[1:]), filler)
                block[part.rows[own] - span.start] = by_step[own]
            array[part.key(span)] = np.moveaxis(block, 0, part.step_axis)


def read_part(array: h5py.Dataset, part: Part) -> NDArray[Any]:
    if part.rows is None:
        return np.asarray(array[part.key(None)])
    if part.is_one_block:
        return np.asarray(array[part.key(slice(part.rows[0], part.rows[-1] + 1))])
    blocks = [
        array[part.key(span)].take(part.rows[own] - span.start, part.step_axis)
        for own, span in _spans(array, part)
    ]
    return np.concatenate(blocks, part.step_axis)


def _spaces(array: h5py.Dataset, part: Part, shape: tuple[int, ...]) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    """A block of this shape in memory, and its place in the array. Indexing takes several times as long."""
    counts = (1,) * len(part.cell) + shape
    corner = [*part.cell, *[0] * len(shape)]
    if part.rows is not None:
        corner[len(part.cell) + part.step_axis] = int(part.rows[0])
    place = array.id.get_space()
    place.select_hyperslab(tuple(corner), counts)
    return h5s.create_simple(counts), place


def _spans(array: h5py.Dataset, part: Part) -> Iterator[tuple[slice, slice]]:
    """Runs of the part's rows that lie close together, each with the stretch of the array that holds it."""
    assert part.rows is not None
    axis = len(part.cell) + part.step_axis
    chunk = array.chunks[axis] if array.chunks else 1
    chunk_bytes = chunk * (part.repeats or 1) * math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    chunks = part.rows // chunk
    gap = np.diff(chunks) > 1 + (0 if array.chunks else _BRIDGED_GAP // chunk_bytes)
    full = np.diff(chunks // max(1, _BLOCK_BYTES // chunk_bytes)) > 0
    for first, end in pairwise([0, *(np.flatnonzero(gap | full) + 1).tolist(), len(chunks)]):
        yield slice(first, end), slice(int(part.rows[first]), int(part.rows[end - 1]) + 1)
