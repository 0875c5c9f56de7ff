"""The population loss with biases, integrated along parallel lines, one in each lane. See docs/exact.md.

On a line the residual is linear between *events*, where a unit switches on or off, so its square has a closed
integral. The lines pass through the points of a lattice, which is doubled until their mean has settled.
Family 0 of the lines is centred on the origin. Each edge far from there has a further *family* around it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastneuron.kernels.lines.gaussian import CUTOFF, cut_at, integral_of_square, quantile
from fastneuron.kernels.lines.geometry import (
    ACROSS,
    ALONG,
    Geometry,
    align,
    choose_direction,
    list_edges,
    write_far_affines,
    write_unit_affines,
)
from fastneuron.kernels.lines.span import (
    COSINE,
    TIE,
    TWIN,
    SignedUnits,
    add_units,
    find_coordinates,
    pair_units,
)
from fastneuron.kernels.maths.elementary import exp, larger, log, smaller
from fastneuron.kernels.maths.generator import Stream, normal_pair, uniform
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES, broadcast, count_from
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Word, fma, sqrt, where
from fastneuron.kernels.simd.threads import ABORT, read

_MOST_LINES = 2**20
COSETS = 16  # The lattice is so many shifted copies of a coarser one, and their scatter gives the error.

# An event lies at t = PLACE + NUDGE, and from there on adds INTERCEPT + RISE·t to the residual. The nudge is
# the distance from a twin's event, which is kept apart since it may be too small to change the place.
EVENT_FIELDS = 4
_PLACE, _NUDGE, _INTERCEPT, _RISE = range(EVENT_FIELDS)

# Point k of n is k·_LATTICE/n, shifted, modulo 1. Each number is the best of some hundreds by the P₂
# criterion for n from 2⁷ to 2¹⁵, given those before it. Further coordinates are pseudo-random.
_LATTICE = np.array((
    1, 209559, 974565, 560885, 581011, 920759, 241213, 666467, 742197, 428547, 915959, 253073, 841513,
    16475, 754011, 283685, 377127, 476471, 772009, 98917, 875013, 763193, 529463, 347855,
), np.uint64)  # fmt: skip
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_STREAM = Stream(np.uint64(0), np.uint64(0), np.uint64(255))
_HALF_WORD, _HALFWAY = np.uint64(32), np.uint64(2**31)


class LineTile(NamedTuple):
    """The scratch for a line in each lane, and the sums over the lines so far. Each thread has its own."""

    point: Array  # (columns, LANES): where the lines lie, in the columns from ACROSS on
    values: Array  # (affines, LANES): the affines' values there
    events: Array  # (2·units, EVENT_FIELDS, LANES)
    fresh: Array  # (COSETS / LANES, LANES): each coset's sum over the latest lines
    sums: Array  # (2, COSETS): over all lines, and room to regroup them


class Integrand(NamedTuple):
    """The sizes and constants of one student's integral."""

    units: int
    columns: int
    unit_affines: int
    affines: int  # the units', and then one for each far family
    constant: float  # the part of the residual from units without weights
    std: float  # the lines' standard deviation; above 1, since the square weighs the tails


@portable
def fewest_lines(across: int) -> int:
    """The size of the first lattice, for so many coordinates across the lines."""
    return 2048 if across > 1 else 1024


@inlined
def _place_lines(position: Word, family: int, integrand: Integrand, affines: Array, point: Array) -> Real:
    """Write into `point` where a family's lines lie. Returns their squared distances from the origin.

    Each lane has the point k of a lattice of n, and `position` is k/n in units of 2⁻³².
    """
    size, spare = broadcast(0.0), broadcast(0.0)
    for k in range(integrand.columns - ACROSS):
        if k < len(_LATTICE):
            label = np.uint64(1 + k + family * len(_LATTICE))
            word = ((position * _LATTICE[k]) << _HALF_WORD) + label * label * label * _GOLDEN
            normal = quantile(uniform(word >> _HALF_WORD, _HALFWAY))
        elif k % 2 == 0:
            normal, spare = normal_pair(_STREAM, family, position, k)
        else:
            normal = spare
        centre = affines[integrand.unit_affines + family - 1, ACROSS + k] if family else 0.0
        coordinate = fma(integrand.std, normal, centre)
        store(point, ACROSS + k, coordinate)
        size = fma(coordinate, coordinate, size)
    return size


@inlined
def _evaluate_affines(integrand: Integrand, affines: Array, point: Array, values: Array) -> None:
    """Fill `values` with the affines at the lines' `point`, four at a time to hide the latency."""
    for row in range(0, integrand.affines, 4):
        p, q = broadcast(affines[row, 0]), broadcast(affines[row + 1, 0])
        r, s = broadcast(affines[row + 2, 0]), broadcast(affines[row + 3, 0])
        for k in range(ACROSS, integrand.columns):
            x = load(point, k)
            p, q = fma(affines[row, k], x, p), fma(affines[row + 1, k], x, q)
            r, s = fma(affines[row + 2, k], x, r), fma(affines[row + 3, k], x, s)
        store(values, row, p)
        store(values, row + 1, q)
        store(values, row + 2, r)
        store(values, row + 3, s)


