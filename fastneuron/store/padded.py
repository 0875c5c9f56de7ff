"""Reading and writing one cell's region of a stacked array, of which it fills only its own starts and steps.

The array's axes are those of the cells, then any of `repeat` and `step`, then its *own*, such as `input`.
In HDF5, chunks that no cell touches are not stored, and compression takes the padding out of the rest.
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


class CellRegion(NamedTuple):
    """Where one cell's numbers lie in a stacked array."""

    cell: tuple[int, ...]  # its index along the axes of the cells
    repeats: int | None  # how many of the first starts are its own; None to leave that axis out
    rows: NDArray[np.intp] | None  # the places of its steps among all cells' steps; likewise

    def key(self, rows: Any = None) -> tuple[Any, ...]:
        """The index of this cell and its starts, at these `rows` if the region has steps."""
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
        """The axis of the steps in the cell's own values."""
        return int(self.repeats is not None)


def chunk_shape(regions: Sequence[CellRegion], own_shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The shape of the chunks in which these regions of one array are quickest to store.

    A chunk lies within one cell. Its starts and steps are tried in powers of two, and the cost of each choice
    is that of compressing and storing all the chunks that the regions touch.
    """
    while len(own_shape) and math.prod(own_shape) * itemsize > _LARGEST_CHUNK:
        own_shape = tuple(-(-size // 2) for size in own_shape)
    row_bytes = math.prod(own_shape) * itemsize
    # Cells with the same steps share one array of rows, so its id lets them be counted together.
    rows = {id(each.rows): np.zeros(1, np.intp) if each.rows is None else each.rows for each in regions}
    alike = Counter((each.repeats or 1, id(each.rows)) for each in regions)
    costs = {}
    for steps in _sizes_up_to(max(int(own[-1]) + 1 for own in rows.values())):
        touched = {key: 1 + np.count_nonzero(np.diff(own // steps)) for key, own in rows.items()}
        for starts in _sizes_up_to(max(repeats for repeats, _ in alike)):
            if (size := starts * steps * row_bytes) <= _LARGEST_CHUNK:
                chunks = sum(n * -(-repeats // starts) * touched[key] for (repeats, key), n in alike.items())
                costs[starts, steps] = chunks * (size + _CHUNK_COST)
    best = min(costs, key=costs.__getitem__)
    cell, *padded_axes = regions[0]
    padded = [size for size, axis in zip(best, padded_axes, strict=True) if axis is not None]
    return (*(1 for _ in cell), *padded, *own_shape)


def _sizes_up_to(most: int) -> set[int]:
    """The powers of two below `most`, and `most` itself."""
    return {min(2**power, most) for power in range(most.bit_length() + 1)}


class Gathering:
    """Collects the regions of neighbouring cells in memory, and writes them to HDF5 in one call.

    The array is contiguous, and its first `cell_axes` axes are those of the cells. Cells come in their order.
    """

    def __init__(self, array: h5py.Dataset, cell_axes: int) -> None:
        self._array = array
        self._first: tuple[int, ...] = ()  # the index of the block's first cell; empty while it holds none
        self._length, *cell_shape = array.shape[cell_axes - 1 :]  # Blocks lie along the cells' last axis.
        cells = min(self._length, _GATHERED_BYTES // (math.prod(cell_shape) * array.dtype.itemsize))
        self._block = np.full((cells, *cell_shape), array.fillvalue)

    @classmethod
    def if_quicker(cls, array: h5py.Dataset, cell_axes: int) -> "Target":
        """A gathering for the array, or the array itself if it has chunks or too few cells fit a block."""
        if array.chunks or len((gathering := cls(array, cell_axes))._block) < _FEWEST_GATHERED:
            return array
        return gathering

    def add(self, region: CellRegion, values: NDArray[Any]) -> None:
        slot = region.cell[-1] % len(self._block)
        if (first := (*region.cell[:-1], region.cell[-1] - slot)) != self._first:
            self.flush()
            self._first = first
        write_region(self._block, CellRegion((slot,), region.repeats, region.rows), values)

    def flush(self) -> None:
        """Write the cells that were collected, and blank the block for the next."""
        if self._first:
            *outer, begin = self._first
            block = self._block[: self._length - begin]
            self._array[(*outer, slice(begin, begin + len(block)))] = block
            block.fill(self._array.fillvalue)
            self._first = ()


Target: TypeAlias = "h5py.Dataset | NDArray[Any] | Gathering"  # a stacked array that is being filled


def write_region(array: Target, region: CellRegion, values: NDArray[Any]) -> None:
    """Put one cell's values into its region. The rest of that cell must still be blank."""
    if isinstance(array, Gathering):
        array.add(region, values)
    elif isinstance(array, np.ndarray):
        cell: Any = (*region.cell, ...)
        array[cell][region.key(region.rows)[len(region.cell) :]] = values
    elif region.is_one_block:
        values = np.require(values, requirements="C")
        array.id.write(*_dataspaces(array, region, values.shape), values)
    else:
        assert region.rows is not None
        by_step, filler = np.moveaxis(values, region.step_axis, 0), array.fillvalue
        for own, stretch in _stretches(array, region):
            block = by_step[own]
            if len(block) < stretch.stop - stretch.start:
                block = np.full((stretch.stop - stretch.start, *block.shape[1:]), filler)
                block[region.rows[own] - stretch.start] = by_step[own]
            array[region.key(stretch)] = np.moveaxis(block, 0, region.step_axis)


def read_region(array: h5py.Dataset, region: CellRegion) -> NDArray[Any]:
    """One cell's values, without the padding."""
    if region.rows is None:
        return np.asarray(array[region.key()])
    if region.is_one_block:
        return np.asarray(array[region.key(slice(region.rows[0], region.rows[-1] + 1))])
    blocks = [
        array[region.key(stretch)].take(region.rows[own] - stretch.start, region.step_axis)
        for own, stretch in _stretches(array, region)
    ]
    return np.concatenate(blocks, region.step_axis)


def _dataspaces(
    array: h5py.Dataset, region: CellRegion, shape: tuple[int, ...]
) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    """HDF5's selections for a region that is one block: of its values in memory, and of its place on disk.

    Writing through h5py's indexing takes several times as long.
    """
    counts = (1,) * len(region.cell) + shape
    corner = [*region.cell, *[0] * len(shape)]
    if region.rows is not None:
        corner[len(region.cell) + region.step_axis] = int(region.rows[0])
    place = array.id.get_space()
    place.select_hyperslab(tuple(corner), counts)
    return h5s.create_simple(counts), place


def _stretches(array: h5py.Dataset, region: CellRegion) -> Iterator[tuple[slice, slice]]:
    """Cut the region's rows into groups that lie close together, and are not too large to handle at once.

    Each group is a slice of `region.rows`, and the slice of the array's steps from its first row to its last.
    """
    assert region.rows is not None
    axis = len(region.cell) + region.step_axis
    chunk = array.chunks[axis] if array.chunks else 1
    chunk_bytes = chunk * (region.repeats or 1) * math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    chunks = region.rows // chunk
    gap = np.diff(chunks) > 1 + (0 if array.chunks else _BRIDGED_GAP // chunk_bytes)
    full = np.diff(chunks // max(1, _BLOCK_BYTES // chunk_bytes)) > 0
    for first, end in pairwise([0, *(np.flatnonzero(gap | full) + 1).tolist(), len(chunks)]):
        yield slice(first, end), slice(int(region.rows[first]), int(region.rows[end - 1]) + 1)
