"""One model on a user's own arrays: its outputs, and its loss and gradient by the descent's own pass."""

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.engine.models import Model
from fastneuron.engine.pool import Pool, thread_count
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.samples import sectors_of
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.passes.arrays import Given, forward_given, make_given
from fastneuron.kernels.passes.chunks import Passes, Storage, make_pass
from fastneuron.kernels.passes.source import Sampled, evaluate
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import work_fields
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import aligned_zeros
from fastneuron.kernels.simd.structs import Part, Records

_PIECE_VALUES = 2**20  # products of an input and a weight, in one thread's call
_MOST_CHUNKS = 64


def outputs_on(model: Model, point: Floats, x: Floats) -> Floats:
    """The model's outputs on the inputs `x`, as (sample, part)."""
    out, sectors = aligned_zeros((tiles_for(len(x)), model.label_parts, LANES)), sectors_of(point, model.dim)

    def forward(tiles: slice) -> None:
        block = aligned_zeros((1, x.shape[1] + 1, LANES))
        inputs = x[tiles.start * LANES : tiles.stop * LANES]
        forward_given(model.sigma, point, sectors, inputs, np.empty((LANES, 0)), block, out[tiles])

    with Pool(thread_count(None)) as pool:
        pool.finish(forward, len(out), tiles_for(max(1, _PIECE_VALUES // point.size)))
    return np.ascontiguousarray(out.mT).reshape(-1, model.label_parts)[: len(x)]


def _empty_storage(chunks: int, rows: int) -> Storage:
    """A storage with no tiles and no lists, for a pass that makes all its samples."""
    no_tiles = np.zeros((0, rows, LANES))
    return Storage(
        first_chunk=0,
        end_chunk=chunks,
        first_tile=0,
        tiles=no_tiles,
        lists=no_tiles[None],
        offsets=np.zeros(1, np.int64),
        rooms=np.zeros((1, 3), np.int64),
        numbers=np.zeros((1, 1, 0), np.int32),
        number_ends=np.zeros(1, np.int64),
    )


def gradient_on(model: Model, point: Floats, x: Floats, y: Floats, window: float) -> tuple[float, Floats]:
    """The loss and the gradient on the inputs `x` and the labels `y` (sample, part).

    It sets up the source of a descent with one start, and makes the one pass that this asks for.
    """
    chunks = max(1, min(_MOST_CHUNKS, len(x) * model.size // _PIECE_VALUES, len(x) // 512))
    starts = make_starts(1, model.width, model.dim, 0, parts=model.label_parts)
    work = Records(1, work_fields(model.width, model.dim, chunks, model.label_parts))
    starts.array["point"] = point
    work.array["aimed"] = -1
    work.array["samples"], work.array["chunks"] = len(x), chunks
    work.array["spread"] = work.array["made"] = True
    rows, members = x.shape[1] + y.shape[1], np.zeros(1, np.int64)
    storage = _empty_storage(chunks, rows)
    window = window if model.activation.has_edges else 0.0

    with Pool(thread_count(None)) as pool:

        def new_passes() -> Passes:
            block = aligned_zeros((sums.block_tiles(model), rows, LANES))
            return Passes(
                storage,
                starts,
                work,
                sums.make_sums(model, 1, starts, work),
                make=Part(make_given, Given(x, y), repeat=0, step=0, first_tile=0, tiles=block),
                remake=Part.absent(first_sample=0, numbers=storage.numbers[0, 0], tiles=block),
                sift=Part.absent(index=0, chunk=0, is_first=False, tiles=block),
                block=block,
                lone_blocks=1,
                pace=pool.pace,
            )

        first = new_passes()

        def make_chunks(part: slice) -> None:
            make_pass(new_passes() if part.start else first, members, part.start, part.stop)

        source = Sampled(
            Rule(edge_window=window, complex_labels=model.label_parts == 2, per_sample=1 / len(x)),
            sums.shape_of(model),
            starts,
            work,
            samples=len(x),
            batch=0,
            shared=False,
            remote=True,  # so that it asks us for the pass
            members=members,
            make_pass=Part(make_pass, first, members=members, low=0, high=0),
            adopt=Part.absent(index=0),
            add_frozen=Part.absent(index=0),
        )
        evaluate(source, index=0, served=False, idle=False)
        pool.finish(make_chunks, chunks, 1)
        evaluate(source, index=0, served=True, idle=False)
    return float(starts.array["loss"][0]), starts.array["gradient"][0]
