"""The arrays of an HDF5 file, which netCDF-4 and MATLAB's v7.3 are too.

Below, `home` is the file that a dataset is in, which a link may lead to, and `fills` are the values that
its writer chose to stand for what it did not write.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput
from fastneuron.sample_file.hdf5_storage import check_written, parts_of
from fastneuron.sample_file.stored import Contents, Sliced, Stored, find_names

_NETCDF_RENAMED = "_nc4_non_coord_"  # begins the name of a variable that shares it with a dimension
_PACKING = ("scale_factor", "add_offset", "_Unsigned")  # netCDF's attributes
_MASKING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
_NETCDF_FILTERS = {307, 32001, 32015}  # bzip2, Blosc and Zstandard, which netCDF4 brings and h5py does not


@contextmanager
def hdf5_arrays(path: Path) -> Iterator[Contents]:
    with ExitStack() as stack:
        # Through a Python file HDF5 takes no lock, but neither can it find other files.
        file = stack.enter_context(h5py.File(stack.enter_context(path.open("rb"))))
        names = _dataset_names(file)
        if has_links := not all(_is_plain(file, name) for name in names.values()):
            file = stack.enter_context(h5py.File(path))
        arrays: dict[str, Stored] = {}
        files = {path}
        for ours, name in names.items():
            dataset = _dataset(file, name)
            home = Path(dataset.file.filename) if has_links else path
            fills = set()
            for part in parts_of(dataset, home, ours):
                files |= part.files
                fills |= part.fill_values
            arrays[ours] = _guarded(_array(dataset, home, ours, fills, stack), dataset, home, ours)
        yield arrays, files


def _dataset_names(file: h5py.File) -> dict[str, str]:
    """Our names for the samples, each with the name of its dataset in the file."""
    if len(file) and all(_is_plain(file, name) and "pandas_type" in file[name].attrs for name in file):
        raise BadInput(
            "it holds pandas tables, not arrays; load them with pandas.read_hdf, and save their numbers "
            "with numpy.savez(path, x=x.to_numpy(), y=y.to_numpy())"
        )
    held = {name.removeprefix(_NETCDF_RENAMED): name for name in file if not _is_dimension(file, name)}
    return {ours: held[name] for ours, name in find_names(held).items()}


def _is_plain(file: h5py.File, name: str) -> bool:
    """Whether this entry holds its own numbers: it is no link, no virtual dataset and not stored outside."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        return False
    return not (getattr(file[name], "is_virtual", False) or getattr(file[name], "external", None))


def _is_dimension(file: h5py.File, name: str) -> bool:
    """Whether this is a netCDF dimension without coordinates, which HDF5 shows as an array of zeros."""
    return _is_plain(file, name) and "not a netCDF variable" in str(file[name].attrs.get("NAME"))


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """The dataset of this name. A broken link, a group and MATLAB's other things are refused."""
    found = file.get(name)
    if found is None:
        link = file.get(name, getlink=True)
        target = f"{link.path!r} in {getattr(link, 'filename', 'this file')}"
        raise BadInput(
            f"{name} is a link to {target}, which cannot be opened; put that back, or save the numbers"
        )
    if "MATLAB_class" in found.attrs:
        _check_matlab_numbers(found.attrs, name)
    if not isinstance(found, h5py.Dataset):
        raise BadInput(f"{name} is not an array of numbers, but a group; save it as one array")
    return found


def _check_matlab_numbers(attributes: h5py.AttributeManager, name: str) -> None:
    """Refuse all but a full matrix of numbers. MATLAB stores text and empty arrays as integers too."""
    matlab_class = np.bytes_(attributes["MATLAB_class"]).decode()
    if "MATLAB_empty" in attributes or "MATLAB_sparse" in attributes:
        what = "empty" if "MATLAB_empty" in attributes else "sparse"
    elif re.fullmatch(r"double|single|logical|u?int\d+", matlab_class):
        return
    else:
        what = "text" if matlab_class in ("char", "string") else f"of MATLAB's class {matlab_class!r}"
    raise BadInput(f"{name} is {what}; save it as a full matrix of numbers")


