"""One model on a user's own arrays: its outputs, and its loss and gradient by the descent's own pass."""

import numpy as np

from fastneuron.engine.models import Model
from fastneuron.engine.pool import Pool, thread_count
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.samples import sectors_of
from fastneuron.engine.source import Floats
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
    """The outputs as (sample, part)."""
    out, sectors = aligned_zeros((tiles_for(len(x)), model.label_parts, LANES)), sectors_of(point, model.dim)

    def forward(tiles: slice) -> None:
        block, inputs = aligned_zeros((1, x.shape[1] + 1, LANES)), x[tiles.start * LANES : tiles.stop * LANES]
        forward_given(model.sigma, point, sectors, inputs, np.empty((LANES, 0)), block, out[tiles])

    with Pool(thread_count(None)) as pool:
        pool.finish(forward, len(out), tiles_for(max(1, _PIECE_VALUES // point.size)))
    return np.ascontiguousarray(out.mT).reshape(-1, model.label_parts)[: len(x)]


def gradient_on(model: Model, point: Floats, x: Floats, y: Floats, window: float) -> tuple[float, Floats]:
    """The loss and the gradient, for labels `y` (sample, part)."""
    chunks = max(1, min(_MOST_CHUNKS, len(x) * model.size // _PIECE_VALUES, len(x) // 512))
    records = starts, work = (
        make_starts(1, model.width, model.dim, 0, parts=model.label_parts),
        Records(1, work_fields(model.width, model.dim, chunks, model.label_parts)),
    )
    starts.array["point"], work.array["aimed"] = point, -1
    work.array["samples"], work.array["chunks"], work.array["spread"] = len(x), chunks, 1
    none, members, nothing = (
        np.zeros((0, x.shape[1] + y.shape[1], LANES)),
        np.zeros(1, np.int64),
        Part(None, None, 0),
    )
    numbers, work.array["made"] = np.zeros(0, np.int32), 1
    storage = Storage(
        first_chunk=0,
        end_chunk=chunks,
        first_tile=0,
        tiles=none,
        lists=none[None],
        offsets=np.zeros(1, np.int64),
        rooms=np.zeros((1, 3), np.int64),
        numbers=numbers[None, None],
        number_ends=members,
    )

    with Pool(thread_count(None)) as pool:

        def passes() -> Passes:
            block = aligned_zeros((sums.block_tiles(model), *none.shape[1:]))
            make, sift = Part(make_given, Given(x, y), 0, 0, 0, block), Part(None, None, 0, 0, False, block)
            return Passes(
                storage,
                *records,
                sums.make_sums(model, 1, *records),
                make,
                Part(None, None, 0, numbers, block),
                sift,
                block,
                1,
                pool.pace,
            )

        window *= model.activation.has_edges
        rule = Rule(edge_window=window, complex_labels=model.label_parts == 2, per_sample=1 / len(x))
        first = passes()
        parts = Part(make_pass, first, members, 0, 0), nothing, nothing
        source = Sampled(rule, sums.shape_of(model), *records, len(x), 0, False, True, members, *parts)
        evaluate(source, 0, False, False)  # asks us for the pass
        pool.finish(
            lambda part: make_pass(passes() if part.start else first, members, part.start, part.stop),
            chunks,
            1,
        )
        evaluate(source, 0, True, False)
    return float(starts.array["loss"][0]), starts.array["gradient"][0]
