"""Passes over a user's own arrays, x (n, 2d) and y (n,), laid out as tiles one cached block at a time."""

from fastneuron.kernels.compiling import kernel, subroutine
from fastneuron.kernels.lane_memory import store
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import PHASE, output_of, sector_of
from fastneuron.kernels.passes import add_tiles, drain
from fastneuron.kernels.tiles import Array, blank_from, preactivation


@subroutine
def _lay_out(x: Array, y: Array, tiles: Array) -> int:
    """Returns the number of tiles filled."""
    inputs = x.shape[1]
    for sample in range(len(x)):
        tile, lane = sample // LANES, sample % LANES
        for k in range(inputs):
            tiles[tile, k, lane] = x[sample, k]
        tiles[tile, inputs, lane] = y[sample]
    blank_from(tiles, len(x))
    return (len(x) + LANES - 1) // LANES


@kernel
def fill_from_rows(x: Array, y: Array, tiles: Array) -> None:
    _lay_out(x, y, tiles)


@kernel
def sum_terms(point: Array, window: float, x: Array, y: Array, block: Array, sums: Array, out: Array) -> None:
    """The gradient's sums over these samples. `sums` is zeroed scratch."""
    sector, step = sector_of(point[x.shape[1] + PHASE], window), len(block) * LANES
    for first in range(0, len(x), step):
        filled = _lay_out(x[first : first + step], y[first : first + step], block)
        add_tiles(point, sector, block[:filled], sums)
    drain(sums, out)


@kernel
def fill_outputs(point: Array, x: Array, block: Array, out: Array) -> None:
    """The forward pass, into `out` (tile, LANES)."""
    sector = sector_of(point[x.shape[1] + PHASE], 0.0)
    for tile in range(len(out)):
        _lay_out(x[tile * LANES : (tile + 1) * LANES], out[tile], block)  # the labels are not read
        a, c = preactivation(point, block, 0, x.shape[1] // 2)
        store(out, tile, output_of(a, c, sector))
