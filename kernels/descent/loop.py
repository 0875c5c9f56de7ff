"""The descent's loop, and how threads divide it.

In each round the threads first claim starts and advance them alone. A start stops to wait when its source
asks for a pass to be made by everyone. Then the threads make those passes together. Who makes a pass changes
nothing in its result.
"""

from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Struct, call
from fastneuron.kernels.simd.threads import (
    ABORT,
    CLAIMED,
    GO,
    LEAVING,
    RELEASED,
    TORN,
    Thread,
    increment,
    meet,
    read,
)

# What a source answers when it is asked to evaluate a start.
NOTHING = 0  # A stop cut it short.
ASKS_THREADS = 1  # All threads should make a pass for it first.
ASKS_CALLER = 2  # The caller of `descend` should have that pass made elsewhere.
READY = 3  # The loss and the gradient are in the start's record.


class Worker(Struct):
    """One thread's view of a descent. An index names a start, or a bundle of them."""

    thread: Thread
    evaluate: Part  # (index, whether the pass it asked for was made, whether threads idle) → an answer
    serve: Part  # (indices, thread): make this thread's share of their passes, unless the pace says ABORT
    step: Part  # (index) → whether it goes on
    moved: Part  # (index): what the source does after each step, such as reviewing its lists
    asked: Array  # (index): the answer that asked for a pass, while the start waits for that; else NOTHING
    steps_left: Array  # (index): how many more steps it may take


@inlined
def _advance_alone(worker: Worker, index: int, last_release: int) -> None:
    """Advance one start until it is done, paused or waiting.

    The counter RELEASED reaches `last_release` when the threads have let go of all starts of this round, so
    the difference tells whether any thread is idle. It is negative if there are fewer starts than threads.
    """
    thread, left, answer = worker.thread, worker.steps_left[index], READY
    served = worker.asked[index] != NOTHING  # A start that waited comes back only once its pass is made.
    while left > 0 and (served or read(thread.pace, 0) == GO):
        idle = thread.peers > 1 and last_release - read(thread.counters, RELEASED) < thread.peers
        answer = call(worker.evaluate, index, served, idle)
        if answer != READY:
            break
        served = False
        left = left - 1 if call(worker.step, index) else 0
        call(worker.moved, index)
    worker.asked[index] = NOTHING if answer == READY else answer
    worker.steps_left[index] = left


@kernel
def descend(worker: Worker, indices: Array) -> None:
    """Advance these starts until each is done, out of steps or asks the caller, or the pace says to return.

    All peers call this, each with its own copy of the indices, and with their counters at 0.
    """
    thread = worker.thread
    releases = 0  # Both CLAIMED and RELEASED rise by one for each start of a crowded round.
    while True:
        crowded = len(indices) >= thread.peers  # If not, a start keeps its thread and no counter is touched.
        releases += len(indices) if crowded else 0
        place = thread.number
        while place < len(indices):
            _advance_alone(worker, indices[place], releases if crowded else -1)
            if not crowded:
                break
            increment(thread.counters, RELEASED)
            place = thread.peers + increment(thread.counters, CLAIMED) - (releases - len(indices))
        if thread.number == 0 and read(thread.pace, 0) != GO:
            increment(thread.counters, LEAVING)  # One thread looks, so that all leave in the same round.
        if not meet(thread):
            return
        waiting = 0
        for index in indices:
            if worker.asked[index] == ASKS_THREADS:
                indices[waiting] = index
                waiting += 1
        indices = indices[:waiting]
        if waiting == 0 or read(thread.counters, LEAVING):
            return
        call(worker.serve, indices, thread)
        if read(thread.pace, 0) >= ABORT:
            increment(thread.counters, TORN)  # The pass may be unfinished, so no thread may use it.
        if not meet(thread) or read(thread.counters, TORN):
            return
