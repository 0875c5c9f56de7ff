"""Named fields behind one pointer, and kernels that call each other through one.

Numba passes a tuple of arrays as hundreds of numbers, and compiles a callee anew into each caller. With a
`Struct` a call is cheap, and with a `Part` each part of a descent is compiled once, whatever it is joined to.
This module packs the values in Python, and `struct_types.py` teaches Numba to read them.
"""

import dataclasses
import functools
import struct
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias, TypeVar, cast, dataclass_transform

import numpy as np
from numba import from_dtype, typeof, types
from numba.extending import (
    intrinsic,
    overload_method,
)

from fastneuron.kernels.program import Program
from fastneuron.kernels.simd.compiling import PIECE_OPTIONS, Function
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import REALS
from fastneuron.kernels.simd.memory import CACHE_LINE, Array, aligned_zeros
from fastneuron.kernels.simd.struct_types import Field, RecordsType, StructType, interned, load_word

_FLOAT_BITS = struct.Struct("d")

Declared = dict[str, tuple[str, tuple[int, ...]]]  # the dtype and shape of each field of `Records`
Holder = TypeVar("Holder")
Record: TypeAlias = Any  # one of some `Records`, in compiled code


class Constant(int):
    """A field whose value is compiled in, so that loops over it unroll. Each value compiles anew."""


@functools.cache
def _array_type(dtype: np.dtype[Any], ndim: int) -> types.Type:
    return types.Array(from_dtype(dtype), ndim, "C")


def _word_of(number: Any) -> int:
    """A number as the integer that is stored for it. A float is stored as its bits."""
    return int.from_bytes(_FLOAT_BITS.pack(number), "little") if isinstance(number, float) else int(number)


_SCALARS = {bool: types.boolean, int: types.int64, Constant: types.int64, float: types.float64}
_TUPLES: dict[tuple[type, ...], types.Type] = {}


def _type_of(value: Any) -> types.Type:
    """A value's Numba type. It avoids Numba's `typeof`, which takes longer than a small run's kernels."""
    if isinstance(value, _Packed):
        return value._numba_type_
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return _array_type(value.dtype, value.ndim)
    if isinstance(value, tuple):
        key = (type(value), *map(type, value))
        return _TUPLES.get(key) or _TUPLES.setdefault(key, typeof(value))
    return _SCALARS.get(type(value)) or typeof(value)


def _compiled_in(value: Any) -> int | None:
    """The word that is compiled in for a field, or None if the field is read from memory."""
    if isinstance(value, Code):
        return 0  # Its type says all, so its address is never used.
    return int(value) if isinstance(value, Constant) else None


class _Packed:
    """A value that compiled code sees as the address of an array of 64-bit words."""

    _numba_type_: types.Type
    _addresses: list[int]  # the words that a Struct stores for a field with this value

    def _pack(self, kind: types.Type, words: list[int]) -> None:
        """Store the words, and the type under the name by which Numba finds it."""
        self._words = np.array([word % 2**64 for word in words], np.uint64)
        self._numba_type_, self._address = kind, self._words.ctypes.data
        self._addresses = [self._address]

    def _pack_fields(self, holder: Any) -> None:
        """Pack each attribute of `holder` as a field of a struct."""
        fields, words = {}, list[int]()
        for name, value in vars(holder).items():
            fields[name] = Field(_type_of(value), len(words), _compiled_in(value))
            if isinstance(value, _Packed):
                words += value._addresses
            elif isinstance(value, np.ndarray):
                words += [value.ctypes.data, *value.shape]
            else:
                words += map(_word_of, value if isinstance(value, tuple) else [value])
        owner: Any = type(holder)
        self._pack(interned(StructType, owner, tuple(fields.items())), words)


class Code(_Packed):
    """A program that is compiled in. All of it is part of its type, and so of the compile cache's key."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._pack(interned(StructType, program, ()), [])


@dataclass_transform()
class Struct(_Packed):
    """A dataclass that kernels can read: numbers, tuples of them, contiguous arrays, and the classes here.

    Compiled code sees the fields as they were at its making, and the arrays' present contents.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False)(cls)

    def __post_init__(self) -> None:
        self._pack_fields(self)


class _Wrapped(_Packed):
    def __init__(self, holder: Any) -> None:
        self._holder = holder  # This keeps its arrays alive.
        self._pack_fields(holder)


def as_struct(holder: Holder) -> Holder:
    """An ordinary dataclass in the form of a Struct, for a class whose module must load no Numba."""
    return cast(Holder, _Wrapped(holder))


