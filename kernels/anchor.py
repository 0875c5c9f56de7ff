"""The anchor pass: list the samples near an edge, and sum up all the others once.

A sample far from both edges keeps its gate while the neuron stays near the anchor. The squared residuals of all
such samples are then one quadratic *form* in v = (w − w₀, b_re − b₀, 1), the Gram matrix of the open samples'
(x, 1, residual). Its product with v is their gradient.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.lane_memory import load, prefetch, store
from fastneuron.kernels.lanes import LANES, broadcast, mask_bits, total
from fastneuron.kernels.neuron import PHASE, along_edge, gate_of, margin_of, residual_of, sector_of
from fastneuron.kernels.passes import tiles_ahead
from fastneuron.kernels.primitives import fma, where
from fastneuron.kernels.tiles import Array, preactivation


@inlined
def _copy_lanes(chosen: int, tile: Array, listed: Array, count: int, rows: int) -> int:
    """Append the chosen lanes to the list. Those past its room are only counted."""
    while chosen:
        if count < len(listed) * LANES:
            lane = trailing_zeros(chosen)
            for row in range(rows):
                listed[count // LANES, row, count % LANES] = tile[row, lane]
        count += 1
        chosen &= chosen - 1
    return count


@inlined
def _add_gram(staged: Array, tiles: int, form: Array) -> None:
    """Add the lower triangle of the Gram matrix of `staged` (row, tile, LANES) to the flat `form`."""
    size = len(staged)
    for i in range(0, size, 2):
        for j in range(0, i + 1, 2):
            s00 = s01 = s10 = s11 = broadcast(0.0)
            for tile in range(tiles):
                u0, u1 = load(staged, (i, tile)), load(staged, (i + 1, tile))
                v0, v1 = load(staged, (j, tile)), load(staged, (j + 1, tile))
                s00, s01, s10, s11 = fma(u0, v0, s00), fma(u0, v1, s01), fma(u1, v0, s10), fma(u1, v1, s11)
            form[i * size + j] += total(s00)
            form[i * size + j + 1] += total(s01)
            form[(i + 1) * size + j] += total(s10)
            form[(i + 1) * size + j + 1] += total(s11)


@subroutine
def sift(
    anchor: Array,
    bounds: tuple[float, float, float],
    tiles: Array,
    listed: Array,
    count: int,
    staged: Array,
    form: Array,
) -> int:
    """List the samples with |m| ≤ reach·|z| + skin·|(x, bias input)|; add the rest to `form`. Returns the count."""
    reach, skin, bias_input = bounds
    dim = tiles.shape[1] // 2
    inputs, ahead = 2 * dim, tiles_ahead(2 * dim + 1)
    sector = sector_of(anchor[inputs + PHASE], 0.0)
    closed_errors = broadcast(0.0)
    for tile in range(len(tiles)):
        a, c = preactivation(anchor, tiles, tile, dim)
        label = load(tiles, (tile, inputs))
        squared_length = broadcast(bias_input)
        for k in range(inputs):
            prefetch(tiles, (tile + ahead, k))
            x = load(tiles, (tile, k))
            squared_length = fma(x, x, squared_length)
        prefetch(tiles, (tile + ahead, inputs))
        depth = abs(margin_of(a, c, sector))
        slack = depth - reach * (depth + abs(along_edge(a, c, sector)))  # the sum bounds |z| without a root
        far = (slack > 0.0) & (slack * slack > skin * skin * squared_length)
        real = label == label
        count = _copy_lanes(mask_bits(real & ~far), tiles[tile], listed, count, inputs + 1)

        residual = where(far, residual_of(a, c, label, sector), 0.0)
        is_open = far & real & gate_of(a, c, sector)
        closed_errors = where(is_open, closed_errors, fma(residual, residual, closed_errors))
        for k in range(inputs):
            store(staged, (k, tile), where(is_open, load(tiles, (tile, k)), 0.0))
        store(staged, (inputs, tile), where(is_open, 1.0, 0.0))
        store(staged, (inputs + 1, tile), where(is_open, residual, 0.0))
    _add_gram(staged, len(tiles), form)
    form[len(staged) ** 2 - 1] += total(closed_errors)
    return count


@subroutine
def evaluate_form(form: Array, anchor: Array, point: Array, slopes: Array) -> float:
    """The form's sum of squared residuals at `point`. Its product with v goes to `slopes`."""
    last = len(form) - 1
    for i in range(last + 1):
        slopes[i] = form[last, i]
    for j in range(last):
        offset = point[j] - anchor[j]
        for i in range(last + 1):
            slopes[i] = fma(form[j, i], offset, slopes[i])
    errors = slopes[last]
    for j in range(last):
        errors = fma(point[j] - anchor[j], slopes[j], errors)
    return max(errors, 0.0)


@subroutine
def move_form(form: Array, anchor: Array, new_anchor: Array, moved: Array) -> None:
    """Write the same quadratic about another anchor."""
    last = len(form) - 1
    moved[last, last] = evaluate_form(form, anchor, new_anchor, moved[last])
    for i in range(last):
        for j in range(last):
            moved[i, j] = form[i, j]
        moved[i, last] = moved[last, i]
