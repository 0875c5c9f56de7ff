"""The processes that make one run together. `Ranks` here is one alone, and `fastneuron.mpi` subclasses it.

Every rank must call the same methods in the same order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fastneuron.kernels.simd.memory import Array

Item = TypeVar("Item")


@dataclass(frozen=True)
class Ranks:
    number: int = 0
    size: int = 1
    number_on_node: int = 0

    def alone(self) -> "Ranks":
        """This rank, for work that it does without the others."""
        return Ranks(number_on_node=self.number_on_node)

    def bounds(self, count: int) -> list[int]:
        """Rank r owns the items from `bounds[r]` to `bounds[r + 1]`."""
        return [count * rank // self.size for rank in range(self.size + 1)]

    def share(self, count: int) -> range:
        """The items that this rank owns, out of so many."""
        return range(count * self.number // self.size, count * (self.number + 1) // self.size)

    def largest(self, value: int, alike: Array | None = None) -> int:
        """The largest of all ranks' values. It is an error if `alike` differs between them."""
        return value

    def complete(self, arrays: Sequence[Array]) -> None:
        """Fill in the other ranks' shares of these arrays, which have one length. Each rank has its own."""

    def joined(self, rows: Array, bounds: Sequence[int]) -> Array:
        """All ranks' rows in one array, in which those of rank r lie from `bounds[r]` to `bounds[r + 1]`."""
        return rows

    def collected(self, item: Item) -> Iterator[Item]:
        """On the first rank, each rank's item in turn; on the others, nothing. Read it to its end."""
        yield item


ALONE = Ranks()
