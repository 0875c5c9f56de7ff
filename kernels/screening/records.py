"""What screening keeps for a start: its plan, which a checkpoint holds, and the forms made from it."""

from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import Shape, Shapes
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.work import LEVELS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.structs import Declared, Records, Struct

# A unit's margins, as `validity.py` uses them. LEAD is the length of its lead over that of its anchor.
WINDOW, REACH, SKIN, LEAD = range(_MARGINS := 4)
# Its speeds, in radians a step: of the weights' direction, of the window's outer end, of any threshold, and
# of h itself. Then the squared change in its velocity, and the fall in its speed, both relative; the squared
# angle by which its course bends; and, for `validity.py`, its last stride and the share of its size it lost.
TURN_SPEED, REACH_SPEED, BAND_SPEED, WIDENING, JITTER, SLOWING, BEND, STRIDE, SHRINKING = range(_SPEEDS := 9)


def plan_fields(width: int, dim: int) -> Shapes:
    return {
        "depth": (),  # the levels of lists in use
        "credit": (),  # work saved over full passes, in samples
        "calm_until": (),  # no new list before this step
        "outer_step": (),  # at which level 1 was anchored
        "density": (),  # samples listed, over the number expected of Gaussian inputs; 0 until measured
        "uneven": (),  # whether a segment has ever outgrown its room
        "rooms": (LEVELS + 1,),  # as in the work record
        "banded": (LEVELS + 1,),
        "leeway": (LEVELS + 1, width),  # the strides that a unit may take before its list is checked again
        "speeds": (width, _SPEEDS),
        "velocity": (width, 2 * dim + EXTRAS),  # of the direction of θ, and of ψ
        "margins": (LEVELS + 1, width, _MARGINS),  # level 0 has the window of the step before,
        "anchors": (LEVELS + 1, width, 2 * dim + EXTRAS),  # and its point
        "leads": (LEVELS + 1, width, 2 * dim + EXTRAS),
    }


def form_size(width: int, coordinates: int) -> int:
    """Each unit's gated coordinates, the residual, and zeros up to a multiple of 4."""
    return (width * coordinates + 4) // 4 * 4


def frozen_fields(size: int, kinds: int, chunks: int, tables_size: int) -> Declared:
    columns = -(-kinds * size // LANES) * LANES
    rows = max(size, -(-tables_size // columns))
    return {
        "offsets": ("f8", (size,)),
        "slopes": ("f8", (columns,)),
        "forms": ("f8", (LEVELS + 1, size, columns)),  # all samples that a level leaves out, about its anchor
        "parts": ("f8", (chunks, rows, columns)),  # what each chunk of an anchor pass adds, or its tables
    }


class Screening(Struct):
    rule: Rule
    shape: Shape
    coordinates: int  # of x, with a last one of 1 if there is a bias
    size: int  # of a form
    has_edges: bool  # whether the thresholds are a sector's edges; if not, each unit has a kink at a = 0
    starts: Records
    work: Records
    plans: Records
    frozen: Records
