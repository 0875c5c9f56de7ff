"""Result files as plain NumPy arrays. Reading takes no lock, so it never holds a writer up.

An original is a file that fastneuron wrote. A copy is one that a user has saved again with xarray, perhaps
after a selection; it can be analysed, but not continued.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput, UnusableFile
from fastneuron.store.layout import FORMAT_VERSION, RUN_FORMAT, SWEEP_FORMAT

if TYPE_CHECKING:
    import xarray

_NETCDF = "_NCProperties"  # the attribute that netCDF libraries leave
SMALL_ARRAY = 2**22  # bytes, up to which a sweep's array is handled whole
# The counters are read first, in the reverse of the writer's order, so that the rows they promise are there.
COUNTERS = ("outcome", "rows_done")
_IN_PARTS = "read parts of it with h5py or xarray.open_dataset"
ONE_AT_A_TIME = "fastneuron.cells_of(path) gives its cells one at a time"
_ASK_ABOUT_MEMORY_FROM = 2**26  # bytes; asking takes longer than reading a small file
_BATCH_RUNS, _BATCH_BYTES = 256, 2**20

Tag = TypeVar("Tag")  # whatever the caller knows a run by
MaybeRun = TypeVar("MaybeRun", bound="Result | xarray.Dataset | None")


@dataclass
class Result:
    """What a file holds: `result["weights"]` is an array with the axes `result.dimensions["weights"]`."""

    attrs: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    dimensions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    array_attrs: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def add(self, name: str, dimensions: tuple[str, ...], array: NDArray[Any]) -> None:
        self.arrays[name], self.dimensions[name] = array, dimensions

    @property
    def nbytes(self) -> int:
        return sum([array.nbytes for array in self.arrays.values()])

    def to_xarray(self) -> "xarray.Dataset":
        import xarray

        variables = {
            name: (self.dimensions[name], array, self.array_attrs.get(name))
            for name, array in self.arrays.items()
        }
        return xarray.Dataset(variables, attrs=self.attrs)


def in_batches(runs: Iterable[tuple[Tag, MaybeRun]]) -> Iterator[list[tuple[Tag, MaybeRun]]]:
    """Group tagged runs into lists of about a megabyte, since small runs are quicker to analyse together.

    A large run ends its list.
    """
    batch, size = [], 0
    for tagged in runs:
        batch.append(tagged)
        size += 0 if tagged[1] is None else tagged[1].nbytes
        del tagged  # It is freed before the next is read.
        if size >= _BATCH_BYTES or len(batch) == _BATCH_RUNS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def opened(path: Path, *, copies: bool = False, is_input: bool = False) -> Iterator[h5py.File]:
    """One of our files, open for reading. Any fault in it becomes a message that names it.

    With `copies` it may also be one that xarray saved again. If it `is_input` to a command, then
    --overwrite would not mend it, and is not advised.
    """
    if not path.is_file():
        raise BadInput(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        # Through a Python file, HDF5 takes no lock and shares no cache with handles that the user holds.
        with path.open("rb", buffering=0) as stream, h5py.File(stream, "r") as file:
            _check_format(file, path)
            if not copies and _is_copy(file):
                raise BadInput(
                    f"{path} is a copy that another program saved: it can be loaded, fitted and plotted, "
                    "but only the original has a state and can be continued"
                )
            yield file
    except BadInput:
        raise
    except (OSError, KeyError, ValueError, RuntimeError, OverflowError) as error:
        raise _explained(error, path, is_input) from error


def _explained(error: Exception, path: Path, is_input: bool) -> BadInput:
    """The error for the user, from one that the system or HDF5 raised while reading the file."""
    if isinstance(error, OSError) and error.errno:
        return BadInput(f"{path} cannot be read: {os.strerror(error.errno)}")
    if "signature not found" in str(error):
        return UnusableFile(f"{path} is not a fastneuron result: it is not an HDF5 file")
    if "truncated file" in str(error):
        cause = f"{path} is truncated: its end is missing"
    else:
        cause = f"{path} is damaged ({' '.join(str(error).split())})"
    if is_input:
        return BadInput(cause, "copy it again, or make it anew from its spec's file")
    return UnusableFile(cause, "copy it again, or run it anew with --overwrite")


def _check_format(file: h5py.File, path: Path) -> None:
    """Refuse a file that is not a result, or that has a newer format than this release reads."""
    if _text(file.attrs.get("format")) not in (RUN_FORMAT, SWEEP_FORMAT):
        if "step" in file and any(name.endswith("_loss") for name in file) and _NETCDF in file.attrs:
            return  # one array of a result, which xarray saves without the result's attributes
        raise UnusableFile(f"{path} is not a fastneuron result: it is some other HDF5 file")
    version = int(np.asarray(file.attrs["format_version"]).item())
    if version > FORMAT_VERSION:
        raise BadInput(
            f"{path} has format_version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade fastneuron"
        )


def _text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def _is_copy(file: h5py.File) -> bool:
    """Whether netCDF wrote the file anew. A run to which it only added still has its checkpoint.

    The attribute `dimensions` of a copy may be stale.
    """
    return _NETCDF in file.attrs and "checkpoint" not in file


def is_collected(path: Path) -> bool:
    """Whether the file is a sweep as `collect` wrote it."""
    with opened(path, copies=True) as file:
        return not _is_copy(file) and file.attrs["format"] == SWEEP_FORMAT


@contextmanager
def lazy_arrays(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, tuple[tuple[str, ...], Any]]]]:
    """A collected file's attributes, and each array with its axes. Large arrays stay on disk, as h5py's."""
    with opened(path) as file:
        arrays = {}
        for name, axes in dimensions_in(file).items():
            stored = file[name]
            stays = stored.nbytes > SMALL_ARRAY and len(axes) > 1 and not stored.dtype.hasobject
            arrays[name] = axes, stored if stays else read_array(file, name)
        yield dict(file.attrs), arrays


def dimensions_in(file: h5py.File) -> dict[str, tuple[str, ...]]:
    """Our arrays and their axes. Anything that the user added is left out."""
    return {name: tuple(axes) for name, axes in json.loads(file.attrs["dimensions"]).items()}


def read_array(file: h5py.File, name: str) -> NDArray[Any]:
    """One whole array, with its texts decoded and its booleans restored."""
    dataset = h5py.h5d.open(file.id, name.encode())  # several times quicker than file[name][()]
    array = np.empty(dataset.shape, dataset.dtype)
    if array.dtype.hasobject:
        return np.asarray(h5py.Dataset(dataset).asstr()[()], object)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    if array.dtype == np.int8 and h5py.h5a.exists(dataset, b"dtype"):  # xarray's mark on booleans
        return array.astype(bool)
    return array


def require_memory(needed: int, what: Path | str, fix: str) -> None:
    """Refuse to read `what` if so many bytes are not free. `fix` is the advice."""
    if needed <= _ASK_ABOUT_MEMORY_FROM:
        return
    from fastneuron.resources import available_memory, size_text

    if needed > (free := available_memory()):
        raise BadInput(f"{what} needs {size_text(needed)} of memory, with {size_text(free)} free; {fix}")


def read_result(path: str | os.PathLike[str], *, copies: bool = True) -> Result:
    """A run's file or a collected sweep. Rows that were not committed read as NaN."""
    path = Path(path)
    with opened(path, copies=copies) as file:
        return _in_our_order(_read_copy(path)) if _is_copy(file) else read_original(file, path)


