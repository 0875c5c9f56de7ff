"""Where a student's units start, and where the labels need them to go.

A unit's *length* is that of its weights. Its *size* is the deviation of its a.
"""

import math
from typing import NamedTuple, Self

from fastneuron.spec.magnitudes import Magnitudes
from fastneuron.spec.response import Response, Unit
from fastneuron.spec.tables import Tables


class Journey(NamedTuple):
    """Estimates of a typical unit at the first step and at the last, on which the chosen defaults rest."""

    unit: Unit
    learns_outputs: bool
    first_outputs: float  # Σ|o|² at the start
    first_length: float
    first_size: float
    spread: float  # A rare random start is so many times as large as a typical one, or as small.
    needed_product: float  # |o|·length of one unit as large as the labels. A held o counts as 1.
    last_size: float

    @classmethod
    def of(cls, spec: Tables, sizes: Magnitudes) -> Self:
        """Estimate where a student's units begin and end, from the sizes of the inputs and the labels."""
        student, width, input_size = spec.student, spec.student.width or 1, math.sqrt(sizes.typical)
        unit, starts = Unit.of(student, spec.data), student.output_weights or ()
        outputs = max((sum(abs(o) ** 2 for o in each) * width / len(each) for each in starts), default=1)
        length = _first_length(spec)
        # The fewer the directions in which the inputs vary, the more do random starts differ in size.
        spread = 1 + 2 * math.sqrt(sizes.strongest / sizes.typical / (2 * spec.data.dim))
        # The doubled mean square that the unit must give, beyond its own output at z = 0.
        wanted = sizes.varying + 2 * (sizes.offset - unit.offset) ** 2
        if student.activation or spec.data.has_complex_labels:
            # A unit may fit the noise too. The steps of ReLU and zReLU on real labels were fitted without it.
            wanted += 2 * spec.data.noise**2
        if learns_outputs := student.kind == "network" and student.learn_outputs:
            # A learned o ends about as large as the weights' length.
            last_size, power = unit.size_and_power(math.sqrt(wanted) * input_size, layers=2)
        else:
            last_size, _ = unit.size_and_power(math.sqrt(wanted / (outputs or 1)))
            _, power = unit.size_and_power(math.sqrt(wanted))
        first_size = math.hypot(length * input_size, _first_bias(spec))
        needed_product = math.sqrt(wanted / sizes.typical / power)
        return cls(unit, learns_outputs, outputs, length, first_size, spread, needed_product, last_size)

    @property
    def last_length(self) -> float:
        """The length that the labels need. A learned o takes half of the product's growth."""
        return math.sqrt(self.needed_product) if self.learns_outputs else self.needed_product

    @property
    def most_outputs(self) -> float:
        """The largest Σ|o|² on the way."""
        return max(self.first_outputs, self.needed_product) if self.learns_outputs else self.first_outputs

    @property
    def response(self) -> Response:
        """The largest of each number of the unit's response, over the sizes that it passes."""
        return self.unit.response(self.first_size, self.first_size * self.spread, self.last_size)


def _first_length(spec: Tables) -> float:
    """The typical length of a unit at the start. Of several given starts, the longest counts."""
    student = spec.student
    if student.weights:
        longest = max(math.hypot(*start) for start in student.weights)
        return min(longest / math.sqrt(student.width or 1), 1e100)  # A longer start counts as diverged.
    if student.init_scale is None:
        return 1  # That is what `Data.unit_scale` is for.
    return student.init_scale * math.sqrt(2 * spec.data.dim)


def _first_bias(spec: Tables) -> float:
    """The largest |b| that any unit of any start begins with."""
    student = spec.student
    if isinstance(student.bias, tuple):
        return max(math.hypot(*start) for start in student.bias)
    return max((abs(bias) for start in student.biases or () for bias in start), default=0)
