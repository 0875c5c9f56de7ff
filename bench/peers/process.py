"""Each library in a process of its own, so that their thread pools and allocators do not meet."""

import os
import pkgutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

from bench.peers.case import Case
from bench.peers.contender import Contender
from bench.timing import wait_until_quiet

LIBRARIES = {
    "NumPy": "bench.peers.with_numpy:NumPy",
    "JAX": "bench.peers.with_jax:Jax",
    "torch.compile": "bench.peers.with_torch:Torch",
}

_ENVIRONMENT = {
    # glibc then keeps freed memory, and a step's temporaries cost no page faults.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take most of a GPU for itself
}


@cache
def _contender(name: str, device: str) -> Contender:
    return Contender(pkgutil.resolve_name(LIBRARIES[name])(device))


def _call(name: str, device: str, method: str, *arguments: object) -> object:
    result = getattr(_contender(name, device), method)(*arguments)
    wait_until_quiet()
    return result


class Peer:
    def __init__(self, name: str, device: str, process: ProcessPoolExecutor) -> None:
        self._name, self._device, self._process = name, device, process

    def tune(self, case: Case, most_forms: int | None = None) -> dict[str, float]:
        """Check and try its forms, and keep the fastest. Gives each one's seconds a step, fastest first."""
        return self._ask("tune", case, most_forms)

    def seconds_a_step(self, at_least: float = 0.3) -> float:
        """One timing of the form that was kept, over `at_least` seconds."""
        return self._ask("seconds_a_step", at_least)

    def _ask(self, method: str, *arguments: object) -> Any:
        with patch.dict(os.environ, _ENVIRONMENT):  # the process starts with its first task
            answer = self._process.submit(_call, self._name, self._device, method, *arguments)
        return answer.result()


@contextmanager
def started_peers(names: Iterable[str] = LIBRARIES, device: str = "cpu") -> Iterator[dict[str, Peer]]:
    """`device` is "cpu" or "cuda". A peer holds its samples until it is tuned again or this block ends."""
    with ExitStack() as processes:
        yield {
            name: Peer(name, device, processes.enter_context(ProcessPoolExecutor(1, get_context("spawn"))))
            for name in names
        }
