"""The fused descent on samples: how a crew divides an ensemble's passes.

In each round the threads first claim starts and advance them alone. A start stops to wait when its next pass
is better made by everyone: it reads the shared data set, or it is long and threads would idle. Then the crew
makes those passes together. Who makes a pass changes nothing in its result.
"""

from fastneuron.kernels.compiling import inlined, kernel, subroutine
from fastneuron.kernels.crew import (
    CLAIMED,
    GO,
    LEAVING,
    RELEASED,
    TORN,
    Crew,
    increment,
    meet,
    read,
    share_of,
)
from fastneuron.kernels.ensemble import Ensemble, Scratch, Source
from fastneuron.kernels.rule import MOVING
from fastneuron.kernels.stepping import adopt_list, aim, choose_pass, take_step
from fastneuron.kernels.sweep import pass_chunks, sweep
from fastneuron.kernels.tiles import Array


@subroutine
def _advance_alone(
    crew: Crew, source: Source, ensemble: Ensemble, scratch: Scratch, member: Array, last_release: int
) -> None:
    """Advance one start until it is done, paused or waiting.

    RELEASED reaches `last_release` when every start of the round is; it is negative if threads idle anyway.
    """
    index = member[0]
    start, slot = ensemble.starts[index], ensemble.slots[index]
    has_pass, slot.waiting = slot.waiting, False
    if not has_pass:
        aim(ensemble, index)
    while True:
        if has_pass and slot.anchoring:
            adopt_list(ensemble, index, source.chunk_tiles)
        elif has_pass:
            take_step(ensemble, index)
        if start.status != MOVING or slot.filled == slot.wanted:
            return
        choose_pass(ensemble, index)
        chunks = pass_chunks(ensemble, index)
        threads_idle = chunks > 1 and (
            last_release < 0 or last_release - read(crew.counters, RELEASED) < crew.size
        )
        if threads_idle or (source.shared and slot.built == 0):
            slot.waiting = True
            return
        if read(crew.pace, 0) != GO or not sweep(source, ensemble, scratch, member, 0, chunks, crew.pace):
            return
        has_pass = True


@inlined
def _shares_pass(ensemble: Ensemble, index: int, other: int) -> bool:
    same_batch = not ensemble.rule.fresh or ensemble.starts[index].step == ensemble.starts[other].step
    same_chunks = pass_chunks(ensemble, index) == pass_chunks(ensemble, other)
    return (
        same_batch and same_chunks and ensemble.slots[index].built == 0 and ensemble.slots[other].built == 0
    )


@subroutine
def _serve(crew: Crew, source: Source, ensemble: Ensemble, scratch: Scratch, waiting: Array) -> None:
    """Make this thread's share of the passes that starts wait for."""
    first = 0
    while first < len(waiting):
        end = first + 1
        while end < min(len(waiting), first + len(scratch.sums)) and _shares_pass(
            ensemble, waiting[first], waiting[end]
        ):
            end += 1
        low, high = share_of(crew, pass_chunks(ensemble, waiting[first]), first)
        if not sweep(source, ensemble, scratch, waiting[first:end], low, high, crew.pace):
            increment(crew.counters, TORN)
            return
        first = end


@inlined
def _keep_waiting(ensemble: Ensemble, roster: Array) -> int:
    """Keep and count the starts that wait, those for the whole data set first so that they share one pass."""
    count, sharing = 0, 0
    for index in roster:
        if ensemble.slots[index].waiting:
            roster[count] = index
            if ensemble.slots[index].built == 0:
                roster[count], roster[sharing] = roster[sharing], index
                sharing += 1
            count += 1
    return count


@kernel
def descend(crew: Crew, source: Source, ensemble: Ensemble, scratch: Scratch) -> None:
    """Advance the starts of `scratch.roster` until they have filled their rows or the pace says to return.

    Every thread of the crew calls this with the same roster, and with no start waiting.
    """
    roster = scratch.roster
    releases = 0  # both CLAIMED and RELEASED rise by one for each start of a crowded round
    while True:
        crowded = len(roster) >= crew.size  # if not, a start keeps its thread and no counter is touched
        releases += len(roster) if crowded else 0
        place = crew.rank
        while place < len(roster):
            _advance_alone(
                crew, source, ensemble, scratch, roster[place : place + 1], releases if crowded else -1
            )
            if not crowded:
                break
            increment(crew.counters, RELEASED)
            place = crew.size + increment(crew.counters, CLAIMED) - (releases - len(roster))
        if crew.rank == 0 and read(crew.pace, 0) != GO:
            increment(crew.counters, LEAVING)  # one thread looks, so that all leave in the same round
        if not meet(crew):
            return
        roster = roster[: _keep_waiting(ensemble, roster)]
        if len(roster) == 0 or read(crew.counters, LEAVING):
            return
        _serve(crew, source, ensemble, scratch, roster)
        if not meet(crew) or read(crew.counters, TORN):
            return