def read_original(file: h5py.File, path: Path) -> Result:
    """All of an open file that fastneuron wrote."""
    result = Result({key: file.attrs[key] for key in file.attrs if key != "dimensions"})
    dimensions = dimensions_in(file)
    is_run = result.attrs["format"] == RUN_FORMAT
    if not is_run or file.id.get_filesize() > _ASK_ABOUT_MEMORY_FROM:
        needed = sum(file[name].nbytes for name in dimensions)
        require_memory(needed, path, _IN_PARTS if is_run else ONE_AT_A_TIME)
    counters = {name: read_array(file, name) for name in COUNTERS}
    for name, axes in dimensions.items():
        result.add(name, axes, counters[name] if name in counters else read_array(file, name))
    for name in {"outcome", "fate"} & dimensions.keys():
        flags = file[name].attrs
        result.array_attrs[name] = {key: flags[key] for key in ("flag_values", "flag_meanings")}
    if is_run:
        blank_uncommitted(result)
    return result


def read_dataset(path: Path) -> "xarray.Dataset":
    """A run's file, a collected sweep or a copy of either, as a data set."""
    with opened(path, copies=True) as file:
        return _read_copy(path) if _is_copy(file) else read_original(file, path).to_xarray()


def _read_copy(path: Path) -> "xarray.Dataset":
    import xarray

    with path.open("rb") as stream, xarray.open_dataset(stream, engine="h5netcdf") as saved:
        require_memory(saved.nbytes, path, _IN_PARTS)
        saved.attrs.pop("dimensions", None)
        return saved.load()


def _in_our_order(saved: "xarray.Dataset") -> Result:
    """A copy as a Result. A single run gets its axes back in our order, and any `repeat` that was dropped."""
    result = Result(dict(saved.attrs))
    for name, variable in saved.variables.items():
        of_starts = name in ("repeat", "outcome", "rows_done") or ("step" in variable.dims and name != "step")
        if "swept" not in saved.attrs and of_starts:
            if "repeat" not in variable.dims:
                variable = variable.set_dims(("repeat", *variable.dims))
            variable = variable.transpose("repeat", "step", "unit", ..., missing_dims="ignore")
        result.add(str(name), tuple(map(str, variable.dims)), variable.values)
    return result


def blank_uncommitted(result: Result) -> None:
    """Set the rows beyond each start's `rows_done` to NaN, as a writer may be in the middle of them."""
    rows = len(result["step"])
    if result["rows_done"].min() < rows:
        uncommitted = np.arange(rows) >= result["rows_done"][:, None]
        for name, axes in result.dimensions.items():
            if axes[:2] == ("repeat", "step"):
                result[name][uncommitted] = np.nan
