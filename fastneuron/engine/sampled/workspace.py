"""The sizes of a descent on samples: what is stored, how passes are cut, and how many starts fit.

Memory goes first to the samples, then to one start's lists, and then to further starts. The cut into chunks
decides the rounding, so it follows from the model and the data alone. `kernels/passes/work.py` names the
terms.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.patterns import PatternSizes
from fastneuron.engine.sampled.samples import Samples
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import TIERS
from fastneuron.kernels.screening.forms import BANDED_KINDS
from fastneuron.kernels.screening.records import form_size
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import Spec

LARGEST_FORM, LARGEST_BANDED_FORM = 1028, 260  # in rows

_LIST_SHARES = tuple(1 / 3 / 2**tier for tier in range(TIERS))  # each tier's room, of the data set
_LEAST_LIST_SHARE = 0.1  # Samples are stored if that leaves this share of their size for lists.
_NUMBERS_SHARE = 0.7  # of the lists' room that goes to samples' numbers, where that room is short
_USUAL_CHUNKS, _MOST_CHUNKS, _LONGEST_USUAL_CHUNK = 256, 2**14, 2**22
_MOST_SHORT_CHUNKS, _SHORT_CHUNK, _SHORT_PRODUCTS = 4, 128, 2**17
_SUMS_BYTES, _PARTS_BYTES = 2**24, 2**28  # of one start, for all chunks
CACHE_BYTES = 2**24  # A larger data set comes from main memory, so starts share its passes.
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
    """The sizes for one run in one process. It allocates nothing.

    Of the sizes that depend on memory, only the lists' room can change a result's rounding.
    """

    model: Model
    samples: Samples
    count: int  # the samples of tier 0
    screened: bool  # whether the run is to have lists, if memory allows
    list_tiles: tuple[int, ...] = (0,) * TIERS  # each tier's room, over all ranks
    list_numbers: tuple[int, ...] = (0,) * TIERS  # each tier's room in each chunk, for a made list
    stored: bool = False  # whether the data set is kept, and not made again by each pass
    shared: bool = False  # whether starts wait for each other, to share a pass over tier 0
    starts: int = 1  # in a group
    ranks: int = 1  # that divide the samples

    @classmethod
    def bare(cls, spec: Spec, samples: Samples, ranks: int = 1) -> "Workspace":
        """The workspace with nothing stored, no lists and one start."""
        model, whole = Model.of(spec.student, spec.data), spec.uses_all_samples
        size = form_size(model.width, 2 * model.dim + model.has_bias)
        # Between its gates' changes, a sample's residual must be real, and linear in the units' o·w.
        activation = model.activation
        is_linear = activation.is_gated and model.label_parts == 1 and not spec.student.learn_parameter
        pays = size <= LARGEST_FORM and samples.count >= 2048 + 16 * size
        screened = whole and spec.descent.screening and is_linear and pays
        return cls(model, samples, spec.mini_batch or samples.count, screened, ranks=ranks)

    @classmethod
    def fitted(
        cls, spec: Spec, samples: Samples, threads: int, budget: Budget, ranks: int = 1
    ) -> "Workspace":
        """The workspace that uses the budget best. Raises BadInput if even a bare one is too large."""
        bare = cls.bare(spec, samples, ranks)
        needed = threads * bare.thread_bytes + bare.start_bytes
        if ranks > 1 and bare.screened:  # One start's forms need room on their way between ranks.
            needed += (bare.chunks + bare.own_chunks) * bare._part_bytes
        budget.spend(needed, "its sums", "lower data.dim, student.width or --threads", varies=True)

        from_file = samples.from_file is not None
        fits = spec.uses_all_samples and (1 + _LEAST_LIST_SHARE) * bare._own_bytes <= budget.for_samples
        stored = from_file or fits or stores_mini_batches(spec, samples, budget.for_samples)
        # The first start was charged above, and the lists and starts below count it too, so give it back.
        # Stored samples take their bytes from what is left, but a file's were charged when it was read.
        correction = bare.start_bytes - (bare._own_bytes if stored and not from_file else 0)
        chosen = bare._with_lists(budget.for_samples + correction) if bare.screened else bare
        if chosen.has_lists and not stored:
            chosen = chosen._with_numbers()
        return replace(chosen, stored=stored)._with_starts(spec, threads, budget.left + correction)

    def _with_starts(self, spec: Spec, threads: int, room: int) -> "Workspace":
        """This workspace with a group of starts that fits in `room` bytes, and whether they share passes.

        Sharing gains where samples are made again or come from main memory, or where one start alone does not
        fill the registers of a matrix product.
        """
        model = self.model
        fills_registers = sums.is_fused(model) or sums.is_short(model) or sums.together(model) == 1
        gains = not self.stored or self._own_bytes > CACHE_BYTES or not fills_registers
        shared = spec.repeats > 1 and gains and not spec.mini_batch
        if shared:
            most = _MOST_SHARING
            if self.stored and fills_registers:
                # A few starts hide the wait for memory, and more would only touch more of it for their lists.
                most = min(most, max(4, 2 * threads))
            if not spec.uses_all_samples:
                most = min(_MOST_SHARING_FRESH, max(most, _SHARING_BYTES // sums.member_bytes(model)))
            starts = min(most, room // (self.start_bytes + threads * sums.member_bytes(model)))
        else:
            starts = min(max(4 * threads, _GROUP_BYTES // self.start_bytes), room // self.start_bytes)
        return replace(self, shared=shared and starts > 1, starts=max(1, min(starts, spec.repeats)))

    def _with_lists(self, room: int) -> "Workspace":
        """This workspace with lists, shrunk until one start fits in `room` bytes. Tiny lists are left out."""
        wanted = [share * tiles_for(self.count) for share in _LIST_SHARES]
        # A list of one tile stands for what any lists need besides their tiles.
        spare = room - replace(self, list_tiles=(1,) + (0,) * (TIERS - 1)).start_bytes
        spare //= self.samples.tile_bytes
        scale = 1.0
        if sum(replace(self, list_tiles=tuple(map(int, wanted))).list_tiles_for(self.own_chunks)) > spare:
            packed = sum(self.packed_room(int(tiles)) for tiles in wanted)  # which every rank holds whole
            scale = min(1.0, max(spare, (spare - packed) * self.chunks / self.own_chunks) / sum(wanted))
        list_tiles = tuple(int(scale * tiles) for tiles in wanted)
        return replace(self, list_tiles=list_tiles) if list_tiles[0] > self.chunks else self

    def _with_numbers(self) -> "Workspace":
        """This workspace with most of the lists' room given to samples' numbers, if that room is short.

        A number takes only 4 bytes, so long lists then fit, at the cost of making their samples again.
        """
        wanted, spare = [int(share * tiles_for(self.count)) for share in _LIST_SHARES], sum(self.list_tiles)
        if 2 * spare > sum(wanted) or self.count // self.chunks >= 2**30:
            return self
        numbers = _NUMBERS_SHARE * spare * self.samples.tile_bytes / 4 / self.chunks
        list_numbers = [
            min(numbers * 2 / 3**tier, tiles * LANES / self.chunks) for tier, tiles in enumerate(wanted, 1)
        ]
        each = int(spare - 4 * sum(list_numbers) * self.chunks / self.samples.tile_bytes) // TIERS
        if each <= self.chunks:
            return self
        return replace(
            self,
            list_tiles=tuple(min(each, tiles) for tiles in wanted),
            list_numbers=tuple(map(int, list_numbers)),
        )

    @property
    def rooms(self) -> list[tuple[int, int, int]]:
        """Each tier's room in tiles, for a list whose parent is packed, is spread, or is made."""
        return [
            (self.packed_room(tiles), tiles, max(tiles, numbers * self.chunks // LANES))
            for tiles, numbers in zip(self.list_tiles, self.list_numbers, strict=True)
        ]

    @property
    def has_lists(self) -> bool:
        return self.list_tiles[0] > 0

    @property
    def coordinates(self) -> int:
        """The numbers in a sample's x, with a last 1 if there is a bias."""
        return 2 * self.model.dim + self.model.has_bias

    @property
    def form_size(self) -> int:
        return form_size(self.model.width, self.coordinates)

    @property
    def form_kinds(self) -> int:
        """The kinds of weight that a form has room for. With more than one, lists may be banded."""
        return (
            BANDED_KINDS if self.model.activation.has_edges and self.form_size <= LARGEST_BANDED_FORM else 1
        )

    @cached_property
    def pattern_sizes(self) -> PatternSizes:
        """The cheapest tables for a chunk of the first list, which has about a quarter of the samples."""
        chunks = min(_USUAL_CHUNKS, self.count // self.chunk_samples)
        samples = max(self.chunk_samples, self.count // (4 * _USUAL_CHUNKS))
        return PatternSizes.cheapest(self.model.width, self.coordinates, chunks, samples)

    @property
    def _form_bytes(self) -> int:
        return 8 * self.form_size * tiles_for(self.form_kinds * self.form_size) * LANES

    @property
    def _part_bytes(self) -> int:
        """The bytes of one chunk's part of a form, or of its tables rounded up to a row."""
        return max(self._form_bytes, 8 * self.pattern_sizes.size + self._form_bytes // self.form_size)

    @property
    def chunk_samples(self) -> int:
        """The fewest samples worth a chunk: some microseconds' work, which outweighs totalling the lanes."""
        return max(
            512 if self.model.is_network else 1024, 16384 // (self.model.width * (2 * self.model.dim + 2))
        )

    @cached_property
    def chunks(self) -> int:
        """How many chunks tier 0 has. They decide the rounding, so threads, ranks and memory have no say."""
        most = min(_MOST_CHUNKS, max(_USUAL_CHUNKS, self.count / _LONGEST_USUAL_CHUNK))
        # A few shorter chunks are worth it where each sample is much work.
        short = min(
            _MOST_SHORT_CHUNKS, self.count / _SHORT_CHUNK, self.count * self.model.size / _SHORT_PRODUCTS
        )
        most = min(most, max(self.count / self.chunk_samples, short), _SUMS_BYTES / (8 * self.model.size))
        return _power_of_two_below(min(most, _PARTS_BYTES / self._part_bytes if self.screened else most))

    @property
    def own_chunks(self) -> int:
        """The most chunks that any one rank has."""
        return -(-self.chunks // self.ranks)

    @property
    def _own_bytes(self) -> int:
        """The bytes of the samples in those chunks."""
        return self.samples.nbytes * self.own_chunks // self.chunks

    @property
    def longest_packed(self) -> int:
        """The most samples on a list that is packed when it is sifted from a spread tier."""
        return max(32 * self.chunk_samples, 512 * self.chunks)

    def packed_room(self, room: int) -> int:
        """The tiles for a list that is sifted from a packed one, on a tier with this room."""
        return min(room, 2 * tiles_for(self.longest_packed))

    def list_tiles_for(self, chunks: int) -> list[int]:
        """Each tier's tiles in a process that holds so many chunks of the spread lists."""
        return [max(room // self.chunks * chunks, self.packed_room(room)) for room in self.list_tiles]

    @property
    def thread_bytes(self) -> int:
        """The bytes of one thread's scratch, for its sums and for sifting."""
        sifted_rows = self.form_kinds * self.form_size + self.coordinates + 3 * self.model.width
        rows = sifted_rows if self.screened else 0
        return sums.thread_bytes(self.model) + 8 * LANES * sums.block_tiles(self.model) * rows

    @property
    def start_bytes(self) -> int:
        """The bytes of one start's records, forms and lists in this process."""
        size = 8 * ((self.chunks + 4) * self.model.size + (TIERS + 2) * (self.chunks + 8))
        if self.has_lists:
            size += (TIERS + 1) * (self._form_bytes + 8 * self.model.size) + self.chunks * self._part_bytes
        size += 4 * self.own_chunks * sum(self.list_numbers)
        return size + sum(self.list_tiles_for(self.own_chunks)) * self.samples.tile_bytes
