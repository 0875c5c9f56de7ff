"""Moving lanes to and from C-contiguous arrays whose last axis has length LANES.

An index names all axes but the last. One that names them all gives a scalar, so that the same code serves
one start or one in each lane. No index counts from the end, and only NUMBA_BOUNDSCHECK=1 checks them.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from fastneuron.kernels.simd.internals import cgutils, config, populate_array
from fastneuron.kernels.simd.lanes import LANES, REALS, WORDS, call_llvm, convert, spread

Array = NDArray[Any]

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, since a vector that straddles two lines costs two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def element_at(
    context: Any, builder: Any, kind: Any, value: Any, index: list[Any], checked: bool = True
) -> Any:
    """Emit a pointer to the first element under `index`, in the array `value` of the Numba type `kind`.

    The index names all axes, or all but a last one of length LANES.
    """
    assert kind.layout == "C"
    array, offset = context.make_array(kind)(context, builder, value), cgutils.intp_t(0)
    shape = cgutils.unpack_tuple(builder, array.shape)
    for length, position in zip(shape, index, strict=False):
        if checked and config.BOUNDSCHECK:
            cgutils.do_boundscheck(context, builder, position, length)
        offset = builder.add(builder.mul(offset, length), position)
    return builder.gep(
        array.data, [builder.mul(offset, offset.type(LANES)) if len(index) < kind.ndim else offset]
    )


def array_view(context: Any, builder: Any, kind: Any, start: Any, shape: list[Any]) -> Any:
    """Emit a C-contiguous array of the type `kind` over the memory at `start`, a pointer or an address."""
    array = context.make_array(kind)(context, builder)
    strides = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(start, array.data.type) if isinstance(start.type, ir.IntType) else start
    populate_array(array, data, shape, strides, strides[-1], None)
    return array._getvalue()


def _value_type(array: Any, index: Any) -> Any:
    """The type of `array[index]` in compiled code: a scalar if the index names all axes, else lanes.

    There are no lanes of int64.
    """
    spare_axes = array.ndim - (len(index) if isinstance(index, types.BaseTuple) else 1)
    if spare_axes == 0 and array.dtype == types.int64:
        return types.int64
    lanes = WORDS if array.dtype == types.uint64 else REALS
    return {0: lanes.element, 1: lanes}[spare_axes]


def _address(context: Any, builder: Any, signature: Any, args: Any, checked: bool = True) -> Any:
    """Emit a pointer to the scalar or lanes at `array[index]`, an intrinsic's first two arguments."""
    array, index = signature.args[:2]
    positions = cgutils.unpack_tuple(builder, args[1]) if isinstance(index, types.BaseTuple) else [args[1]]
    first = element_at(context, builder, array, args[0], positions, checked)
    if len(positions) == array.ndim:
        return first
    return builder.bitcast(first, ir.VectorType(context.get_value_type(array.dtype), LANES).as_pointer())


@intrinsic
def load(_typer: Any, array: Any, index: Any) -> Any:
    """`array[index]`, with float32 widened."""
    gives = _value_type(array, index)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=4)
        return builder.fpext(value, context.get_value_type(gives))

    return gives(array, index), emit


@intrinsic
def store(_typer: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, rounded to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        wide = convert(context, builder, args[2], value, _value_type(array, index))
        narrow = wide.type if array.dtype != types.float32 else ir.FloatType()
        if isinstance(wide.type, ir.VectorType) and array.dtype == types.float32:
            narrow = ir.VectorType(narrow, LANES)
        builder.store(builder.fptrunc(wide, narrow), address, align=4)
        return context.get_dummy_value()

    return types.none(array, index, value), emit


def _run_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit a pointer to a *run*: LANES numbers in a row, from the scalar at `array[index]` on."""
    first = _address(context, builder, signature, args)
    return builder.bitcast(first, ir.VectorType(first.type.pointee, LANES).as_pointer())


@intrinsic
def load_run(_typer: Any, array: Any, index: Any) -> Any:
    """The LANES numbers from `array[index]` on, with float32 widened."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = builder.load(_run_address(context, builder, signature, args), align=4)
        return builder.fpext(run, context.get_value_type(REALS))

    return REALS(array, index), emit


@intrinsic
def store_run(_typer: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes to the LANES places from `array[index]` on, rounded to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _run_address(context, builder, signature, args)
        builder.store(builder.fptrunc(args[2], address.type.pointee), address, align=4)
        return context.get_dummy_value()

    return types.none(array, index, REALS), emit


@intrinsic
def with_item(_typer: Any, values: Any, index: Any, value: Any) -> Any:
    """The tuple `values`, whose items have one type, with `value` at `index`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        items = [
            builder.select(builder.icmp_signed("==", args[1], args[1].type(place)), args[2], item)
            for place, item in enumerate(cgutils.unpack_tuple(builder, args[0]))
        ]
        return cgutils.pack_array(builder, items)

    return values(values, types.intp, values.dtype), emit


def _viewer(*last_axes: int) -> Any:
    """An intrinsic that views an array with this last axis, if any, and the longest first one that fits."""

    @intrinsic
    def view_of(_typer: Any, array: Any) -> Any:
        kind, index = array.copy(ndim=1 + len(last_axes)), cgutils.intp_t

        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            whole = context.make_array(array)(context, builder, args[0])
            shape = [builder.udiv(whole.nitems, index(math.prod(last_axes))), *map(index, last_axes)]
            return array_view(context, builder, kind, whole.data, shape)

        return kind(array), emit

    return view_of


flat = _viewer()  # `flat(array)` is a view with one axis.
in_runs = _viewer(LANES)  # Its view is (run, LANES), without the last numbers if they fill no run.


def emit_prefetch(builder: Any, start: Any, size: int, nearness: int = 3) -> None:
    """Emit a prefetch of `size` bytes into the first cache, or with a `nearness` of 2 into the second.

    A wrong address is harmless.
    """
    flags = [cgutils.int32_t(flag) for flag in (0, nearness, 1)]  # They ask to read, and say that it is data.
    for offset in range(0, size, CACHE_LINE):
        line = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [cgutils.int32_t(offset)])
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, *flags)


@intrinsic
def prefetch(_typer: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, signature, args, checked=False)
        emit_prefetch(builder, start, LANES * array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, index), emit


# For each byte, the numbers of its set bits, and then those of the others.
_SET_BITS = np.argsort(np.arange(256)[:, None] & 1 << np.arange(8) == 0, stable=True).astype(np.uint8)


@intrinsic
def append_set_bits(_typer: Any, places: Any, count: Any, bits: Any, first: Any) -> Any:
    """Append `first` plus the number of each set bit to the `count` int32 in `places`. Returns the new count.

    There are LANES bits, and up to so many more places are overwritten. A table does it, since LLVM's own
    compression goes lane by lane without AVX-512.
    """

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array, count, bits, first = args
        narrow, wide = (ir.VectorType(ir.IntType(width), 8) for width in (8, 32))
        table = context.insert_const_bytes(builder.module, _SET_BITS.tobytes(), "set_bits")
        for lane in range(0, LANES, 8):
            byte = builder.and_(builder.lshr(bits, bits.type(lane)), bits.type(255))
            numbers = builder.load(builder.gep(builder.bitcast(table, narrow.as_pointer()), [byte]), align=1)
            base = spread(builder, builder.add(first, first.type(lane)), 8)
            place = builder.bitcast(element_at(context, builder, places, array, [count]), wide.as_pointer())
            builder.store(builder.add(builder.zext(numbers, wide), base), place, align=4)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.int64(places, types.int64, types.int64, types.int32), emit
