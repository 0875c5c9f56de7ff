"""The units of a student and its teacher, as one signed sum, in coordinates of the space that they span.

Unit j has the rows 2j and 2j + 1 of `parts`: a and c of its z = a + i·c, as a bias and then the coordinates.
A complex unit jumps at its edges, so a loss of 1e-16 is a wedge as thin as rounding. A unit that nearly is a
multiple of an earlier one, its *twin*, is therefore held as the difference from that multiple.
"""

import math
from typing import NamedTuple

from fastneuron.kernels.maths.sector import output_of, sector_of
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, EXTRAS, OUTPUT, PARAMETER
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast, total
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma, sqrt
from fastneuron.kernels.simd.threads import ABORT, read

# The columns of `units`. GAIN is the output weight, negated for the teacher, and ANGLE is the phase. TWIN is
# −1 for none, and MULTIPLE is the factor on the twin. GAP is the relative distance to the most similar unit.
# STAKE is a guess at the loss that is due to the unit, by which effort is shared out.
UNIT_FIELDS = 9
GAIN, ANGLE, SINE, COSINE, NORM, TWIN, MULTIPLE, GAP, STAKE = range(UNIT_FIELDS)

TIE = 1e-6  # the slack in comparisons: symmetry makes exact ties, which rounding must not decide
_NO_WEIGHTS = 1e-140  # A unit with a smaller norm is a constant.
_TWINS_WITHIN = 1e-6  # a GAP
_HEDGE = 0.1  # the effort that is spread evenly, in case the stakes mislead
_SPENT = 1e-14  # Once only this share of a vector's length is left, the rest is rounding.


class SignedUnits(NamedTuple):
    """The units of a student and its teacher, whose sum is the residual. Each thread has its own."""

    units: Array  # (units, UNIT_FIELDS)
    parts: Array  # (2·units, 1 + the largest rank)
    vectors: Array  # (2·units, chunks, LANES): the parts' weights, padded with zeros
    flat: Array  # the same memory, (2·units, chunks·LANES)
    sizes: Array  # (2·units, 2): a vector's squared length at first, and now


@inlined
def _dot(vectors: Array, first: int, second: int) -> float:
    sums = broadcast(0.0)
    for chunk in range(vectors.shape[1]):
        sums = fma(load(vectors, (first, chunk)), load(vectors, (second, chunk)), sums)
    return total(sums)


@inlined
def _subtract(vectors: Array, row: int, multiple: float, other: int) -> None:
    """vectors[row] −= multiple·vectors[other]."""
    for chunk in range(vectors.shape[1]):
        store(
            vectors, (row, chunk), fma(-multiple, load(vectors, (other, chunk)), load(vectors, (row, chunk)))
        )


@inlined
def _gap(units: Array, parts: Array, vectors: Array, unit: int, other: int) -> float:
    """How far a unit is from the multiple of `other` that has its norm.

    That is the distance of their weights and biases over the norm, plus the difference of their phases.
    """
    multiple, sums = units[unit, NORM] / units[other, NORM], broadcast(0.0)
    for chunk in range(vectors.shape[1]):
        rest = fma(-multiple, load(vectors, (2 * other, chunk)), load(vectors, (2 * unit, chunk)))
        sums = fma(rest, rest, sums)
    re = parts[2 * unit, 0] - multiple * parts[2 * other, 0]
    im = parts[2 * unit + 1, 0] - multiple * parts[2 * other + 1, 0]
    distance = sqrt(total(sums) + re * re + im * im) / units[unit, NORM]
    return float(distance + abs(units[unit, ANGLE] - units[other, ANGLE]))


@inlined
def pair_units(count: int, span: SignedUnits, pace: Array) -> None:
    """Set each unit's GAP, STAKE, TWIN and MULTIPLE, and turn a unit that has a twin into its difference.

    The stake has two parts: the wedge between the unit's edges and those of the most similar unit, and the
    part of its output that the latter does not cancel.
    """
    units, parts, vectors, _, _ = span
    for unit in range(count):
        if read(pace, 0) >= ABORT:
            return
        own, is_real = units[unit, GAIN] * units[unit, NORM], units[unit, COSINE] == 0.0
        least, unmatched, units[unit, TWIN] = 1.0, own, -1.0
        for other in range(count):
            gap = _gap(units, parts, vectors, unit, other) if other != unit else 1.0
            if gap < least:
                least, unmatched = gap, own + units[other, GAIN] * units[other, NORM]
            can_lead = other < unit and units[other, TWIN] < 0.0 and units[other, COSINE] != 0.0
            if gap < _TWINS_WITHIN and can_lead and not is_real:
                units[unit, TWIN], units[unit, MULTIPLE] = other, units[unit, NORM] / units[other, NORM]
        wedge = own * own * (least * least if is_real else least)
        units[unit, GAP], units[unit, STAKE] = least, wedge + min(unmatched * unmatched, own * own)
    for unit in range(count):
        twin, multiple = int(units[unit, TWIN]), units[unit, MULTIPLE]
        for part in range(2 if twin >= 0 else 0):
            _subtract(vectors, 2 * unit + part, multiple, 2 * twin + part)
            parts[2 * unit + part, 0] = fma(-multiple, parts[2 * twin + part, 0], parts[2 * unit + part, 0])


