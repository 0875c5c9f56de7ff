"""The sizes of a sampled descent's arrays: what is stored, how passes are cut, how many starts fit."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from fastneuron.engine.memory import Budget
from fastneuron.engine.samples import Samples
from fastneuron.kernels.anchor import MARKS
from fastneuron.kernels.ensemble import LEVELS, SLOT, START, VECTORS, Ensemble, Scratch
from fastneuron.kernels.forms import FORMS
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.rule import Rule
from fastneuron.kernels.tiles import tiles_for
from fastneuron.spec import Spec

_LIST_SHARES = tuple(
    1 / 3 / 2**level for level in range(LEVELS)
)  # each level's room, as a share of the data set
_LEAST_LIST_SHARE = 0.1  # samples are stored if that leaves this much for lists
_MOST_CHUNKS = 256
_PARTIAL_FORM_BYTES = 2**28
_CACHE_BYTES = 2**24  # a larger data set comes from main memory, so starts share its passes
_MOST_SHARING = 64
_BATCH_BYTES = 2**25  # of workspace, for starts that gain nothing from being together
LARGEST_SCREENED_DIM = 1000


def _power_of_two_below(limit: float) -> int:
    return 2 ** max(0, math.floor(math.log2(max(limit, 1))))


def _whole_lines(floats: int) -> int:
    return -(-floats // 8) * 8


@dataclass(frozen=True)
class Workspace:
    """Only `list_tiles` can change a result's rounding, and memory touches it only when lists do not fit."""

    samples: Samples
    list_tiles: tuple[int, ...]  # each level's room; all 0 without screening
    stored: bool = False
    shared: bool = False
    starts: int = 1

    @classmethod
    def plan(cls, spec: Spec, samples: Samples, threads: int, budget: Budget) -> "Workspace":
        plain = cls(samples, (0,) * LEVELS)
        sums = threads * plain.thread_bytes + plain.start_bytes
        budget.spend(sums, "its sums", "lower data.dim or --threads", varies=True)
        fixed, from_file = spec.data.mode == "fixed", samples.rows is not None
        stored = from_file or (fixed and (1 + _LEAST_LIST_SHARE) * samples.nbytes <= budget.for_samples)
        change = plain.start_bytes - (samples.nbytes if stored and not from_file else 0)
        plan = plain._screened(budget.for_samples + change) if fixed and spec.descent.screening else plain
        room = budget.left + change
        shared = spec.repeats > 1 and (not stored or samples.nbytes > _CACHE_BYTES)
        if shared:
            # A few starts hide the wait for memory, and more would only touch more of it for their lists.
            sharing = min(_MOST_SHARING, max(4, 2 * threads)) if stored else _MOST_SHARING
            starts = min(sharing, room // (plan.start_bytes + threads * plan._sum_bytes))
        else:
            starts = min(max(4 * threads, _BATCH_BYTES // plan.start_bytes), room // plan.start_bytes)
        return replace(
            plan, stored=stored, shared=shared and starts > 1, starts=max(1, min(starts, spec.repeats))
        )

    def _screened(self, room: int) -> "Workspace":
        """This plan with lists that fit in `room` bytes, if they can pay."""
        if self.samples.dim > LARGEST_SCREENED_DIM or self.samples.count < 2048 + 16 * self._form_size:
            return self
        wanted = [share * tiles_for(self.samples.count) for share in _LIST_SHARES]
        spare = room - replace(self, list_tiles=(1,) + (0,) * (LEVELS - 1)).start_bytes
        scale = min(1.0, spare / (sum(wanted) * self.samples.tile_bytes))
        list_tiles = tuple(int(scale * tiles) for tiles in wanted)
        return replace(self, list_tiles=list_tiles) if list_tiles[0] > self.chunks else self

    @property
    def _form_size(self) -> int:
        return 2 * self.samples.dim + 2

    @property
    def chunk_tiles(self) -> int:
        """Some microseconds of work: enough to outweigh totalling the lanes and handing it to a thread."""
        return max(1024, 16384 // self._form_size) // LANES

    @property
    def chunks(self) -> int:
        return _power_of_two_below(min(_MOST_CHUNKS, tiles_for(self.samples.count) / self.chunk_tiles))

    @property
    def _anchor_chunks(self) -> int:
        return _power_of_two_below(min(self.chunks, _PARTIAL_FORM_BYTES / (8 * FORMS * self._form_size**2)))

    @property
    def _block_tiles(self) -> int:
        """Tiles that stay in the cache while several starts, or a Gram matrix, read them."""
        return max(1, min(512, 65536 // self._form_size) // LANES)

    @property
    def _sum_bytes(self) -> int:
        return 8 * LANES * (self._form_size + 2)

    @property
    def thread_bytes(self) -> int:
        return self._sum_bytes * (1 + 3 * self._block_tiles)

    def _start_shapes(self) -> dict[str, tuple[int, ...]]:
        form = self._form_size if self.list_tiles[0] else 0
        return {
            "vectors": (VECTORS, _whole_lines(self._form_size + 2)),
            "partials": (self.chunks, _whole_lines(self._form_size + 2)),
            "partial_forms": (self._anchor_chunks, FORMS, form, form),
            "forms": (LEVELS + 1, FORMS, form, form),
        }

    @property
    def start_bytes(self) -> int:
        floats = sum(map(math.prod, self._start_shapes().values())) + (LEVELS + 1) * self.chunks
        return 8 * floats + START.itemsize + SLOT.itemsize + sum(self.list_tiles) * self.samples.tile_bytes

    def ensemble(self, rule: Rule) -> Ensemble:
        return Ensemble(
            rule=rule,
            starts=aligned_zeros((self.starts,), START),
            slots=aligned_zeros((self.starts,), SLOT),
            segments=np.zeros((self.starts, LEVELS + 1, self.chunks), np.int64),
            lists=self.samples.empty_tiles(self.starts, sum(self.list_tiles)),
            list_ends=np.array([0, *accumulate(self.list_tiles)]),
            due=np.zeros((0, 0), np.int64),
            rows=np.zeros((0, 0, 0)),
            **{name: aligned_zeros((self.starts, *shape)) for name, shape in self._start_shapes().items()},
        )

    def scratch(self) -> Scratch:
        return Scratch(
            sums=aligned_zeros((self.starts if self.shared else 1, self._form_size + 2, LANES)),
            block=self.samples.empty_tiles(self._block_tiles),
            marks=aligned_zeros((MARKS, self._block_tiles, LANES)),
            staged=aligned_zeros((self._form_size, self._block_tiles, LANES)),
            roster=np.zeros(0, np.int64),
        )
