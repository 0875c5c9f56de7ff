"""What the three layouts of a small batch's sums share.

A complex unit's c is the dot product of its weights with i·x, the *turned* sample. So all products are real.
"""

from fastneuron.kernels.batches.queues import Queues
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.maths.unit import BIAS_RE
from fastneuron.kernels.passes.terms import Terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, load_run, store, store_run
from fastneuron.kernels.simd.structs import Records, Struct


class Batches(Struct):
    """What one thread needs in any of the layouts."""

    rule: Rule
    terms: Terms
    has_edges: int
    starts: Records  # with their `repeat`
    work: Records  # the `sectors` of the starts that are being summed
    queues: Queues
    kind: Array  # one sample of zeros. It gives the type of the rows that addresses point at.


@inlined
def put_biases(terms: Terms, first_line: int, point: Array) -> None:
    """Write a start's biases into `terms.staged` from `first_line` on, where the dot products are then added.

    A unit has one line for a, and a second if its activation reads c.
    """
    for unit in range(terms.shape.width):
        for line in range(terms.sigma.lines):
            bias = load(point, (unit, 2 * terms.shape.dim + BIAS_RE + line))
            store(terms.staged, (0, first_line + unit * terms.sigma.lines + line), bias)


@inlined
def put_turned(turned: Array, x: Array, dim: int) -> None:
    """Fill the row `turned` with i·x. It is written in whole vectors, so it needs LANES spare numbers."""
    for k in range(0, dim, LANES):
        store_run(turned, k, -load_run(x, dim + k))
    for k in range(0, dim, LANES):
        store_run(turned, dim + k, load_run(x, k))