@inlined
def shares_by_stake(table: Array, rows: int, column: int, shares: Array) -> None:
    """Fill `shares` of the effort, mostly in proportion to the stakes in a column of the table."""
    whole = 1e-300
    for row in range(rows):
        whole += table[row, column]
    for row in range(rows):
        shares[row] = (1.0 - _HEDGE) * table[row, column] / whole + _HEDGE / rows


@inlined
def add_units(model: Array, sign: float, count: int, span: SignedUnits) -> tuple[int, float]:
    """Append a model's units to the `count` in the span, with their output weights times `sign`.

    Only those whose output varies are appended. Returns the new count, and the constant output of the others,
    which is NaN if a unit is not finite.
    """
    units, parts, vectors, flat, _ = span
    dim, constant = (model.shape[1] - EXTRAS) // 2, 0.0
    for j in range(len(model)):
        gain, angle = sign * model[j, 2 * dim + OUTPUT], model[j, 2 * dim + PARAMETER]
        sector, row = sector_of(angle, 0.0), 2 * count
        is_complex = 1.0 if sector.cosine != 0.0 else 0.0  # A real unit's c plays no part.
        for part in range(2):  # An earlier student may have left numbers in the padding.
            store(vectors, (row + part, vectors.shape[1] - 1), broadcast(0.0))
        for k in range(dim):
            flat[row, k], flat[row, dim + k] = model[j, k], model[j, dim + k]
            flat[row + 1, k] = is_complex * model[j, dim + k]
            flat[row + 1, dim + k] = -is_complex * model[j, k]
        parts[row, 0], parts[row + 1, 0] = model[j, 2 * dim + BIAS_RE], model[j, 2 * dim + BIAS_IM]
        norm = sqrt(_dot(vectors, row, row))
        if not math.isfinite(gain + angle + norm + parts[row, 0] + parts[row + 1, 0]):
            return count, math.nan
        if norm < _NO_WEIGHTS:
            constant += gain * output_of(parts[row, 0], parts[row + 1, 0], sector)
        elif gain != 0.0 and angle > 0.0:
            units[count, GAIN], units[count, ANGLE], units[count, NORM] = gain, angle, norm
            units[count, SINE], units[count, COSINE] = sector.sine, sector.cosine
            count += 1
    return count, constant


@inlined
def find_coordinates(count: int, span: SignedUnits, shares: Array, pace: Array) -> int:
    """Write the vectors' coordinates into `parts`. Returns how many columns are in use, at least 2.

    This is Gram–Schmidt, with the vector that matters most taken first, since the lattice of lines is most
    even in its first coordinates.
    """
    units, parts, vectors, _, sizes = span
    shares_by_stake(units, count, STAKE, shares)
    for row in range(2 * count):
        sizes[row, 0] = sizes[row, 1] = _dot(vectors, row, row)
    for column in range(1, parts.shape[1]):
        pivot, most = -1, -1.0
        for row in range(2 * count):
            parts[row, column] = 0.0
            unit, left = row // 2, sqrt(sizes[row, 1] / sizes[row, 0])
            # The small difference between two similar units matters as much as they do.
            gap = 1.0 if units[unit, TWIN] >= 0.0 else max(units[unit, GAP], _TWINS_WITHIN)
            weight = shares[unit] * left / (left + gap)
            if left > _SPENT and weight > most * (1.0 + TIE):
                pivot, most = row, weight
        if pivot < 0 or read(pace, 0) >= ABORT:
            return max(column, 2)
        size, sizes[pivot, 1] = sizes[pivot, 1], 0.0
        parts[pivot, column] = length = sqrt(size)
        for row in range(2 * count):
            if sizes[row, 1] > 0.0:
                multiple = _dot(vectors, row, pivot) / size
                _subtract(vectors, row, multiple, pivot)
                parts[row, column], sizes[row, 1] = multiple * length, _dot(vectors, row, row)
    return int(parts.shape[1])
