"""What screening keeps for a start: its plan, which a checkpoint holds, and the forms made from it."""

from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import Shape, Shapes
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.work import TIERS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.structs import Declared, Records, Struct

# A unit's window h at the anchor, and its margins. LEAD is the length of its lead over that of its anchor.
WINDOW, REACH, SKIN, LEAD = range(_MARGINS := 4)

# What `motion.py` tracks of a unit. Speeds are in radians a step.
(
    TURN_SPEED,  # of the direction of θ
    REACH_SPEED,  # of the window's ends, outwards
    BAND_SPEED,  # of any threshold of a banded list
    WIDENING,  # the last change of h, with its sign
    JITTER,  # the squared change in its velocity, over its squared speed
    SLOWING,  # the last fall in its speed, over that speed
    BEND,  # the squared angle by which its course bends in a step
    STRIDE,  # the most of its margins that its last step can have used up; see `validity.py`
    SHRINKING,  # the share of |θ| that it lost in that step
) = range(_SPEEDS := 9)


def plan_fields(width: int, dim: int) -> Shapes:
    """The fields of a start's plan, all float64. They may change freely; see `saved_fields` in the engine."""
    return {
        "depth": (),  # the tiers of lists in use
        "credit": (),  # what it may stake on new lists, in samples of a pass; see `planning.py`
        "calm_until": (),  # the first step at which a new list is considered again
        "outer_step": (),  # the step at which tier 1 was anchored
        "density": (),  # samples listed, over the number expected of Gaussian inputs; 0 until measured
        "uneven": (),  # whether a segment has ever outgrown its room
        "rooms": (TIERS + 1,),  # as in the work record
        "banded": (TIERS + 1,),
        "leeway": (TIERS + 1, width),  # how far its strides may add up before a tier is checked again
        "speeds": (width, _SPEEDS),
        "velocity": (width, 2 * dim + EXTRAS),  # of the direction of θ, and of ψ
        "margins": (TIERS + 1, width, _MARGINS),  # tier 0 has the window of the step before
        "anchors": (TIERS + 1, width, 2 * dim + EXTRAS),  # tier 0 has the point of the step before
        "leads": (TIERS + 1, width, 2 * dim + EXTRAS),
    }


def form_size(width: int, coordinates: int) -> int:
    """The rows of a form: each unit's coordinates, the residual, and zeros up to a multiple of 4."""
    return (width * coordinates + 4) // 4 * 4


def frozen_fields(size: int, kinds: int, chunks: int, tables_size: int) -> Declared:
    """The fields of a start's record of frozen samples, for forms of this `size` and so many `kinds` of
    weight.

    A chunk's part must also have room for `tables_size` numbers, the tables of `patterns.py`.
    """
    columns = -(-kinds * size // LANES) * LANES
    rows = max(size, -(-tables_size // columns))
    return {
        "offsets": ("f8", (size,)),  # scratch: v, as `forms.py` defines it
        "slopes": ("f8", (columns,)),  # scratch: v times a form
        "forms": ("f8", (TIERS + 1, size, columns)),  # all samples that a tier leaves out, about its anchor
        "parts": ("f8", (chunks, rows, columns)),  # what each chunk of an anchor pass adds, or its tables
    }


class Screening(Struct):
    """What all of screening's kernels read. The records have one entry for each start."""

    rule: Rule
    shape: Shape
    coordinates: int  # of x, with a last one of 1 if there is a bias
    size: int  # of a form
    has_edges: bool  # whether the thresholds are a sector's edges; if not, each unit has a kink at a = 0
    starts: Records
    work: Records
    plans: Records
    frozen: Records
