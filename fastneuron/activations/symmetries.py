"""Which changes of a unit leave its output as it is, and when two activations give the same output.

The answers come from the output f(z) at a fixed set of places, on rings from |z| = 0.001 to 1,000. With real
labels, f is the real part of σ.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastneuron.activations.activation import Activation
from fastneuron.arrays import Complexes, Flags, Floats

ANY_TURN = 0  # stands for the number of turns where there is one by every angle

# Some places lie just inside π/2, so that a sector which is slightly narrower than a ReLU's differs from it.
_ANGLES = np.append(0.1 + 2.4 * np.arange(17), np.pi / 2 - np.logspace(-8, -2, 4))
_PLACES = np.geomspace(1e-3, 1e3, 20)[:, None] * np.exp(1j * _ANGLES)  # by ring and angle
_ROUNDING = 1e-10  # as a share of the largest output on a ring
_MOST_TURNS = 12
_SCALE = math.sqrt(3)
_LEARNED = (-0.7, 0.3, 1.3)  # values that stand for any that a learned parameter may come to
_SPECIAL = (0.0, 1.0, -1.0, math.pi / 2)  # At these, one activation may become another.


class Turns(NamedTuple):
    """The rotations of z that only rotate the output: f(u·z) = u^`winding`·f(z).

    A *turn* u is one of `order` evenly spaced numbers of size 1. An odd unit has two turns and the winding 1,
    and an even one has two turns and the winding 0.
    """

    order: int = 1
    winding: int = 0

    @property
    def keeping_output(self) -> Self:
        """Those turns that leave f as it is, and so need no change of the output weight."""
        return type(self)(math.gcd(self.order, self.winding))

    @property
    def output_turns(self) -> int:
        """How many factors of size 1 an output weight can trade for a turn. This may be ANY_TURN."""
        return self.order // self.keeping_output.order if self.winding else 1

    def best(self, products: Complexes) -> Complexes:
        """For each of these numbers, the turn that takes it nearest to the positive real axis."""
        angles = np.angle(products)
        if self.order != ANY_TURN:
            angles = 2 * np.pi / self.order * np.round(angles * self.order / (2 * np.pi))
        return np.exp(-1j * angles)


class Homogeneity(NamedTuple):
    """How f scales with its input: f(s·z, s^`parameter_degree`·p) = s^`degree`·f(z, p) for every s > 0."""

    degree: float
    parameter_degree: int = 0


class Symmetries(NamedTuple):
    turns: Turns
    scaling: Homogeneity | None
    # Whether f is a polynomial of degree 2 or less. A sum of such units can be split in endless ways.
    is_quadratic: bool


class _Output(NamedTuple):
    """The output f as a function of places. Its values have a first axis for the `parameters`."""

    activation: Activation
    parameters: Floats
    complex_labels: bool

    @classmethod
    def of(cls, activation: Activation, parameters: ArrayLike, complex_labels: bool) -> Self:
        return cls(activation, np.reshape(parameters, (-1, 1, 1)), complex_labels)

    def __call__(self, places: Complexes = _PLACES, parameter_factor: float = 1.0) -> NDArray[Any]:
        values = self.activation(places, parameter_factor * self.parameters)
        return values if self.complex_labels else values.real


def _agree(left: NDArray[Any], right: NDArray[Any]) -> Flags:
    """For each parameter, whether two outputs are equal but for rounding, wherever both are finite."""
    sizes = np.abs(left) + np.abs(right)
    is_finite = np.isfinite(sizes)
    largest = sizes.max(axis=-1, keepdims=True, initial=0, where=is_finite)
    return np.all(np.abs(left - right) <= _ROUNDING * largest, axis=(-2, -1), where=is_finite)


def _factor(values: NDArray[Any], changed: NDArray[Any]) -> complex | None:
    """The finite, nonzero number k with changed = k·values at all places, or None if there is none."""
    sizes = np.abs(values)
    place = np.argmin(np.where(sizes > 0, np.abs(np.log(sizes)), np.inf))  # The value nearest to 1 in size.
    factor = complex(changed.flat[place] / values.flat[place])
    return factor if 0 < abs(factor) < math.inf and _agree(factor * values, changed).all() else None


def _turns(output: _Output) -> Turns:
    """The largest set of turns that the output has, of those that are tried."""
    orders = (ANY_TURN, *range(_MOST_TURNS, 1, -1)) if output.activation.is_complex else (2,)
    for order in orders:
        angle = 2 * math.pi / order if order != ANY_TURN else 0.1  # Steps of 0.1 come near every angle.
        factor = _factor(output(), output(np.exp(1j * angle) * _PLACES))
        if factor and math.isclose(abs(factor), 1):
            winding = round(float(np.angle(factor)) / angle)
            return Turns(order, winding % order if order != ANY_TURN else winding)
    return Turns()


def _homogeneity(output: _Output) -> Homogeneity | None:
    """The output's degree, with the first power of s on p that gives it one; or None if none does."""
    for parameter_degree in (0, 1, -1, 2, -2):
        factor = _factor(output(), output(_SCALE * _PLACES, _SCALE**parameter_degree))
        if factor and factor.real > 1 and math.isclose(factor.real, abs(factor)):
            return Homogeneity(round(math.log(factor.real, _SCALE), 12), parameter_degree)
    return None


