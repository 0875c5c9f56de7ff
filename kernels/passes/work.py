"""A start's work record in a descent on samples: what its next pass reads, and what the last one summed.

*Tier* 0 is the whole data set, or a step's batch. Tier ℓ ≥ 1 is the list that screening sifted out of its
*parent*, tier ℓ − 1. A pass cuts its tier into *chunks*, sums each alone and adds the sums in order, so who
sums a chunk changes no bit.

A list is sifted into one *segment* for each chunk of its parent. A long list stays so, *spread* like tier 0,
and each segment stays with the process that holds that chunk. A short list is *packed* into one unbroken run
of tiles. A *made* tier is not stored: each pass makes its samples again, and such a list holds only their
numbers.
"""

from fastneuron.kernels.descent.rule import AUTOMATIC, Rule, step_size_at, window_at
from fastneuron.kernels.descent.sizes import squared_output, strength_of
from fastneuron.kernels.descent.starts import Shape, unit_size
from fastneuron.kernels.maths.sector import SECTOR_SIZE, sector_of
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.passes.tiles import put_sector
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import lane_of, like, lowest_lane, mask_bits
from fastneuron.kernels.simd.memory import load
from fastneuron.kernels.simd.primitives import Real, where
from fastneuron.kernels.simd.structs import Declared, Record, call

TIERS = 6  # of lists, besides tier 0


def work_fields(width: int, dim: int, chunks: int, parts: int) -> Declared:
    """The fields of a work record. A checkpoint holds none of them, since all can be worked out again."""
    by_tier = (TIERS + 1,)
    return {
        "repeat": ("i8", ()),
        "tier": ("i8", ()),  # the deepest that is ready: the next pass reads it
        "anchoring": ("i8", ()),  # whether that pass builds the next tier
        "aimed": ("f8", ()),  # the step that the sectors are for
        "sectors": ("f8", (width, SECTOR_SIZE)),
        "samples": ("i8", by_tier),
        "chunks": ("i8", by_tier),
        "spread": ("i8", by_tier),
        "made": ("i8", by_tier),
        "rooms": ("i8", by_tier),  # the most tiles that each segment was planned to need
        "segments": ("i8", (*by_tier, chunks)),  # the samples in each
        "sums": ("f8", (chunks, width, unit_size(dim, parts))),  # the gradient, before 1/n and a real o
        "squares": ("f8", (chunks,)),  # of the residuals
    }


@inlined
def _window_factor(rule: Rule, time: Real) -> Real:
    """The schedule's factor at each lane's time, which an automatic edge window follows; otherwise 1."""
    factor, all_lanes = like(time, 1.0), time == time
    lanes = mask_bits(all_lanes) if rule.has_schedule and rule.edge_window == AUTOMATIC else 0
    while lanes:  # The schedule takes one number, so it is called once for each distinct time.
        t = lane_of(time, lowest_lane(lanes))
        factor = where(time == t, call(rule.schedule, t), factor)
        lanes &= ~mask_bits(time == t)
    return factor


@inlined
def aim(rule: Rule, shape: Shape, start: Record, work: Record) -> None:
    """Work out the units' sectors and windows for the start's next step.

    The records may hold one start in each lane.
    """
    factor = _window_factor(rule, start.step + 1.0)
    step_size, strength = step_size_at(rule, start.step, factor), strength_of(shape, start.point)
    for unit in range(shape.width):
        phase = load(start.point, (unit, 2 * shape.dim + PARAMETER))
        window = window_at(rule, step_size, phase, squared_output(shape, start.point, unit), strength)
        put_sector(work.sectors, unit, sector_of(phase, window))
    work.aimed = start.step
