"""What a simulation needs of a source of gradients, and the types that pass between the two."""

from typing import NamedTuple, Protocol

from fastneuron.arrays import Floats, Integers, State
from fastneuron.engine.pool import Pool
from fastneuron.kernels.descent.starts import Shapes


class Order(NamedTuple):
    """The rows that a group of starts should record next."""

    due: Integers  # (start, row): their steps; (1, row) if all starts share them
    wanted: Integers  # (start): how many of those
    rows: Floats  # (start, row, ·): their room. A row is the numbers of `Recorded`, and then the point.


class Rows(NamedTuple):
    """Stretches of consecutive rows, in the order of their starts and then of their steps."""

    repeat: Integers  # (stretch): its start,
    first: Integers  # its first row,
    length: Integers  # and how many rows it has
    values: dict[str, Floats]  # (row, …): one stretch after the other


class Source(Protocol):
    """Runs the descent on one kind of loss. Making one checks sizes, and compiles and allocates nothing."""

    fields: Shapes  # what it adds to a start's state; zeros must be valid
    group_size: int  # the most starts that it advances together

    def prepare(self, pool: Pool) -> None:
        """Compile, allocate and make the samples."""

    def begin(self, repeats: Integers, state: State) -> None:
        """Take on a group of starts, and forget the last one."""

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        """Advance the group in place, until the order is filled or the pool's pace asks for a return."""
