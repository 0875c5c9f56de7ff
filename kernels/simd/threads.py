"""Threads that run one kernel together and meet at barriers.

A screened step takes under a microsecond, less than a `prange` takes to start, so threads stay inside the
kernel. They are ordinary Python threads without the GIL, which need no OpenMP runtime and end with their run.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import call_llvm
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Struct

# The *pace* is a number that Python sets while kernels run. PAUSE asks them to return after the pass in hand,
# and ABORT to drop that pass too. ABANDON makes them leave at once and in any state, without meeting, since
# an exception may have kept some threads from starting.
GO, PAUSE, ABORT, ABANDON = range(4)

# The places of the shared counters, each on a cache line of its own. ARRIVED counts the calls of `meet`. The
# others serve `descent/loop.py`: the starts that threads have claimed and released, and whether all threads
# leave after this round, or because a pass was dropped.
ARRIVED, CLAIMED, RELEASED, LEAVING, TORN = range(0, 80, 16)

_SPINS, _YIELDS, _NAP_MICROSECONDS = 20_000, 40_000, 50


class Thread(Struct):
    """One of `peers` threads that work together, and share their `counters` and their `pace`."""

    number: int
    peers: int
    counters: Array
    pace: Array  # one int64


def make_threads(count: int, pace: Array) -> list[Thread]:
    """A team of `count` threads, with new counters at 0."""
    counters = aligned_zeros((TORN + 16,), np.int64)
    return [Thread(number, count, counters, pace) for number in range(count)]


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit a pointer to `counters[index]`, an intrinsic's two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def read(_typer: Any, counters: Any, index: Any) -> Any:
    """Read a counter that another thread may be changing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.intp), emit


@intrinsic
def increment(_typer: Any, counters: Any, index: Any) -> Any:
    """Add 1 atomically, and return the value before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")

    return types.int64(counters, types.intp), emit


@intrinsic
def _give_way(_typer: Any, nap: Any) -> Any:
    """Leave the core to another thread: by a short sleep if `nap`, and else by yielding."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        with builder.if_else(args[0]) as (sleeping, yielding):
            with sleeping:
                call_llvm(builder, "usleep", cgutils.int32_t, cgutils.int32_t(_NAP_MICROSECONDS))
            with yielding:
                call_llvm(builder, "sched_yield", cgutils.int32_t)
        return context.get_dummy_value()

    return types.none(types.boolean), emit


@inlined
def meet(thread: Thread) -> bool:
    """Wait until all peers have come here. Returns False if the pace turned to ABANDON first.

    A thread spins at first, then yields its core, and at last sleeps between looks.
    """
    if thread.peers == 1:
        return True
    everyone = (increment(thread.counters, ARRIVED) // thread.peers + 1) * thread.peers
    waits = 0
    while read(thread.counters, ARRIVED) < everyone:
        waits += 1
        if waits > _SPINS:
            if read(thread.pace, 0) == ABANDON:
                return False
            _give_way(waits > _YIELDS)
    return True


@inlined
def share_of(thread: Thread, count: int, turn: int) -> tuple[int, int]:
    """This thread's first and end of `count` items. `turn` rotates the shares, to spread short lists."""
    place = (thread.number + turn) % thread.peers
    return count * place // thread.peers, count * (place + 1) // thread.peers
