"""Where the samples of a start's next steps lie.

A *queue* lists the addresses of the samples of several steps in a row, since the order and the generator work
on many at once. Each member of a bundle has its own, and fills it by itself. Fresh samples are the same for
all starts, so the threads make those together, into one *window* that everyone reads.
"""

from fastneuron.kernels.passes.making import Maker, Shuffle, batch_at, make_as_rows, put_addresses, put_order
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load
from fastneuron.kernels.simd.rows import fetch_row
from fastneuron.kernels.simd.structs import Part, Struct, call
from fastneuron.kernels.simd.threads import Thread, share_of

# A queue's row of `contents`: the start that it serves, its range of steps, and its range in `addresses`.
CONTENTS = 5
REPEAT, FIRST_STEP, END_STEP, FIRST_PLACE, END_PLACE = range(CONTENTS)
NO_STEP = 2**62
WINDOW = -1  # The window's queue comes last.


class Queues(Struct):
    """One thread's queues. A *place* is an index into `addresses`."""

    batch: int
    apart: int  # the places from one step's first sample to the next one's; 0 if all steps share theirs
    has_window: bool
    ahead: int  # A sample is fetched so many places before its use.
    fetched_lines: int  # how many cache lines of it are fetched; 0 if the samples stay in the cache anyway
    contents: Array  # (queue, CONTENTS)
    addresses: Array  # of all queues, and then LANES spare ones
    needed: Array  # (bundle): the step at which it waits for the window. The threads share it.
    fill: Part  # (queue, repeat, step): refill a queue from that step on; of the window, this thread's share


@inlined
def _holds(queues: Queues, queue: int, step: int) -> bool:
    """Whether a queue has the samples of this step."""
    return load(queues.contents, (queue, FIRST_STEP)) <= step < load(queues.contents, (queue, END_STEP))


@inlined
def batch_of(queues: Queues, member: int, repeat: int, step: int) -> tuple[int, int]:
    """Find a start's batch at this step, and return the place of its first sample and its number of samples.

    The window serves if it has the step. Otherwise the member's own queue does, refilled if need be.
    """
    contents, queue = queues.contents, len(queues.contents) + WINDOW
    if not _holds(queues, queue, step):
        queue = member
        if not (_holds(queues, queue, step) and load(contents, (queue, REPEAT)) == repeat):
            call(queues.fill, queue, repeat, step)
    place = load(contents, (queue, FIRST_PLACE)) + (step - load(contents, (queue, FIRST_STEP))) * queues.apart
    return place, min(queues.batch, load(contents, (queue, END_PLACE)) - place)


@inlined
def waits(queues: Queues, bundle: int, step: int) -> bool:
    """Whether a bundle must wait for the window to move. If so, note the step that it needs.

    `step` is that of the bundle's slowest moving start, or NO_STEP if all are at rest. Those never wait: they
    leap from row to row, so a whole window would be made in vain.
    """
    if not queues.has_window or step == NO_STEP or _holds(queues, len(queues.contents) + WINDOW, step):
        return False
    queues.needed[bundle] = step
    return True


@kernel
def move_window(queues: Queues, waiting: Array, _thread: Thread) -> None:
    """Make this thread's share of a new window, which begins at the earliest step that a bundle waits for."""
    step = NO_STEP
    for bundle in waiting:
        step = min(step, queues.needed[bundle])
    call(queues.fill, WINDOW, 0, step)


@inlined
def fetch_ahead(queues: Queues, place: int) -> None:
    """Start fetching the sample that comes a little after the one at this place."""
    fetch_row(load(queues.addresses, place + queues.ahead), queues.fetched_lines)


class Ordered(Struct):
    """What one thread needs to fill its queues with mini-batches."""

    maker: Maker
    shuffle: Shuffle
    contents: Array
    addresses: Array  # (queue, tile, LANES)
    stored: Array  # the data set's rows; or none, and then the samples are made again
    made: Array  # (queue, tile, LANES, a sample's numbers): the samples that are made for each queue
    scratch: Array  # a few tiles, in which samples are made


@inlined
def _describe(contents: Array, repeat: int, step: int, steps: int, samples: int) -> None:
    """Write into a queue's `contents` that it holds so many steps and samples of a start, from `step` on."""
    contents[REPEAT], contents[FIRST_STEP], contents[END_STEP] = repeat, step, step + steps
    contents[END_PLACE] = contents[FIRST_PLACE] + samples


@kernel
def fill_in_order(own: Ordered, queue: int, repeat: int, step: int) -> None:
    """Fill a queue with a start's mini-batches from this step on, in the shuffled order of their epoch.

    It ends with the epoch, or with the last whole batch that it has room for. Stored samples are only pointed
    at; others are made again from the seed.
    """
    shuffle, room = own.shuffle, own.addresses.shape[1] * LANES
    epoch, first, _ = batch_at(shuffle.samples, shuffle.batch, step)
    count = min(room - room % shuffle.batch, shuffle.samples - first)
    indices = own.maker.indices[: tiles_for(count)]
    put_order(shuffle, repeat, epoch, first, first + count, indices)
    if len(own.stored):
        put_addresses(own.stored, indices, own.addresses[queue])
    else:
        rows = own.made[queue, : len(indices)]
        make_as_rows(own.maker.recipe, 0, own.maker.no_delays, indices, own.scratch, rows)
    _describe(own.contents[queue], repeat, step, (count + shuffle.batch - 1) // shuffle.batch, count)


class Fresh(Struct):
    """What one thread needs to fill its queues with fresh samples."""

    maker: Maker
    thread: Thread
    last_step: int
    contents: Array
    delays: Array  # (tile, LANES): how many steps after a queue's first each of its samples is used,
    indices: Array  # and its index in that step's batch
    window: Array  # (tile, LANES, a sample's numbers), which the threads share
    made: Array  # (queue, tile, LANES, a sample's numbers): the samples that are made for each queue
    scratch: Array  # a few tiles, in which samples are made


@kernel
def fill_fresh(own: Fresh, queue: int, repeat: int, step: int) -> None:
    """Make the fresh samples of as many steps as a queue holds; of the window, only this thread's share."""
    rows, batch = own.window if queue == WINDOW else own.made[queue], own.maker.recipe.samples
    steps = min(len(rows) * LANES // batch, own.last_step + 1 - step)
    tiles = tiles_for(steps * batch)
    low, high = share_of(own.thread, tiles, 0) if queue == WINDOW else (0, tiles)
    make_as_rows(own.maker.recipe, step, own.delays[low:], own.indices[low:], own.scratch, rows[low:high])
    _describe(own.contents[queue], repeat, step, steps, steps * batch)
