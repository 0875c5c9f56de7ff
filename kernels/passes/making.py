"""Making samples from their indices: a stretch of a data set, a fresh batch or a mini-batch."""

import numpy as np

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.generator import Stream, finished_label, normal_pair, random_words, uniform_pair
from fastneuron.kernels.maths.shuffle import Range, choose, permuted
from fastneuron.kernels.passes.tiles import blank_from, output_at
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES, count_from, mask_bits
from fastneuron.kernels.simd.memory import Array, flat, load, store
from fastneuron.kernels.simd.primitives import where
from fastneuron.kernels.simd.structs import Struct


class Recipe(Struct):
    """All that it takes to make a data set, or any part of it, again."""

    stream: Stream
    samples: int
    fresh: bool  # whether each step has its own
    uniform: bool
    scales: Array  # (d)
    noise: float
    dim: int
    sigma: Sigma  # the teacher's
    teacher: Array
    sectors: Array


class Maker(Struct):
    """One thread's own."""

    recipe: Recipe
    indices: Array  # (tile, LANES) scratch: the samples to make


class BatchMaker(Struct):
    maker: Maker
    stored: Array  # the data set's tiles, or none if it is made again
    by_sample: bool  # whether each tile is transposed, so that a sample's numbers lie together
    stream: Stream  # of the orders
    span: Range
    batch: int


@inlined
def _make(maker: Maker, batch: int, tiles: Array) -> None:
    """An index past the last sample gives a blank."""
    recipe, dim = maker.recipe, maker.recipe.dim
    for tile in range(len(tiles)):
        index = load(maker.indices, tile)
        for k in range(dim):
            if recipe.uniform:
                x_re, x_im = uniform_pair(recipe.stream, batch, index, k)
            else:
                x_re, x_im = normal_pair(recipe.stream, batch, index, k)
            store(tiles, (tile, k), x_re * load(recipe.scales, k))
            store(tiles, (tile, dim + k), x_im * load(recipe.scales, k))
    # Labels come from the inputs as stored, so that float32 inputs are still labelled by the teacher.
    for tile in range(len(tiles)):
        index = load(maker.indices, tile)
        label = output_at(recipe.sigma, recipe.teacher, recipe.sectors, tiles, tile, dim)
        label = finished_label(label, recipe.noise, recipe.stream, batch, index)
        for part in range(recipe.sigma.parts):
            store(tiles, (tile, 2 * dim + part), where(index < recipe.samples, label[part], np.nan))


@kernel
def make_stretch(maker: Maker, _repeat: int, step: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the tiles from `first_tile` on of the data set, or of this step's fresh batch."""
    for first in range(0, len(tiles), len(maker.indices)):  # labelled while still in the cache
        block = tiles[first : first + len(maker.indices)]
        for tile in range(len(block)):
            store(maker.indices, tile, count_from((first_tile + first + tile) * LANES))
        _make(maker, step if maker.recipe.fresh else 0, block)


@kernel
def make_listed(maker: Maker, first: int, numbers: Array, tiles: Array) -> None:
    """Fill `tiles` with the samples that lie so far past the first, and with blanks when those run out."""
    for place in range(len(tiles) * LANES):
        store(
            flat(maker.indices),
            place,
            first + numbers[place] if place < len(numbers) else maker.recipe.samples,
        )
    _make(maker, 0, tiles)


@portable
def batch_at(samples: int, batch: int, step: int) -> tuple[int, int, int]:
    """A step's epoch, and its range in that epoch's order. An epoch's last batch takes what is left."""
    epoch, place = divmod(step, (samples + batch - 1) // batch)
    return epoch, place * batch, min((place + 1) * batch, samples)


@inlined
def _fetch(batches: BatchMaker, tiles: Array) -> None:
    """Copy the stored samples of these indices, a row at a time, so that many loads are under way at once."""
    indices, stored, rows = batches.maker.indices, flat(batches.stored), tiles.shape[1]
    apart = 1 if batches.by_sample else LANES
    for tile in range(len(tiles)):
        index = load(indices, tile)
        index = choose(index < batches.maker.recipe.samples, index, count_from(0))
        lane = index & (0 if batches.by_sample else LANES - 1)
        store(indices, tile, (index - lane) * rows + lane)
    for tile in range(len(tiles)):
        for row in range(rows):
            values, target = stored[row * apart :], tiles[tile, row]
            for lane in range(LANES):
                store(target, lane, load(values, load(flat(indices), tile * LANES + lane)))


@kernel
def make_mini_batch(batches: BatchMaker, repeat: int, step: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the tiles from `first_tile` on of this start's batch at this step."""
    indices, samples = batches.maker.indices, batches.maker.recipe.samples
    epoch, first, end = batch_at(samples, batches.batch, step)
    keys = random_words(batches.stream, epoch, np.uint64(repeat), 0)
    first += first_tile * LANES
    for tile in range(len(tiles)):
        index = count_from(first + tile * LANES)
        taken = index < end
        pending = taken
        while mask_bits(pending):
            index = choose(pending, permuted(index, keys, batches.span), index)
            pending &= index >= samples
        store(indices, tile, choose(taken, index, count_from(samples)))
    if len(batches.stored) == 0:
        _make(batches.maker, 0, tiles)
        return
    _fetch(batches, tiles)
    blank_from(tiles, min(end - first, len(tiles) * LANES))
