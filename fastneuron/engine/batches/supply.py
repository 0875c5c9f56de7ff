"""The samples of small batches, and each thread's queues of them."""

import numpy as np

from fastneuron.engine.batches.layout import Layout
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.samples import Samples, shuffle_of
from fastneuron.engine.stepper import UNLIMITED
from fastneuron.kernels.batches.queues import (
    CONTENTS,
    END_PLACE,
    END_STEP,
    FIRST_PLACE,
    WINDOW,
    Fresh,
    Ordered,
    Queues,
    fill_fresh,
    fill_in_order,
)
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import CACHE_LINE, Array, aligned_zeros
from fastneuron.kernels.simd.rows import addresses_of
from fastneuron.kernels.simd.structs import Part
from fastneuron.kernels.simd.threads import Thread
from fastneuron.spec import Spec

_MOST_FETCHED_LINES = 32  # of a row ahead of its use; the CPU's own prefetching takes over on a longer one
_NEAR_NUMBERS = 2**15  # Rows that hold no more in all stay so near the core that they need no fetching.


class Supply:
    """Making one makes the data set, if that is stored."""

    def __init__(self, spec: Spec, samples: Samples, layout: Layout, pool: Pool) -> None:
        self._spec, self._samples, self._layout = spec, samples, layout
        self._stored = samples.as_rows(pool) if layout.stored else samples.empty_rows(0)
        self._window = samples.empty_rows(layout.window_tiles, LANES)
        # A full batch is a window that never moves.
        self._in_window = addresses_of(self._stored if spec.uses_all_samples else self._window)
        self._needed = np.zeros(layout.starts, np.int64)
        places = np.arange(max(layout.window_tiles, layout.queue_tiles) * LANES, dtype=np.uint64)
        self._delays, self._indices = np.divmod(places.reshape(-1, LANES), layout.batch)

    def queues(self, thread: Thread) -> Queues:
        spec, samples, layout = self._spec, self._samples, self._layout
        shape = layout.bundle, layout.queue_tiles, LANES
        made, room = (
            samples.empty_rows(*((0, 1, LANES) if layout.stored else shape)),
            layout.queue_tiles * LANES,
        )
        ahead = max(min(layout.batch, LANES), 2)
        addresses = aligned_zeros((layout.bundle * room + len(self._in_window) + LANES,), np.uint64)
        addresses[: len(made) * room], addresses[layout.bundle * room : -LANES] = (
            addresses_of(made),
            self._in_window,
        )
        contents = aligned_zeros((layout.bundle + 1, CONTENTS), np.int64)
        contents[:, FIRST_PLACE] = room * np.arange(len(contents))
        maker, tile = samples.maker(layout.queue_tiles), samples.near_tiles()
        if spec.mini_batch:
            own: Array = addresses[: layout.bundle * room].reshape(shape)
            ordered = Ordered(maker, shuffle_of(spec), contents, own, self._stored, made, tile)
            fill = Part(fill_in_order, ordered, 0, 0, 0)
        else:
            steps, places = spec.descent.steps, (self._delays, self._indices)
            fresh = Fresh(maker, thread, steps, contents, *places, self._window, made, tile)
            fill = Part(None if spec.uses_all_samples else fill_fresh, fresh, 0, 0, 0)
        if spec.uses_all_samples:
            contents[WINDOW, [END_STEP, END_PLACE]] = UNLIMITED, len(addresses) - LANES
        apart = 0 if spec.uses_all_samples else layout.batch
        lines = min(-(-self._stored.strides[0] // CACHE_LINE), _MOST_FETCHED_LINES)
        lines *= max(self._stored.size, self._window.size) > _NEAR_NUMBERS
        return Queues(
            layout.batch, apart, not spec.mini_batch, ahead, lines, contents, addresses, self._needed, fill
        )
