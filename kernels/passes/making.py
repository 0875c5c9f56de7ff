"""Making samples from their indices: a stretch of a data set, a fresh batch or a mini-batch.

The generator is indexed by the sample and the coordinate. So any thread can make any sample at any time, with
the same bits, and a data set need not be stored.
"""

import numpy as np

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.generator import Stream, finished_label, normal_pair, random_words, uniform_pair
from fastneuron.kernels.maths.shuffle import ShuffleRange, choose, mixed, permuted, turns_for
from fastneuron.kernels.passes.tiles import blank_from, output_at
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES, count_from, mask_bits, seldom
from fastneuron.kernels.simd.memory import Array, flat, load, store
from fastneuron.kernels.simd.primitives import as_word, where
from fastneuron.kernels.simd.rows import address_of, fetch_row
from fastneuron.kernels.simd.structs import Struct
from fastneuron.kernels.simd.transposing import rows_to_tile, tile_to_rows

_TILES_AHEAD = 2  # Stored samples are fetched so long before they are copied.


class Recipe(Struct):
    """All that it takes to make a data set, or any part of it, again."""

    stream: Stream
    samples: int
    fresh: bool  # whether each step has its own samples
    uniform: bool  # whether the inputs are uniform rather than Gaussian
    scales: Array  # (d)
    noise: float
    dim: int
    sigma: Sigma  # the teacher's
    teacher: Array  # its point
    sectors: Array  # of its units


class Maker(Struct):
    """A recipe, with one thread's scratch for making a block of tiles."""

    recipe: Recipe
    indices: Array  # (tile, LANES) scratch: the samples to make
    no_delays: Array  # as many zeros


class Shuffle(Struct):
    """The orders in which mini-batches visit a data set."""

    stream: Stream
    span: ShuffleRange  # of the permutation, which may exceed the samples
    samples: int
    batch: int


class BatchMaker(Struct):
    """All that one thread needs to make or fetch a mini-batch."""

    maker: Maker
    shuffle: Shuffle
    stored: Array  # the data set's rows, or none if it is made again


@inlined
def make_indexed(recipe: Recipe, batch: int, delays: Array, indices: Array, tiles: Array) -> None:
    """Fill `tiles` with the samples of these `indices` (tile, LANES). An index past the last gives a blank.

    Each lane's sample belongs to the fresh batch `batch` plus its entry of `delays`. A fixed data set is
    batch 0.
    """
    dim, stream = recipe.dim, recipe.stream
    for tile in range(len(tiles)):
        batches, index = load(delays, tile) + batch, load(indices, tile)
        for k in range(dim):
            if recipe.uniform:
                x_re, x_im = uniform_pair(stream, batches, index, k)
            else:
                x_re, x_im = normal_pair(stream, batches, index, k)
            store(tiles, (tile, k), x_re * load(recipe.scales, k))
            store(tiles, (tile, dim + k), x_im * load(recipe.scales, k))
    # Labels come from the inputs as stored, so that float32 inputs are still labelled by the teacher.
    for tile in range(len(tiles)):
        index = load(indices, tile)
        label = output_at(recipe.sigma, recipe.teacher, recipe.sectors, tiles, tile, dim)
        label = finished_label(label, recipe.noise, stream, load(delays, tile) + batch, index)
        for part in range(recipe.sigma.parts):
            store(tiles, (tile, 2 * dim + part), where(index < recipe.samples, label[part], np.nan))


