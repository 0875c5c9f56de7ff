"""Starts that lie one in each lane, and their descent on one thread."""

from collections.abc import Callable, Mapping

import numpy as np

from fastneuron.engine.source import Floats, Integers
from fastneuron.engine.stepper import UNLIMITED
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Records
from fastneuron.kernels.simd.threads import GO, make_threads

_FIRST_LEG = 128  # steps before the starts are first regrouped
_LEG_SHARE = 0.4  # of the steps so far, for a later leg


def put_lanes(starts: Records, fields: Mapping[str, Floats], chosen: Integers) -> None:
    """Put the chosen starts into the first lanes. The spare ones want no more steps."""
    lanes = chosen.take(np.arange(tiles_for(len(chosen)) * LANES), mode="clip").reshape(-1, LANES)
    for name, values in fields.items():
        starts.array[name] = np.moveaxis(values[lanes], 1, -1)
    starts.array["due"][-1, len(chosen) % LANES or LANES :] = -1


def from_lanes(starts: Records, name: str, count: int) -> Floats:
    values = np.moveaxis(starts.array[name], -1, 1)
    return values.reshape(len(values) * LANES, *values.shape[2:])[:count]


def lane_worker(evaluate: Part, step: Part, bundles: int, pace: Array) -> Worker:
    """Making one compiles the loop."""
    thread, none = make_threads(1, pace)[0], np.zeros(0, np.int64)
    parts = evaluate, Part(None, None, none, thread), step, Part(None, None, 0)
    worker = Worker(thread, *parts, np.zeros(bundles, np.int64), np.zeros(bundles, np.int64))
    descend(worker, none)
    return worker


def descend_in_lanes(
    worker: Worker,
    starts: Records,
    bundle: int,
    fields: Mapping[str, Floats],
    chosen: Integers,
    sort_keys: Callable[[Records], Array],
) -> None:
    """In ever longer legs, between which the starts that go on are packed anew, by their `sort_keys`."""
    put_lanes(starts, fields, chosen)
    words = starts.array.view(np.float64).reshape(len(starts.array), -1, LANES)  # every field has lanes
    owners, going, done = chosen.copy(), len(chosen), 0
    while going and worker.thread.pace[0] == GO:
        worker.thread.counters[:], steps = 0, max(_FIRST_LEG, int(_LEG_SHARE * done))
        worker.steps_left[:] = steps if going > LANES else UNLIMITED
        descend(worker, np.arange(-(-tiles_for(going) // bundle)))
        keys = np.where(starts.array["due"] >= 0, sort_keys(starts), np.inf).ravel()[:going]
        if len(to := np.flatnonzero(keys != np.sort(keys))):  # The others may stay where they are.
            source = to[keys[to].argsort()]
            words[to // LANES, :, to % LANES] = words[source // LANES, :, source % LANES]
            owners[to] = owners[source]
        going, done = int(np.count_nonzero(keys < np.inf)), done + steps
    for name, values in fields.items():
        values[owners] = from_lanes(starts, name, len(owners))
