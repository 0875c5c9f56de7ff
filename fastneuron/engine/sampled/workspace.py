"""The sizes of a descent on samples: what is stored, how passes are cut, how many starts fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.patterns import PatternSizes
from fastneuron.engine.sampled.samples import Samples
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import LEVELS
from fastneuron.kernels.screening.forms import BANDED_KINDS
from fastneuron.kernels.screening.records import form_size
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import Spec

LARGEST_FORM, LARGEST_BANDED_FORM = 1028, 260

_LIST_SHARES = tuple(1 / 3 / 2**level for level in range(LEVELS))  # each level's room, of the data set
_LEAST_LIST_SHARE = 0.1  # samples are stored if that leaves this much for lists
_NUMBERS_SHARE = 0.7  # of the room for lists, where it is short
_USUAL_CHUNKS, _MOST_CHUNKS, _LONGEST_USUAL_CHUNK = 256, 2**14, 2**22
_MOST_SHORT_CHUNKS, _SHORT_CHUNK, _SHORT_PRODUCTS = 4, 128, 2**17
_SUMS_BYTES, _PARTS_BYTES = 2**24, 2**28  # of one start, for all chunks
CACHE_BYTES = 2**24  # a larger data set comes from main memory, so starts share its passes
_LEAST_FETCHED_DIM = 6
_MOST_SHARING = 64  # starts in one pass
# Each group makes its fresh samples anew, so it holds more starts if they are small.
_MOST_SHARING_FRESH, _SHARING_BYTES = 256, 2**22
_GROUP_BYTES = 2**25  # of workspace, for starts that gain nothing from being together


def _power_of_two_below(limit: float) -> int:
    return 2 ** max(0, math.floor(math.log2(max(limit, 1))))


def stores_mini_batches(spec: Spec, samples: Samples, room: int) -> bool:
    """Whether mini-batches come from a stored data set. If not, they are made again, with the same bits."""
    is_reused = spec.descent.steps * spec.repeats * spec.mini_batch >= 2 * samples.count
    # A short sample is made sooner than it is fetched from main memory.
    is_quicker = samples.nbytes <= CACHE_BYTES or samples.dim >= _LEAST_FETCHED_DIM
    fits = samples.bytes_as_rows(samples.count) <= room
    return samples.from_file is not None or (fits and is_reused and is_quicker)


@dataclass(frozen=True)
class Workspace:
    """Only `list_tiles` can change a result's rounding, and memory touches it only when lists do not fit."""

    model: Model
    samples: Samples
    count: int  # of level 0
    screened: bool  # if memory allows
    list_tiles: tuple[int, ...] = (0,) * LEVELS  # each level's room
    list_numbers: tuple[int, ...] = (0,) * LEVELS  # and in each chunk, for the numbers of samples made again
    stored: bool = False
    shared: bool = False
    starts: int = 1
    ranks: int = 1  # that divide the samples

    @classmethod
    def bare(cls, spec: Spec, samples: Samples, ranks: int = 1) -> "Workspace":
        """With nothing stored, no lists and one start."""
        model, whole = Model.of(spec.student, spec.data), spec.uses_all_samples
        size = form_size(model.width, 2 * model.dim + model.has_bias)
        # Between its gates' changes, a sample's residual must be real, and linear in the units' o·w.
        activation = model.activation
        is_linear = activation.is_gated and model.label_parts == 1 and not spec.student.learn_parameter
        pays = size <= LARGEST_FORM and samples.count >= 2048 + 16 * size
        screened = whole and spec.descent.screening and is_linear and pays
        return cls(model, samples, spec.mini_batch or samples.count, screened, ranks=ranks)

    @classmethod
    def plan(cls, spec: Spec, samples: Samples, threads: int, budget: Budget, ranks: int = 1) -> "Workspace":
        plain, whole = cls.bare(spec, samples, ranks), spec.uses_all_samples
        model, own_bytes = plain.model, samples.nbytes * plain.own_chunks // plain.chunks
        needed = threads * plain.thread_bytes + plain.start_bytes
        if ranks > 1 and plain.screened:  # one start's forms, on their way between ranks
            needed += (plain.chunks + plain.own_chunks) * plain._part_bytes
        budget.spend(needed, "its sums", "lower data.dim, student.width or --threads", varies=True)

        from_file = samples.from_file is not None
        fits = (1 + _LEAST_LIST_SHARE) * own_bytes <= budget.for_samples
        stored = from_file or (fits and whole) or stores_mini_batches(spec, samples, budget.for_samples)
        change = plain.start_bytes - (own_bytes if stored and not from_file else 0)
        chosen = plain._with_lists(budget.for_samples + change) if plain.screened else plain
        if chosen.has_lists and not stored:
            chosen = chosen._with_numbers()
        room = budget.left + change

        fills_registers = sums.is_fused(model) or sums.is_short(model) or sums.together(model) == 1
        gains = not stored or own_bytes > CACHE_BYTES or not fills_registers
        if shared := spec.repeats > 1 and gains and not spec.mini_batch:
            # A few starts hide the wait for memory, and more would only touch more of it for their lists.
            most = min(_MOST_SHARING, max(4, 2 * threads)) if stored and fills_registers else _MOST_SHARING
            if not whole:
                most = min(_MOST_SHARING_FRESH, max(most, _SHARING_BYTES // sums.member_bytes(model)))
            starts = min(most, room // (chosen.start_bytes + threads * sums.member_bytes(model)))
        else:
            starts = min(max(4 * threads, _GROUP_BYTES // chosen.start_bytes), room // chosen.start_bytes)
        return replace(
            chosen, stored=stored, shared=shared and starts > 1, starts=max(1, min(starts, spec.repeats))
        )

    def _with_lists(self, room: int) -> "Workspace":
        """This plan with lists that fit in `room` bytes, if they can pay."""
        wanted = [share * tiles_for(self.count) for share in _LIST_SHARES]
        spare = room - replace(self, list_tiles=(1,) + (0,) * (LEVELS - 1)).start_bytes
        spare //= self.samples.tile_bytes
        scale = 1.0
        if sum(replace(self, list_tiles=tuple(map(int, wanted))).list_tiles_for(self.own_chunks)) > spare:
            packed = sum(self.packed_room(int(tiles)) for tiles in wanted)  # which every rank holds whole
            scale = min(1.0, max(spare, (spare - packed) * self.chunks / self.own_chunks) / sum(wanted))
        list_tiles = tuple(int(scale * tiles) for tiles in wanted)
        return replace(self, list_tiles=list_tiles) if list_tiles[0] > self.chunks else self

    def _with_numbers(self) -> "Workspace":
        """Where lists are short of room, the long ones keep only their samples' numbers, in 4 bytes each."""
        wanted, spare = [int(share * tiles_for(self.count)) for share in _LIST_SHARES], sum(self.list_tiles)
        if 2 * spare > sum(wanted) or self.count // self.chunks >= 2**30:
            return self
        numbers = _NUMBERS_SHARE * spare * self.samples.tile_bytes / 4 / self.chunks
        list_numbers = [
            min(numbers * 2 / 3**level, tiles * LANES / self.chunks) for level, tiles in enumerate(wanted, 1)
        ]
        each = int(spare - 4 * sum(list_numbers) * self.chunks / self.samples.tile_bytes) // LEVELS
        if each <= self.chunks:
            return self
        return replace(
            self,
            list_tiles=tuple(min(each, tiles) for tiles in wanted),
            list_numbers=tuple(map(int, list_numbers)),
        )

    @property
    def rooms(self) -> list[tuple[int, int, int]]:
        """Each level's, in tiles, for a list sifted from one that is packed, spread or made."""
        return [
            (self.packed_room(tiles), tiles, max(tiles, numbers * self.chunks // LANES))
            for tiles, numbers in zip(self.list_tiles, self.list_numbers, strict=True)
        ]

    @property
    def has_lists(self) -> bool:
        return self.list_tiles[0] > 0

    @property
    def coordinates(self) -> int:
        return 2 * self.model.dim + self.model.has_bias

    @property
    def form_size(self) -> int:
        return form_size(self.model.width, self.coordinates)

    @property
    def form_kinds(self) -> int:
        return (
            BANDED_KINDS if self.model.activation.has_edges and self.form_size <= LARGEST_BANDED_FORM else 1
        )

    @cached_property
    def pattern_sizes(self) -> PatternSizes:
        """The best for a chunk of the first list, which holds about a quarter of the samples."""
        chunks = min(_USUAL_CHUNKS, self.count // self.chunk_samples)
        samples = max(self.chunk_samples, self.count // (4 * _USUAL_CHUNKS))
        return PatternSizes.cheapest(self.model.width, self.coordinates, chunks, samples)

    @property
    def _form_bytes(self) -> int:
        return 8 * self.form_size * tiles_for(self.form_kinds * self.form_size) * LANES

    @property
    def _part_bytes(self) -> int:
        """Of one chunk's share in a form, or of its tables, rounded up to a row."""
        return max(self._form_bytes, 8 * self.pattern_sizes.size + self._form_bytes // self.form_size)

    @property
    def chunk_samples(self) -> int:
        """Some microseconds of work: enough to outweigh totalling the lanes and handing it to a thread."""
        return max(
            512 if self.model.is_network else 1024, 16384 // (self.model.width * (2 * self.model.dim + 2))
        )

    @cached_property
    def chunks(self) -> int:
        """Of level 0. They decide the rounding, so threads, ranks and memory have no say in them."""
        most = min(_MOST_CHUNKS, max(_USUAL_CHUNKS, self.count / _LONGEST_USUAL_CHUNK))
        # A few shorter chunks are worth it where each sample is much work.
        short = min(
            _MOST_SHORT_CHUNKS, self.count / _SHORT_CHUNK, self.count * self.model.size / _SHORT_PRODUCTS
        )
        most = min(most, max(self.count / self.chunk_samples, short), _SUMS_BYTES / (8 * self.model.size))
        return _power_of_two_below(min(most, _PARTS_BYTES / self._part_bytes if self.screened else most))

    @property
    def own_chunks(self) -> int:
        """The most that a rank has."""
        return -(-self.chunks // self.ranks)

    @property
    def longest_packed(self) -> int:
        return max(32 * self.chunk_samples, 512 * self.chunks)

    def packed_room(self, room: int) -> int:
        """The tiles for a list that is sifted from a packed one, on a level with this room."""
        return min(room, 2 * tiles_for(self.longest_packed))

    def list_tiles_for(self, chunks: int) -> list[int]:
        """Each level's tiles in a process that holds so many chunks of the spread lists."""
        return [max(room // self.chunks * chunks, self.packed_room(room)) for room in self.list_tiles]

    @property
    def thread_bytes(self) -> int:
        rows = (self.form_kinds * self.form_size + self.coordinates + 3 * self.model.width) * self.screened
        return sums.thread_bytes(self.model) + 8 * LANES * sums.block_tiles(self.model) * rows

    @property
    def start_bytes(self) -> int:
        size = 8 * ((self.chunks + 4) * self.model.size + (LEVELS + 2) * (self.chunks + 8))
        if self.has_lists:
            size += (LEVELS + 1) * (self._form_bytes + 8 * self.model.size) + self.chunks * self._part_bytes
        size += 4 * self.own_chunks * sum(self.list_numbers)
        return size + sum(self.list_tiles_for(self.own_chunks)) * self.samples.tile_bytes
