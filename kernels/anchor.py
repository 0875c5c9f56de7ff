"""The anchor pass: list the samples near a threshold, and sum up all the others once, as forms.

A plain anchor lists the whole edge window and a margin around it. A *banded* one lists only the samples near
the edge or a step of K, and sums up the bands between them too.
"""

from typing import NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.elementary import smaller
from fastneuron.kernels.forms import BAND, FORMS, OPEN, SIGNED_BAND
from fastneuron.kernels.lane_memory import load, store
from fastneuron.kernels.lanes import LANES, broadcast, mask_bits, total
from fastneuron.kernels.neuron import PHASE, edge_weight, gate_of, margin_of, residual_of, sector_of, signed
from fastneuron.kernels.primitives import fma, sqrt, where
from fastneuron.kernels.tiles import Array, fetch_ahead, preactivation

# Rows of `marks`: each form's weight for a sample, then its residual.
RESIDUAL = FORMS
MARKS = FORMS + 1


class Margins(NamedTuple):
    """A sample is listed within reach·|z| + skin·|x| of a threshold on m."""

    window: float
    reach: float
    skin: float
    banded: bool
    has_bias: bool  # then x has one more coordinate, of 1


@inlined
def _copy_lanes(chosen: int, tile: Array, listed: Array, count: int) -> int:
    """Append the chosen lanes to the list. Those past its room are only counted."""
    while chosen:
        if count < len(listed) * LANES:
            lane = trailing_zeros(chosen)
            for row in range(len(tile)):
                listed[count // LANES, row, count % LANES] = tile[row, lane]
        count += 1
        chosen &= chosen - 1
    return count


@subroutine
def sift(anchor: Array, margins: Margins, tiles: Array, listed: Array, count: int, marks: Array) -> int:
    """Append the samples near a threshold to the list, and mark the others. Returns the list's new length."""
    dim = tiles.shape[1] // 2
    inputs = 2 * dim
    sector = sector_of(anchor[inputs + PHASE], margins.window)
    for tile in range(len(tiles)):
        a, c = preactivation(anchor, tiles, tile, dim)
        label = load(tiles, (tile, inputs))
        squared_length = broadcast(margins.has_bias)
        for k in range(dim):
            fetch_ahead(tiles, tile, dim + k)
            x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
            squared_length += fma(x_re, x_re, x_im * x_im)
        fetch_ahead(tiles, tile, inputs)

        depth, modulus = abs(margin_of(a, c, sector)), sqrt(fma(a, a, c * c))
        distance = fma(-margins.window, modulus, depth)
        if margins.banded:  # inside the window: to K's steps, the edge, and the change of sign(c)
            to_steps = smaller(-distance, abs(fma(-0.5 * margins.window, modulus, depth)))
            distance = where(distance < 0.0, smaller(to_steps, smaller(depth, abs(c))), distance)
        slack = fma(-margins.reach, modulus, distance)
        far = (slack > 0.0) & (slack * slack > margins.skin * margins.skin * squared_length)
        count = _copy_lanes(mask_bits((label == label) & ~far), tiles[tile], listed, count)

        frozen = (label == label) & far
        store(marks, (RESIDUAL, tile), where(frozen, residual_of(a, c, label, sector), 0.0))
        store(marks, (OPEN, tile), where(frozen & gate_of(a, c, sector), 1.0, 0.0))
        if margins.banded:
            band = where(frozen, edge_weight(a, c, sector, 1.0), 0.0)
            store(marks, (BAND, tile), band)
            store(marks, (SIGNED_BAND, tile), signed(band, c))
    return count


@subroutine
def add_to_form(tiles: Array, marks: Array, kind: int, staged: Array, form: Array) -> None:
    """Add the marked samples to the lower triangle of one form. `staged` is scratch (2d + 2, tile, LANES)."""
    inputs = tiles.shape[1] - 1
    weights = weighted_residuals = errors = broadcast(0.0)
    for tile in range(len(tiles)):
        weight, residual = load(marks, (kind, tile)), load(marks, (RESIDUAL, tile))
        open_weight = weight * load(marks, (OPEN, tile))
        for k in range(inputs):
            store(staged, (k, tile), open_weight * load(tiles, (tile, k)))
        store(staged, (inputs, tile), open_weight)
        store(staged, (inputs + 1, tile), weight * residual)
        weights, weighted_residuals = weights + open_weight, fma(weight, residual, weighted_residuals)
        errors = fma(residual, residual, errors)
    form[inputs, inputs] += total(weights)
    form[inputs + 1, inputs] += total(weighted_residuals)
    form[inputs + 1, inputs + 1] += total(errors)

    for j in range(0, inputs, 2):
        for i in range(j, inputs + 2, 2):
            s00 = s01 = s10 = s11 = broadcast(0.0)
            for tile in range(len(tiles)):
                u0, u1 = load(staged, (i, tile)), load(staged, (i + 1, tile))
                x0, x1 = load(tiles, (tile, j)), load(tiles, (tile, j + 1))
                s00, s01, s10, s11 = fma(u0, x0, s00), fma(u0, x1, s01), fma(u1, x0, s10), fma(u1, x1, s11)
            form[i, j] += total(s00)
            form[i, j + 1] += total(s01)
            form[i + 1, j] += total(s10)
            form[i + 1, j + 1] += total(s11)
