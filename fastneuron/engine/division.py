"""How ranks divide a run: by its samples or by its starts. The result has the same bits either way."""

import contextlib
import time
from collections.abc import Callable, Iterator

import numpy as np

from fastneuron.engine.batches.layout import has_small_batches
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Interrupted, Pool
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Integers, Rows, State
from fastneuron.kernels.descent.starts import BLOWN_UP
from fastneuron.spec import Spec

_LEAST_PRODUCTS = 2**20  # of a pass that outweighs its messages
_SMALL_BYTES = 2**28  # of a data set that every rank may as well hold
_REPORT_SECONDS, _REPORT_VALUES = 1.0, 2**20  # after either, ranks that divide the starts hand in their rows
_DONE, _GOING, _STOPPING = range(3)


def divides_samples(spec: Spec, training: Samples, ranks: Ranks, budget: Budget) -> bool:
    """Starts need no messages, and their short lists are stepped only once. So they go first, if they can."""
    if ranks.size == 1 or spec.data.mode == "population" or spec.mini_batch or has_small_batches(spec):
        return False
    whole = Workspace.bare(spec, training)
    if whole.chunks == 1 or whole.count * whole.model.size < _LEAST_PRODUCTS:
        return False
    is_small = spec.data.mode == "fresh" or training.nbytes <= min(_SMALL_BYTES, budget.left // 4)
    return spec.repeats < ranks.size or not is_small


def own_tiles(spec: Spec, training: Samples, ranks: Ranks) -> range:
    """Of the training samples, where these ranks divide them."""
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
    """Each rank advances starts of its own. Only the first gets their rows, and has `state` follow them."""
    ahead, todo = state.copy(), np.array_split(todo, ranks.size)[ranks.number]
    batches, reported, course = advance(ahead, todo, pool), np.full(len(todo), -1.0), _GOING
    while course == _GOING:
        pool.pause_at, found, values = time.monotonic() + _REPORT_SECONDS, [], 0
        for rows in batches:
            found.append(rows)
            values += sum(column.size for column in rows.values.values())
            if values > _REPORT_VALUES or time.monotonic() > pool.pause_at:
                break
        progress = ahead["step"][todo] + (ahead["status"][todo] == BLOWN_UP)
        moved, reported = todo[progress != reported], progress
        for repeats, states, parts in ranks.collected((moved, ahead[moved], found)):
            state[repeats] = states
            if parts:
                yield _joined(parts)
        course = ranks.largest(_STOPPING if pool.stop() else _GOING if found else _DONE)


def _joined(parts: list[Rows]) -> Rows:
    """With each start's rows together."""
    repeat, first, length = (np.concatenate([part[place] for part in parts]) for place in range(3))
    order, rows = np.argsort(repeat, kind="stable"), np.argsort(repeat.repeat(length), kind="stable")
    values = {name: np.concatenate([part.values[name] for part in parts])[rows] for name in parts[0].values}
    return Rows(repeat[order], first[order], length[order], values)
