"""The Numba types behind `structs.py`, and how compiled code reads and writes their fields.

Python packs a struct's fields into an array of 64-bit *words*: a number takes one, and an array takes one for
its address and one for each axis. Compiled code holds only the address of the words. The type says at which
word each field begins, so reading a field is a load from a fixed place.
"""

import functools
import hashlib
import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)

from fastneuron.kernels.simd.internals import AttributeTemplate, cgutils, lower_constant
from fastneuron.kernels.simd.lanes import convert
from fastneuron.kernels.simd.memory import array_view

_WORD = ir.IntType(64)


class Field(NamedTuple):
    """How compiled code finds one field of a struct or a record."""

    kind: types.Type
    word: int  # where its value, or its address or offset and its shape, begin
    constant: int | None = None  # its value, if that is compiled in


class _Fields(types.Type):
    """A Numba type with named fields. Its name holds a hash of them, and so enters the compile cache's key.

    The `owner` is the Python class; or for a `Code` its program; or for a `Part` the types of its result and
    arguments.
    """

    def __init__(self, owner: Any, fields: tuple[tuple[str, Field], ...]) -> None:
        self.owner, self.fields = owner, dict(fields)
        digest = hashlib.sha256(repr((owner, fields)).encode()).hexdigest()[:12]
        super().__init__(f"{getattr(owner, '__name__', 'Part')}_{digest}")


class StructType(_Fields):
    """The type of a `Struct`, `Code` or `Part`. Its value is the address of the words."""


class RecordsType(_Fields):
    """The type of `Records` and of one of them. Its value is two addresses: of the words and of a record."""


@functools.cache
def interned(kind: Any, owner: Any, fields: tuple[tuple[str, Field], ...]) -> _Fields:
    """The type of the class `kind` with this owner and these fields. It is cached, as making it is slow."""
    return kind(owner, fields)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Fields) -> None:
        super().__init__(manager, kind, _WORD)


@register_model(RecordsType)
class _RecordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Fields) -> None:
        super().__init__(manager, kind, ir.ArrayType(_WORD, 2))


@unbox(StructType)
def _unbox(_kind: Any, packed: Any, unboxer: Any) -> Any:
    """Emit the conversion of a kernel's argument from Python: its `_address` is read."""
    address = unboxer.pyapi.object_getattr_string(packed, "_address")
    value = unboxer.pyapi.long_as_ulonglong(address)
    unboxer.pyapi.decref(address)
    return NativeValue(value)


@lower_constant(StructType)
def _constant_struct(_context: Any, _builder: Any, kind: _Fields, _packed: Any) -> Any:
    """Emit a Struct that compiled code closes over. It has no address, so all fields must be constant."""
    assert all(field.constant is not None for field in kind.fields.values())
    return _WORD(0)


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = _Fields

    def generic_resolve(self, owner: _Fields, name: str) -> types.Type | None:
        return owner.fields[name].kind if name in owner.fields else None


def load_word(builder: Any, address: Any, index: int) -> Any:
    """Emit a load of one of the words at `address`. They never change, so LLVM may hoist it from loops."""
    value = builder.load(builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [_WORD(index)]))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _number(context: Any, builder: Any, word: Any, kind: types.Type) -> Any:
    """Emit a word as the number, or the address of a struct, that it stands for."""
    target = context.get_value_type(kind)
    return builder.bitcast(word, target) if isinstance(kind, types.Float) else builder.trunc(word, target)


def _array(context: Any, builder: Any, field: Field, words: Any, address: Any) -> Any:
    """Emit the array of a field, with its data at `address` and its shape in `words`."""
    shape = [load_word(builder, words, field.word + 1 + axis) for axis in range(field.kind.ndim)]
    return array_view(context, builder, field.kind, address, shape)


@lower_getattr_generic(StructType)
def _read_struct(context: Any, builder: Any, owner: _Fields, words: Any, name: str) -> Any:
    """Emit `struct.name`."""
    field = owner.fields[name]
    if field.constant is not None:
        return _WORD(field.constant)
    kind, first = field.kind, load_word(builder, words, field.word)
    if isinstance(kind, types.Array):
        return _array(context, builder, field, words, first)
    if isinstance(kind, RecordsType):
        return cgutils.pack_array(builder, [first, load_word(builder, words, field.word + 1)])
    if isinstance(kind, types.BaseTuple):
        members = [(load_word(builder, words, field.word + k), member) for k, member in enumerate(kind)]
        return context.make_tuple(builder, kind, [_number(context, builder, *each) for each in members])
    return _number(context, builder, first, kind)


def _locate(context: Any, builder: Any, field: Field, record: Any) -> tuple[Any, Any]:
    """Emit the address of a record's words, and the place of its field: an array's address, or a pointer."""
    words, base = cgutils.unpack_tuple(builder, record, 2)
    address = builder.add(base, load_word(builder, words, field.word))
    if isinstance(field.kind, types.Array):
        return words, address
    return words, builder.inttoptr(address, context.get_value_type(field.kind).as_pointer())


@lower_getattr_generic(RecordsType)
def _read_record(context: Any, builder: Any, owner: _Fields, record: Any, name: str) -> Any:
    """Emit `record.name`."""
    field = owner.fields[name]
    words, place = _locate(context, builder, field, record)
    if isinstance(field.kind, types.Array):
        return _array(context, builder, field, words, place)
    return builder.load(place, align=8)


@lower_setattr_generic(RecordsType)
def _write_record(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    """Emit `record.name = value`, for a field that is no array."""
    field = signature.args[0].fields[name]
    value = convert(context, builder, args[1], signature.args[1], field.kind)
    builder.store(value, _locate(context, builder, field, args[0])[1], align=8)


@type_callable(operator.getitem)
def _type_record(_context: Any) -> Any:
    return lambda records, index: records if isinstance(records, RecordsType) else None


@lower_builtin(operator.getitem, RecordsType, types.Integer)
def _nth_record(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    """Emit `records[index]`, which moves the record's address on by so many sizes."""
    words, base = cgutils.unpack_tuple(builder, args[0], 2)
    return cgutils.pack_array(
        builder, [words, builder.add(base, builder.mul(args[1], load_word(builder, words, 0)))]
    )
