"""Coordinates in the span of the teacher's units and the start's: the complex span, unless all are real.

The exact gradient lies in that span, so a descent that is linear in it never leaves, and its step need not
grow with d. The basis has a row for each real coordinate. It is orthonormal but for rows of zeros, and begins
with the teacher's first direction. In a complex span its second half is i times its first.
"""

from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.descent.starts import ROW_POINT
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, EXTRAS
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, load_run, store, store_run
from fastneuron.kernels.simd.primitives import fma, sqrt
from fastneuron.kernels.simd.threads import ABORT, read


@inlined
def _project_out(basis: Array, filled: int, room: int, rest: Array, placed: Array) -> float:
    """Move the components of `rest` (1, 2d) along the basis into `placed`. Returns the squared size left.

    The basis has `room` rows, or two such blocks in a complex span, and the first `filled` of each are in
    use.
    """
    inputs = basis.shape[1]
    for row in range(len(basis)):
        if row % room >= filled:
            continue
        re = im = 0.0
        for k in range(0, inputs, 2):
            re = fma(load(rest, (0, k)), load(basis, (row, k)), re)
            im = fma(load(rest, (0, k + 1)), load(basis, (row, k + 1)), im)
        for k in range(inputs):
            store(rest, (0, k), fma(-(re + im), load(basis, (row, k)), load(rest, (0, k))))
        placed[row] += re + im
    return squared_size(rest, 0, inputs)


@inlined
def _nearest_before(units: Array, unit: int, inputs: int) -> int:
    """The earlier unit whose weights are nearest to this one's, or −1 if the origin is nearer."""
    nearest, least = -1, squared_size(units, unit, inputs)
    for other in range(unit):
        distance = 0.0
        for k in range(inputs):
            gap = load(units, (unit, k)) - load(units, (other, k))
            distance = fma(gap, gap, distance)
        if distance < least:
            nearest, least = other, distance
    return nearest


@inlined
def _place(units: Array, basis: Array, rest: Array, placed: Array, is_complex: bool, pace: Array) -> None:
    """Build one start's `basis` from its `units`, and write the units' coordinates into `placed`.

    This is Gram–Schmidt, with each projection made twice. Unit j gives row j of the basis, unless the second
    projection still halves the squared remainder, which shows that remainder to be rounding.
    """
    span, inputs = basis.shape
    dim = inputs // 2
    room = span // 2 if is_complex else span
    for unit in range(len(units)):
        if read(pace, 0) >= ABORT:
            return
        # A unit is measured from its nearest neighbour, so that a copy gets exactly the same coordinates.
        base = _nearest_before(units, unit, inputs)
        for k in range(inputs):
            rest[0, k] = units[unit, k] - (units[base, k] if base >= 0 else 0.0)
        for k in range(span):
            placed[unit, k] = placed[base, k] if base >= 0 else 0.0
        before = _project_out(basis, unit, room, rest, placed[unit])
        after = _project_out(basis, unit, room, rest, placed[unit])
        if unit < room and after >= max(0.5 * before, COLLAPSED_SIZE):
            placed[unit, unit] = sqrt(after)
            for k in range(inputs):
                basis[unit, k] = rest[0, k] / placed[unit, unit]
            for k in range(dim if is_complex else 0):
                basis[room + unit, k] = -basis[unit, dim + k]
                basis[room + unit, dim + k] = basis[unit, k]
        for k in range(EXTRAS):
            placed[unit, span + k] = units[unit, inputs + k]


@kernel
def place_in_spans(
    units: Array, bases: Array, rest: Array, placed: Array, is_complex: bool, pace: Array
) -> None:
    """Find each start's basis, and the coordinates of its `units`, which begin with the teacher's.

    They go into `bases` and `placed`, which must hold zeros, and are left unfinished once the pace says
    ABORT. `rest` (1, 2d) is scratch.
    """
    for start in range(len(units)):
        _place(units[start], bases[start], rest, placed[start], is_complex, pace)


@inlined
def _leave_span(basis: Array, row: Array, unit: int, inputs: int, weights: Array) -> None:
    """Replace one unit's coordinates x in a recorded `row` by its weights Σ x_j·basis[j].

    The weights take more room, and overwrite the coordinates of later units. So the last unit must go first.
    """
    span = len(basis)
    old, new = ROW_POINT + unit * (span + EXTRAS), ROW_POINT + unit * (inputs + EXTRAS)
    for k in range(0, inputs, LANES):
        run = load(row, old) * load_run(basis, (0, k))
        for j in range(1, span):
            run = fma(load(row, old + j), load_run(basis, (j, k)), run)
        store_run(weights, k, run)
    for k in range(EXTRAS - 1, -1, -1):
        store(row, new + inputs + k, load(row, old + span + k))
    whole = inputs - inputs % LANES
    for k in range(0, whole, LANES):
        store_run(row, new + k, load_run(weights, k))
    for k in range(whole, inputs, 2):
        store(row, new + k, load(weights, k))
        store(row, new + k + 1, load(weights, k + 1))


@kernel
def leave_spans(bases: Array, counts: Array, rows: Array, width: int, weights: Array, pace: Array) -> None:
    """Turn the points of each start's first `counts[start]` rows into weights, in place.

    The bases' rows are padded to whole lanes, and `weights` is scratch of that length.
    It leaves the rows unfinished once the pace says ABORT.
    """
    inputs = (rows.shape[2] - ROW_POINT) // width - EXTRAS
    for start in range(len(bases)):
        basis = bases[start]
        for unit in range(width - 1, -1, -1):
            for place in range(counts[start]):
                if read(pace, 0) >= ABORT:
                    return
                _leave_span(basis, rows[start, place], unit, inputs, weights)
