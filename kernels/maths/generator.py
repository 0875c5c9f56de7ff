"""Random numbers as a pure function of a key and a position: Philox4x32-10, then Box–Muller.

Philox is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).
Its 32-bit words are held in 64-bit ones, where the product of two fits.
"""

import math
from typing import NamedTuple

import numpy as np

from fastneuron.kernels.maths.elementary import HALF_PI, log, small_sin_cos
from fastneuron.kernels.maths.unit import Complex
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, Word, as_word, fma, from_bits, sqrt, to_bits, where

_LOW = np.uint64(2**32 - 1)
_ZERO, _ONE, _TWO, _8, _12, _20, _24, _32 = (np.uint64(k) for k in (0, 1, 2, 8, 12, 20, 24, 32))
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))
_BITS_OF_ONE = to_bits(1.0)
_BELOW_ONE = math.nextafter(1.0, 0.0)
_ROOT_3 = math.sqrt(3)

NOISE_COORDINATE = 2**24 - 1  # A label's noise is drawn as this coordinate of its sample.


class Stream(NamedTuple):
    """An independent family of numbers under one seed."""

    key_low: np.uint64
    key_high: np.uint64
    purpose: np.uint64  # below 2⁸


@portable
def philox(c0: Word, c1: Word, c2: Word, c3: Word, k0: Word, k1: Word) -> tuple[Word, Word, Word, Word]:
    """Four random 32-bit words, from a counter of four words and a key of two."""
    for _ in range(10):
        # Masking only where the high half would matter lets x86 use its 32-bit multiply and drop the mask.
        first, second = (c0 & _LOW) * _MULTIPLIERS[0], (c2 & _LOW) * _MULTIPLIERS[1]
        c0, c1, c2, c3 = (second >> _32) ^ c1 ^ k0, second, (first >> _32) ^ c3 ^ k1, first
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return c0 & _LOW, c1 & _LOW, c2 & _LOW, c3 & _LOW


@portable
def random_words(stream: Stream, batch: Word, index: Word, coordinate: Word) -> tuple[Word, Word, Word, Word]:
    """Four random 32-bit words, for a batch below 2⁵⁶, an index below 2⁴⁰ and a coordinate below 2²⁴."""
    batches = (index & _ZERO) + as_word(batch)  # in the index's shape
    return philox(
        index,
        (index >> _32) | (np.uint64(coordinate) << _8),
        batches,
        (batches >> _32) | (stream.purpose << _24),
        stream.key_low,
        stream.key_high,
    )


@portable
def uniform(high: Word, low: Word) -> Real:
    """A uniform number in (0, 1) from two random 32-bit words. The last 12 bits of `low` stay unused."""
    return from_bits((high << _20) | (low >> _12) | _BITS_OF_ONE) - _BELOW_ONE


@portable
def normal_pair(stream: Stream, batch: Word, index: Word, coordinate: Word) -> tuple[Real, Real]:
    """Two independent standard normals: the real and imaginary part of one complex coordinate."""
    w0, w1, w2, w3 = random_words(stream, batch, index, coordinate)
    radius = sqrt(-2.0 * log(uniform(w0, w1)))
    sine, cosine = small_sin_cos(fma(uniform(w2, w3), HALF_PI, -HALF_PI / 2))
    # Two spare bits mirror that quarter of the circle onto the other three.
    radius = where((w3 & _ONE) == _ZERO, radius, -radius)
    upright = (w3 & _TWO) == _ZERO
    return radius * where(upright, cosine, sine), radius * where(upright, sine, cosine)


@portable
def uniform_pair(stream: Stream, batch: Word, index: Word, coordinate: Word) -> tuple[Real, Real]:
    """Two independent uniform numbers of mean 0 and variance 1: the parts of one complex coordinate."""
    w0, w1, w2, w3 = random_words(stream, batch, index, coordinate)
    return fma(uniform(w0, w1), 2.0 * _ROOT_3, -_ROOT_3), fma(uniform(w2, w3), 2.0 * _ROOT_3, -_ROOT_3)


@portable
def finished_label(label: Complex, noise: float, stream: Stream, batch: Word, index: Word) -> Complex:
    """A sample's label: the teacher's output, plus normal noise of the deviation `noise` in each part.

    An output of NaN becomes infinite, since a label of NaN marks a blank that pads a tile.
    """
    re, im = where(label[0] == label[0], label[0], math.inf), where(label[1] == label[1], label[1], math.inf)
    if noise == 0.0:
        return re, im
    by_re, by_im = normal_pair(stream, batch, index, NOISE_COORDINATE)
    return fma(noise, by_re, re), fma(noise, by_im, im)
