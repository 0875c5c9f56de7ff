"""Copying a user's own arrays, x (n, 2d) and y (n, parts), into the tiles that the passes read."""

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.passes.tiles import blank_from, output_at, tiles_for
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Struct


class Given(Struct):
    """A user's inputs and labels."""

    x: Array
    y: Array


@inlined
def _lay_out(x: Array, y: Array, tiles: Array) -> None:
    """Copy each row of `x`, and then that of `y`, into its lane, and fill the last tile with blanks."""
    inputs = x.shape[1]
    for tile in range(tiles_for(len(x))):
        for lane in range(min(LANES, len(x) - tile * LANES)):
            for k in range(inputs):
                store(tiles, (tile, k, lane), load(x, (tile * LANES + lane, k)))
            for part in range(y.shape[1]):
                store(tiles, (tile, inputs + part, lane), load(y, (tile * LANES + lane, part)))
    blank_from(tiles, len(x))


@kernel
def lay_out(x: Array, y: Array, tiles: Array) -> None:
    """Copy these samples into `tiles`. `y` may have no columns, if the rows of `x` end in their labels."""
    _lay_out(x, y, tiles)


@kernel
def make_given(given: Given, _repeat: int, _step: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the given samples from `first_tile` on. It serves as a pass's `make`."""
    first, end = first_tile * LANES, (first_tile + len(tiles)) * LANES
    _lay_out(given.x[first:end], given.y[first:end], tiles)


@kernel
def forward_given(
    sigma: Sigma, point: Array, sectors: Array, x: Array, no_labels: Array, block: Array, out: Array
) -> None:
    """Write the model's outputs on `x` to `out` (tile, part, LANES).

    `no_labels` is an array (LANES, 0), and `block` is room for one tile.
    """
    for tile in range(len(out)):
        _lay_out(x[tile * LANES : (tile + 1) * LANES], no_labels, block)
        re, im = output_at(sigma, point, sectors, block, 0, x.shape[1] // 2)
        store(out, (tile, 0), re)
        if sigma.parts == 2:
            store(out, (tile, 1), im)
