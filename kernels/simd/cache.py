"""A compile cache that hundreds of tasks on mixed CPUs can share.

Numba's own misses edits to a callee in another file, and keeps an index that concurrent writers corrupt.
Here a file's name is a hash of all that its code depends on, it appears by one rename, and it carries a
checksum. So an entry is right or absent, and an absent one is compiled again.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from fastneuron.kernels.simd.internals import CompileResult, NullCache, config, dumps

_SOURCES = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _build_digest() -> bytes:
    sources = [path.read_bytes() for path in sorted(_SOURCES.rglob("*.py"))]
    versions = (sys.version, numba.__version__, llvmlite.__version__, config.BOUNDSCHECK)
    return hashlib.sha256(b"".join(sources) + repr(versions).encode()).digest()


_DIGEST_AT_IMPORT = _build_digest()


def _folders() -> list[Path]:
    """Where to look and save, best first. The temporary one serves jobs with no writable home."""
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
    logging.getLogger("fastneuron").info("compiling kernels for this CPU; later runs reuse them")


class KernelCache(NullCache):
    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        target = repr((tuple(signature), codegen.magic_tuple())).encode()
        return f"{self._name}-{hashlib.sha256(_DIGEST_AT_IMPORT + target).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in _folders():
            with contextlib.suppress(OSError):
                entry = (folder / self._file_name(sig, target_context.codegen())).read_bytes()
                checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if _build_digest() != _DIGEST_AT_IMPORT:
            return  # upgraded while running: this may be a mix of old and new code
        payload = dumps(cres._reduce())
        for folder in _folders():
            draft = folder / f".{uuid.uuid4().hex}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file_name(sig, cres.codegen))
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
            else:
                return
