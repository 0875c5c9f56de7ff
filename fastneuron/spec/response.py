"""How a unit responds to inputs, as multiples of what a ReLU does. So a ReLU has 1 at every size.

A unit's *size* is the deviation of its a. Sizes are rounded to the rungs of a ladder, so that the cells of a
sweep share a few quadratures.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fastneuron.activations import RELU, Activation
from fastneuron.activations.moments import gaussian_nodes
from fastneuron.spec.tables import Data, Student, Teacher

RUNG = 2**0.25  # the ratio of two neighbouring sizes
_LOWEST, _HIGHEST = -80, 400  # rungs. Below the size 1e-6, subtracting σ(0) would leave too few digits.
_FAR = 1.05, 4  # Long samples lie so many deviations out. The default steps meet some at the far end.
_FLAT = 1.03  # A mean square that changes by less from one rung to the next has reached its bound.
_ENOUGH = 0.9  # A unit counts as large enough at this share of the labels' mean square.


class Response(NamedTuple):
    """A unit's means over Gaussian inputs at one size, each over the same for a ReLU."""

    power: float  # the mean square of σ(z) − σ(0)
    likeness: float  # the share of that which lies in its mean, and so is common to all units
    slope: float  # the mean square of the slope, across the weights or along them
    far_slope: float  # the largest square of the slope on long samples, and at least `slope`
    parameter_slope: float  # the mean square of the slope in p, over that of a ReLU's output


@dataclass(frozen=True, eq=False)  # `of` shares equal ones, so that a cache finds them quickly.
class Unit:
    """All that the response of a student's or a teacher's units depends on."""

    activation: Activation
    parameters: frozenset[float]  # the least and the largest p, to two digits
    complex_labels: bool

    @staticmethod
    def of(table: Student | Teacher, data: Data) -> "Unit":
        """The unit of this table. A zReLU counts as wide open, as a learned phase may become."""
        activation = table.activation_used
        if table.parameter:
            given = _numbers(table.parameter)
            ends = frozenset(float(f"{end:.2g}") for end in (min(given), max(given)))
        else:
            ends = frozenset([math.pi / 2 if activation.has_edges else 0.0])
        return _shared(activation, ends, data.has_complex_labels)

    @cached_property
    def offset(self) -> float:
        """|σ(0)|, the size of the output at z = 0."""
        outputs = self.activation(0, list(self.parameters))
        return _rounded(np.abs(outputs if self.complex_labels else outputs.real).max())

    def response(self, *sizes: float) -> Response:
        """The largest of each number of the response, over the range that these sizes span."""
        return _largest(self, _rung(min(sizes)), _rung(max(sizes)))

    def size_and_power(self, relu_size: float, layers: int = 1) -> tuple[float, float]:
        """The size at which size^layers·√power comes to `relu_size`, and the power there.

        A bounded unit may never get there. It gives the size at which it saturates, with the power that it
        would need there.
        """
        rung, arrives = _walk(self, _rung(relu_size), layers)
        size = RUNG**rung
        power = _largest(self, rung, rung).power if arrives else min(relu_size / size**layers, 1e150) ** 2
        return size, power or 1


_shared = lru_cache(1024)(Unit)


def _numbers(value: float | tuple[float | tuple[float, ...], ...]) -> list[float]:
    return [number for each in value for number in _numbers(each)] if isinstance(value, tuple) else [value]


@lru_cache(1024)
def _rung(size: float) -> int:
    """The number of the nearest rung. Rung n has the size RUNG**n."""
    return round(math.log(min(max(size, 1e-150), 1e150), RUNG))


def _rounded(value: float) -> float:
    """The value to 1%, so that it does not depend on how a CPU rounds. An overflow counts as very large.

    The results are powers of 2**(1/64), so no simple fraction is a tie between two of them.
    """
    return 0.0 if value < 1e-100 else 2 ** (round(64 * math.log2(value if value < 1e100 else 1e100)) / 64)


@lru_cache(4096)
def _walk(unit: Unit, relu_rung: int, layers: int) -> tuple[int, bool]:
    """Walk the ladder from size 1 to the first rung at which the unit is as large as a ReLU at `relu_rung`.

    Returns that rung and True; or, for a bounded unit, the rung at which it saturates and False.
    """

    def share(rung: int) -> float:
        return _largest(unit, rung, rung).power * RUNG ** min(2 * (layers * rung - relu_rung), 1000)

    # A unit that jumps at z = 0, as modReLU with p > 0, gets no smaller on small weights, but only steeper.
    first, second = (_largest(unit, rung, rung).power for rung in (_LOWEST, _LOWEST + 1))
    rung, lowest = 0, 0 if second * RUNG**2 < _FLAT * first else _LOWEST
    while rung > lowest and share(rung - 1) > _ENOUGH:
        rung -= 1
    while rung < _HIGHEST and share(rung) <= _ENOUGH:
        if share(rung + 1) < _FLAT * share(rung):
            return rung, False
        rung += 1
    return rung, True


@lru_cache(2**14)
def _largest(unit: Unit, low: int, high: int) -> Response:
    """The largest of each number of the response, over the rungs from `low` to `high` and the unit's p."""
    if low < _LOWEST or high > _HIGHEST:
        return _largest(unit, *(min(max(rung, _LOWEST), _HIGHEST) for rung in (low, high)))
    if low < high:
        return Response(*map(max, *(_largest(unit, rung, rung) for rung in range(low, high + 1))))
    on_plane = unit.activation.is_complex
    own = [_means(unit.activation, p, RUNG**low, unit.complex_labels, on_plane) for p in unit.parameters]
    return Response(*map(_rounded, np.max(own, axis=0) / _relu_means(on_plane)))


@lru_cache(2)
def _relu_means(on_plane: bool) -> Response:
    """A ReLU's means. On the other unit's nodes, the quadrature's error cancels where the two agree."""
    means = _means(RELU, p=0.0, size=1.0, complex_labels=False, on_plane=on_plane)
    return means._replace(parameter_slope=means.power)


@np.errstate(all="ignore")
def _means(activation: Activation, p: float, size: float, complex_labels: bool, on_plane: bool) -> Response:
    """The numbers of a `Response`, not yet over a ReLU's. `on_plane` says whether z is complex."""
    g, weights = gaussian_nodes(on_plane)
    values = np.vstack([(activation(size * g, p) - activation(0, p)) / size, activation.slopes(size * g, p)])
    rise, in_a, in_c, in_p = values if complex_labels else values.real
    across, along = np.abs(in_a) ** 2 + np.abs(in_c) ** 2, np.abs(g.real * in_a - g.imag * in_c) ** 2
    power, slope = weights @ np.abs(rise) ** 2, max(weights @ across, weights @ along)
    far_slope = across.max(where=(np.abs(g) > _FAR[0]) & (np.abs(g) < _FAR[1]), initial=slope)
    likeness = abs(weights @ rise) ** 2 / (power or 1)
    return Response(power, likeness, slope, far_slope, weights @ np.abs(in_p / size) ** 2)
