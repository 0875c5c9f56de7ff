"""What the two layouts of a small batch's sums share.

A complex unit's c is the dot product of its weights with i·x, the *turned* sample. So all products are real.
"""

from fastneuron.kernels.batches.queues import Queues
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.passes.terms import Terms
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Records, Struct


class Batches(Struct):
    """One thread's own."""

    rule: Rule
    terms: Terms
    has_edges: int
    starts: Records  # with their `repeat`
    work: Records  # the `sectors` of the starts in hand
    queues: Queues
    kind: Array  # like the samples' rows
    learned: Array  # the places after a unit's weights whose numbers are learned
    extras: Array  # (member, unit, the numbers after its weights): their sums, which are 0 between calls
