"""The record of a start, which a source and the step share. It may hold one start in each lane.

The source fills its `loss` and `gradient` at its `point`, and the step does the rest. Every field is a float,
counts and statuses too, so that all of them fit the lanes.
"""

from typing import NamedTuple

from fastneuron.kernels.maths.unit import OUTPUT
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, Truth, where
from fastneuron.kernels.simd.structs import Constant, Records, Struct

# A start's status. A state of zeros is a start that has not begun.
NEW, MOVING, AT_REST, BLOWN_UP = 0.0, 1.0, 2.0, 3.0

Shapes = dict[str, tuple[int, ...]]  # the shapes of some fields, by name


class Recorded(NamedTuple):
    """The numbers that a row holds before its point. `Recorder.measure` in `recording.py` computes them.

    The two losses are named after the mode. Any further field is a variable of that name in every result.
    """

    loss: float
    mean_loss: float  # over the steps since the row before


ROW_LOSS, ROW_MEAN, ROW_POINT = 0, 1, len(Recorded._fields)  # places in a row


class Shape(Struct):
    """A model's size. A field that is given as a `Constant` is compiled in."""

    width: int
    dim: int
    parts: int = Constant(1)  # of a label, and of an output weight


@portable
def unit_size(dim: int, parts: int) -> int:
    """How many numbers a unit has."""
    return 2 * dim + OUTPUT + parts


@portable
def replaced(condition: Truth, new: Real, old: Real) -> Real:
    """Like `where`, for a result that is stored back where `old` came from.

    Without the added 0, LLVM would make that a masked store, which stalls the next load of the value.
    """
    return where(condition, new, old + 0.0)


def trajectory_fields(width: int, dim: int, moments: int, parts: int = 1) -> Shapes:
    """The fields that a start's future depends on, and that a checkpoint therefore keeps."""
    point = (width, unit_size(dim, parts))
    return {
        "step": (),  # the next to evaluate
        "status": (),
        "loss": (),  # at the last step evaluated
        "since": (),  # the next row's mean loss covers the steps from this one on
        "moves": (),  # how many of those came before it was at rest,
        "total": (),  # and the sum of their losses
        "point": point,
        "moments": (moments, *point),
    }


def make_starts(
    count: int,
    width: int,
    dim: int,
    moments: int,
    lanes: int = 0,
    parts: int = 1,
    spare: int = 0,
    more: Shapes | None = None,
) -> Records:
    """`count` records of zeros, each for one start, or for as many as it has `lanes`.

    Each unit is followed by `spare` unused numbers. A source may add `more` fields.
    """
    point = (width, unit_size(dim, parts) + spare)
    fields = trajectory_fields(width, dim, moments, parts) | {"point": point, "moments": (moments, *point)}
    working: Shapes = {
        "due": (),  # the next step to record, or −1 if no more is wanted
        "row": (),  # where to record it
        "end": (),  # the first row that is not this start's
        "factor": (),  # the schedule's, for the next update
        "length_bound": (),  # a bound on the point's length, which spares most steps measuring it
    }
    shapes = working | fields | {"gradient": point} | (more or {})
    return Records(count, {name: ("f8", shape) for name, shape in shapes.items()}, lanes)
