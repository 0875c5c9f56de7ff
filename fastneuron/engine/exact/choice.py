"""Which evaluator of the population loss a run gets, and why each of them is needed.

The activations decide the *method* (`activations/exact.py`), and this module decides the rest. The factors
below are rough ones, for a step with AVX2.

ReLU and zReLU without a bias have three evaluators (`sectors.py`), which share the formulas for an overlap:

- The *sum over pairs* takes any two networks. Its terms cancel, so it is good only to about 1e-14.
- The *neuron pair* takes one unit against one, in any coordinates. Near a real teacher it can keep the
  digits of a loss of 1e-20, which measuring a rate needs.
- The *placed neuron* has those digits too, and is 1.6 times as quick, since a start is held as just the
  three coordinates that the formulas take. It serves only a neuron's descent that keeps to the span.

Other real activations have a sum over pairs of their own (`real.py`), with three methods for an overlap.
Ramps have a kink, so no short series serves them. Erf's closed form is 2 to 10 times as quick as its series,
and has no limit on the norm. The Hermite series takes every other smooth activation, and biases.

The lanes can be filled in three ways (`InLanes`). Each is 4 to 14 times as quick as the others where those
leave lanes idle. The number of starts may choose only between ways that round alike, because a start's bits
must not depend on it.

Two more evaluators give no gradient, and serve only recorded rows (`engine/losses.py`). The loss along lines
takes the piecewise linear units that have no method, at thousands of times a closed form's cost. A mean over
samples takes over from the series where a student's norms are beyond its reach.
"""

from enum import Enum, auto

from fastneuron.activations.exact import Method
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import Spec

_WIDEST_NARROW, _WIDEST_NARROW_TEACHER = 8, 64
LONG_DIM = 2 * LANES  # From this d on, ReLU and zReLU sum in an order that lets a start be spread.


class InLanes(Enum):
    """What the SIMD lanes hold."""

    STARTS = auto()  # a *narrow* student in each
    UNITS = auto()  # the units of one *wide* student; threads can share its step
    COORDINATES = auto()  # the weights of one narrow student, which is then *spread*; it rounds as STARTS


def in_lanes_for(method: Method, width: int, teacher_width: int, dim: int, starts: int) -> InLanes:
    """The quickest way to fill the lanes, for a thread that evaluates about so many `starts` at a time."""
    if width > _WIDEST_NARROW or teacher_width > _WIDEST_NARROW_TEACHER:
        return InLanes.UNITS
    if method is not Method.SECTORS:  # For these methods, UNITS rounds as STARTS does.
        return InLanes.STARTS if starts >= width else InLanes.UNITS
    are_few = starts <= min(LANES // 2 - 1, dim // 16)  # These limits are measured.
    return InLanes.COORDINATES if dim >= LONG_DIM and are_few else InLanes.STARTS


def is_neuron_pair(in_lanes: InLanes, width: int, teacher_width: int) -> bool:
    """Whether ReLUs or zReLUs are evaluated as a neuron pair, and not by the sum over pairs."""
    return in_lanes is not InLanes.UNITS and width == teacher_width == 1


def keeps_span(spec: Spec) -> bool:
    """Whether an exact descent stays in the span of the teacher's units and its start's."""
    return spec.descent.optimizer_used.is_linear and spec.data.scales is None


def is_placed_neuron(spec: Spec) -> bool:
    """Whether an exact descent holds its student as a placed neuron."""
    has_network = "network" in (spec.student.kind, spec.value("teacher.kind"))
    return spec.exact_method is Method.SECTORS and keeps_span(spec) and not has_network
