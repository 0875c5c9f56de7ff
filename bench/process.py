"""A process of its own for each contender, so that thread pools, allocators and versions do not meet.

This module must not import fastneuron: a process may be meant to take it from another checkout.
"""

import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.timing import wait_until_quiet

_BLAS_LIMITS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # they would hold it to an older CPU's kernels


def _look_first_in(checkout: Path | None) -> None:
    if checkout:
        sys.path.insert(0, str(checkout))


def _quietly(function: Callable[..., object], *arguments: object) -> object:
    result = function(*arguments)
    wait_until_quiet()
    return result


class Process(ProcessPoolExecutor):
    def __init__(self, environment: Mapping[str, str] | None = None, checkout: Path | None = None) -> None:
        super().__init__(1, get_context("spawn"), _look_first_in, (checkout,))
        kept = {name: value for name, value in os.environ.items() if name not in _BLAS_LIMITS}
        with patch.dict(os.environ, kept | dict(environment or {}), clear=True):
            self.submit(int)  # the process starts with its first task

    def begin(self, function: Callable[..., object], *arguments: object) -> Future[Any]:
        return self.submit(_quietly, function, *arguments)

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        return self.begin(function, *arguments).result()
