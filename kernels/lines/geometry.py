"""Which way the lines run, and where they meet the units' edges, at which the gates open and shut.

All that the integral along a line needs is an affine function of where the line lies. Such a function, an
*affine*, is a row like those of `SignedUnits.parts`: a constant, the rise along the line, and a factor for
each coordinate across it.
"""

from typing import NamedTuple

from fastneuron.kernels.lines.span import (
    ANGLE,
    COSINE,
    GAIN,
    MULTIPLE,
    NORM,
    SINE,
    STAKE,
    TIE,
    TWIN,
    shares_by_stake,
)
from fastneuron.kernels.maths.elementary import exp
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma, sqrt

ALONG, ACROSS = 1, 2  # the columns of an affine: its rise, and the first of the coordinates across

_OUT_OF_REACH = 13.0  # An edge more standard deviations away has no say in where the lines run.
_WELL_CROSSED = 1.6  # A direction with a smaller mean of 1/|cos| is good enough.
_TURNS = 16  # the most directions that are tried
_LEAST_RISE = 1e-14  # of |w|, so that an edge parallel to the lines is still met, far away
_FAR = 1.5  # An edge further away, in the lines' standard deviations, gets lines of its own.


class Geometry(NamedTuple):
    """The edges and affines of one student with its teacher. Each thread has its own.

    A real unit has one affine: where the line meets its edge. A complex unit has three: its output, and where
    the line meets each edge, or how far that is past its twin's. The far edges' affines come last. An edge's
    *margin* is the linear function of z that is 0 on the edge, and positive on the open side.
    """

    affines: Array  # (5·units + 3, columns)
    first_affine: Array  # (units,), integers: each unit's first row of `affines`
    rises: Array  # (units, 3): along a line, of the unit's output and of the margins of its two edges
    normals: Array  # (2·units, columns): each edge's normal
    nearest: Array  # (2·units, columns): each edge's stake, and its point that is nearest to the origin
    shares: Array  # (2·units,): of the effort, for each edge
    directions: Array  # (3, columns): the best so far, the one on trial, and a turn


@inlined
def _inner(left: Array, row: int, right: Array, other: int, start: int, stop: int) -> float:
    """The dot product of left[row] and right[other], over the columns from `start` to `stop`."""
    result = 0.0
    for k in range(start, stop):
        result = fma(left[row, k], right[other, k], result)
    return result


@inlined
def _mix(
    to: Array, row: int, p: float, left: Array, i: int, q: float, right: Array, j: int, stop: int
) -> None:
    """to[row] = p·left[i] + q·right[j], in the first `stop` columns."""
    for k in range(stop):
        to[row, k] = fma(p, left[i, k], q * right[j, k])


@inlined
def _away_from_zero(value: float, least: float) -> float:
    """The value, or `least` in its place if it is within ±least of 0."""
    return max(value, least) if value >= -least else min(value, -least)


@inlined
def list_edges(units: Array, parts: Array, count: int, columns: int, geometry: Geometry) -> int:
    """Fill `normals`, `nearest` and `shares` for the edges within reach. Returns their number.

    A twin's edges stand for those of the unit that is held as a difference from it.
    """
    edges = 0
    for unit in range(count):
        if units[unit, TWIN] >= 0.0:
            continue
        a, c, cosine, per_norm = 2 * unit, 2 * unit + 1, units[unit, COSINE], 1.0 / units[unit, NORM]
        for edge in range(1 if cosine == 0.0 else 2):
            sine = (1 - 2 * edge) * units[unit, SINE]
            # In the plane of z, (re, im) leads from the bias to the edge's nearest point, in units of |w|.
            radius = max(parts[a, 0] * cosine + parts[c, 0] * sine, 0.0)
            re, im = (radius * cosine - parts[a, 0]) * per_norm, (radius * sine - parts[c, 0]) * per_norm
            if re * re + im * im < _OUT_OF_REACH * _OUT_OF_REACH:
                _mix(
                    geometry.normals, edges, sine * per_norm, parts, a, -cosine * per_norm, parts, c, columns
                )
                _mix(geometry.nearest, edges, re * per_norm, parts, a, im * per_norm, parts, c, columns)
                geometry.nearest[edges, 0] = units[unit, STAKE] * exp(-0.5 * (re * re + im * im))
                edges += 1
    shares_by_stake(geometry.nearest, edges, 0, geometry.shares)
    return edges


