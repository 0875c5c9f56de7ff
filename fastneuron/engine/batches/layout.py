"""Which runs have small batches, and how their starts and samples are laid out."""

import math
from dataclasses import dataclass
from typing import Self

from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model, teacher_model
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.sums import is_fused
from fastneuron.engine.sampled.workspace import stores_mini_batches
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES, REGISTER
from fastneuron.kernels.simd.rows import LONGEST_LONE_DOT
from fastneuron.spec import Spec

_ALWAYS_SMALL = 8  # samples
_MOST_NUMBERS, _MOST_PRODUCTS = 2**22, 2**31  # in one step's samples, and in its forward pass
_CHUNK_PRODUCTS = 2**16  # the fewest products that pay for handing a chunk to another thread
_STACKED_UNITS = 16  # So many units keep the multipliers busy while their samples come from the cache.
_GROUP_BYTES = 2**26  # for the starts that advance together
_WINDOW_BYTES = 2**18  # of the window of fresh samples, for each thread that makes them
_TURN_STEPS, _LARGEST_WINDOW_BYTES = 16, 2**22  # A bundle's turn lasts so many steps, if they fit in so much.
_MOST_WINDOW_TILES = 2**15 // LANES
_MOST_MAKERS = 8  # threads that do nothing but make samples
_QUEUE_TILES = 16  # the length of a queue that only points into a stored data set


def batch_size(spec: Spec) -> int:
    """How many samples one step takes."""
    return spec.mini_batch or spec.data.samples


