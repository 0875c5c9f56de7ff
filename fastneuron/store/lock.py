"""One writer at a time for each file.

The writer creates a hidden companion, since HDF5's readers lock the file itself and it is replaced when
extended. It holds the companion in two ways:

- by a POSIX lock, which ends with its process, and can be tested without being taken;
- by a lease: it signs the companion and keeps touching it. Many cluster file systems keep locks local to each
  node, or refuse them, so a lock that is free says nothing of other hosts.

flufl.lock 10 was tried in place of this module, and took under half the lines. But when two hosts break a
lapsed lease at once, it can admit both. It has no POSIX lock, so a dead writer whose process number is reused
blocks for a whole lease. A kill can leave a claim file that nothing removes, and after it breaks a lock
it sleeps for up to 2 seconds.
"""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from fastneuron.exceptions import FastneuronError
from fastneuron.resources import advice_on_mpi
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
    """Hold the right to write `path`. If another writer has it, raise Locked and do not wait."""
    companion = beside(path.resolve(), "lock")
    with _guard:
        if companion in _held:
            raise _locked(path, _signature())
        descriptor = _create(companion, path)
        _held.add(companion)
    try:
        with suppress(OSError):  # the file system may refuse locks
            os.lockf(descriptor, os.F_LOCK, 0)  # waits only for a rival that is looking at it
        os.write(descriptor, _signature().encode())
        with _renewing_lease(descriptor):
            yield
    finally:
        with _guard:
            _held.discard(companion)
            with suppress(OSError):  # one left behind lapses
                _remove(companion, descriptor)
            os.close(descriptor)


@contextmanager
def _renewing_lease(descriptor: int) -> Iterator[None]:
    """Renew the lease during this block. A thread does so, as one pass over the samples may outlast it."""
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
    with _guard:
        # Resolving is slow, and is needed only to follow a link or to recognize a lock of this process.
        companion = beside(path.resolve() if _held or path.is_symlink() else path, "lock")
        if companion in _held:
            return True
        try:
            descriptor = os.open(companion, os.O_RDONLY)
        except OSError:
            return False
        try:
            return _in_use(descriptor, _lock_is_free(descriptor, os.F_TEST))
        finally:
            os.close(descriptor)


def _create(companion: Path, path: Path) -> int:
    """Create the companion of `path`, in place of any abandoned one, and return its descriptor.

    Exclusive creation is what admits a writer: the file server decides it, whatever it does with locks.
    """
    while True:
        with suppress(FileExistsError):
            return os.open(companion, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(FileNotFoundError):  # its writer has just ended
            _remove_if_abandoned(companion, path)


def _remove_if_abandoned(companion: Path, path: Path) -> None:
    """Remove another writer's companion if that writer is gone, and raise Locked if it is not."""
    descriptor = os.open(companion, os.O_RDWR | os.O_NOFOLLOW)
    try:
        free = _lock_is_free(descriptor, os.F_TLOCK)
        if _in_use(descriptor, free):
            raise _locked(path, _holder(descriptor))
        # The POSIX lock just taken keeps this host's rivals off, and a fresh lease those on other hosts.
        has_no_rivals = free and _is_fresh(os.fstat(descriptor))
        with nullcontext() if has_no_rivals else _sole_heir(companion, path):
            _remove(companion, descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _sole_heir(companion: Path, path: Path) -> Iterator[None]:
    """Be the only one to remove an abandoned companion, by creating a second file; or raise Locked.

    Of two that find a lease lapsed, the slower must not remove the companion that the quicker has made.
    """
    claim = companion.with_suffix(".heir")
    with suppress(FileNotFoundError):
        if not _is_fresh(claim.stat()):
            claim.unlink()
    try:
        claim.touch(exist_ok=False)
    except FileExistsError:
        raise _locked(path, holder="") from None
    try:
        yield
    finally:
        claim.unlink()


def _remove(companion: Path, descriptor: int) -> None:
    """Remove the companion that is open as `descriptor`, unless another writer's has taken its place."""
    if os.path.samestat(os.fstat(descriptor), companion.stat()):
        companion.unlink()


def _lock_is_free(descriptor: int, command: int) -> bool | None:
    """Whether the POSIX lock is free; None if the file system refuses locks. F_TLOCK also takes it."""
    try:
        os.lockf(descriptor, command, 0)
    except OSError as error:
        return False if error.errno in _TAKEN else None
    return True


def _in_use(descriptor: int, lock_is_free: bool | None) -> bool:
    """Whether a companion's writer is alive.

    On this host the POSIX lock tells or, where locks are refused, its process. On another the lease tells.
    """
    if lock_is_free is False:
        return True
    if (process := _local_process(_holder(descriptor))) is None:
        return _is_fresh(os.fstat(descriptor))  # also if unsigned: its text may not have left its host yet
    if lock_is_free:
        return False
    import psutil

    return psutil.pid_exists(process)


def _is_fresh(lease: os.stat_result) -> bool:
    return time.time() - lease.st_mtime < LEASE_SECONDS


def _local_process(holder: str) -> int | None:
    """The number of the process with this signature, or None unless it is on this host."""
    process, _, host = holder.removeprefix("process ").partition(" on ")
    return int(process) if host == socket.gethostname() and process.isdecimal() else None


def _signature() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _holder(descriptor: int) -> str:
    """The signature in a companion, which is empty until its writer has signed."""
    return os.pread(descriptor, 512, 0).decode(errors="replace")


def _locked(path: Path, holder: str) -> Locked:
    lapse = "" if _local_process(holder) else f" (at most {LEASE_SECONDS} s, if it has died)"
    return Locked(
        f"{path} is being written by {holder or 'another process'}; "
        f"wait for it{lapse}, or choose another output{advice_on_mpi()}"
    )
