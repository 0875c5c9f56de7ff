"""The few operations, beyond Python's operators, that the maths is written in.

A function built from these runs unchanged on SIMD lanes (`lanes.py` compiles them), on a GPU thread, and on
NumPy arrays (the bodies below).
"""

from typing import Any, TypeAlias

import numpy as np

Real: TypeAlias = Any  # float64: one, a vector of lanes, or an array
Word: TypeAlias = Any  # uint64, likewise
Truth: TypeAlias = Any  # bool, likewise


def where(condition: Truth, if_true: Real, if_false: Real) -> Real:
    """`if_true` where the condition holds, else `if_false`. Both are computed, so nothing branches."""
    chosen: Real = np.where(condition, if_true, if_false)
    return chosen[()]


def fma(a: Real, b: Real, c: Real) -> Real:
    """a·b + c, rounded once when compiled. The compiler fuses nothing else, so code always rounds alike."""
    return a * b + c


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def raised(base: Real, exponent: Real) -> Real:
    """base^exponent for a base ≥ 0, for modules that load no Numba. It compiles as `elementary.power`."""
    return np.power(base, exponent)


def as_word(whole: Any) -> Word:
    """A whole number, or several, as uint64."""
    return np.uint64(whole)


def to_bits(x: Real) -> Word:
    """The 64 bits of a float, as a word."""
    return np.asarray(x, np.float64).view(np.uint64)[()]


def from_bits(word: Word) -> Real:
    """The float that has these 64 bits."""
    return np.asarray(word, np.uint64).view(np.float64)[()]
