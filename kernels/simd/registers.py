"""Helpers for the intrinsics that work register by register: `matrix.py`, `rows.py` and `transposing.py`.

They run at compile time and emit LLVM instructions, so their values are LLVM's and not numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import REGISTER, llvm_math, pick_elements
from fastneuron.kernels.simd.memory import element_at

REGISTER_TYPE = ir.VectorType(ir.DoubleType(), REGISTER)
ZEROS = ir.Constant(REGISTER_TYPE, None)

_fma, _index = llvm_math("fma"), cgutils.intp_t


class Arguments:
    """The arrays among an intrinsic's arguments, each known by its position."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._builder, self._kinds, self._args = context, builder, signature.args, args

    def at(self, argument: int, *index: Any) -> Any:
        """A pointer to an element of that array. The axes that the index leaves out count as 0."""
        kind = self._kinds[argument]
        whole = [*index, *[_index(0)] * (kind.ndim - len(index))]
        return element_at(self._context, self._builder, kind, self._args[argument], whole)

    def row(self, argument: int, *index: Any, dtype: Any = types.float64) -> Any:
        """A pointer to the row whose address stands at that place of an array."""
        address = self._builder.load(self.at(argument, *index))
        return self._builder.inttoptr(address, self._context.get_value_type(dtype).as_pointer())

    def shape(self, argument: int) -> list[Any]:
        array = self._context.make_array(self._kinds[argument])
        return cgutils.unpack_tuple(
            self._builder, array(self._context, self._builder, self._args[argument]).shape
        )


def run_at(builder: Any, row: Any, column: Any, count: int = REGISTER) -> Any:
    """A pointer to the vector of `count` numbers that begins at this column of a row."""
    return builder.bitcast(builder.gep(row, [column]), ir.VectorType(row.type.pointee, count).as_pointer())


def add_product(builder: Any, slot: Any, left: Any, right: Any) -> None:
    """Add left·right to the sum in the stack variable `slot`, with one rounding."""
    builder.store(_fma(builder, left, right, builder.load(slot)), slot)


def transposed(builder: Any, registers: list[Any]) -> list[Any]:
    """The transpose of a square of REGISTER registers, by swapping ever larger blocks across its diagonal."""
    registers, block = list(registers), 1
    while block < REGISTER:
        lows = [k - block + REGISTER if k & block else k for k in range(REGISTER)]
        for row in (row for row in range(REGISTER) if not row & block):
            first, second = registers[row], registers[row + block]
            registers[row] = pick_elements(builder, first, lows, second)
            registers[row + block] = pick_elements(builder, first, [k + block for k in lows], second)
        block *= 2
    return registers
