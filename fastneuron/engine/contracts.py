"""What a simulation needs of a student and of a source of gradients."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.team import Team
from fastneuron.kernels.rule import HEAD

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# A start's state is one row: the kernels' head, the student's point, then the memo that its dynamics keep.
POINT = HEAD


class Student(Protocol):
    """A kind of model. Its parameters are a flat *point*."""

    point_size: int
    columns: dict[str, dict[str, int]]

    def starts(self, repeats: Integers) -> Floats:
        """The first points of these starts."""

    def split(self, points: Floats) -> dict[str, Floats]:
        """The points as `columns`."""

    def population_loss(self, points: Floats, teacher: Floats, team: Team) -> Floats: ...

    def sample_loss(self, points: Floats, tiles: NDArray[Any], samples: int, team: Team) -> Floats: ...


class Dynamics(Protocol):
    """A source of gradients, fused with the descent. Making one checks sizes and compiles nothing."""

    loss_name: str  # of the loss that it records
    batch_size: int  # the most starts it advances together

    def prepare(self, team: Team) -> None:
        """Compile, allocate and make the samples."""

    def begin(self, state: Floats) -> None:
        """Take on a batch of starts, and forget the last one. A memo of zeros is always valid."""

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        """Advance the batch's MOVING starts in place, until the team's pace asks for a return at the latest.

        Start i evaluates its step, writes its point and loss to `rows[i, r]` if that step is `due[i, r]`,
        and updates. It stops after `wanted[i]` rows, AT_REST, or DIVERGED (that step does not count).
        """
