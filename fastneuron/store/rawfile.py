"""Numbers written straight to their place in a file, and new files that appear whole or not at all.

HDF5 only lays a run's file out. Rows then go to fixed offsets without it, so a kill cannot damage the file's
structure. A new file is written as a hidden draft, and renamed once it is sound.
"""

import errno
import io
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastneuron.exceptions import DiskFull, FastneuronError
from fastneuron.resources import size_text
from fastneuron.store.layout import Variable, skeleton_of


def beside(path: Path, ending: str) -> Path:
    """The name of a hidden companion of a file."""
    return path.with_name(f".{path.name}.{ending}")


@contextmanager
def explained_write_errors(path: Path, again: str = "run the same command again") -> Iterator[None]:
    """Turn an OSError in this block into a message on `path`. `again` says how to go on after a full disk."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write {path}: {error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(cause, f"free some space and {again}") from error
        raise FastneuronError(cause, "choose another output") from error


class _DeferringFile(io.FileIO):
    """A file that holds a failed write back until `check`, since HDF5 cannot close a file after one."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = error
            return size or 0

    def check(self) -> None:
        if self._failure:
            raise self._failure


class RawFile:
    """An HDF5 file whose arrays are addressed as flat runs of numbers. The caller holds the lock."""

    def __init__(
        self, path: Path, variables: Mapping[str, Variable], offsets: Mapping[str, int], draft: bool = False
    ) -> None:
        self.path, self.variables, self._offsets = path, variables, offsets
        self.draft = beside(path, "partial") if draft else None
        if self.draft:
            self._descriptor = os.open(self.draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        else:
            self._descriptor = os.open(path, os.O_RDWR)

    @classmethod
    def drafted(
        cls,
        path: Path,
        variables: Mapping[str, Variable],
        attrs: Mapping[str, Any],
        old: h5py.File | None = None,
    ) -> Self:
        """A new file, which stays hidden and leaves any old one alone until `publish`."""
        file = cls.empty_draft(path, sum(variable.nbytes for variable in variables.values()))
        try:
            skeleton = skeleton_of(variables, attrs, old)
            file.variables, file._offsets = variables, skeleton.offsets
            os.ftruncate(file._descriptor, skeleton.size)
            for offset, data in skeleton.extents:
                file._write_bytes(offset, memoryview(data))
        except BaseException:
            file.close()
            raise
        return file

    @classmethod
    def empty_draft(cls, path: Path, needed: int) -> Self:
        """A draft with no contents and the mode of any old file. The disk must have `needed` bytes free."""
        beside(path, "partial").unlink(missing_ok=True)  # A killed writer may have left one.
        _require_space(path, needed)
        file = cls(path, variables={}, offsets={}, draft=True)
        with suppress(OSError):  # There may be no old file, or no modes on this file system.
            os.fchmod(file._descriptor, stat.S_IMODE(path.stat().st_mode))
        return file

    @contextmanager
    def stream(self) -> Iterator[_DeferringFile]:
        """The draft as a Python file for HDF5 to write to. A failed write is raised when the block ends."""
        with _DeferringFile(self._descriptor, "r+", closefd=False) as stream:
            try:
                yield stream
            finally:
                stream.check()

    def write(self, name: str, values: ArrayLike, start: int = 0) -> None:
        """Put values into an array, from the flat index `start` on."""
        numbers = np.ascontiguousarray(values, self.variables[name].dtype).reshape(-1)
        self._write_bytes(self._offsets[name] + start * numbers.itemsize, numbers.data.cast("B"))

    def read(self, name: str, start: int, count: int) -> NDArray[Any]:
        """So many numbers of an array, from the flat index `start` on."""
        numbers = np.empty(count, self.variables[name].dtype)
        offset = self._offsets[name] + start * numbers.itemsize
        if os.preadv(self._descriptor, [numbers.data.cast("B")], offset) != numbers.nbytes:
            raise OSError(errno.EIO, "it was cut short while in use")
        return numbers

    def _write_bytes(self, offset: int, data: memoryview) -> None:
        done = 0
        while done < len(data):
            done += os.pwrite(self._descriptor, data[done:], offset + done)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def publish(self) -> None:
        """Give the draft its real name. Should a power cut undo the renaming, the old file is still whole."""
        assert self.draft
        self.sync()
        self.draft.replace(self.path)
        self.draft = None

    def close(self) -> None:
        """Close the file. A draft that was not published is deleted."""
        try:
            os.close(self._descriptor)
        finally:
            if self.draft:
                self.draft.unlink(missing_ok=True)


def _require_space(path: Path, needed: int) -> None:
    disk = shutil.disk_usage(path.parent)
    if disk.total and needed > disk.free:  # Some network file systems report no size at all.
        raise FastneuronError(
            f"{path} needs {size_text(needed)} but its disk has {size_text(disk.free)} free; "
            "free some space, choose another output, or record less (repeats, record.every)"
        )
