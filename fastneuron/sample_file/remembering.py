"""What was learned from a file is kept until the file changes, since a sweep asks again for each cell."""

import time
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

_Learned = TypeVar("_Learned")

_SETTLED_SECONDS = 3  # a file changed more lately than this may change again under the same time stamp


def remembered(files: Iterable[Path], ask: Callable[..., _Learned], *arguments: Hashable) -> _Learned:
    """`ask(*arguments)`, or its earlier answer if none of these files has changed since."""
    facts = [file.stat() for file in sorted(files) if file.exists()]
    if any(time.time() - fact.st_mtime < _SETTLED_SECONDS for fact in facts):
        return ask(*arguments)
    return _answer(tuple((fact.st_ino, fact.st_size, fact.st_ctime_ns) for fact in facts), ask, *arguments)


@lru_cache(32)
def _answer(version: Hashable, ask: Callable[..., Any], *arguments: Hashable) -> Any:
    """`version` tells the files' contents apart, and serves only as a part of the cache's key."""
    return ask(*arguments)
