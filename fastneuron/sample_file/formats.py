"""Which library reads a file. Its first bytes decide, whatever its name."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from fastneuron.exceptions import BadInput
from fastneuron.sample_file.converting import advice_for_npy, advice_for_other
from fastneuron.sample_file.npz import npz_arrays
from fastneuron.sample_file.stored import Contents

_NETCDF_3 = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_MATLAB_5 = (b"\x00\x01IM", b"\x01\x00MI")  # the end of its header of 128 bytes, in either byte order
_FAULTS = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def contents_of(path: Path) -> Iterator[Contents]:
    """Open a file's arrays. Any fault, now or while they are read, becomes BadInput that names the file."""
    try:
        with _reader(path) as contents:
            yield contents
    except _FAULTS as error:
        raise BadInput(f"data.file {str(path)!r}: {getattr(error, 'strerror', None) or error}") from None


def _reader(path: Path) -> AbstractContextManager[Contents]:
    """The reader for the file's format. Only its library is imported, so that commands start quickly."""
    with path.open("rb") as file:
        head = file.read(128)
    if head.startswith(b"\x93NUMPY"):
        raise BadInput(advice_for_npy(path))
    if head.startswith(_NETCDF_3):
        from fastneuron.sample_file.netcdf import netcdf3_arrays

        return netcdf3_arrays(path)
    if head[124:] in _MATLAB_5:
        from fastneuron.sample_file.matlab import matlab_arrays

        return nullcontext(matlab_arrays(path))
    import h5py

    if h5py.is_hdf5(path):
        from fastneuron.sample_file.hdf5 import hdf5_arrays

        return hdf5_arrays(path)
    if zipfile.is_zipfile(path):
        return npz_arrays(path)
    raise BadInput(advice_for_other(path))