@inlined
def choose_direction(edges: int, columns: int, normals: Array, shares: Array, directions: Array) -> None:
    """Write into directions[0] a direction for the lines that crosses the edges steeply.

    It seeks a low Σ share/|cos| over the angles to the edges' normals, since the variance from thin wedges
    grows with that. It begins at a signed sum of the normals, and turns by ever smaller steps.
    """
    best, trial, turn = 0, 1, 2
    for k in range(columns):
        directions[best, k] = directions[trial, k] = directions[turn, k] = 0.0
    directions[trial, ALONG] = 1e-3
    for edge in range(edges):
        sign = 1.0 if _inner(normals, edge, directions, trial, ALONG, columns) >= -TIE else -1.0
        _mix(directions, trial, 1.0, directions, trial, sign * sqrt(shares[edge]), normals, edge, columns)
    lowest, step = 1e300, 0.0
    for attempt in range(_TURNS):
        _mix(directions, trial, 1.0, directions, trial, step, directions, turn, columns)
        per_length = 1.0 / sqrt(_inner(directions, trial, directions, trial, ALONG, columns))
        _mix(directions, trial, per_length, directions, trial, 0.0, directions, trial, columns)
        _mix(directions, turn, 0.0, directions, trial, 0.0, directions, trial, columns)
        score = 0.0
        for edge in range(edges):
            cosine = _away_from_zero(_inner(normals, edge, directions, trial, ALONG, columns), 1e-9)
            score += shares[edge] / abs(cosine)
            _mix(directions, turn, 1.0, directions, turn, shares[edge] / cosine, normals, edge, columns)
        if score < lowest * (1.0 - TIE):
            lowest = score
            _mix(directions, best, 1.0, directions, trial, 0.0, directions, trial, columns)
        if score < _WELL_CROSSED:
            return
        length = sqrt(_inner(directions, turn, directions, turn, ALONG, columns) + 1e-300)
        step = 0.9 / ((1 + attempt) * length)


@inlined
def align(rows: Array, count: int, columns: int, directions: Array) -> None:
    """Reflect the coordinates of the first `count` rows, so that the chosen direction is the axis ALONG."""
    lead = directions[0, ALONG]
    sign = 1.0 if lead >= -TIE else -1.0
    for row in range(count):
        along = _inner(rows, row, directions, 0, ALONG, columns)
        share = (along + sign * rows[row, ALONG]) / (1.0 + sign * lead)
        for k in range(ACROSS, columns):
            rows[row, k] = fma(-share, directions[0, k], rows[row, k])
        rows[row, ALONG] = along


@inlined
def write_unit_affines(units: Array, parts: Array, count: int, columns: int, geometry: Geometry) -> int:
    """Fill `rises`, `first_affine` and the units' affines, as `Geometry` has them. Returns how many.

    A line meets an edge at t = −margin/rise, with the margin taken at t = 0.
    """
    affines, rises, row = geometry.affines, geometry.rises, 0
    for unit in range(count):
        a, c, twin = 2 * unit, 2 * unit + 1, int(units[unit, TWIN])
        gain, sine, least = units[unit, GAIN], units[unit, SINE], _LEAST_RISE * units[unit, NORM]
        geometry.first_affine[unit] = row
        if units[unit, COSINE] == 0.0:
            rise = _away_from_zero(parts[a, ALONG], least)
            rises[unit, 0], rises[unit, 1] = gain * rise, rise
            _mix(affines, row, -1.0 / rise, parts, a, 0.0, parts, a, columns)
            row += 1
            continue
        base, multiple = (twin, units[unit, MULTIPLE]) if twin >= 0 else (unit, 0.0)
        _mix(affines, row, gain * multiple, parts, 2 * base, gain, parts, a, columns)
        rises[unit, 0] = affines[row, ALONG]
        half_gap = 0.5 * multiple * (units[unit, ANGLE] - units[base, ANGLE])
        for edge in range(1, 3):
            side, at = 2 * edge - 3, row + edge
            _mix(affines, at, sine, parts, a, side * units[unit, COSINE], parts, c, columns)
            rise = affines[at, ALONG]
            if twin >= 0:  # Take what the margin has beyond the twin's, where the line meets the twin's edge.
                more_sine = half_gap * (units[unit, COSINE] + units[twin, COSINE])
                more_cosine = -half_gap * (sine + units[twin, SINE])
                _mix(affines, at, 1.0, affines, at, more_sine, parts, 2 * twin, columns)
                _mix(affines, at, 1.0, affines, at, side * more_cosine, parts, 2 * twin + 1, columns)
                rise = fma(multiple, rises[twin, edge], affines[at, ALONG])
                twin_edge = geometry.first_affine[twin] + edge
                _mix(affines, at, 1.0, affines, at, affines[at, ALONG], affines, twin_edge, columns)
            rises[unit, edge] = _away_from_zero(rise, least)
            _mix(affines, at, -1.0 / rises[unit, edge], affines, at, 0.0, affines, at, columns)
        row += 3
    return row


@inlined
def write_far_affines(edges: int, columns: int, std: float, row: int, geometry: Geometry) -> int:
    """Append, from `row` on, an affine for each edge that few lines would pass. Returns the count of all.

    Such a *far* edge gets a family of lines around its nearest point μ. Its affine μ·x − |μ|²/2, over the
    lines' variance, is the logarithm of that family's density over the central one's. In place of a rise it
    holds the edge's share.
    """
    for edge in range(edges):
        size = _inner(geometry.nearest, edge, geometry.nearest, edge, ACROSS, columns)
        if sqrt(size) > _FAR * std:
            _mix(geometry.affines, row, 1.0, geometry.nearest, edge, 0.0, geometry.nearest, edge, columns)
            geometry.affines[row, 0], geometry.affines[row, ALONG] = -0.5 * size, geometry.shares[edge]
            row += 1
    return row
