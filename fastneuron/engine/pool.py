"""The threads that run kernels, while the main thread stays free for signals and the clock.

A kernel cannot be interrupted, so a long one keeps looking at the pool's *pace*, which the main thread
sets. It says PAUSE when a slice of time is over, so that rows can be saved, and ABORT on a stop.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

import numpy as np

from fastneuron.exceptions import BadInput
from fastneuron.kernels.simd.threads import ABANDON, ABORT, GO, PAUSE
from fastneuron.resources import available_threads

SLICE_SECONDS = 1.0
_POLL_SECONDS = 0.05
_MOST_THREADS = 4096
NEVER_STOPS = np.array([GO], np.int64)  # the pace of a kernel that runs outside a pool

_Argument = TypeVar("_Argument")


class Interrupted(Exception):
    """A stop was asked for in the middle of work that is of no use unfinished."""


def thread_count(threads: int | None) -> int:
    """The number of threads that was asked for, once checked; or by default all that are available."""
    if threads is None:
        return available_threads()
    is_whole = isinstance(threads, int | np.integer) and not isinstance(threads, bool)
    if not (is_whole and 1 <= threads <= _MOST_THREADS):
        raise BadInput(f"threads must be a whole number from 1 to {_MOST_THREADS}, not {threads!r}")
    return int(threads)


class Pool:
    """`size` threads and their pace. `stop` says whether the user has asked for a stop."""

    def __init__(self, size: int, stop: Callable[[], bool] = lambda: False) -> None:
        self.size, self.stop = size, stop
        self.pause_at = math.inf  # by the monotonic clock; a slice ends then, if not before
        self.pace = np.array([GO], np.int64)
        self._executor = ThreadPoolExecutor(size, "fastneuron")
        self._started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pace[0] = ABANDON
        self._executor.shutdown(cancel_futures=True)

    def _submit(self, function: Callable[[_Argument], Any], item: _Argument) -> Future[Any]:
        if not self._started:
            # All threads are started at once, by keeping each busy at a gate. Kernels wait for each other,
            # and an executor that thinks a thread idle would not start another.
            self._started, gate = True, threading.Event()
            try:
                for _ in range(self.size):
                    self._executor.submit(gate.wait)
            finally:
                gate.set()
        return self._executor.submit(function, item)

    def slice_end(self) -> float:
        """When work that begins now should pause, by the monotonic clock."""
        return min(self.pause_at, time.monotonic() + SLICE_SECONDS)

    def run(self, function: Callable[[_Argument], Any], items: Iterable[_Argument]) -> None:
        """Call `function` on each item, `size` at a time. `pace` is PAUSE after a slice, ABORT on a stop."""
        self.pace[0] = GO
        pause_at = self.slice_end()
        pending = {self._submit(function, item) for item in items}
        while pending:
            done, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if self.stop():
                self.pace[0] = ABORT
            elif time.monotonic() > pause_at:
                self.pace[0] = PAUSE

    def run_whole(self, function: Callable[[_Argument], Any], items: Sequence[_Argument]) -> None:
        """Like `run`, for brief work that no pause or stop cuts short. This thread takes the first item."""
        self.pace[0] = GO
        others = [self._submit(function, item) for item in items[1:]]
        function(items[0])
        for future in others:
            future.result()

    def finish(self, function: Callable[[slice], Any], count: int, piece: int) -> None:
        """Call `function` on slices of `piece` items that cover `count`. Raises Interrupted on a stop.

        A stop waits for the slices in hand, so each must be brief.
        """
        if count:
            function(slice(0, min(piece, count)))  # in this thread, where a signal can interrupt compiling
        self.finish_long(function, count, piece, first=piece)

    def finish_long(self, function: Callable[[slice], Any], count: int, piece: int, first: int = 0) -> None:
        """Like `finish`, from item `first` on, for slices that may take long.

        The kernels that `function` calls must be compiled already, and must return when the pace says ABORT.
        """
        cut_short = threading.Event()

        def attempt(low: int) -> None:
            if self.pace[0] < ABORT:
                function(slice(low, min(low + piece, count)))
            if self.pace[0] >= ABORT:
                cut_short.set()

        self.run(attempt, range(first, count, piece))
        if cut_short.is_set():
            raise Interrupted