@inlined
def _weight(size: Real, integrand: Integrand, affines: Array, values: Array) -> Real:
    """The lines' importance weights: the inputs' density over that of all families together.

    `size` is the lines' squared distance from the origin.
    """
    per_variance, crowding = 1.0 / (integrand.std * integrand.std), broadcast(1.0)
    for row in range(integrand.unit_affines, integrand.affines):
        exponent = larger(smaller(load(values, row) * per_variance, 600.0), -600.0)
        crowding = fma(affines[row, ALONG], exp(exponent), crowding)
    widening = (integrand.columns - ACROSS) * log(integrand.std)
    return exp(fma(0.5 * (per_variance - 1.0), size, widening)) / crowding


@inlined
def _put(events: Array, index: int, place: Real, nudge: Real, intercept: Real, rise: Real) -> None:
    store(events, (index, _PLACE), place)
    store(events, (index, _NUDGE), nudge)
    store(events, (index, _INTERCEPT), intercept)
    store(events, (index, _RISE), rise)


@inlined
def _list_events(
    integrand: Integrand, units: Array, geometry: Geometry, values: Array, events: Array
) -> tuple[int, Real, Real]:
    """Write the units' events on each line, unsorted.

    Returns their number, and the residual's intercept and rise before the first of them.
    """
    count, zero = 0, broadcast(0.0)
    start_intercept, start_rise = broadcast(integrand.constant), zero
    for unit in range(integrand.units):
        row, twin = geometry.first_affine[unit], int(units[unit, TWIN])
        rise, opens = broadcast(geometry.rises[unit, 0]), geometry.rises[unit, 1] > 0.0
        sign = 1.0 if opens else -1.0
        if units[unit, COSINE] == 0.0:
            place, nudge = load(values, row), zero
            intercept = -(rise * place)
        else:
            intercept, place, other = load(values, row), load(values, row + 1), load(values, row + 2)
            nudge = other_nudge = zero
            if twin >= 0:
                nudge, other_nudge, row = place, other, geometry.first_affine[twin]
                place, other = load(values, row + 1), load(values, row + 2)
            beyond = sign * ((other - place) + (other_nudge - nudge)) > 0.0
            other_opens = geometry.rises[unit, 2] > 0.0
            if opens != other_opens:  # The line enters by one edge and leaves by the other, if at all.
                intercept, rise = where(beyond, sign * intercept, 0.0), where(beyond, sign * rise, 0.0)
                _put(events, count, place, nudge, intercept, rise)
                _put(events, count + 1, other, other_nudge, -intercept, -rise)
                count += 2
                continue
            # The gate opens at the later edge, or shuts at the earlier one.
            place, nudge = where(beyond, other, place), where(beyond, other_nudge, nudge)
        if not opens:
            start_intercept, start_rise = start_intercept + intercept, start_rise + rise
        _put(events, count, place, nudge, sign * intercept, sign * rise)
        count += 1
    return count, start_intercept, start_rise


@inlined
def _distance(events: Array, first: int, second: int) -> Real:
    """How far the second event lies past the first. Between twins it keeps the nudges' digits."""
    places = load(events, (second, _PLACE)) - load(events, (first, _PLACE))
    return places + (load(events, (second, _NUDGE)) - load(events, (first, _NUDGE)))


@inlined
def _sort(events: Array, count: int) -> None:
    """Sort each lane's events by their place.

    This is Batcher's merge exchange (Knuth's Algorithm 5.2.2M), which compares the same pairs in every lane.
    """
    top = 1
    while 2 * top < count:
        top *= 2
    bit = top
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            first = wanted
            while first + distance < count:
                swap = _distance(events, first, first + distance) < 0.0
                for field in range(EVENT_FIELDS):
                    low, high = load(events, (first, field)), load(events, (first + distance, field))
                    store(events, (first, field), where(swap, high, low))
                    store(events, (first + distance, field), where(swap, low, high))
                first += 1
                if first & bit != wanted:
                    first += bit
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2


@inlined
def _integrate(events: Array, count: int, intercept: Real, rise: Real) -> Real:
    """∫ residual²·φ(t) dt along each line, given its sorted events and the residual before the first."""
    result, low, whole = broadcast(0.0), cut_at(broadcast(-CUTOFF)), broadcast(CUTOFF)
    for index in range(count):
        high = cut_at(load(events, (index, _PLACE)) + load(events, (index, _NUDGE)))
        length = _distance(events, index - 1, index) if index else whole
        result += integral_of_square(low, high, length, intercept, rise)
        low = high
        intercept, rise = intercept + load(events, (index, _INTERCEPT)), rise + load(events, (index, _RISE))
    return result + integral_of_square(low, cut_at(whole), whole, intercept, rise)