@functools.lru_cache(256)
def _record_layout(declared: tuple[Any, ...], lanes: int) -> tuple[np.dtype[Any], types.Type, list[int]]:
    """A record's NumPy dtype, its Numba type and its words, from the items of a `Declared`.

    The words are the record's size in bytes, and then each field's offset and shape.
    """
    fields, formats, offsets = {}, [], []
    words, end = [0], 0
    for name, (kind, shape) in declared:
        dtype = np.dtype((kind, (*shape, lanes) if lanes else shape))
        if dtype.shape:
            end += -end % CACHE_LINE  # Arrays and lanes begin on a cache line.
        one_value = REALS if lanes else from_dtype(dtype.base)
        seen_as = _array_type(dtype.base, dtype.ndim) if shape else one_value
        fields[name] = Field(seen_as, len(words))
        words += [end, *dtype.shape]
        formats.append(dtype)
        offsets.append(end)
        end += dtype.itemsize
    words[0] = end + -end % CACHE_LINE
    layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": words[0]}
    return np.dtype(layout), interned(RecordsType, Records, tuple(fields.items())), words


class Records(_Packed):
    """A structured array whose fields' shapes are not compiled in. Kernels read and write `records[i].name`.

    A field is given as a dtype and a shape. With `lanes`, each has a last axis of that length, and one
    without other axes is read and written as lanes. Records share no cache line, so threads may own them.
    """

    def __init__(self, count: int, declared: Declared, lanes: int = 0) -> None:
        dtype, kind, words = _record_layout(tuple(declared.items()), lanes)
        self.array: Array = aligned_zeros((count,), dtype)
        self._pack(kind, words)
        self._addresses.append(self.array.ctypes.data)

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError("only in compiled code; use .array")


class Part(_Packed):
    """A kernel bound to its first argument, `data`, for other kernels to `call`. Making one compiles it.

    The keywords are examples of the kernel's other arguments, as in `Part(factor_at, schedule, t=0.0)`.
    Only their types and their order count: the names are for the reader, and `call` gives the values.
    """

    def __init__(self, kernel: Any, data: Struct, /, **examples: Any) -> None:
        self._data = data  # This keeps its arrays alive.
        takes = tuple(map(_type_of, examples.values()))
        address, gives = _compiled(kernel, (data._numba_type_, *takes))
        self._pack(interned(StructType, (gives, *takes), ()), [address, data._address])

    @classmethod
    def absent(cls, *, result: Any = None, **examples: Any) -> "Part":
        """A part without a kernel, of the type of one that takes such `examples`. Calling it does nothing.

        With an example of a `result`, it has the type of a part that returns one, and must not be called.
        """
        part, takes = cls.__new__(cls), map(_type_of, examples.values())
        part._pack(interned(StructType, (_type_of(result), *takes), ()), [0, 0])
        return part


@functools.cache
def _compiled(kernel: Any, takes: tuple[types.Type, ...]) -> tuple[int, types.Type]:
    """Compile a kernel for these types, or load it. Returns its address and the type of its result."""
    kernel.compile(takes)
    result = kernel.overloads[takes]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), result.signature.return_type


@intrinsic
def call(_typer: Any, part: Any, *arguments: Any) -> Any:
    """Call a `Part`: its kernel gets its data and these arguments, cast to the types of its examples."""
    gives, *takes = part.owner

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], takes, strict=True)
        values = [load_word(builder, args[0], 1), *(context.cast(builder, *each) for each in given)]
        kind = context.call_conv.get_function_type(gives, [part, *takes])
        address, optional = load_word(builder, args[0], 0), gives == types.none
        with (
            builder.if_then(builder.icmp_unsigned("!=", address, address.type(0)))
            if optional
            else nullcontext()
        ):
            function = builder.inttoptr(address, kind.as_pointer())
            status, result = context.call_conv.call_function(builder, function, gives, [part, *takes], values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value() if optional else result

    return gives(part, types.StarArgTuple.from_types(arguments)), emit


_METHODS: set[str] = set()


def method(function: Function) -> Function:
    """Mark a Struct's method that kernels can call. The struct's class picks it at compile time.

    Numba knows the name for all structs at once. So no field of any Struct may have that name, and all
    methods with that name must have the same parameters.
    """
    name = function.__name__
    if name not in _METHODS:
        _METHODS.add(name)
        choose: Callable[..., Any] = functools.wraps(function)(lambda self, *_: getattr(self.owner, name))
        overload_method(StructType, name, jit_options=PIECE_OPTIONS, strict=False)(choose)
    return function
