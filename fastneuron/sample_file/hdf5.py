"""The arrays of an HDF5 file, which netCDF-4 and MATLAB's v7.3 are too."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput
from fastneuron.sample_file.stored import Stored, names_in

_ENCODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_NETCDF_UNWRITTEN = 9.969209968386869e36
_NETCDF_RENAMED = "_nc4_non_coord_"  # begins the name of a variable that shares it with a dimension
_DEEPEST_SOURCE = 16


@contextmanager
def hdf5_arrays(path: Path) -> Iterator[tuple[dict[str, Stored], set[Path]]]:
    """The arrays by our names, and all the files that hold their numbers."""
    with ExitStack() as stack:
        # Through a Python file HDF5 takes no lock, but neither can it find other files.
        file = stack.enter_context(h5py.File(stack.enter_context(path.open("rb"))))
        held = {name.removeprefix(_NETCDF_RENAMED): name for name in file if not _is_dimension(file, name)}
        names = {ours: held[name] for ours, name in names_in(held).items()}
        if not all(_is_plain(file, name) for name in names.values()):
            file = stack.enter_context(h5py.File(path))
        arrays: dict[str, Stored] = {}
        files = {path}
        for ours, name in names.items():
            dataset = _dataset(file, name)
            arrays[ours] = _Dataset(dataset)
            if not _is_plain(file, name):
                files |= _sources(dataset, name)
        yield arrays, files


def _is_plain(file: h5py.File, name: str) -> bool:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        return False
    return not (getattr(file[name], "is_virtual", False) or getattr(file[name], "external", None))


def _is_dimension(file: h5py.File, name: str) -> bool:
    """netCDF stores a dimension without coordinates as an array that reads as zeros."""
    return _is_plain(file, name) and "not a netCDF variable" in str(file[name].attrs.get("NAME"))


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    if isinstance(found := file.get(name), h5py.Dataset):
        return found
    if found is None and (link := file.get(name, getlink=True)) is not None:
        target = f"{link.path!r} in {getattr(link, 'filename', 'this file')}"
        raise BadInput(
            f"{name} is a link to {target}, which cannot be opened; put that back, or save the numbers"
        )
    raise BadInput(f"{name} is not an array of numbers; save it as one")


def _sources(dataset: h5py.Dataset, name: str, depth: int = 0) -> set[Path]:
    """HDF5 gives zeros for whatever a virtual dataset lacks, so each source is looked for here."""
    home = Path(dataset.file.filename)
    files = {home, *(Path(raw) for raw, *_ in dataset.external or ())}
    if not dataset.is_virtual:
        return files
    if depth > _DEEPEST_SOURCE:
        raise BadInput(f"{name} is a virtual dataset that is its own source; save the numbers themselves")
    creation, mapped = dataset.id.get_create_plist(), 0
    for number in range(creation.get_virtual_count()):
        file_name, inner = creation.get_virtual_filename(number), creation.get_virtual_dsetname(number)
        path = home if file_name == "." else _found(file_name.replace("%%", "%"), home.parent)
        with ExitStack() as stack:
            source = stack.enter_context(h5py.File(path)).get(inner.replace("%%", "%")) if path else None
            size = _selected(creation.get_virtual_vspace(number), dataset.shape)
            if not isinstance(source, h5py.Dataset) or source.size < size:
                fault = "is missing" if source is None else "is too small"
                raise BadInput(
                    f"{name} is a virtual dataset, and its source {inner!r} in {file_name} {fault}; "
                    "put that back, or save the numbers themselves"
                )
            files |= _sources(source, name, depth + 1)
        mapped += size
    if mapped < dataset.size:
        raise BadInput(
            f"{name} is a virtual dataset with no source for {dataset.size - mapped} of its values"
        )
    return files


def _selected(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> int:
    """How many of the dataset's values a mapping gives. One that is unlimited ends with the dataset."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return int(space.get_select_npoints())
    size = 1
    for start, stride, count, block, end in zip(*space.get_regular_hyperslab(), shape, strict=True):
        starts = range(start, end, stride)[:count]
        size *= (len(starts) - 1) * block + min(block, end - starts[-1]) if starts else 0
    return size


def _found(name: str, folder: Path) -> Path | None:
    """Where HDF5 looks, in its order (H5F_prefix_open_file)."""
    given = Path(name)
    relative = given.name if given.is_absolute() else given
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(folder)).split(":")
    folders = [*filter(None, prefixes), str(folder), "."]
    places = [given] * given.is_absolute() + [Path(at, relative) for at in folders]
    return next((place for place in places if place.is_file()), None)


class _Dataset:
    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, attrs = dataset, dataset.attrs
        self._reversed = "MATLAB_class" in attrs  # it stores its columns as HDF5's rows
        self.shape: tuple[int, ...] = (dataset.shape or ())[:: -1 if self._reversed else 1]
        self._in_parts = dataset.dtype.names == ("real", "imag")
        self.dtype = np.dtype(complex) if self._in_parts else dataset.dtype
        self._encoding = {key: np.squeeze(attrs[key])[()] for key in _ENCODING if key in attrs}
        if self.dtype.kind == "f":
            if dataset.fillvalue == np.float64(_NETCDF_UNWRITTEN):
                self._encoding.setdefault("_FillValue", dataset.fillvalue)
            if np.isnan(self._encoding.get("_FillValue", 0)):  # refused anyway, without importing xarray
                del self._encoding["_FillValue"]

    def least_block(self, axis: int) -> int:
        """A chunk, which would otherwise be decompressed again for each part of it."""
        return self._dataset.chunks[self._stored(axis)] if self._dataset.compression else 1

    def blocks(self, axis: int, samples: int) -> Iterator[NDArray[Any]]:
        axis = self._stored(axis)
        for first in range(0, self._dataset.shape[axis], samples):
            values = self._dataset[(slice(None),) * axis + (slice(first, first + samples),)]
            if self._in_parts:
                values = values["real"].astype(float) + 1j * values["imag"].astype(float)
            yield self._decoded(np.moveaxis(values, axis, 0))

    def _stored(self, axis: int) -> int:
        return len(self.shape) - 1 - axis if self._reversed else axis

    def _decoded(self, values: NDArray[Any]) -> NDArray[Any]:
        """Unpacked and masked by the CF conventions."""
        if not self._encoding:
            return values
        import xarray

        packed = xarray.Dataset({"values": (("row", "column")[: values.ndim], values, self._encoding)})
        return np.ma.masked_invalid(xarray.decode_cf(packed)["values"].values, copy=False)
