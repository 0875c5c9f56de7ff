"""A user's own samples: x and y, and perhaps x_test and y_test, from an HDF5 or .npz file."""

import hashlib
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from fastneuron.errors import BadInput

Floats = NDArray[np.float64]

_BLOCK_VALUES = 2**20
_FLOAT32_SIZES = (1e-30, 3e38)  # of the largest value, so that far smaller ones keep their digits too


@dataclass(frozen=True)
class SampleFile:
    x: Floats  # (n, 2d): the real parts, then the imaginary parts
    y: Floats  # (n,)
    x_test: Floats | None
    y_test: Floats | None
    digest: str  # of the numbers, so that saving them again in another form changes nothing


class Sizes(NamedTuple):
    dim: int
    samples: int
    test_samples: int


def read_sizes(path: Path) -> Sizes:
    with _opened(path) as arrays:
        return _sizes(arrays)


def read_samples(path: Path | str) -> SampleFile:
    with _opened(Path(path)) as arrays:
        sizes = _sizes(arrays)
        x = checked_inputs(arrays["x"][()], "x")
        y = checked_labels(arrays["y"][()], sizes.samples, "y")
        x_test = y_test = None
        if sizes.test_samples:
            x_test = checked_inputs(arrays["x_test"][()], "x_test")
            y_test = checked_labels(arrays["y_test"][()], sizes.test_samples, "y_test")
    digest = hashlib.sha256(repr(tuple(sizes)).encode())
    for array in (x, y, x_test, y_test):
        if array is not None:
            digest.update(array.data)
    return SampleFile(x, y, x_test, y_test, digest.hexdigest())


def check_fits_float32(path: Path) -> None:
    """Else the samples would turn into infinities, or into zeros."""
    facts = path.stat()
    _check_fits_float32(path, facts.st_mtime_ns, facts.st_size)


@lru_cache(16)  # the cells of a sweep share a file
def _check_fits_float32(path: Path, *version: int) -> None:
    with _opened(path) as arrays:
        for name in (name for name in _NAMES if name in arrays):
            array = arrays[name]
            rows = max(1, _BLOCK_VALUES // math.prod(array.shape[1:]))
            blocks = (array[first : first + rows] for first in range(0, array.shape[0], rows))
            largest = max(
                np.max(np.abs(part, dtype=np.longdouble), where=np.isfinite(part), initial=0)
                for block in blocks
                for part in (block.real, block.imag)
            )
            if largest and not _FLOAT32_SIZES[0] <= largest <= _FLOAT32_SIZES[1]:
                raise BadInput(
                    f"the largest value in {name} has the size {largest:.3g}, which float32 cannot hold; "
                    'scale the samples, or set data.precision = "float64"'
                )


def checked_inputs(array: ArrayLike, name: str) -> Floats:
    """Real (n, 2d) or complex (n, d) inputs as finite, contiguous float64 of shape (n, 2d)."""
    x = _as_array(array, name)
    _input_size(x, name)
    return _finite(np.column_stack([x.real, x.imag]) if x.dtype.kind == "c" else x, name)


def checked_labels(array: ArrayLike, n: int, name: str) -> Floats:
    """Labels of shape (n,) or (n, 1) as finite, contiguous float64 of shape (n,)."""
    y = _as_array(array, name)
    _check_label_shape(y, n, name)
    return _finite(y.reshape(n), name)


class _Zipped:
    """An array of an .npz file. Like an HDF5 data set it tells its shape unread, for the memory check."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._open = lambda: archive.open(member)
        with self._open() as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            self.shape, _, self.dtype = read_header(file)

    @cached_property
    def _values(self) -> NDArray[Any]:
        with self._open() as file:
            return npy.read_array(file)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        return self._values[index]


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    """The file's arrays by name. Whatever is wrong with it becomes a message that names it."""
    import h5py

    try:
        with path.open("rb") as file:
            if h5py.is_hdf5(path):
                with h5py.File(file) as arrays:
                    yield arrays
            elif zipfile.is_zipfile(path):
                with zipfile.ZipFile(file) as archive:
                    members = {member.removesuffix(".npy"): member for member in archive.namelist()}
                    yield {
                        name: _Zipped(archive, member) if name in _NAMES else None
                        for name, member in members.items()
                    }
            else:
                raise BadInput(
                    "it is not a whole HDF5 or .npz file; write one with numpy.savez(path, x=x, y=y)"
                )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"data.file {str(path)!r}: {getattr(error, 'strerror', None) or error}") from None


_NAMES = ("x", "y", "x_test", "y_test")


def _sizes(arrays: Mapping[str, Any]) -> Sizes:
    """Checks all that can be told from names, types and shapes."""
    has_test = "x_test" in arrays or "y_test" in arrays
    for name in _NAMES if has_test else _NAMES[:2]:
        if not hasattr(arrays.get(name), "dtype"):
            held = ", ".join(map(repr, list(arrays)[:10])) or "nothing"
            raise BadInput(f"it has no array named {name} (it holds {held}); save one under that name")
    samples, dim = _input_size(arrays["x"], "x")
    _check_label_shape(arrays["y"], samples, "y")
    if not has_test:
        return Sizes(dim, samples, 0)
    test_samples, test_dim = _input_size(arrays["x_test"], "x_test")
    if test_dim != dim:
        raise BadInput(f"x_test has {2 * test_dim} real coordinates and x has {2 * dim}; they must agree")
    _check_label_shape(arrays["y_test"], test_samples, "y_test")
    return Sizes(dim, samples, test_samples)


def _as_array(array: ArrayLike, name: str) -> NDArray[Any]:
    try:
        values = np.asarray(array)
    except (ValueError, TypeError):
        raise BadInput(f"{name} must be an array of numbers, with rows of one length") from None
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array) and values.ndim:
        row = np.argwhere(np.ma.getmaskarray(array))[0, 0]
        raise BadInput(f"{name} has a masked value in row {row} (counting from 0); remove or fill that row")
    return values


def _input_size(x: Any, name: str) -> tuple[int, int]:
    """(n, d) of an array or an HDF5 data set."""
    if x.dtype.kind not in "biufc":
        raise BadInput(f"{name} must hold real or complex numbers, not {x.dtype}")
    shape: tuple[int, ...] = tuple(x.shape or ())
    if x.dtype.kind == "c" and len(shape) == 1 and shape[0]:
        return shape[0], 1
    if len(shape) != 2 or 0 in shape or (x.dtype.kind != "c" and shape[1] % 2):
        raise BadInput(
            f"{name} has shape {shape}; it must be (n, 2d) if real or (n, d) if complex, and not empty"
        )
    return shape[0], shape[1] if x.dtype.kind == "c" else shape[1] // 2


def _check_label_shape(y: Any, n: int, name: str) -> None:
    if y.dtype.kind not in "biuf":
        raise BadInput(f"{name} must hold real numbers, not {y.dtype}")
    if y.shape not in ((n,), (n, 1)):
        raise BadInput(
            f"{name} has shape {y.shape}; it must be ({n},) or ({n}, 1), one label for each input row"
        )


def _finite(array: NDArray[Any], name: str) -> Floats:
    with np.errstate(over="ignore"):  # a long double past float64 is reported below
        values = np.ascontiguousarray(array, np.float64)
    if not (finite := np.isfinite(values)).all():
        place = np.unravel_index(finite.argmin(), values.shape)
        raise BadInput(
            f"{name} has {values[place]} in row {place[0]} (counting from 0); remove or repair that row"
        )
    return values
