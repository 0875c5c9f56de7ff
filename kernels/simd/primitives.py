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
    chosen: Real = np.where(condition, if_true, if_false)
    return chosen[()]


def fma(a: Real, b: Real, c: Real) -> Real:
    """a·b + c, rounded once when compiled. Nothing fuses unasked, so code always rounds alike."""
    return a * b + c


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def raised(base: Real, exponent: Real) -> Real:
    """For a base ≥ 0. It is compiled as `power` of `maths/elementary.py`, a module that loads Numba."""
    return np.power(base, exponent)


def as_word(whole: Any) -> Word:
    """A whole number, or several, as unsigned ones."""
    return np.uint64(whole)


def to_bits(x: Real) -> Word:
    return np.asarray(x, np.float64).view(np.uint64)[()]


def from_bits(word: Word) -> Real:
    return np.asarray(word, np.uint64).view(np.float64)[()]