@kernel
def make_stretch(maker: Maker, _repeat: int, step: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the tiles from `first_tile` on of the data set, or of this step's fresh batch."""
    for first in range(0, len(tiles), len(maker.indices)):  # A block is labelled while it is in the cache.
        block = tiles[first : first + len(maker.indices)]
        for tile in range(len(block)):
            store(maker.indices, tile, count_from((first_tile + first + tile) * LANES))
        make_indexed(maker.recipe, step if maker.recipe.fresh else 0, maker.no_delays, maker.indices, block)


@kernel
def make_listed(maker: Maker, first: int, numbers: Array, tiles: Array) -> None:
    """Fill `tiles` with the data set's samples `first + numbers`, and with blanks when those run out."""
    for place in range(len(tiles) * LANES):
        index = first + numbers[place] if place < len(numbers) else maker.recipe.samples
        store(flat(maker.indices), place, index)
    make_indexed(maker.recipe, 0, maker.no_delays, maker.indices, tiles)


@portable
def batch_at(samples: int, batch: int, step: int) -> tuple[int, int, int]:
    """A step's epoch, and its range in that epoch's order. An epoch's last batch takes what is left."""
    epoch, place = divmod(step, (samples + batch - 1) // batch)
    return epoch, place * batch, min((place + 1) * batch, samples)


@inlined
def put_order(shuffle: Shuffle, repeat: int, epoch: int, first: int, end: int, indices: Array) -> None:
    """Fill `indices` (tile, LANES) with the samples from place `first` on in a start's order of this epoch.

    Places from `end` on get an index past the last sample.
    """
    keys, span = random_words(shuffle.stream, epoch, as_word(repeat), 0), shuffle.span
    for tile in range(len(indices)):
        store(indices, tile, count_from(first + tile * LANES))
    # The tiles take each turn of the permutation together, so that none waits for its own result.
    for turn in range(turns_for(span)):
        for tile in range(len(indices)):
            store(indices, tile, mixed(load(indices, tile), keys, turn, span))
    for tile in range(len(indices)):
        index, taken = load(indices, tile), count_from(first + tile * LANES) < end
        # An index beyond the samples is permuted again until it lies among them, which keeps it one to one.
        pending = taken & (index >= shuffle.samples)
        while seldom(mask_bits(pending)):
            index = choose(pending, permuted(index, keys, span), index)
            pending &= index >= shuffle.samples
        store(indices, tile, choose(taken, index, count_from(shuffle.samples)))


@inlined
def put_addresses(stored: Array, indices: Array, addresses: Array) -> None:
    """Fill `addresses` with those of the stored rows that have these indices (tile, LANES).

    An index past the last gets the first row's address, so that a blank can be read like any sample.
    """
    for tile in range(len(indices)):
        index = load(indices, tile)
        index = choose(index < len(stored), index, index ^ index)
        store(addresses, tile, index * stored.strides[0] + address_of(stored))


@kernel
def make_mini_batch(batches: BatchMaker, repeat: int, step: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the tiles from `first_tile` on of this start's batch at this step."""
    shuffle, indices = batches.shuffle, batches.maker.indices[: len(tiles)]
    epoch, first, end = batch_at(shuffle.samples, shuffle.batch, step)
    first += first_tile * LANES
    put_order(shuffle, repeat, epoch, first, end, indices)
    if len(batches.stored) == 0:
        make_indexed(batches.maker.recipe, 0, batches.maker.no_delays, indices, tiles)
        return
    put_addresses(batches.stored, indices, indices)
    for tile in range(min(_TILES_AHEAD, len(tiles))):
        for lane in range(LANES):
            fetch_row(load(indices, (tile, lane)), 1)
    for tile in range(len(tiles)):
        rows_to_tile(tiles[tile], indices[tile], indices[min(tile + _TILES_AHEAD, len(tiles) - 1)])
    blank_from(tiles, min(end - first, len(tiles) * LANES))


@inlined
def make_as_rows(recipe: Recipe, batch: int, delays: Array, indices: Array, room: Array, rows: Array) -> None:
    """Like `make_indexed`, into `rows` (tile, LANES, a sample's numbers), by way of the tiles `room`."""
    for first in range(0, len(rows), len(room)):
        block = room[: len(rows) - first]
        make_indexed(recipe, batch, delays[first:], indices[first:], block)
        for tile in range(len(block)):
            tile_to_rows(rows[first + tile], block[tile])


@kernel
def make_rows(maker: Maker, room: Array, first_tile: int, rows: Array) -> None:
    """Fill `rows` (tile, LANES, a sample's numbers) with the data set from `first_tile` on.

    `room` is scratch for some tiles.
    """
    for first in range(0, len(rows), len(maker.indices)):
        block = rows[first : first + len(maker.indices)]
        for tile in range(len(block)):
            store(maker.indices, tile, count_from((first_tile + first + tile) * LANES))
        make_as_rows(maker.recipe, 0, maker.no_delays, maker.indices, room, block)
