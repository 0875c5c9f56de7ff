"""One thread's kernels and scratch for small batches, in each of the three layouts."""

from typing import NamedTuple

import numpy as np

from fastneuron.engine.batches.layout import BatchLayout
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.sums import make_terms
from fastneuron.engine.stepper import Stepper
from fastneuron.kernels.batches.across import Across, evaluate_across
from fastneuron.kernels.batches.along import Along, sum_along
from fastneuron.kernels.batches.bundles import Bundles, evaluate_bundle, share_chunks
from fastneuron.kernels.batches.queues import Queues, move_window
from fastneuron.kernels.batches.shared import Batches
from fastneuron.kernels.batches.single import OneSample, evaluate_one_sample
from fastneuron.kernels.descent.update import ByFactors, ByTiles, Update
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.rows import addresses_of, empty_rows
from fastneuron.kernels.simd.structs import Constant, Declared, Part, Records
from fastneuron.kernels.simd.threads import Thread

_INDICES = np.zeros(0, np.int64)
# From this dimension on, the update skips a unit without a slope. Below it, the branch costs too much.
_LEAST_SKIPPED_DIM = 32


class BatchParts(NamedTuple):
    """The loop's `evaluate` and `serve` for one thread."""

    evaluate: Part
    serve: Part
    update: Update | None  # if the step is to form the weights' slopes by itself


class BatchPartsMaker:
    """Allocates one thread's scratch, and binds the kernels of the run's layout to it."""

    def __init__(
        self,
        layout: BatchLayout,
        samples: Samples,
        stepper: Stepper,
        starts: Records,
        queues: Queues,
        thread: Thread,
    ) -> None:
        self._layout, self._samples, self._stepper, self._thread = layout, samples, stepper, thread
        model, members = layout.model, 1 if layout.is_across else layout.bundle
        work: Declared = {"aimed": ("f8", ()), "sectors": ("f8", (model.width, SECTOR_SIZE))}
        self._batches = Batches(
            stepper.rule,
            make_terms(model, members, 1, layout.lanes, applies_outputs=True),
            Constant(model.activation.has_edges),
            starts,
            Records(members, work, LANES * layout.is_across),
            queues,
            kind=samples.empty_rows(1),
        )
        self._by_unit = self._batches.terms.staged.reshape(-1, model.sigma.lines, *layout.lanes)
        self._move_window = Part(move_window, queues, waiting=_INDICES, thread=thread)

    def parts(self) -> BatchParts:
        if self._layout.is_across:
            return self._across()
        return self._single() if self._layout.batch == 1 else self._along()

    def _across(self) -> BatchParts:
        batch, lines = self._layout.batch, self._layout.model.sigma.lines
        rows, tiles = aligned_zeros((batch, LANES), np.uint64), self._samples.empty_tiles(lines)
        rows[:] = addresses_of(self._batches.kind)
        own = Across(self._batches, rows, aligned_zeros((1, LANES)), tiles)
        update = self._stepper.by_number(ByTiles, lines, self._by_unit, tiles) if batch == 1 else None
        return BatchParts(
            Part(evaluate_across, own, bundle=0, served=False, idle=False), self._move_window, update
        )

    def _rows_in_hand(self, count: int) -> tuple[Array, Array]:
        """The table of addresses that `Along.rows` describes, and the room for the turned samples."""
        turned = empty_rows(count, tiles_for(self._samples.rows + LANES) * LANES, self._samples.dtype)
        rows = aligned_zeros((3, count), np.uint64)
        rows[:] = addresses_of(turned)
        return rows, turned

    def _single(self) -> BatchParts:
        model, batches, (rows, turned) = self._layout.model, self._batches, self._rows_in_hand(1)
        weights = addresses_of(batches.starts.array["point"]).reshape(-1, model.width)
        own = OneSample(
            batches, weights, self._by_unit, rows, turned[0], aligned_zeros((1, model.label_parts))
        )
        skips = self._stepper.needs_a_slope and model.dim >= _LEAST_SKIPPED_DIM
        update = self._stepper.by_number(ByFactors, model.sigma.lines, self._by_unit, rows, turned, skips)
        return BatchParts(
            Part(evaluate_one_sample, own, index=0, served=False, idle=False), self._move_window, update
        )

    def _along(self) -> BatchParts:
        """The parts for the layout `along`, whose threads may share the chunks of one start's batch."""
        layout, model, batches = self._layout, self._layout.model, self._batches
        starts, (rows, turned) = batches.starts.array, self._rows_in_hand(LANES)
        own = Along(
            batches,
            chunk_samples=LANES * -(-tiles_for(layout.batch) // layout.chunks),
            learned=np.array(self._stepper.learned_extras, np.int64),
            weights=addresses_of(starts["point"]),
            sums=np.array(
                [addresses_of(each) for each in (starts["gradient"], *starts["sums"].swapaxes(0, 1))]
            ),
            by_unit=self._by_unit,
            rows=rows,
            turned=turned,
            labels=aligned_zeros((1, model.label_parts, LANES)),
            extras=aligned_zeros((layout.bundle, model.width, model.shape[1] - 2 * model.dim, LANES)),
            squares=aligned_zeros((layout.bundle, LANES)),
        )
        shares = layout.chunks > 1 and layout.stored and layout.bundle == 1
        sum_chunk = Part(sum_along, own, first=0, end=0, queue=0, chunk=0, buffer=0)
        bundles = Bundles(
            batches.starts, len(starts), layout.bundle, layout.chunks, shares, batches.queues, sum_chunk
        )
        serve = (
            Part(share_chunks, bundles, waiting=_INDICES, thread=self._thread)
            if shares
            else self._move_window
        )
        return BatchParts(Part(evaluate_bundle, bundles, bundle=0, served=False, idle=False), serve, None)
