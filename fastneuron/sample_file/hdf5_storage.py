"""Where the numbers of an HDF5 dataset are stored, and whether all of them are there.

HDF5 gives zeros, and no error, for a chunk that was never written, for a source that a virtual dataset
lacks, and past the end of an external file. So each is looked for here.
"""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from fastneuron.exceptions import BadInput

_DEEPEST_SOURCE = 16

Box = tuple[range, ...]  # the indices along each axis


class StoredPart(NamedTuple):
    """A dataset that an array's numbers come from."""

    dataset: h5py.Dataset
    home: Path  # the file that it is in
    box: Box | None = None  # what a virtual dataset takes from it; None for the array itself

    @property
    def files(self) -> set[Path]:
        """Its own file, and any raw files in which HDF5 keeps its numbers."""
        return {self.home, *(Path(raw) for raw, *_ in self.dataset.external or ())}

    @property
    def fill_values(self) -> set[Any]:
        """The value that its writer chose to stand for what is not written, if any. Zero is a number."""
        if self.dataset.is_virtual or self.dataset.dtype.kind not in "iufc":
            return set()
        is_chosen = (
            self.dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        )
        return {self.dataset.fillvalue} if is_chosen and abs(self.dataset.fillvalue.item()) > 0 else set()


def parts_of(dataset: h5py.Dataset, home: Path, name: str) -> Iterator[StoredPart]:
    """The dataset and, if it is virtual, all its sources. Each is open only until the next is asked for."""
    return _with_sources(StoredPart(dataset, home), name, depth=0)


def check_written(dataset: h5py.Dataset, home: Path, name: str, shape: tuple[int, ...], axis: int) -> None:
    """Refuse an array of which the file lacks some values. Its samples lie along `axis`.

    `shape` is the array's, which netCDF may make larger than the dataset's.
    """
    for part in parts_of(dataset, home, name):
        if part.box is None:
            row, whose = _first_unwritten(dataset, tuple(map(range, shape)), axis), ""
        else:
            row = _first_unwritten(part.dataset, part.box, axis=0)
            whose = f" of its source {part.dataset.name!r} in {part.home}"
        if row is not None:
            raise BadInput(
                f"{name} has values that were never written, as in row {row} (counting from 0){whose}; "
                "write the whole array, or save only the samples that were written"
            )
        _check_external(part.dataset, name)


def _first_unwritten(dataset: h5py.Dataset, box: Box, axis: int) -> int | None:
    """The first index along the axis where the box has a value that the file has no room for."""
    if not box or not all(box):
        return None
    extents = zip(box, dataset.shape, strict=True)
    if beyond := [at for at, (wanted, size) in enumerate(extents) if wanted.stop > size]:
        return max(box[axis].start, dataset.shape[axis]) if beyond == [axis] else box[axis].start
    if dataset.is_virtual or dataset.external:
        return None
    if not dataset.chunks:
        return None if dataset.id.get_storage_size() else box[axis].start
    grid = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if dataset.id.get_num_chunks() == math.prod(grid):
        return None
    written: set[tuple[int, ...]] = set()
    dataset.id.chunk_iter(lambda chunk: written.add(chunk.chunk_offset))
    # One more corner than there are chunks is enough to find a missing one, however large the shape is.
    corners = [
        range(wanted.start // size * size, wanted.stop, size)[: len(written) + 1]
        for wanted, size in zip(box, dataset.chunks, strict=True)
    ]
    for first in corners[axis]:
        if not written.issuperset(itertools.product(*corners[:axis], [first], *corners[axis + 1 :])):
            return max(first, box[axis].start)
    return None


def _check_external(dataset: h5py.Dataset, name: str) -> None:
    """Refuse a dataset that is stored in raw files, if one of them is too short."""
    folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    left = dataset.nbytes
    for raw, offset, size in dataset.external or ():
        if left > 0 and Path(folder, raw).stat().st_size < offset + min(size, left):
            raise BadInput(f"{name} is stored in {raw}, which is too short for it; write that file again")
        left -= size


def _with_sources(part: StoredPart, name: str, depth: int) -> Iterator[StoredPart]:
    """This part and, if it is virtual, its sources and theirs. They must give all of its values."""
    yield part
    dataset, home, _ = part
    if not dataset.is_virtual:
        return
    if depth > _DEEPEST_SOURCE:
        raise BadInput(f"{name} is a virtual dataset that is its own source; save the numbers themselves")
    creation = dataset.id.get_create_plist()
    mapped = 0  # values that have a source
    for number in range(creation.get_virtual_count()):
        file_name, inner = creation.get_virtual_filename(number), creation.get_virtual_dsetname(number)
        path = home if file_name == "." else _source_file(file_name.replace("%%", "%"), home.parent)
        with ExitStack() as stack:
            source = stack.enter_context(h5py.File(path)).get(inner.replace("%%", "%")) if path else None
            size = _count_selected(creation.get_virtual_vspace(number), dataset.shape)
            if not isinstance(source, h5py.Dataset) or source.size < size:
                fault = "is missing" if source is None else "is too small"
                raise BadInput(
                    f"{name} is a virtual dataset, and its source {inner!r} in {file_name} {fault}; "
                    "put that back, or save the numbers themselves"
                )
            box = _bounds(creation.get_virtual_srcspace(number), source.shape)
            yield from _with_sources(StoredPart(source, Path(source.file.filename), box), name, depth + 1)
        mapped += size
    if mapped < dataset.size:
        raise BadInput(
            f"{name} is a virtual dataset with no source for {dataset.size - mapped} of its values"
        )


def _bounds(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> Box:
    """The box around what a mapping takes from a source. One that is unlimited ends with the source."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return tuple(map(range, shape))
    if space.is_regular_hyperslab():
        start, _, count, block = space.get_regular_hyperslab()
        if h5py.h5s.UNLIMITED in count + block:
            return tuple(map(range, start, shape))
    return tuple(range(first, last + 1) for first, last in zip(*space.get_select_bounds(), strict=True))


def _count_selected(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> int:
    """How many of the dataset's values a mapping gives. One that is unlimited ends with the dataset."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return int(space.get_select_npoints())
    size = 1
    for start, stride, count, block, end in zip(*space.get_regular_hyperslab(), shape, strict=True):
        starts = range(start, end, stride)[:count]
        size *= (len(starts) - 1) * block + min(block, end - starts[-1]) if starts else 0
    return size


def _source_file(name: str, folder: Path) -> Path | None:
    """The source file of this name, for a virtual dataset in `folder`; None if there is none.

    It looks where HDF5 does, and in the same order (see H5F_prefix_open_file).
    """
    given = Path(name)
    relative = given.name if given.is_absolute() else given
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(folder)).split(":")
    folders = [*filter(None, prefixes), str(folder), "."]
    places = [given] if given.is_absolute() else []
    places += [Path(at, relative) for at in folders]
    return next((place for place in places if place.is_file()), None)
