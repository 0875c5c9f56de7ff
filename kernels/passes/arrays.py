"""A user's own arrays, x (n, 2d) and y (n, parts), laid out as tiles."""

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.passes.tiles import blank_from, output_at, tiles_for
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Struct


class Given(Struct):
    x: Array
    y: Array


@inlined
def _lay_out(x: Array, y: Array, tiles: Array) -> None:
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
    _lay_out(x, y, tiles)


@kernel
def make_given(given: Given, _repeat: int, _step: int, first_tile: int, tiles: Array) -> None:
    first, end = first_tile * LANES, (first_tile + len(tiles)) * LANES
    _lay_out(given.x[first:end], given.y[first:end], tiles)


@kernel
def forward_given(
    sigma: Sigma, point: Array, sectors: Array, x: Array, no_labels: Array, block: Array, out: Array
) -> None:
    """The forward pass, into `out` (tile, part, LANES). `block` is room for one tile."""
    for tile in range(len(out)):
        _lay_out(x[tile * LANES : (tile + 1) * LANES], no_labels, block)
        re, im = output_at(sigma, point, sectors, block, 0, x.shape[1] // 2)
        store(out, (tile, 0), re)
        if sigma.parts == 2:
            store(out, (tile, 1), im)
