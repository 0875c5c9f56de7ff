"""Timing on a noisy machine: contenders take turns, and each keeps its best time."""

import math
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Timer = Callable[[], float]  # does some work, and gives the seconds that count

_GLANCE_SECONDS = 0.02
_MOST_GLANCES = 50


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def best_of(timers: Mapping[Key, Timer], rounds: int) -> dict[Key, float]:
    """Interleaved, so that a slow spell of the machine falls on all contenders alike."""
    best = dict.fromkeys(timers, math.inf)
    for _ in range(rounds):
        for key, timer in timers.items():
            best[key] = min(best[key], timer())
    return best


def seconds_each(work: Callable[[int], object], at_least: float) -> float:
    """`work(count)` does a thing `count` times. The count is raised until that takes `at_least` seconds."""
    count = 1
    while True:
        began = time.perf_counter()
        work(count)
        seconds = time.perf_counter() - began
        if seconds >= at_least:
            return seconds / count
        count = math.ceil(count * min(100.0, 1.2 * at_least / seconds))


def wait_until_quiet() -> None:
    """Thread pools spin for a while after their work, which would slow whoever is timed next."""
    for _ in range(_MOST_GLANCES):
        used = time.process_time()
        time.sleep(_GLANCE_SECONDS)
        if time.process_time() - used < _GLANCE_SECONDS / 10:
            return
