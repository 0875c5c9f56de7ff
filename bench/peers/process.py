"""Each library's contender, in a process of its own."""

import pkgutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from bench.peers.case import Case
from bench.peers.contender import Contender
from bench.process import Process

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
_OWN_ENVIRONMENT = {"NumPy": {"OPENBLAS_NUM_THREADS": "1"}}  # its own threads each call BLAS


@cache
def _contender(name: str, device: str) -> Contender:
    return Contender(pkgutil.resolve_name(LIBRARIES[name])(device))


def _call(name: str, device: str, method: str, *arguments: object) -> object:
    return getattr(_contender(name, device), method)(*arguments)


class Peer:
    def __init__(self, name: str, device: str, process: Process) -> None:
        self._name, self._device, self._process = name, device, process

    def prepare(self, case: Case, most_forms: int | None = None) -> None:
        """The part of `tune` that times nothing, so that the peers can do it all at once."""
        self._ask("prepare", case, most_forms)

    def tune(self, case: Case, most_forms: int | None = None) -> dict[str, float]:
        """Check and try its forms, and keep the fastest. Gives each one's seconds a step, fastest first."""
        return self._ask("tune", case, most_forms)

    def seconds_a_step(self, at_least: float = 0.3) -> float:
        """One timing of the form that was kept, over `at_least` seconds."""
        return self._ask("seconds_a_step", at_least)

    def _ask(self, method: str, *arguments: object) -> Any:
        return self._process.call(_call, self._name, self._device, method, *arguments)


@contextmanager
def started_peers(names: Iterable[str] = LIBRARIES, device: str = "cpu") -> Iterator[dict[str, Peer]]:
    """`device` is "cpu" or "cuda". A peer holds its samples until it is tuned again or this block ends."""
    with ExitStack() as processes:
        environments = {name: _ENVIRONMENT | _OWN_ENVIRONMENT.get(name, {}) for name in names}
        yield {
            name: Peer(name, device, processes.enter_context(Process(environment)))
            for name, environment in environments.items()
        }
