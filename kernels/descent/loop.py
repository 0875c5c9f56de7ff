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

# A source's answers: it was stopped; the threads should make a pass; the caller of `descend` should have
# one made elsewhere; the loss and gradient are in the start's record.
NOTHING, ASKS_THREADS, ASKS_CALLER, READY = range(4)


class Worker(Struct):
    """One thread's view of a descent. An index names a start, or a bundle of them."""

    thread: Thread
    evaluate: Part  # (index, whether the pass it asked for was made, whether threads idle) → an answer
    serve: Part  # (indices, thread): make this thread's share of their passes, unless the pace says ABORT
    step: Part  # (index) → whether it goes on
    moved: Part  # (index): lets the source look ahead
    asked: Array  # (index): its source's last answer, if the pass is to be made before it goes on
    steps_left: Array  # (index)


@inlined
def _advance_alone(worker: Worker, index: int, last_release: int) -> None:
    """Advance one start until it is done, paused or waiting.

    RELEASED reaches `last_release` when every start of the round is; it is negative if threads idle anyway.
    """
    thread, served, left, answer = (
        worker.thread,
        worker.asked[index] != NOTHING,
        worker.steps_left[index],
        READY,
    )
    while left > 0 and (served or read(thread.pace, 0) == GO):
        idle = thread.peers > 1 and last_release - read(thread.counters, RELEASED) < thread.peers
        answer = call(worker.evaluate, index, served, idle)
        if answer != READY:
            break
        served, left = False, left - 1 if call(worker.step, index) else 0
        call(worker.moved, index)
    worker.asked[index], worker.steps_left[index] = NOTHING if answer == READY else answer, left


@kernel
def descend(worker: Worker, indices: Array) -> None:
    """Advance these starts until each is done, out of steps or asks the caller, or the pace says to return.

    All peers call this, each with its own copy of the indices, and with their counters at 0.
    """
    thread = worker.thread
    releases = 0  # both CLAIMED and RELEASED rise by one for each start of a crowded round
    while True:
        crowded = len(indices) >= thread.peers  # if not, a start keeps its thread and no counter is touched
        releases += len(indices) if crowded else 0
        place = thread.number
        while place < len(indices):
            _advance_alone(worker, indices[place], releases if crowded else -1)
            if not crowded:
                break
            increment(thread.counters, RELEASED)
            place = thread.peers + increment(thread.counters, CLAIMED) - (releases - len(indices))
        if thread.number == 0 and read(thread.pace, 0) != GO:
            increment(thread.counters, LEAVING)  # one thread looks, so that all leave in the same round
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
            increment(thread.counters, TORN)
        if not meet(thread) or read(thread.counters, TORN):
            return
