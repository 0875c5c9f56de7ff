"""Making samples from their indices on the GPU: pieces of a data set, of a fresh batch or of a mini-batch.

The generator and the shuffle are those of `passes/making.py`, so the samples are the CPU's, to rounding.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.block import (
    coordinate_of,
    joint_preactivation,
    load_unit,
    piece_at,
    read_sample,
    seat,
    write_sample,
)
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.jobs import DeviceArray, GpuStorage
from fastneuron.kernels.cuda.seating import Seating
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.generator import Stream, finished_label, normal_pair, random_words, uniform_pair
from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.shuffle import ShuffleRange, permuted
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER
from fastneuron.kernels.passes.making import batch_at
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma


class GpuRecipe(NamedTuple):
    """The CPU's `Recipe`, the order of mini-batches, and how tier 0 is cut."""

    stream: Stream
    samples: int
    fresh: bool
    uniform: bool
    noise: float
    scales: DeviceArray
    teacher: DeviceArray
    from_file: bool  # then all its samples lie at the head of the storage, and mini-batches copy them
    batch: int  # the size of a mini-batch, or 0
    order: Stream  # of the shuffle
    span: ShuffleRange  # of its permutation
    bounds: DeviceArray  # the first sample of each chunk held, and the end
    pieces: int  # of a chunk
    piece_samples: int


@device_function
def _make_sample(
    seating: Seating,
    sigma: Sigma,
    recipe: GpuRecipe,
    batch: int,
    index: np.uint64,
    unit: Array,
    sample: Array,
    board: Array,
) -> None:
    """Fill the pairs `sample` with this thread's share of the sample at `index` in batch number `batch`.

    `sample` has the data's precision, so the teacher labels the inputs as rounded. `unit` is this thread's
    scratch, and `board` is the shared scratch in which a sample's threads add up their shares of z.
    """
    for row in range(seating.held):
        sample[row, 0], sample[row, 1] = 0.0, 0.0
        k = coordinate_of(seating, row)
        if k < seating.dim:
            if recipe.uniform:
                x_re, x_im = uniform_pair(recipe.stream, batch, index, k)
            else:
                x_re, x_im = normal_pair(recipe.stream, batch, index, k)
            sample[row, 0], sample[row, 1] = x_re * recipe.scales[k], x_im * recipe.scales[k]
    label = 0.0
    for which in range(len(recipe.teacher)):
        load_unit(seating, recipe.teacher[which], unit)
        a, c = joint_preactivation(seating, unit, sample, board)
        parameter = recipe.teacher[which, 2 * seating.dim + PARAMETER]
        output = sigma.output(sigma.inner(a, c, parameter), sector_of(parameter, 0.0))[0]
        label = fma(recipe.teacher[which, 2 * seating.dim + OUTPUT], output, label)
    sample[seating.held, 0] = finished_label((label, 0.0), recipe.noise, recipe.stream, batch, index)[0]


@functools.cache
def make_kernel(seating: Seating, dtype: np.dtype[Any], sigma: Sigma) -> Any:
    """The kernel that makes samples. It is a closure, since the sizes of local arrays must be constants."""
    threads, rows, precision = seating.threads, seating.held + 1, dtype.type

    @device_kernel(threads, resident_blocks=1)
    def make(storage: GpuStorage, jobs: DeviceArray, recipe: GpuRecipe, first_piece: int) -> None:
        """On a grid of (job, piece): fill each job's source with tier 0 at its step."""
        board, job = cuda.shared.array((2, threads), np.float64), jobs[cuda.blockIdx.x]
        unit, sample = cuda.local.array((rows, 2), np.float64), cuda.local.array((rows, 2), precision)
        epoch, offset, end = 0, 0, recipe.samples
        if recipe.batch:
            epoch, offset, end = batch_at(recipe.samples, recipe.batch, job["step"])
        keys = random_words(recipe.order, epoch, np.uint64(job["repeat"]), 0)
        chunk, piece = divmod(first_piece + cuda.blockIdx.y, recipe.pieces)
        first = offset + recipe.bounds[chunk] + piece * recipe.piece_samples
        count = max(0, min(recipe.piece_samples, min(offset + recipe.bounds[chunk + 1], end) - first))
        first_tile, entry = piece_at(job["source"])
        for done in range(0, count, seating.lanes):
            position = done + seat(seating)[1]
            index = np.uint64(first + min(position, count - 1))
            if recipe.batch:
                index = permuted(index, keys, recipe.span)
                while index >= np.uint64(recipe.samples):
                    index = permuted(index, keys, recipe.span)
            if recipe.from_file:
                signed: Any = np.int64(index)
                read_sample(seating, storage, 0, signed, recipe.samples, sample)
            else:
                batch = job["step"] if recipe.fresh else 0
                _make_sample(seating, sigma, recipe, batch, index, unit, sample, board)
            if position < count:
                write_sample(seating, storage.tiles, first_tile, position, sample)
        if cuda.threadIdx.x == 0:
            storage.counts[entry] = count

    return make
