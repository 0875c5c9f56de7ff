"""Writing a sweep as one file, a cell at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.store.layout import describe, new_file
from fastneuron.store.padded import Gathering, Target, chunk_shape
from fastneuron.store.rawfile import RawFile
from fastneuron.store.reading import SMALL_ARRAY, Result
from fastneuron.store.stacking import Stack, Stacked

_MOST_PADDING = 1.1  # an array's size over its numbers', up to which it stays contiguous
_COMPRESSED = {"compression": "gzip"}  # without shuffling, which scatters the padding


def write_collected(
    path: Path, stack: Stack, runs: Iterable[tuple[int, Result]], between_cells: Callable[[], None]
) -> None:
    """Write the `runs`, each with the number of its cell, where `stack` puts them.

    The file appears whole or not at all, so `between_cells` may raise. The caller holds the lock.
    """
    frame = stack.frame
    needed = sum(stacked.filled_bytes for stacked in stack.arrays.values())
    with closing(RawFile.empty_draft(path, needed)) as draft:
        with draft.stream() as stream, new_file(stream) as file:
            for name, array in frame.arrays.items():
                _store(file, name, array)
            # Small arrays are put together in memory, as a call to HDF5 for each cell would take longer.
            targets = {
                name: stacked.blank() if stacked.nbytes <= SMALL_ARRAY else _create(file, name, stacked)
                for name, stacked in stack.arrays.items()
            }
            for number, run in runs:
                stack.put(targets, number, run)
                del run  # before the next is read
                stream.check()
                between_cells()
            for name, stacked in stack.arrays.items():
                if isinstance(target := targets[name], np.ndarray):
                    _store(file, name, target, **(_COMPRESSED if _is_padded(stacked) else {}))
                elif isinstance(target, Gathering):
                    target.flush()
                file[name].attrs.update(frame.array_attrs.get(name, {}))
            dimensions = frame.dimensions | {name: each.dimensions for name, each in stack.arrays.items()}
            describe(file, frame.attrs, dimensions, {name: file[name].id for name in dimensions})
        draft.publish()


def _is_padded(stacked: Stacked) -> bool:
    return stacked.nbytes > _MOST_PADDING * stacked.filled_bytes


def _create(file: h5py.File, name: str, stacked: Stacked) -> Target:
    """Create a large array in the file, in compressed chunks if it is padded, and return what fills it."""
    options: dict[str, Any] = {}
    if _is_padded(stacked):
        chunks = chunk_shape([*stacked.regions.values()], stacked.own_shape, stacked.dtype.itemsize)
        options = _COMPRESSED | {"chunks": chunks}
    if stacked.filled_bytes < stacked.nbytes:
        options["fillvalue"] = stacked.filler
    cell_axes = len(stacked.shape) - len(stacked.variant.padded) - len(stacked.own_shape)
    return Gathering.if_quicker(_dataset(file, name, stacked.shape, stacked.dtype, **options), cell_axes)


def _store(file: h5py.File, name: str, array: NDArray[Any], **options: Any) -> None:
    _dataset(file, name, array.shape, array.dtype, **options)[...] = array


def _dataset(
    file: h5py.File, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], **options: Any
) -> h5py.Dataset:
    """Create an array in the file. Texts and booleans are stored as xarray stores them."""
    if dtype.kind != "b":
        return file.create_dataset(name, shape, h5py.string_dtype() if dtype.hasobject else dtype, **options)
    dataset = file.create_dataset(name, shape, np.int8, **options)
    dataset.attrs["dtype"] = "bool"
    return dataset
