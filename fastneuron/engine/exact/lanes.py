"""The exact descent of starts that lie one in each lane.

A tile costs as much as its slowest lane, for as long as any of its starts goes on. So the descent runs in
*legs*, and between two legs it packs the remaining starts into the first tiles, with like ones together.
"""

from collections.abc import Callable, Mapping

import numpy as np

from fastneuron.arrays import Floats, Integers
from fastneuron.engine.stepper import UNLIMITED, put_lanes, take_lanes
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Records
from fastneuron.kernels.simd.threads import GO, make_threads

_FIRST_LEG = 128  # steps before the starts are first regrouped
_LEG_SHARE = 0.4  # A later leg is this share of the steps so far.


class LaneDescent:
    """One thread's descent of the `chosen` starts in the records `starts`. Making one compiles the loop.

    One call of `evaluate` or `step` takes a `bundle` of so many tiles.
    """

    def __init__(
        self, starts: Records, chosen: Integers, bundle: int, evaluate: Part, step: Part, pace: Array
    ) -> None:
        self._starts, self._chosen, self._bundle = starts, chosen, bundle
        thread, nobody = make_threads(1, pace)[0], np.zeros(0, np.int64)
        asked, steps_left = np.zeros((2, self._bundles_for(len(chosen))), np.int64)
        serve, moved = Part.absent(waiting=nobody, thread=thread), Part.absent(index=0)
        self._worker = Worker(thread, evaluate, serve, step, moved, asked, steps_left)
        descend(self._worker, nobody)

    def _bundles_for(self, count: int) -> int:
        return -(-tiles_for(count) // self._bundle)

    def advance(self, fields: Mapping[str, Floats], sort_keys: Callable[[Records], Array]) -> None:
        """Advance the chosen starts' `fields`, until they want no more steps or the pace says to return."""
        worker, starts = self._worker, self._starts
        put_lanes(starts, fields, self._chosen)
        owners = self._chosen.copy()  # the start that each lane holds
        going, done = len(owners), 0
        while going and worker.thread.pace[0] == GO:
            steps = max(_FIRST_LEG, int(_LEG_SHARE * done))
            worker.thread.counters[:] = 0
            worker.steps_left[:] = steps if going > LANES else UNLIMITED
            descend(worker, np.arange(self._bundles_for(going)))
            keys = np.where(starts.array["due"] >= 0, sort_keys(starts), np.inf).ravel()[:going]
            _sort_lanes(starts, owners, keys)
            going, done = int(np.count_nonzero(keys < np.inf)), done + steps
        take_lanes(starts, fields, owners)


def _sort_lanes(starts: Records, owners: Integers, keys: Floats) -> None:
    """Sort the first lanes, and their `owners`, by these keys. A lane whose key is in its place stays."""
    targets = np.flatnonzero(keys != np.sort(keys))
    if len(targets):
        sources = targets[keys[targets].argsort()]
        words = starts.array.view(np.float64).reshape(len(starts.array), -1, LANES)  # Every field has lanes.
        words[targets // LANES, :, targets % LANES] = words[sources // LANES, :, sources % LANES]
        owners[targets] = owners[sources]
