"""The samples of small batches, and each thread's queues of them."""

import numpy as np

from fastneuron.engine.batches.layout import BatchLayout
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

_MOST_FETCHED_LINES = 32  # cache lines of a sample; the CPU's own prefetching takes over on a longer one
_NEAR_NUMBERS = 2**15  # Samples with no more numbers in all stay in the cache, and need no fetching.


class Supply:
    """The samples that the threads share: the data set, if it is stored, and the window of fresh ones."""

    def __init__(self, spec: Spec, samples: Samples, layout: BatchLayout, pool: Pool) -> None:
        self._spec, self._samples, self._layout = spec, samples, layout
        self._stored = samples.as_rows(pool) if layout.stored else samples.empty_rows(0)
        self._window = samples.empty_rows(layout.window_tiles, LANES)
        # A full batch is a window that never moves.
        self._in_window = addresses_of(self._stored if spec.uses_all_samples else self._window)
        self._needed = np.zeros(layout.starts, np.int64)
        places = np.arange(max(layout.window_tiles, layout.queue_tiles) * LANES, dtype=np.uint64)
        self._delays, self._indices = np.divmod(places.reshape(-1, LANES), layout.batch)

    def queues(self, thread: Thread) -> Queues:
        """One thread's queues: one for each start of a bundle, and then the window's."""
        spec, samples, layout = self._spec, self._samples, self._layout
        shape, length = (layout.bundle, layout.queue_tiles, LANES), layout.queue_tiles * LANES
        window_begins = layout.bundle * length
        made = samples.empty_rows(0, 1, LANES) if layout.stored else samples.empty_rows(*shape)
        addresses = aligned_zeros((window_begins + len(self._in_window) + LANES,), np.uint64)
        addresses[: len(made) * length] = addresses_of(made)
        addresses[window_begins:-LANES] = self._in_window
        contents = aligned_zeros((layout.bundle + 1, CONTENTS), np.int64)
        contents[:, FIRST_PLACE] = length * np.arange(len(contents))
        if spec.uses_all_samples:
            contents[WINDOW, [END_STEP, END_PLACE]] = UNLIMITED, len(addresses) - LANES
        return Queues(
            batch=layout.batch,
            apart=0 if spec.uses_all_samples else layout.batch,
            has_window=not spec.mini_batch,
            ahead=max(min(layout.batch, LANES), 2),
            fetched_lines=self._fetched_lines(),
            contents=contents,
            addresses=addresses,
            needed=self._needed,
            fill=self._filler(thread, contents, addresses[:window_begins].reshape(shape), made),
        )

    def _filler(self, thread: Thread, contents: Array, own_addresses: Array, made: Array) -> Part:
        """The kernel that refills a queue, with mini-batches or with fresh samples."""
        spec, samples = self._spec, self._samples
        if spec.uses_all_samples:
            return Part.absent(queue=0, repeat=0, step=0)
        maker, scratch = samples.maker(self._layout.queue_tiles), samples.near_tiles()
        if spec.mini_batch:
            ordered = Ordered(maker, shuffle_of(spec), contents, own_addresses, self._stored, made, scratch)
            return Part(fill_in_order, ordered, queue=0, repeat=0, step=0)
        steps, places = spec.descent.steps, (self._delays, self._indices)
        fresh = Fresh(maker, thread, steps, contents, *places, self._window, made, scratch)
        return Part(fill_fresh, fresh, queue=0, repeat=0, step=0)

    def _fetched_lines(self) -> int:
        """How many cache lines of a sample to fetch ahead of its use."""
        if max(self._stored.size, self._window.size) <= _NEAR_NUMBERS:
            return 0
        return min(-(-self._stored.strides[0] // CACHE_LINE), _MOST_FETCHED_LINES)
