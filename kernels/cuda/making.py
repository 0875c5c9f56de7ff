"""Making samples from their indices: pieces of a data set, of a fresh batch or of a mini-batch."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.block import (
    coordinate_of,
    load_unit,
    piece_at,
    preactivation,
    read_sample,
    seat,
    write_sample,
)
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.layout import DeviceArray, Layout, Store
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.generator import Stream, finished_label, normal_pair, random_words, uniform_pair
from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.shuffle import Range, permuted
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER
from fastneuron.kernels.passes.making import batch_at
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma


class Maker(NamedTuple):
    """The CPU's `Recipe`, the order of mini-batches, and how level 0 is cut."""

    stream: Stream
    samples: int
    fresh: bool
    uniform: bool
    noise: float
    scales: DeviceArray
    teacher: DeviceArray
    from_file: bool  # then all its samples lie at the head of the store, and mini-batches copy them
    batch: int  # the size of a mini-batch, or 0
    order: Stream
    span: Range
    bounds: DeviceArray  # the first sample of each chunk held, and the end
    pieces: int  # of a chunk
    piece_samples: int


@device_function
def _make_sample(
    layout: Layout,
    sigma: Sigma,
    maker: Maker,
    batch: int,
    index: np.uint64,
    unit: Array,
    sample: Array,
    board: Array,
) -> None:
    """`sample` has the data's precision, so the teacher labels the inputs as rounded."""
    for row in range(layout.held):
        sample[row, 0], sample[row, 1] = 0.0, 0.0
        k = coordinate_of(layout, row)
        if k < layout.dim:
            if maker.uniform:
                x_re, x_im = uniform_pair(maker.stream, batch, index, k)
            else:
                x_re, x_im = normal_pair(maker.stream, batch, index, k)
            sample[row, 0], sample[row, 1] = x_re * maker.scales[k], x_im * maker.scales[k]
    label = 0.0
    for which in range(len(maker.teacher)):
        load_unit(layout, maker.teacher[which], unit)
        a, c = preactivation(layout, unit, sample, board)
        parameter = maker.teacher[which, 2 * layout.dim + PARAMETER]
        output = sigma.output(sigma.inner(a, c, parameter), sector_of(parameter, 0.0))[0]
        label = fma(maker.teacher[which, 2 * layout.dim + OUTPUT], output, label)
    sample[layout.held, 0] = finished_label((label, 0.0), maker.noise, maker.stream, batch, index)[0]


@functools.cache
def make_kernel(layout: Layout, dtype: np.dtype[Any], sigma: Sigma) -> Any:
    """A closure, since the sizes of local arrays must be constants where they are declared."""
    threads, rows, precision = layout.threads, layout.held + 1, dtype.type

    @device_kernel(threads, resident_blocks=1)
    def make(store: Store, jobs: DeviceArray, maker: Maker, first_piece: int) -> None:
        """On a grid of (job, piece): fill each job's source with level 0 at its step."""
        board, job = cuda.shared.array((2, threads), np.float64), jobs[cuda.blockIdx.x]
        unit, sample = cuda.local.array((rows, 2), np.float64), cuda.local.array((rows, 2), precision)
        epoch, offset, end = 0, 0, maker.samples
        if maker.batch:
            epoch, offset, end = batch_at(maker.samples, maker.batch, job["step"])
        keys = random_words(maker.order, epoch, np.uint64(job["repeat"]), 0)
        chunk, piece = divmod(first_piece + cuda.blockIdx.y, maker.pieces)
        first = offset + maker.bounds[chunk] + piece * maker.piece_samples
        count = max(0, min(maker.piece_samples, min(offset + maker.bounds[chunk + 1], end) - first))
        first_tile, entry = piece_at(job["source"])
        for done in range(0, count, layout.lanes):
            position = done + seat(layout)[1]
            index = np.uint64(first + min(position, count - 1))
            if maker.batch:
                index = permuted(index, keys, maker.span)
                while index >= np.uint64(maker.samples):
                    index = permuted(index, keys, maker.span)
            if maker.from_file:
                signed: Any = np.int64(index)
                read_sample(layout, store, 0, signed, maker.samples, sample)
            else:
                batch = job["step"] if maker.fresh else 0
                _make_sample(layout, sigma, maker, batch, index, unit, sample, board)
            if position < count:
                write_sample(layout, store.tiles, first_tile, position, sample)
        if cuda.threadIdx.x == 0:
            store.counts[entry] = count

    return make
