"""A SIMD vector as a Numba type, so that scalar formulas compile to vector instructions.

Numba's own vectorizer needs `fastmath` to sum, which gives up a fixed order, and skips loops with inner
loops. With lanes as values, each lane keeps its own sum and `total` adds them in one fixed order.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastneuron.kernels import primitives

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers a value: enough independent work to hide latency, and few enough to stay in registers.
LANES = 16 if "+avx512f" in _FEATURES else 8

_I32 = ir.IntType(32)
_ELEMENTS = {types.float64: ir.DoubleType(), types.uint64: ir.IntType(64), types.boolean: ir.IntType(1)}


class Lanes(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_ELEMENTS[lanes.element], LANES))


REALS, WORDS, TRUTHS = Lanes(types.float64), Lanes(types.uint64), Lanes(types.boolean)


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _convert(context: Any, builder: Any, value: Any, source: types.Type, target: types.Type) -> Any:
    """Cast a value, copying a scalar into every lane if the target has lanes."""
    if isinstance(source, Lanes) or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, target.element), _I32(0))
    return _shuffle(builder, first, [0] * LANES)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic or a C function by its full name."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _math(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{LANES}f64" if isinstance(kind, ir.VectorType) else "f64"
        return call_llvm(builder, f"llvm.{name}.{suffix}", kind, *args)

    return emit


def _define(function: Any, takes: tuple[Lanes, ...], gives: Lanes, emit: Callable[..., Any]) -> None:
    """Type and lower `function` on lanes mixed with scalars; a primitive on scalars alone too."""
    is_primitive = function.__module__ == primitives.__name__

    def result_of(*args: types.Type) -> types.Type | None:
        if not all(
            arg == kind or isinstance(arg, types.Number | types.Boolean)
            for arg, kind in zip(args, takes, strict=True)
        ):
            return None
        if any(isinstance(arg, Lanes) for arg in args):
            return gives
        return gives.element if is_primitive else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = isinstance(signature.return_type, Lanes)
        kinds = [kind if wide else kind.element for kind in takes]
        operands = zip(args, signature.args, kinds, strict=True)
        return emit(builder, *(_convert(context, builder, *operand) for operand in operands))

    # Numba reads the typer's parameter list, so each arity needs its own.
    typers = (lambda a: result_of(a), lambda a, b: result_of(a, b), lambda a, b, c: result_of(a, b, c))
    type_callable(function)(lambda _context: typers[len(takes) - 1])
    if is_primitive:
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return
    lower_builtin(function, *takes)(lower)
    if len(takes) == 2:
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, takes[0], scalar)(lower)
            lower_builtin(function, scalar, takes[1])(lower)


def _define_operators() -> None:
    build = ir.IRBuilder
    bitwise = {"and": build.and_, "or": build.or_, "xor": build.xor}
    shifts = {"lshift": build.shl, "rshift": build.lshr}
    for kind, operations in {
        REALS: {"add": build.fadd, "sub": build.fsub, "mul": build.fmul, "truediv": build.fdiv},
        WORDS: {"add": build.add, "sub": build.sub, "mul": build.mul} | bitwise | shifts,
        TRUTHS: bitwise,
    }.items():
        for name, emit in operations.items():
            for variant in (f"__{name}__", f"__i{name}__"):
                _define(getattr(operator, variant), (kind, kind), kind, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        compare = getattr(operator, name)
        _define(compare, (REALS, REALS), TRUTHS, lambda b, x, y, s=symbol: b.fcmp_ordered(s, x, y))
        _define(compare, (WORDS, WORDS), TRUTHS, lambda b, x, y, s=symbol: b.icmp_unsigned(s, x, y))
    _define(operator.neg, (REALS,), REALS, build.fneg)
    _define(operator.invert, (TRUTHS,), TRUTHS, build.not_)
    _define(operator.pow, (REALS, REALS), REALS, _math("pow"))
    _define(abs, (REALS,), REALS, _math("fabs"))


def _bitcast(element: Any) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        wide = isinstance(value.type, ir.VectorType)
        return builder.bitcast(value, ir.VectorType(element, LANES) if wide else element)

    return emit


_define_operators()
_define(primitives.where, (TRUTHS, REALS, REALS), REALS, ir.IRBuilder.select)
_define(primitives.fma, (REALS, REALS, REALS), REALS, _math("fma"))
_define(primitives.sqrt, (REALS,), REALS, _math("sqrt"))
_define(primitives.to_bits, (REALS,), WORDS, _bitcast(ir.IntType(64)))
_define(primitives.from_bits, (WORDS,), REALS, _bitcast(ir.DoubleType()))


@intrinsic
def broadcast(_typer: Any, value: Any) -> Any:
    """The same number in every lane."""
    return REALS(value), lambda context, builder, _, args: _convert(context, builder, args[0], value, REALS)


@intrinsic
def count_from(_typer: Any, first: Any) -> Any:
    """The words first, first + 1, …"""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        base = _convert(context, builder, args[0], first, WORDS)
        return builder.add(base, ir.Constant(base.type, list(range(LANES))))

    return WORDS(first), emit


@intrinsic
def total(_typer: Any, lanes: Any) -> Any:
    """The sum over lanes, by halving."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 0:
            low, high = (_shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _I32(0))

    return types.float64(REALS), emit


@intrinsic
def mask_bits(_typer: Any, truths: Any) -> Any:
    """An integer whose bit i is set where lane i is true."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(TRUTHS), emit
