"""A step's random numbers: its samples in the span, and the matrix T that stands for the rest of them.

Each step of each start has a stream of its own, so a number does not depend on what shares its lanes. Those
may hold different starts, successive steps of one start, or the samples of one batch.
"""

import math

import numpy as np

from fastneuron.kernels.maths.elementary import larger, log
from fastneuron.kernels.maths.generator import Stream, finished_label, normal_pair, random_words, uniform
from fastneuron.kernels.passes.making import Recipe
from fastneuron.kernels.passes.tiles import output_at
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES, broadcast, count_from, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Word, fma, sqrt, to_bits, where
from fastneuron.kernels.simd.structs import Struct

REPEAT, STEP = range(2)  # the rows of `at`, which says for each lane whose numbers are wanted
_MANTISSA, _8, _32 = np.uint64(2**52 - 1), np.uint64(8), np.uint64(32)
_LOW = np.uint64(2**32 - 1)


@portable
def length_attempt(stream: Stream, attempt: int, index: Word, place: Word, degrees: Real) -> Real:
    """Try to draw the length of a vector of `degrees` ≥ 2 standard normals. 0 means: make the next attempt.

    This is the rejection sampler for the gamma law of Marsaglia and Tsang (2000). Its test is rearranged to
    keep its digits at any number of degrees.
    """
    shape, words = 0.5 * degrees - 1.0 / 3.0, random_words(stream, attempt, index, 2 * place + 1)
    normal = normal_pair(stream, attempt, index, 2 * place)[0]
    root = larger(fma(normal, 1.0 / sqrt(9.0 * shape), 1.0), 1e-100)  # The test rejects this least one.
    rise = root - 1.0
    shortfall = log(root) - rise * fma(rise, fma(rise, 1.0 / 3.0, -0.5), 1.0)
    is_taken = log(uniform(words[0], words[1])) < 3.0 * shape * shortfall
    return where(is_taken, root * sqrt(2.0 * shape * root), 0.0)


@inlined
def _own_stream(stream: Stream, at: Array) -> Stream:
    """The random stream of the start and step that `at` names in each lane.

    They are mixed into the 64 bits of the key, which hold a step below 2⁴⁰ and a start's number below 2²⁴.
    """
    # Adding 2⁵² puts a whole number into the low bits of its float.
    repeat, step = to_bits(load(at, REPEAT) + 2.0**52), to_bits(load(at, STEP) + 2.0**52) & _MANTISSA
    high = ((repeat << _8) | (step >> _32)) & _LOW
    return Stream(stream.key_low ^ (step & _LOW), stream.key_high ^ high, stream.purpose)


class OwnSamples(Struct):
    """One thread's inputs for `draw_samples`."""

    recipe: Recipe  # of samples in the span
    at: Array
    across_lanes: int  # 1 if a tile holds successive samples, and 0 if each sample has a tile


@kernel
def draw_samples(own: OwnSamples, first: int, tiles: Array) -> None:
    """Fill the tiles with a step's labelled samples, from the `first` on. Those past its batch are blanks."""
    recipe, dim, stream = own.recipe, own.recipe.dim, _own_stream(own.recipe.stream, own.at)
    for tile in range(len(tiles)):
        index = count_from(0) * own.across_lanes + (first + tile * (LANES if own.across_lanes else 1))
        for k in range(dim):
            x_re, x_im = normal_pair(stream, 0, index, k)
            store(tiles, (tile, k), x_re * load(recipe.scales, k))
            store(tiles, (tile, dim + k), x_im * load(recipe.scales, k))
        label = output_at(recipe.sigma, recipe.teacher, recipe.sectors, tiles, tile, dim)
        label = finished_label(label, recipe.noise, stream, 0, index)
        for part in range(recipe.sigma.parts):
            store(tiles, (tile, 2 * dim + part), where(index < recipe.samples, label[part], math.nan))


class Bartlett(Struct):
    """One thread's inputs for `draw_outside`, and the matrix T that it fills."""

    stream: Stream
    at: Array
    parts: int
    hidden: int
    outside: int  # how many coordinates of the space lie beyond the weights' and the moments'
    scale: float  # of the inputs
    matrix: Array  # (added, parts·(hidden + added), LANES): T


@kernel
def draw_outside(bartlett: Bartlett) -> None:
    """Draw T. Row i has `hidden` + i normals, and then the length of its normals in the rest of the space."""
    stream, parts, scale = _own_stream(bartlett.stream, bartlett.at), bartlett.parts, bartlett.scale
    for row in range(len(bartlett.matrix)):
        index, numbers = count_from(0) * 0 + row, parts * (bartlett.hidden + row)
        for k in range(0, numbers, 2):  # A spare normal is overwritten by the length below.
            first, second = normal_pair(stream, 0, index, k // 2)
            store(bartlett.matrix, (row, k), first * scale)
            store(bartlett.matrix, (row, k + 1), second * scale)
        length, attempt, degrees = broadcast(0.0), 0, float(parts * (bartlett.outside - row))
        while mask_bits(length == 0.0):
            attempt += 1
            length = where(length == 0.0, length_attempt(stream, attempt, index, 0, degrees), length)
        store(bartlett.matrix, (row, numbers), length * scale)
