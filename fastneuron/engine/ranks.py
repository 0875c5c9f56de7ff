"""The processes that make one run together. This class is a process on its own; `fastneuron.mpi` has several.

Every rank must call the same methods in the same order.
"""

from collections.abc import Sequence

from fastneuron.kernels.simd.memory import Array


class Ranks:
    number, size = 0, 1
    number_on_node = 0

    def bounds(self, count: int) -> list[int]:
        """Rank r owns the items from `bounds[r]` to `bounds[r + 1]`."""
        return [count * rank // self.size for rank in range(self.size + 1)]

    def share(self, count: int) -> range:
        return range(count * self.number // self.size, count * (self.number + 1) // self.size)

    def largest(self, value: int) -> int:
        return value

    def complete(self, arrays: Sequence[Array]) -> None:
        """These arrays are of one length, and each rank has filled its share of it. Fill in the others'."""

    def joined(self, rows: Array, bounds: Sequence[int]) -> Array:
        """All ranks' rows in their order, where `bounds` says how they will lie."""
        return rows


ALONE = Ranks()
