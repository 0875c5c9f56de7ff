"""What the netCDF4 library reads for us: it decompresses and unpacks arrays, and masks what is missing."""

import errno
import mmap
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput
from fastneuron.sample_file.stored import PAIRS, Contents, Sliced, find_names

_ONE_THREAD = threading.RLock()  # the C library is not safe for threads
_READ_AHEAD = 8192  # bytes, beside the length of an attribute
_CUT_SHORT = "it ends before its arrays do; copy or write it again"
_LABELS = [labels for _, labels in PAIRS]


@dataclass(frozen=True)
class NetcdfFile:
    """An open netCDF file, and the memory map of its bytes that the library reads."""

    dataset: netCDF4.Dataset
    mapped: mmap.mmap

    def array(self, name: str, ours: str) -> Sliced:
        """The file's variable `name`, decoded. `ours` is what it is to us, such as x or y_test."""
        variable = self.dataset[name]
        dtype = _decoded(variable, (slice(0),) * variable.ndim, ours).dtype
        # A masked byte is written as the default fill value, but is not masked again when it is read,
        # since images use all 256 values. Labels hardly do, so theirs is masked here.
        is_plain_byte = dtype == variable.dtype and dtype.itemsize == 1
        fill = variable.get_fill_value() if ours in _LABELS and is_plain_byte else None

        def read(index: tuple[slice, ...]) -> NDArray[Any]:
            values = _decoded(variable, index, ours)
            self.mapped.madvise(mmap.MADV_DONTNEED)  # Pages that were read would count as our memory.
            return values if fill is None else np.ma.masked_equal(values, fill)

        return Sliced(variable.shape, dtype, read)


@contextmanager
def open_netcdf(path: Path) -> Iterator[NetcdfFile]:
    """Open a file by giving the library its bytes, and never its name.

    It could take a name for a URL. By name it also takes a lock, reads zeros past the end of a file that
    was cut short, and can crash a program that holds the same file open.
    """
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _ONE_THREAD:
        try:
            with warnings.catch_warnings(action="ignore"):  # It warns of other arrays that it skips.
                dataset = _in_memory(mapped)
        except OSError as error:
            raise BadInput(
                f"netCDF cannot open it ({error.strerror}); copy it again, or save only x and y in a new "
                "file, with gzip or with no compression"
            ) from None
        with dataset:
            yield NetcdfFile(dataset, mapped)


def _in_memory(content: mmap.mmap) -> netCDF4.Dataset:
    """The netCDF file with these bytes.

    The library reads ahead in a netCDF-3 header, and fails if that passes the end of a small file. So we pad
    such a file. It is whole if the last value of each array is the same under two paddings.
    """
    with suppress(PermissionError):
        return netCDF4.Dataset("samples", memory=content)
    zeros, ones = (content[:] + byte * (len(content) + _READ_AHEAD) for byte in (b"\x00", b"\xff"))
    if _last_values(zeros) != _last_values(ones):
        raise BadInput(_CUT_SHORT)
    return netCDF4.Dataset("samples", memory=zeros)


def _last_values(content: bytes) -> list[bytes]:
    """The last stored value of each array in a netCDF file with these bytes."""
    with suppress(OSError, RuntimeError), netCDF4.Dataset("samples", memory=content) as dataset:
        dataset.set_auto_maskandscale(False)
        return [each[(slice(-1, None),) * each.ndim].tobytes() for each in dataset.variables.values()]
    raise BadInput(_CUT_SHORT)


@contextmanager
def netcdf3_arrays(path: Path) -> Iterator[Contents]:
    with open_netcdf(path) as file:
        names = find_names(file.dataset.variables)
        yield {ours: file.array(name, ours) for ours, name in names.items()}, {path}


def decoded_as_netcdf(raw: Sliced, attributes: Mapping[str, Any], name: str) -> Sliced:
    """The `raw` array, unpacked and masked as these attributes of netCDF say.

    The library may be unable to open the array's file. So each block passes through a netCDF variable in
    memory, where the library's own rules decode it.
    """

    def decode(values: NDArray[Any]) -> NDArray[Any]:
        others = dict(attributes)
        with _ONE_THREAD, netCDF4.Dataset("block", "w", memory=0, format="NETCDF3_64BIT_DATA") as block:
            block.createDimension("value", values.size)
            native = values.dtype.newbyteorder("=")
            fill = others.pop("_FillValue", None)
            variable = block.createVariable("values", native, ("value",), fill_value=fill)
            variable[:] = np.ravel(np.asarray(values))  # before the attributes, which would pack them again
            variable.setncatts(others)
            decoded = _decoded(variable, (slice(None),), name).reshape(values.shape)
        return np.ma.masked_array(decoded, np.ma.getmask(values))  # This joins the two masks.

    try:
        dtype = decode(np.zeros(1, raw.dtype)).dtype
    except TypeError:
        raise BadInput(
            f"netCDF cannot hold one of the attributes of {name} ({', '.join(attributes)}); "
            f"give it a value of the type {raw.dtype}, or delete it"
        ) from None
    return replace(raw, dtype=dtype, read=lambda index: decode(raw.read(index)))


def _decoded(variable: netCDF4.Variable, index: tuple[slice, ...], name: str) -> NDArray[Any]:
    """A slice of a variable, unpacked and masked.

    An attribute that the library cannot apply is refused, since it would only warn, and give wrong numbers.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", UserWarning)
            values = np.asanyarray(variable[index])
    except UserWarning as warning:
        reason = " ".join(str(warning).removeprefix("WARNING:").split())
        raise BadInput(
            f"netCDF cannot decode {name} ({reason}); give that attribute a value that "
            f"{variable.dtype} holds exactly, or delete it"
        ) from None
    except RuntimeError as error:
        if str(error) == os.strerror(errno.EPERM):  # its answer to a read past the end of the bytes
            raise BadInput(_CUT_SHORT) from None
        raise
    if np.dtype(variable.dtype).kind == "f" and values.dtype.kind != "f":
        raise BadInput(
            f"the scale_factor of {name} is an integer, so netCDF would round {name}; make it a float"
        )
    return values