def _is_quadratic(output: _Output) -> bool:
    """Whether f has degree 2 or less: its third differences vanish on lines that pass by the origin."""
    first, second, third, fourth = (output(_PLACES * (1 - step * (0.7 + 0.2j))) for step in range(4))
    return bool(_agree(first + 3 * third, 3 * second + fourth).all())


def symmetries_of(activation: Activation, parameters: ArrayLike | None, complex_labels: bool) -> Symmetries:
    """The symmetries that hold at these parameters. None stands for every value of a learned one.

    Of many distinct values, at most 16 are tried, which are spread over their range.
    """
    if activation.has_edges:  # A sector is the same at every scale, and every turn moves it.
        return Symmetries(Turns(), Homogeneity(degree=1.0), is_quadratic=False)
    distinct = np.unique(_LEARNED if parameters is None else parameters)
    return _symmetries(activation, tuple(distinct[:: 1 + len(distinct) // 16]), complex_labels)


@lru_cache(256)
@np.errstate(all="ignore")
def _symmetries(activation: Activation, parameters: tuple[float, ...], complex_labels: bool) -> Symmetries:
    output = _Output.of(activation, parameters, complex_labels)
    return Symmetries(_turns(output), _homogeneity(output), _is_quadratic(output))


def matching_parameters(
    own: Activation,
    other: Activation,
    others_parameters: ArrayLike,
    complex_labels: bool,
    candidates: Iterable[float] | None = None,
) -> Floats:
    """For each of the other activation's parameters, one at which `own` gives the same output; or NaN.

    Unless `candidates` are given, the other's own value is tried, and then 0, 1, −1 and π/2.
    """
    wanted = np.asarray(others_parameters, np.float64)
    if own == other and candidates is None:
        return wanted
    # A sweep asks this of each cell, mostly for one number, and sorting would take most of the time.
    distinct, places = np.unique(wanted, return_inverse=True) if wanted.ndim else (wanted[None], np.array(0))
    tried = None if candidates is None else tuple(candidates)
    return _matching(own, other, tuple(distinct), complex_labels, tried)[places]


@lru_cache(256)
@np.errstate(all="ignore")
def _matching(
    own: Activation,
    other: Activation,
    parameters: tuple[float, ...],
    complex_labels: bool,
    candidates: tuple[float, ...] | None,
) -> Floats:
    """`matching_parameters` for distinct parameters, given as tuples so that the answer can be cached."""
    wanted, found = _Output.of(other, parameters, complex_labels)(), np.full(len(parameters), np.nan)
    for candidate in (parameters, *_SPECIAL) if candidates is None else candidates:
        fits = _agree(_Output.of(own, candidate, complex_labels)(), wanted)
        found = np.where(fits & np.isnan(found), candidate, found)
    return found


@lru_cache(256)
@np.errstate(all="ignore")
def reads_imaginary_part(activation: Activation, parameters: tuple[float, ...], complex_labels: bool) -> bool:
    """Whether the output depends on the imaginary part of z, at any of these parameters."""
    output = _Output.of(activation, parameters, complex_labels)
    return not _agree(output(), output(_PLACES.real + 0j)).all()
