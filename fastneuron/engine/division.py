"""How ranks divide a run: by its samples or by its starts. The result has the same bits either way."""

import contextlib
import time
from collections.abc import Callable, Iterator

import numpy as np

from fastneuron.arrays import Integers, State
from fastneuron.engine.batches.layout import has_small_batches
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Interrupted, Pool
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Rows
from fastneuron.kernels.descent.starts import BLOWN_UP
from fastneuron.spec import Spec

_LEAST_PRODUCTS = 2**20  # A pass with fewer multiplications does not pay for its messages.
_SMALL_BYTES = 2**28  # Every rank may as well hold a data set of up to this size.
_REPORT_SECONDS, _REPORT_VALUES = 1.0, 2**20  # After either, ranks that divide the starts hand in their rows.
_DONE, _GOING, _STOPPING = range(3)  # What a rank is doing. The largest holds for all.


def divides_samples(spec: Spec, training: Samples, ranks: Ranks, budget: Budget) -> bool:
    """Whether the ranks divide the samples, and not the starts.

    Dividing the starts needs no messages, and no two ranks then repeat the same steps on short lists. So that
    is preferred if there is a start for each rank, and each can hold all the samples.
    """
    if ranks.size == 1 or spec.data.mode == "population" or spec.mini_batch or has_small_batches(spec):
        return False
    whole = Workspace.bare(spec, training)
    if whole.chunks == 1 or whole.count * whole.model.size < _LEAST_PRODUCTS:
        return False
    is_small = spec.data.mode == "fresh" or training.nbytes <= min(_SMALL_BYTES, budget.left // 4)
    return spec.repeats < ranks.size or not is_small


def own_tiles(spec: Spec, training: Samples, ranks: Ranks) -> range:
    """The tiles of the training samples that this rank holds, if these ranks divide the samples."""
    chunks = Workspace.bare(spec, training).chunks
    return training.tiles_of(ranks.share(chunks), chunks)


@contextlib.contextmanager
def interrupted_together(ranks: Ranks) -> Iterator[None]:
    """If a stop cuts this block short on any rank, all raise Interrupted."""
    whole = False
    with contextlib.suppress(Interrupted):
        yield
        whole = True
    if ranks.largest(not whole):
        raise Interrupted


def advance_apart(
    advance: Callable[[State, Integers, Pool], Iterator[Rows]],
    state: State,
    todo: Integers,
    pool: Pool,
    ranks: Ranks,
) -> Iterator[Rows]:
    """Divide the starts `todo` among the ranks, and have each `advance` its own.

    Only the first rank yields rows, which are those of all ranks, and only its `state` follows them.
    """
    own = np.array_split(todo, ranks.size)[ranks.number]
    ahead = state.copy()  # It runs ahead of the rows that were handed in, so it is no checkpoint.
    batches = advance(ahead, own, pool)
    reported, course = np.full(len(own), -1.0), _GOING
    while course == _GOING:
        pool.pause_at = time.monotonic() + _REPORT_SECONDS
        found, values = [], 0
        for rows in batches:
            found.append(rows)
            values += sum(column.size for column in rows.values.values())
            if values > _REPORT_VALUES or time.monotonic() > pool.pause_at:
                break
        progress = ahead["step"][own] + (ahead["status"][own] == BLOWN_UP)  # Blowing up takes no step.
        moved, reported = own[progress != reported], progress
        for repeats, states, parts in ranks.collected((moved, ahead[moved], found)):
            state[repeats] = states
            if parts:
                yield _joined(parts)
        course = _GOING if found else _DONE
        course = ranks.largest(_STOPPING if pool.stop() else course)


def _joined(parts: list[Rows]) -> Rows:
    """Several `Rows` as one, sorted so that each start's rows lie together."""
    repeat, first, length = (np.concatenate([part[place] for part in parts]) for place in range(3))
    order, rows = np.argsort(repeat, kind="stable"), np.argsort(repeat.repeat(length), kind="stable")
    values = {name: np.concatenate([part.values[name] for part in parts])[rows] for name in parts[0].values}
    return Rows(repeat[order], first[order], length[order], values)
