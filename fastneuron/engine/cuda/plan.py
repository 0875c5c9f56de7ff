"""The sizes of a descent on the GPU: what is stored, how passes are cut, how many starts go together."""

from dataclasses import dataclass, replace

from fastneuron.engine.samples import Samples
from fastneuron.errors import BadInput
from fastneuron.kernels.cuda.device import Device
from fastneuron.kernels.cuda.layout import MOST_HELD, Layout, layout_of
from fastneuron.resources import size_text
from fastneuron.spec import Spec

SLAB_VALUES = 2**32  # of samples in one launch, some hundredths of a second for one start
MOST_CHUNKS = 4096  # enough blocks that the last few, with the GPU half idle, cost little
LEAST_CHUNK_LOADS = 16  # and a chunk outweighs totalling its lanes
LEAST_CHUNK_SAMPLES = 256  # and its sums are far smaller than its samples
_PARTIAL_VALUES = 2**24  # for all the starts of a batch
_BATCH_VALUES = 2**34  # of samples in one launch, times its starts
RESERVE_BYTES = 400_000_000  # for those sums, the recorded rows and the kernels' code
LOCAL_BYTES_PER_HELD = 72  # past MOST_HELD, the driver sets aside memory for every resident thread


def _pieces(total: int, piece: int) -> int:
    return -(-total // piece)


@dataclass(frozen=True)
class Plan:
    """The cuts follow from the data's shape and precision alone, so memory and starts change no bit."""

    samples: Samples
    layout: Layout
    stored: bool
    chunk_tiles: int
    chunks: int  # in a slab
    slabs: int

    @classmethod
    def of(cls, spec: Spec, samples: Samples, device: Device) -> "Plan":
        plan = cls._cut(samples)
        held = plan.layout.held
        local = LOCAL_BYTES_PER_HELD * held * device.resident_threads if held > MOST_HELD else 0
        room = device.free_bytes - RESERVE_BYTES - local
        needed = plan.stored_values * samples.dtype.itemsize
        if room < 0:
            raise _refusal(RESERVE_BYTES + local, "its sums", device, "free the GPU")
        if samples.rows is not None:
            if needed > room:
                remedy = 'use fewer samples or data.precision = "float32"'
                raise _refusal(needed + RESERVE_BYTES + local, "the samples of data.file", device, remedy)
            return plan
        return replace(
            plan, stored=spec.data.mode == "fixed" and needed <= min(room, spec.data.memory or room)
        )

    @classmethod
    def _cut(cls, samples: Samples) -> "Plan":
        layout = layout_of(samples.dim, samples.dtype.itemsize)
        load = layout.depth * layout.lanes  # samples that a block loads at once
        loads = _pieces(samples.count, load)
        slabs = _pieces(loads * layout.depth * layout.tile_values, SLAB_VALUES)
        slab_loads = _pieces(loads, slabs)
        most_chunks = min(MOST_CHUNKS, _PARTIAL_VALUES // (2 * samples.dim + 4))
        chunk_loads = max(
            LEAST_CHUNK_LOADS, _pieces(LEAST_CHUNK_SAMPLES, load), _pieces(slab_loads, most_chunks)
        )
        return cls(samples, layout, True, chunk_loads * layout.depth, _pieces(slab_loads, chunk_loads), slabs)

    @property
    def tile_count(self) -> int:
        return _pieces(self.samples.count, self.layout.lanes)

    @property
    def stored_tiles(self) -> int:
        return _pieces(self.tile_count, self.layout.depth) * self.layout.depth

    @property
    def stored_values(self) -> int:
        return self.stored_tiles * self.layout.tile_values

    @property
    def slab_tiles(self) -> int:
        return self.chunks * self.chunk_tiles

    @property
    def is_one_chunk(self) -> bool:
        return self.chunks == self.slabs == 1

    @property
    def batch_size(self) -> int:
        by_time = _BATCH_VALUES // (self.slab_tiles * self.layout.tile_values)
        return max(1, min(by_time, _PARTIAL_VALUES // (self.chunks * (2 * self.layout.dim + 4))))

    def miniature(self) -> "Plan":
        """The first few samples, ending in a ragged tile, cut so that they go through the same kernels."""
        samples, depth = self.samples, self.layout.depth
        count = min(samples.count, 3 * depth * self.layout.lanes + 1)
        rows = samples.rows and (samples.rows[0][:count], samples.rows[1][:count])
        small = replace(
            self, samples=replace(samples, recipe=samples.recipe._replace(samples=count), rows=rows)
        )
        return small if self.is_one_chunk else replace(small, chunk_tiles=depth, chunks=2, slabs=2)


def _refusal(size: int, purpose: str, device: Device, remedy: str) -> BadInput:
    return BadInput(
        f"this run needs {size_text(size)} of GPU memory for {purpose}, and the {device.name} has "
        f"{size_text(device.free_bytes)} free; {remedy}, or use --device cpu"
    )