def _filters(dataset: h5py.Dataset) -> dict[int, str]:
    """The names of a dataset's compressors and checksums, by their numbers."""
    creation = dataset.id.get_create_plist()
    filters = map(creation.get_filter, range(creation.get_nfilters()))
    return {number: name.decode(errors="replace") for number, _, _, name in filters}


def _array(dataset: h5py.Dataset, home: Path, name: str, fills: set[Any], stack: ExitStack) -> Sliced:
    """The dataset's values, unpacked and masked. Any file that is opened for them closes with `stack`.

    netCDF4 reads its own variables, and decodes others that have its attributes. h5py reads the rest.
    """
    raw = _masked(_read_by_h5py(dataset), fills)
    attributes = {key: dataset.attrs[key] for key in _PACKING + _MASKING if key in dataset.attrs}
    # Drop those that are NaN. xarray gives all floats that fill value, which is refused without decoding.
    attributes = {key: value for key, value in attributes.items() if np.any(value == value)}
    if dataset.dtype.kind not in "iu" and dataset.dtype.char not in "fd":  # netCDF has no such numbers
        if attributes and dataset.dtype.kind in "fc":
            raise BadInput(
                f"{name} has the attribute {min(attributes)}, which netCDF cannot apply to {dataset.dtype}; "
                "save the plain numbers without it"
            )
        return raw
    is_netcdf = "_NCProperties" in dataset.file.attrs
    filters = _filters(dataset).keys()
    needs_h5py = dataset.is_virtual or dataset.external or h5py.h5z.FILTER_LZF in filters
    if (is_netcdf or filters & _NETCDF_FILTERS) and not needs_h5py:
        from fastneuron.sample_file.netcdf import open_netcdf

        array = stack.enter_context(open_netcdf(home)).array(dataset.name.replace(_NETCDF_RENAMED, ""), name)
        return array if is_netcdf else _masked(array, fills)
    if attributes:
        from fastneuron.sample_file.netcdf import decoded_as_netcdf

        return decoded_as_netcdf(raw, attributes, name)
    return raw


def _read_by_h5py(dataset: h5py.Dataset) -> Sliced:
    """The values as they are stored, but with MATLAB's order of axes and its complex numbers put right."""
    order = _order(dataset)
    in_parts = dataset.dtype.names == ("real", "imag")

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        values = dataset[index[order]]
        if in_parts:
            values = values["real"].astype(float) + 1j * values["imag"].astype(float)
        return values.T if order.step else values

    stored = str if h5py.check_string_dtype(dataset.dtype) else dataset.dtype
    return Sliced((dataset.shape or ())[order], np.dtype(complex if in_parts else stored), read)


def _masked(array: Sliced, fills: set[Any]) -> Sliced:
    """The array with these values masked, so that they are refused as missing."""

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        values = array.read(index)
        return np.ma.masked_where(np.isin(values, list(fills)), values, copy=False)

    return replace(array, read=read) if fills else array


def _order(dataset: h5py.Dataset) -> slice:
    """The slice that puts a tuple of HDF5's axes in the writer's order, and back. MATLAB's is reversed."""
    return slice(None, None, -1 if "MATLAB_class" in dataset.attrs else None)


def _guarded(array: Sliced, dataset: h5py.Dataset, home: Path, name: str) -> Sliced:
    """The array with the checks of HDF5's storage, which are the same whichever library reads it."""
    order, filters = _order(dataset), _filters(dataset)

    def check(axis: int) -> None:
        check_written(dataset, home, name, array.shape[order], range(dataset.ndim)[order][axis])

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        try:
            return array.read(index)
        except (OSError, RuntimeError):
            if not filters:
                raise
            used = " and ".join(text or f"filter {number}" for number, text in filters.items())
            raise BadInput(
                f"{name} is compressed with {used}, and is damaged or needs a plugin that is not installed; "
                "save it again with gzip, or with no compression"
            ) from None

    return replace(array, read=read, chunk=dataset.chunks[order] if filters else None, check=check)
