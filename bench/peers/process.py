"""Each library's contender, in a process of its own."""

import pkgutil
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager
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
def _contender(name: str, device: str, all_forms: bool) -> Contender:
    return Contender(pkgutil.resolve_name(LIBRARIES[name])(device), all_forms)


def _call(contender: tuple[str, str, bool], method: str, *arguments: object) -> object:
    return getattr(_contender(*contender), method)(*arguments)


class Peer:
    def __init__(self, name: str, device: str, all_forms: bool) -> None:
        self._contender = name, device, all_forms
        self._environment = _ENVIRONMENT | _OWN_ENVIRONMENT.get(name, {})
        self._process = Process(self._environment)

    def prepare(self, case: Case, most_forms: int | None = None) -> Future[object]:
        """Begin the part of `tune` that times nothing, so that the peers can do it all at once."""
        return self._begun("prepare", case, most_forms)

    def tune(self, case: Case, most_forms: int | None = None) -> dict[str, float]:
        """Check and try its forms, and keep the fastest. Gives each one's seconds a step, fastest first."""
        return self._begun("tune", case, most_forms).result()

    def seconds_a_step(self, at_least: float = 0.3) -> float:
        """One timing of the form that was kept, over `at_least` seconds."""
        return self._begun("seconds_a_step", at_least).result()

    def close(self) -> None:
        self._process.shutdown(cancel_futures=True)

    def _begun(self, method: str, *arguments: object) -> Future[Any]:
        try:
            return self._process.begin(_call, self._contender, method, *arguments)
        except BrokenProcessPool:  # A crash on an earlier case must not lose this one.
            self._process = Process(self._environment)
            return self._process.begin(_call, self._contender, method, *arguments)


@contextmanager
def started_peers(
    names: Iterable[str] = LIBRARIES, device: str = "cpu", all_forms: bool = False
) -> Iterator[dict[str, Peer]]:
    """`device` is "cpu" or "cuda". A peer holds its samples until it is tuned again or this block ends."""
    with ExitStack() as peers:
        yield {name: peers.enter_context(closing(Peer(name, device, all_forms))) for name in names}
