"""The arrays of an .npz file. They are read in blocks, since `numpy.load` would hold each one whole."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from fastneuron.sample_file.stored import Contents, find_names


@contextmanager
def npz_arrays(path: Path) -> Iterator[Contents]:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        yield {ours: _Zipped(archive, members[name]) for ours, name in find_names(members).items()}, {path}


class _Zipped:
    """A `Stored` array that is one .npy member of an archive."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._archive, self._member = archive, member
        with archive.open(member) as file:
            self.shape, is_fortran, self.dtype = _header(file)
        self._order: Any = "F" if is_fortran else "C"

    def least_block(self, axis: int) -> int:
        """One sample if each lies in one piece, and else all: an archive is read from front to back."""
        slowest = len(self.shape) - 1 if self._order == "F" else 0
        return 1 if axis == slowest or self.shape[axis] == math.prod(self.shape) else self.shape[axis]

    def blocks(self, axis: int, samples: int) -> Iterator[NDArray[Any]]:
        with self._archive.open(self._member) as file:
            _header(file)
            for first in range(0, self.shape[axis], samples):
                shape = [*self.shape]
                shape[axis] = min(samples, self.shape[axis] - first)
                values = np.frombuffer(file.read(math.prod(shape) * self.dtype.itemsize), self.dtype)
                yield np.moveaxis(values.reshape(shape, order=self._order), axis, 0)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read an .npy header: the array's shape, whether it is in Fortran's order, and its type."""
    is_first_version = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
