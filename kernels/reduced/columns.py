"""The coordinates of a reduced step, and arithmetic on those that may be real or complex.

A *column* is one coordinate of all units. The teacher's come first, then one for each of the student's units,
then one for each unit's moment, and last those that a step adds. A real column j lies at place j of a unit,
and a complex one at j and `dim` + j. Scratch arrays keep the parts of a number side by side.
"""

from fastneuron.kernels.maths.unit import Complex
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Struct


class Columns(Struct):
    """The sizes of a reduced step. A `Constant` among them compiles a version for its value."""

    parts: int  # of a coordinate: 1 if it is real, and 2 if it is complex
    width: int  # of the student
    dim: int  # of a point that holds all columns
    sample_dim: int  # of a sample, which has only the `seen` columns
    taught: int  # how many columns the teacher reaches
    seen: int  # how many the teacher and the student's weights reach
    hidden: int  # how many only the moments reach
    added: int  # how many a step adds; 0 if the span is the whole space
    batch: int
    has_gram: int  # whether L is made from the Gram matrix of the slopes; otherwise it is the slopes


@inlined
def number_at(array: Array, row: int, place: int, parts: int) -> Complex:
    """Read a real or complex number from a scratch array. A real one gets the imaginary part 0."""
    re = load(array, (row, parts * place))
    return re, load(array, (row, 2 * place + 1)) if parts == 2 else like(re, 0.0)


@inlined
def put_number(array: Array, row: int, place: int, value: Complex, parts: int) -> None:
    store(array, (row, parts * place), value[0])
    if parts == 2:
        store(array, (row, 2 * place + 1), value[1])


@inlined
def add_inner(total: Complex, left: Complex, right: Complex, parts: int) -> Complex:
    """total + left·conj(right). For equal numbers, that product is exactly real."""
    re = fma(left[0], right[0], total[0])
    if parts == 1:
        return re, total[1]
    return fma(left[1], right[1], re), total[1] + (left[1] * right[0] - left[0] * right[1])
