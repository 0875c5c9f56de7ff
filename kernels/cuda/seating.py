"""How the threads of a block divide the samples of a tile and their coordinates.

A tile holds `lanes` samples by coordinate: rows `x_re (d)`, `x_im (d)`, then the label. A sample is shared by
`parts` threads. Thread `part·lanes + lane` holds the coordinates `part`, `part + parts`, … of its lane, so
neighbouring threads read neighbouring numbers at any d, and each number leaves main memory once.
"""

from typing import NamedTuple

THREADS = 256  # in a block
MOST_HELD = 5  # coordinates of a thread whose weights, inputs and sums all fit in its registers
_BYTES_IN_FLIGHT = 160  # of one thread; 512 of them then keep a multiprocessor's share of the bus busy
_MOST_DEPTH = 4


class Seating(NamedTuple):
    """The division of a block's threads. A kernel has these numbers compiled in."""

    dim: int
    parts: int  # threads that share a sample
    lanes: int  # samples in a tile
    held: int  # complex coordinates that each thread holds
    depth: int  # tiles that are loaded before the first is used

    @property
    def threads(self) -> int:
        return self.parts * self.lanes

    @property
    def tile_values(self) -> int:
        return (2 * self.dim + 1) * self.lanes


def seating_of(dim: int, itemsize: int) -> Seating:
    """The seating with the fewest threads for a sample whose coordinates fit in their registers, if any."""
    parts = 1
    while parts * MOST_HELD < dim and parts < THREADS:
        parts *= 2
    held = -(-dim // parts)
    depth = min(max(1, _BYTES_IN_FLIGHT // ((2 * held + 1) * itemsize)), _MOST_DEPTH)
    return Seating(dim, parts, THREADS // parts, held, depth)
