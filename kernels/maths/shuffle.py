"""A random order of n things, as a function of a key and a position, so that no order is ever stored.

It is a Feistel network on a range a little larger than n. A result past n goes through it again, which keeps
it a bijection (Black and Rogaway, "Ciphers with arbitrary finite domains", CT-RSA 2002).
"""

from typing import NamedTuple

import numpy as np

from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Truth, Word, from_bits, to_bits, where

_LOW, _ONE, _32 = np.uint64(2**32 - 1), np.uint64(1), np.uint64(32)
_MULTIPLIERS = (np.uint64(0x9E3779B1), np.uint64(0x85EBCA6B))
_FEW_BITS, _MANY_BITS = np.uint64(3), np.uint64(7)


class ShuffleRange(NamedTuple):
    """The numbers below highs·2^low_bits, which the network permutes. Each has a high and a low half."""

    highs: np.uint64
    low_bits: np.uint64


def range_for(count: int) -> ShuffleRange:
    """A range that holds `count` numbers and few more, with halves of about equal length."""
    low_bits = max(1, (count - 1).bit_length() // 2)
    return ShuffleRange(np.uint64(max(2, -(-count // 2**low_bits))), np.uint64(low_bits))


@portable
def choose(condition: Truth, if_true: Word, if_false: Word) -> Word:
    """`where` for words."""
    return to_bits(where(condition, from_bits(if_true), from_bits(if_false)))


@portable
def _scrambled(half: Word, key: Word) -> Word:
    """A 32-bit hash of one half of a position under a key: the network's round function."""
    product = ((half ^ key) & _LOW) * _MULTIPLIERS[0]
    return (((product ^ (product >> _32)) & _LOW) * _MULTIPLIERS[1]) & _LOW


@portable
def turns_for(span: ShuffleRange) -> int:
    """How many turns `permuted` takes. A round mixes short halves so little that they need more."""
    if span.low_bits < _FEW_BITS:
        return 12
    return 4 if span.low_bits < _MANY_BITS else 2


@portable
def mixed(position: Word, keys: tuple[Word, ...], turn: int, span: ShuffleRange) -> Word:
    """One turn of `permuted`, which is two rounds of the network."""
    key = keys[turn & 3] + np.uint64(turn >> 2) * _MULTIPLIERS[1]
    high, low = position >> span.low_bits, position & ((_ONE << span.low_bits) - _ONE)
    high = high + ((_scrambled(low, key) * (span.highs & _LOW)) >> _32)
    high = choose(high >= span.highs, high - span.highs, high)
    return (high << span.low_bits) | (low ^ (_scrambled(high, key ^ _LOW) >> (_32 - span.low_bits)))


@portable
def permuted(position: Word, keys: tuple[Word, ...], span: ShuffleRange) -> Word:
    """Where a position goes in the order that four 32-bit `keys` choose. It is a bijection of the range."""
    for turn in range(turns_for(span)):
        position = mixed(position, keys, turn, span)
    return position
