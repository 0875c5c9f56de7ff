"""A compile cache that hundreds of tasks on mixed CPUs can share.

Numba's own misses edits to a callee in another file, and keeps an index that concurrent writers corrupt.
Here a file's name is a hash of all that its code depends on, it appears by one rename, and it carries a
checksum. So an entry is right or absent, and an absent one is compiled again.

Loading an entry renews its modification time, at most once a day. A process that adds an entry also deletes
those that nobody has used for a month. A run that compiles nothing never lists the folder.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import random
import re
import stat
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from fastneuron.kernels.simd.internals import CompileResult, NullCache, config, dumps

_SOURCES = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_DAY = 24 * 3600
_KEPT_SECONDS = 30 * _DAY  # after a file's last use
_PRUNING_SECONDS = 2.0  # A process stops pruning after this time, and leaves the rest to the next one.
_LARGEST_BYTES = 2**26  # No entry is nearly as large.

# A draft is an entry that is still being written. Releases up to 0.2 named it by a dot and a UUID alone.
_DRAFT_PREFIX = ".fastneuron-draft-"
_DRAFT = re.compile(re.escape(_DRAFT_PREFIX) + "[0-9a-f]{32}")
_ENTRY_OR_OLD_DRAFT = re.compile(r"([\w.<>]+-|\.)[0-9a-f]{32}")


def _build_digest() -> bytes:
    """A hash of all of `kernels/` as it is on disk, and of the compiler's versions and settings."""
    sources = [path.read_bytes() for path in sorted(_SOURCES.rglob("*.py"))]
    versions = (sys.version, numba.__version__, llvmlite.__version__, config.BOUNDSCHECK)
    return hashlib.sha256(b"".join(sources) + repr(versions).encode()).digest()


_DIGEST_AT_IMPORT = _build_digest()


def _folders() -> list[Path]:
    """The cache's folders, best first. The temporary one serves jobs with no writable home."""
    chosen = Path(os.environ.get("FASTNEURON_CACHE_DIR") or platformdirs.user_cache_dir("fastneuron"))
    with contextlib.suppress(OSError):
        private = Path(tempfile.gettempdir()) / f"fastneuron-{os.getuid()}"
        private.mkdir(mode=0o700, exist_ok=True)
        # Entries are code, so a folder that someone else planted in /tmp must not be read.
        if private.lstat().st_uid == os.getuid():
            return [chosen, private]
    return [chosen]


@functools.cache
def _announce() -> None:
    """Say that kernels are being compiled, once in a process."""
    logging.getLogger("fastneuron").info("compiling kernels for this CPU; later runs reuse them")


def _payload_of(entry: bytes) -> bytes | None:
    """The pickle that follows an entry's checksum, or None if the checksum is wrong."""
    checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _write(path: Path, entry: bytes) -> bool:
    """Put an entry in place by renaming a whole draft. Returns whether that worked."""
    draft = path.with_name(_DRAFT_PREFIX + uuid.uuid4().hex)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(entry)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        return False
    return True


def _mark_as_used(path: Path, entry: bytes) -> None:
    """Renew an entry's modification time if that is a day old. Many file systems keep no access time."""
    try:
        if abs(time.time() - path.stat().st_mtime) > _DAY:
            os.utime(path)
    except OSError:
        # Another user's file cannot be touched, but in a shared folder it can be replaced.
        _write(path, entry)


def _delete_if_stale(path: Path, cutoff: float) -> None:
    """Delete a file with the name of an entry or a draft, if it is ours and was last used before `cutoff`.

    The folder may hold a user's own files. So ours must be shown to be: by the draft's prefix, or else by
    holding a pickle of Numba's behind the right checksum.
    """
    found = path.lstat()
    # Releases up to 0.2 do not mark what they use, so an access time counts too, where there is one.
    last_use = max(found.st_mtime, found.st_atime)
    if last_use >= cutoff or not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_BYTES:
        return
    is_ours = _DRAFT.fullmatch(path.name) or b"numba.core" in (_payload_of(path.read_bytes()) or b"")
    if is_ours and path.lstat().st_mtime < cutoff:  # Another task may have used it while it was read.
        path.unlink()


_pruned_folders: set[Path] = set()


def _prune_beside(new_entry: Path) -> None:
    """Delete the stale entries and drafts in the folder of an entry just written, once in a process."""
    folder = new_entry.parent
    if folder in _pruned_folders:
        return
    _pruned_folders.add(folder)
    deadline = time.monotonic() + _PRUNING_SECONDS
    with contextlib.suppress(OSError):
        cutoff = new_entry.stat().st_mtime - _KEPT_SECONDS  # by the file server's clock, not this node's
        paths = [
            p for p in folder.iterdir() if _DRAFT.fullmatch(p.name) or _ENTRY_OR_OLD_DRAFT.fullmatch(p.name)
        ]
        random.Random().shuffle(paths)  # Tasks that prune at once, or run out of time, take different files.
        for path in paths:
            if time.monotonic() > deadline:
                return
            with contextlib.suppress(OSError):
                _delete_if_stale(path, cutoff)


class KernelCache(NullCache):
    """One kernel's entries. Numba calls `load_overload` before it compiles, and `save_overload` after."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """The kernel's name, and a hash of the build, the arguments' types and the CPU."""
        target = repr((tuple(signature), codegen.magic_tuple())).encode()
        return f"{self._name}-{hashlib.sha256(_DIGEST_AT_IMPORT + target).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            with contextlib.suppress(OSError):
                entry = (folder / name).read_bytes()
                if payload := _payload_of(entry):
                    _mark_as_used(folder / name, entry)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if _build_digest() != _DIGEST_AT_IMPORT:
            return  # The package was upgraded under this process, so the code may mix old and new sources.
        name, payload = self._file_name(sig, cres.codegen), dumps(cres._reduce())
        for folder in _folders():
            if _write(folder / name, hashlib.sha256(payload).digest() + payload):
                _prune_beside(folder / name)
                return