@inlined
def _add_family(
    family: int,
    lines: int,
    between: bool,
    integrand: Integrand,
    units: Array,
    geometry: Geometry,
    tile: LineTile,
    pace: Array,
) -> None:
    """Add to `tile.fresh` the weighted integrals along a lattice of so many `lines` of one family.

    With `between`, it takes the lines halfway between those, which double that lattice.
    """
    point, values, events, fresh, _ = tile
    stride = 2**32 // lines
    for first in range(0, lines, LANES):
        if read(pace, 0) >= ABORT:
            return
        position = count_from(first) * np.uint64(stride) + np.uint64(stride // 2 if between else 0)
        size = _place_lines(position, family, integrand, geometry.affines, point)
        _evaluate_affines(integrand, geometry.affines, point, values)
        count, intercept, rise = _list_events(integrand, units, geometry, values, events)
        _sort(events, count)
        row, weight = first % COSETS // LANES, _weight(size, integrand, geometry.affines, values)
        store(fresh, row, fma(weight, _integrate(events, count, intercept, rise), load(fresh, row)))


@inlined
def _absorb(fresh: Array, sums: Array, between: bool) -> tuple[float, float]:
    """Move `fresh` into the cosets' sums. Returns their total, and its relative standard error.

    With `between`, the lattice has doubled: the old line k has become 2k, and the fresh line k is 2k + 1.
    """
    for coset in range(COSETS):
        sums[1, coset] = 0.0
    for coset in range(COSETS):
        if between:
            sums[1, 2 * coset % COSETS] += sums[0, coset]
        sums[1, (2 * coset + 1) % COSETS if between else coset] += fresh[coset // LANES, coset % LANES]
        fresh[coset // LANES, coset % LANES] = 0.0
    result = scatter = 0.0
    for coset in range(COSETS):
        sums[0, coset] = sums[1, coset]
        result += sums[0, coset]
    for coset in range(COSETS):
        deviation = sums[0, coset] / result - 1.0 / COSETS
        scatter = fma(deviation, deviation, scatter)
    return result, sqrt(scatter * COSETS / (COSETS - 1))


@inlined
def _share_lines(integrand: Integrand, affines: Array) -> int:
    """Give the size of the central family's first lattice, and fit the far families' shares to it.

    Each share is rounded up, so that its family has a power of two of lines, and at least COSETS.
    """
    families = integrand.affines - integrand.unit_affines
    lines = fewest_lines(integrand.columns - ACROSS) * (2 if families else 1)
    while lines < COSETS * families:
        lines *= 2
    for row in range(integrand.unit_affines, integrand.affines):
        share = COSETS / lines
        while share * (1.0 + TIE) < affines[row, ALONG]:
            share *= 2.0
        affines[row, ALONG] = share
    return lines


@kernel
def line_losses(
    students: Array,
    teacher: Array,
    tolerance: float,
    span: SignedUnits,
    geometry: Geometry,
    tile: LineTile,
    losses: Array,
    pace: Array,
) -> None:
    """Fill `losses` with each student's loss, or with NaN if the student is not finite.

    Lines are added until the relative standard error is under the `tolerance`. The three tuples of scratch
    must hold zeros at first. Once the pace says ABORT, it returns with the losses unfinished.
    """
    units, parts = span.units, span.parts
    for index in range(len(students)):
        count, of_teacher = add_units(teacher, -1.0, 0, span)
        count, of_student = add_units(students[index], 1.0, count, span)
        constant = of_teacher + of_student
        if math.isnan(constant):
            losses[index] = math.nan
            continue
        pair_units(count, span, pace)
        columns = find_coordinates(count, span, geometry.shares, pace)
        if read(pace, 0) >= ABORT:
            return
        edges = list_edges(units, parts, count, columns, geometry)
        choose_direction(edges, columns, geometry.normals, geometry.shares, geometry.directions)
        align(parts, 2 * count, columns, geometry.directions)
        align(geometry.nearest, edges, columns, geometry.directions)
        std = sqrt(1.0 + 4.0 / max(columns - ACROSS, 3))
        unit_affines = write_unit_affines(units, parts, count, columns, geometry)
        affines = write_far_affines(edges, columns, std, unit_affines, geometry)
        integrand = Integrand(count, columns, unit_affines, affines, constant, std)

        lines, between = _share_lines(integrand, geometry.affines), False
        while True:
            for family in range(1 + affines - unit_affines):
                share = geometry.affines[unit_affines + family - 1, ALONG] if family else 1.0
                _add_family(family, int(share * lines), between, integrand, units, geometry, tile, pace)
            if read(pace, 0) >= ABORT:
                return
            result, error = _absorb(tile.fresh, tile.sums, between)
            if between:
                lines *= 2
            between = True
            if not error > tolerance or lines >= _MOST_LINES:
                break
        losses[index] = larger(0.5 * result / lines, 0.0)