def has_small_batches(spec: Spec) -> bool:
    """Whether a step's samples are too few for a pass over tiles to be as quick. The limits are measured.

    This decides the rounding, so only the spec has a say.
    """
    if spec.data.mode == "population":
        return False
    model = Model.of(spec.student, spec.data)
    if is_fused(model):
        largest = _ALWAYS_SMALL
    elif spec.mini_batch and model.dim >= 20:  # Its samples are stored as rows, and tiles would copy them.
        largest = 2048
    else:
        largest = min(max(16, 6 * model.dim), 256)
    # A step holds its whole batch and cannot be stopped. So beyond a few samples, neither may be vast.
    products = _products(model, 1) + _products(teacher_model(spec), 1)
    largest = min(largest, _MOST_NUMBERS // (2 * model.dim), _MOST_PRODUCTS // products)
    return batch_size(spec) <= max(_ALWAYS_SMALL, largest)


def _products(model: Model, batch: int) -> int:
    """About as many multiplications as a step's forward pass makes."""
    return model.size * model.sigma.lines * batch


def _is_quicker_across(model: Model, batch: int, own_starts: int) -> bool:
    """Whether a thread with so many starts should put one in each lane. The limits are measured."""
    if batch > LANES or 2 * model.dim > LONGEST_LONE_DOT:  # It would round differently.
        return False
    if model.dim <= 16:
        return model.size <= 4096 and own_starts >= min(3 + batch, LANES - 1)
    return _products(model, batch) <= 500 and own_starts >= min(10, LANES - 1)


def _chunks_of(model: Model, batch: int) -> int:
    """Into how many chunks a batch is cut, so that threads can share it. It is a power of two.

    With more, adding up their sums would cost more than sharing them saves.
    """
    most = min(math.isqrt(batch // 16), _products(model, batch) // _CHUNK_PRODUCTS)
    return 1 << max(0, most.bit_length() - 1)


def _window_tiles(samples: Samples, batch: int, threads: int, takes_turns: bool) -> int:
    """How many tiles of fresh samples the threads make at a time.

    If a thread has several bundles, they take turns on the window. Each turn then gets several steps, so that
    a bundle's weights are fetched seldom.
    """
    each = max(1, _WINDOW_BYTES // samples.tile_bytes)
    several_steps = min(tiles_for(_TURN_STEPS * batch), _LARGEST_WINDOW_BYTES // samples.tile_bytes)
    return max(tiles_for(batch), min(threads * each, _MOST_WINDOW_TILES), several_steps * takes_turns)


@dataclass(frozen=True)
class BatchLayout:
    """How a run on small batches uses the lanes, the threads and the memory.

    Only `chunks` changes a result's bits, and that follows from the model and the batch alone.
    """

    model: Model
    batch: int
    chunks: int  # of a batch
    is_across: bool  # whether there is a start in each lane
    bundle: int  # starts that advance together
    starts: int  # in a group
    threads: int
    stored: bool  # whether the data set lies in memory
    queue_tiles: int  # the length of a start's own queue
    window_tiles: int  # the length of the shared window of fresh samples

    @classmethod
    def of(cls, spec: Spec, samples: Samples, threads: int, budget: Budget) -> Self:
        """Choose the layout, with fewer threads or starts if memory is short. It spends from the budget."""
        model, batch = Model.of(spec.student, spec.data), batch_size(spec)
        is_fresh, own_starts = spec.data.mode == "fresh", -(-spec.repeats // threads)
        chunks = 1 if is_fresh else _chunks_of(model, batch)  # Spare threads make fresh samples instead.
        # Each start of a bundle has room for a batch of its own, in case it is at another step than the rest.
        queue_bytes = 0 if spec.uses_all_samples else samples.bytes_as_rows(batch)
        most_members = max(1, budget.left // (8 * threads * queue_bytes + 1))
        is_across = _is_quicker_across(model, batch, own_starts) and most_members >= LANES
        # Starts that share their samples are stacked into one product.
        stacks = not spec.mini_batch and batch > 1
        stacked = min(own_starts, -(-_STACKED_UNITS // model.width), most_members) if stacks else 1
        bundle = LANES if is_across else stacked

        points = 1 + chunks + spec.descent.optimizer_used.moments  # Each chunk has a gradient of its own.
        start_bytes = 8 * points * model.width * (model.shape[1] + LANES)
        # A thread also has three tiles to work on, and some lanes for each number of the activation.
        thread_bytes = bundle * queue_bytes + 3 * samples.tile_bytes
        thread_bytes += 8 * LANES * model.width * (8 * stacked + model.sigma.costly)
        useful = max(-(-spec.repeats // bundle) * chunks, _MOST_MAKERS * is_fresh)
        most_threads = max(1, min(threads, useful, budget.left // (2 * thread_bytes)))
        for threads in range(most_threads, 0, -1):
            window_tiles = _window_tiles(samples, batch, threads, own_starts > bundle) if is_fresh else 0
            # Each thread lists the window's addresses, and three more numbers for each sample are shared.
            window_samples = window_tiles * LANES
            window_bytes = samples.bytes_as_rows(window_samples) + 8 * window_samples * (threads + 3)
            needed = window_bytes + threads * thread_bytes + bundle * start_bytes
            if needed <= budget.left:
                break
        budget.spend(needed, "its sums", "lower data.dim or student.width", varies=True)

        stored = spec.uses_all_samples or stores_mini_batches(spec, samples, budget.for_samples)
        is_made_here = stored and samples.from_file is None  # A file's samples are in the budget already.
        room = max(0, budget.left - (samples.bytes_as_rows(samples.count) if is_made_here else 0))
        wanted = max(4 * threads * bundle, _GROUP_BYTES // start_bytes)
        return cls(
            model,
            batch,
            chunks,
            is_across,
            bundle,
            starts=min(spec.repeats, wanted, bundle + room // start_bytes),
            threads=threads,
            stored=stored,
            queue_tiles=max(tiles_for(batch), _QUEUE_TILES if stored and spec.mini_batch else 1),
            window_tiles=window_tiles,
        )

    @property
    def lanes(self) -> tuple[int, ...]:
        """The last axis of the activation's arrays, if they have one."""
        return (LANES,) if self.is_across or self.batch > 1 else ()

    @property
    def spare(self) -> int:
        """How many unused numbers follow each unit, so that a unit or the point fills whole vectors."""
        whole = REGISTER if self.model.width % 2 == 0 and self.batch > 1 else LANES
        return 0 if self.is_across else -self.model.shape[1] % whole
