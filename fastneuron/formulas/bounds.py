"""What a formula of one variable can do over a whole range of it, by interval arithmetic.

The answer errs only on one side: the true values lie within the bounds, and a formula that is said not to
rise does not. A narrower range gives a sharper answer, and a single point gives its value. Where the formula
may have no value, the bounds are NaN. That includes a division by 0, to which the language gives the value 0.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arrays import Flags, Floats
from fastneuron.formulas.operations import OPERATIONS
from fastneuron.kernels.program import Operations, Program

_PAST_A_TURN = 1e-9  # of a half wave. An angle that passes a crest by less than this does so by rounding.


class Bounds(NamedTuple):
    """A formula's least and greatest value over each range, and whether it may rise or fall there."""

    least: Floats
    most: Floats
    may_rise: Flags
    may_fall: Flags


def _bounds(least: Floats, most: Floats, may_rise: Flags, may_fall: Flags) -> Bounds:
    """Bounds made consistent: if either is NaN nothing is known, and if they are equal nothing moves."""
    unknown, varies = np.isnan(least) | np.isnan(most), least != most
    least, most = np.where(unknown, np.nan, least), np.where(unknown, np.nan, most)
    return Bounds(least, most, unknown | (may_rise & varies), unknown | (may_fall & varies))


def _constant(number: float) -> Bounds:
    return Bounds(np.array(number), np.array(number), np.array(False), np.array(False))


def _unless(undefined: Flags, x: Bounds) -> Bounds:
    """The bounds x, but unknown where `undefined` is set."""
    return _bounds(np.where(undefined, np.nan, x.least), *x[1:])


def _rising(function: Callable[[Floats], Floats]) -> Callable[..., Bounds]:
    """The operation on bounds of a function that never falls. It ignores any further arguments."""
    return lambda x, *_: _bounds(function(x.least), function(x.most), x.may_rise, x.may_fall)


def _trends(x: Bounds, with_it: Flags, against_it: Flags) -> tuple[Flags, Flags]:
    """Whether f(x) may rise and may fall, given whether f may increase with x and may decrease with it."""
    may_rise = (x.may_rise & with_it) | (x.may_fall & against_it)
    may_fall = (x.may_fall & with_it) | (x.may_rise & against_it)
    return may_rise, may_fall


def _negate(x: Bounds) -> Bounds:
    return Bounds(-x.most, -x.least, x.may_fall, x.may_rise)


def _add(x: Bounds, y: Bounds) -> Bounds:
    return _bounds(x.least + y.least, x.most + y.most, x.may_rise | y.may_rise, x.may_fall | y.may_fall)


def _abs(x: Bounds) -> Bounds:
    least = np.maximum(np.maximum(x.least, -x.most), 0)
    return _bounds(least, np.maximum(x.most, -x.least), *_trends(x, x.most > 0, x.least < 0))


def _multiply(x: Bounds, y: Bounds) -> Bounds:
    if x is y:
        return _rising(np.square)(_abs(x))
    corners = np.array([one * other for one in x[:2] for other in y[:2]])
    by_x, by_y = _trends(x, y.most > 0, y.least < 0), _trends(y, x.most > 0, x.least < 0)
    return _bounds(corners.min(axis=0), corners.max(axis=0), by_x[0] | by_y[0], by_x[1] | by_y[1])


def _reciprocal(x: Bounds) -> Bounds:
    return _unless((x.least <= 0) & (x.most >= 0), Bounds(1 / x.most, 1 / x.least, x.may_fall, x.may_rise))


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    power = _rising(np.exp)(_multiply(exponent, _rising(np.log)(base)))
    return _unless((base.least <= 0) & (exponent.least <= 0), power)


def _maximum(x: Bounds, y: Bounds) -> Bounds:
    """The bounds of max(x, y). A side's trend counts only where that side may be the larger."""
    x_counts, y_counts = x.most > y.least, y.most > x.least
    trends = ((mine & x_counts) | (its & y_counts) for mine, its in zip(x[2:], y[2:], strict=True))
    return _bounds(np.maximum(x.least, y.least), np.maximum(x.most, y.most), *trends)


def _pick(left: Bounds, right: Bounds, if_above: Bounds, if_not: Bounds) -> Bounds:
    """The bounds of a pick. In a formula without derivatives, each pick is a maximum or a minimum."""
    if if_above is left and if_not is right:
        return _maximum(left, right)
    assert if_above is right and if_not is left
    return _negate(_maximum(_negate(left), _negate(right)))


def _wave(function: Callable[[Floats], Floats], crest: float) -> Callable[[Bounds], Bounds]:
    """The operation on bounds of a sine or cosine that is 1 at the angle `crest`.

    Half waves are counted from the crest, so the even ones fall and the odd ones rise.
    """

    def over(x: Bounds) -> Bounds:
        first, last = (x.least - crest) / math.pi, (x.most - crest) / math.pi
        ends = function(x.least), function(x.most)
        passes_crest = 2 * np.floor(last / 2) > first
        passes_trough = 2 * np.floor((last - 1) / 2) + 1 > first
        half_wave = np.floor(first + _PAST_A_TURN)
        turns, falls = last - _PAST_A_TURN > half_wave + 1, half_wave % 2 == 0
        least = np.where(passes_trough, -1.0, np.minimum(*ends))
        most = np.where(passes_crest, 1.0, np.maximum(*ends))
        wave = Bounds(least, most, *_trends(x, turns | ~falls, turns | falls))
        return _unless(np.isnan(ends[0] + ends[1]), wave)

    return over


_OPERATIONS: Operations = {
    **{
        name: _rising(OPERATIONS[name])
        for name in ("sqrt", "exp", "expm1", "log", "softplus", "tanh", "floor")
    },
    "erf": _rising(lambda x: OPERATIONS["erf"](x, None)),
    "add": _add,
    "multiply": _multiply,
    "negate": _negate,
    "abs": _abs,
    "pick": _pick,
    "reciprocal": _reciprocal,
    "power": _power,
    "sin": _wave(np.sin, math.pi / 2),
    "cos": _wave(np.cos, 0.0),
}


@np.errstate(all="ignore")
def bounds_of(program: Program, first: ArrayLike, last: ArrayLike) -> Bounds:
    """The bounds of a program of one input and output, as the input rises from each `first` to its `last`."""
    least, most = np.broadcast_arrays(np.asarray(first, float), np.asarray(last, float))
    variable = Bounds(least, most, most > least, np.zeros(least.shape, bool))
    (result,) = program.run(_OPERATIONS, [variable], _constant)
    return Bounds(*(np.broadcast_to(field, least.shape) for field in result))
