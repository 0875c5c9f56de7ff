"""Moving lanes to and from C-contiguous arrays whose last axis has length LANES.

An index names all axes but the last. There are no bounds checks.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from fastneuron.kernels.lanes import LANES, REALS, call_llvm

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, since a vector that straddles two lines costs two loads."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1]) if isinstance(index_type, types.BaseTuple) else [args[1]]
    assert array_type.layout == "C" and len(index) == array_type.ndim - 1
    offset = index[0]
    for length, position in zip(cgutils.unpack_tuple(builder, array.shape)[1:], index[1:], strict=False):
        offset = builder.add(builder.mul(offset, length), position)
    vector = ir.VectorType(context.get_value_type(array_type.dtype), LANES)
    element = builder.gep(array.data, [builder.mul(offset, offset.type(LANES))])
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def load(_typer: Any, array: Any, index: Any) -> Any:
    """`array[index]` as float64 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=4)
        return builder.fpext(value, context.get_value_type(REALS))

    return REALS(array, index), emit


@intrinsic
def store(_typer: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, rounded to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrowed = builder.fptrunc(args[2], ir.VectorType(context.get_value_type(array.dtype), LANES))
        builder.store(narrowed, _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, index, REALS), emit


@intrinsic
def prefetch(_typer: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        for_reading, keep_close, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        for offset in range(0, LANES * array.dtype.bitwidth // 8, CACHE_LINE):
            line = builder.gep(start, [cgutils.int32_t(offset)])
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_reading, keep_close, as_data)
        return context.get_dummy_value()

    return types.none(array, index), emit
