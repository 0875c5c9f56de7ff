"""One writer at a time for each file.

The lock is on a hidden companion, since HDF5's readers lock the file itself and it is replaced when
extended. It is a POSIX lock: it ends with its process, and can be tested without being taken.
Where the file system refuses locks, the companion's text and age tell whether its writer lives.
"""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastneuron.errors import FastneuronError
from fastneuron.store.rawfile import beside

LEASE_SECONDS = 90  # less than the two minutes that Slurm holds a requeued job back
_TAKEN = (errno.EACCES, errno.EAGAIN)

# Closing any descriptor of a file drops the process's lock on it, so held companions are never reopened.
_held: set[Path] = set()
_guard = threading.Lock()


class Locked(FastneuronError):
    """Someone else is writing the file."""


@contextmanager
def writer_lock(path: Path) -> Iterator[None]:
    """Hold the right to write `path`."""
    companion = beside(path.resolve(), "lock")
    with _guard:
        if companion in _held:
            raise _locked(path, _signature())
        descriptor = _acquire(companion, path)
        _held.add(companion)
    try:
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, _signature().encode(), 0)
        with _showing_life(descriptor):
            yield
    finally:
        with _guard:
            _held.discard(companion)
            with suppress(OSError):  # one left behind blocks nobody
                companion.unlink()
            os.close(descriptor)


@contextmanager
def _showing_life(descriptor: int) -> Iterator[None]:
    """Touch the companion from a thread, since one pass over the samples may outlast the lease."""
    done = threading.Event()

    def touch() -> None:
        while not done.wait(LEASE_SECONDS / 9):
            with suppress(OSError):
                os.utime(descriptor)

    thread = threading.Thread(target=touch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def is_locked(path: Path) -> bool:
    """Whether a live writer holds `path`. Asking takes no lock."""
    companion = beside(path.resolve(), "lock")
    with _guard:
        if companion in _held:
            return True
        try:
            descriptor = os.open(companion, os.O_RDONLY)
        except OSError:
            return False
        try:
            return _in_use(descriptor, os.F_TEST)
        finally:
            os.close(descriptor)


def _acquire(companion: Path, path: Path) -> int:
    while True:
        try:
            descriptor, ours = os.open(companion, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
        except FileExistsError:
            descriptor, ours = os.open(companion, os.O_RDWR | os.O_CREAT, 0o666), False
        if _in_use(descriptor, os.F_TLOCK, ours):
            holder = _holder(descriptor)
            os.close(descriptor)
            raise _locked(path, holder)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), companion.stat()):
                return descriptor
        os.close(descriptor)  # its last holder removed it just after we opened it


def _in_use(descriptor: int, command: int, just_created: bool = False) -> bool:
    try:
        os.lockf(descriptor, command, 0)
    except OSError as error:
        return error.errno in _TAKEN or (not just_created and _shows_life(descriptor))
    return False


def _shows_life(descriptor: int) -> bool:
    import psutil

    process, _, host = _holder(descriptor).removeprefix("process ").partition(" on ")
    if host == socket.gethostname() and process.isdigit():
        return psutil.pid_exists(int(process))
    return time.time() - os.fstat(descriptor).st_mtime < LEASE_SECONDS


def _signature() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _holder(descriptor: int) -> str:
    return os.pread(descriptor, 512, 0).decode(errors="replace")


def _locked(path: Path, holder: str) -> Locked:
    return Locked(
        f"{path} is being written by {holder or 'another process'}; wait for it, or choose another output"
    )
