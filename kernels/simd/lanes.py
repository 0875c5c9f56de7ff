"""A SIMD vector as a Numba type, so that scalar code compiles to vector instructions.

Numba's own vectorizer needs `fastmath` to sum, which gives up a fixed order, and skips loops with inner
loops. With lanes as values, each lane keeps its own sum and `total` adds them in one fixed order.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastneuron.kernels.simd import primitives
from fastneuron.kernels.simd.internals import cgutils, config, get_host_cpu_features

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers a value: enough independent work to hide latency, and few enough to stay in registers.
LANES = 16 if "+avx512f" in _FEATURES else 8
REGISTER = LANES // 2  # how many float64 one register holds

_I32 = ir.IntType(32)
_ELEMENTS = {types.float64: ir.DoubleType(), types.uint64: ir.IntType(64), types.boolean: ir.IntType(1)}


class Lanes(types.Type):
    """The Numba type of LANES values of one `element` type. Python's operators work on it lane by lane."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_ELEMENTS[lanes.element], LANES))


REALS, WORDS, TRUTHS = Lanes(types.float64), Lanes(types.uint64), Lanes(types.boolean)


def pick_elements(builder: Any, vector: Any, picks: Sequence[int], second: Any = None) -> Any:
    """Emit a vector of the elements at the places `picks` in `vector`, continued by `second`."""
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), list(picks))
    return builder.shuffle_vector(vector, second or vector, mask)


def spread(builder: Any, value: Any, count: int) -> Any:
    """Emit a vector that has one scalar in each of its `count` places."""
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    return pick_elements(builder, builder.insert_element(empty, value, _I32(0)), [0] * count)


def convert(context: Any, builder: Any, value: Any, source: types.Type, target: types.Type) -> Any:
    """Emit a cast of a value, which copies a scalar into every lane if the target has lanes."""
    if isinstance(source, Lanes) or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    return spread(builder, context.cast(builder, value, source, target.element), LANES)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function, by its full name and the type of its `result`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def llvm_math(name: str) -> Callable[..., Any]:
    """A function that emits the LLVM intrinsic of this name on float64 scalars or vectors."""

    def emit(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
        return call_llvm(builder, f"llvm.{name}.{suffix}", kind, *args)

    return emit


def _define(function: Any, takes: tuple[Lanes, ...], gives: Lanes, emit: Callable[..., Any]) -> None:
    """Teach Numba `function` on lanes of the types `takes`, any of which may be given as a scalar.

    `emit(builder, *operands)` writes its instructions. One of `primitives` is also defined on scalars alone,
    where an operator keeps Numba's own meaning.
    """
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
        return emit(builder, *(convert(context, builder, *operand) for operand in operands))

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
    """Teach Numba Python's operators on lanes. Words compare and shift as unsigned numbers."""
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
    _define(operator.ne, (REALS, REALS), TRUTHS, lambda b, x, y: b.fcmp_unordered("!=", x, y))
    _define(operator.neg, (REALS,), REALS, build.fneg)
    _define(operator.invert, (TRUTHS,), TRUTHS, build.not_)
    _define(abs, (REALS,), REALS, llvm_math("fabs"))


def _bitcast(element: Any) -> Callable[..., Any]:
    """A function that emits the bits of a scalar or of lanes as another `element` type."""

    def emit(builder: Any, value: Any) -> Any:
        wide = isinstance(value.type, ir.VectorType)
        return builder.bitcast(value, ir.VectorType(element, LANES) if wide else element)

    return emit


_define_operators()
_define(primitives.where, (TRUTHS, REALS, REALS), REALS, ir.IRBuilder.select)
_define(primitives.fma, (REALS, REALS, REALS), REALS, llvm_math("fma"))
_define(primitives.sqrt, (REALS,), REALS, llvm_math("sqrt"))
_define(primitives.as_word, (WORDS,), WORDS, lambda _builder, word: word)
_define(primitives.to_bits, (REALS,), WORDS, _bitcast(ir.IntType(64)))
_define(primitives.from_bits, (WORDS,), REALS, _bitcast(ir.DoubleType()))


@intrinsic
def broadcast(_typer: Any, value: Any) -> Any:
    """The same number in every lane."""
    return REALS(value), lambda context, builder, _, args: convert(context, builder, args[0], value, REALS)


@intrinsic
def count_from(_typer: Any, first: Any) -> Any:
    """Lanes that hold the words first, first + 1, …"""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        base = convert(context, builder, args[0], first, WORDS)
        return builder.add(base, ir.Constant(base.type, list(range(LANES))))

    return WORDS(first), emit


def totals(builder: Any, vectors: list[Any]) -> Any:
    """Emit one vector that holds the sum of each of these vectors, whose number is a power of two.

    Each is summed by adding its halves again and again, so the order does not depend on how many there are.
    """
    width = vectors[0].type.count
    while width > 1:
        width //= 2
        paired = len(vectors) > 1
        places = range(vectors[0].type.count * (1 + paired))
        halves = [[k for k in places if k // width % 2 == half] for half in (0, 1)]
        vectors = [
            builder.fadd(*(pick_elements(builder, first, picks, second) for picks in halves))
            for first, second in zip(vectors[::2], vectors[paired::2], strict=True)
        ]
    while len(vectors) > 1:
        places = range(2 * vectors[0].type.count)
        vectors = [
            pick_elements(builder, a, places, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


@intrinsic
def total(_typer: Any, lanes: Any) -> Any:
    """The sum over lanes."""
    return types.float64(REALS), lambda _context, b, _, args: b.extract_element(totals(b, [*args]), _I32(0))


# What follows takes a scalar as one lane, so that the same code serves one start or one in each lane.


@intrinsic
def mask_bits(_typer: Any, truths: Any) -> Any:
    """An integer whose bit i is set where lane i is true."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(LANES if truths == TRUTHS else 1))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(truths), emit


@intrinsic
def seldom(_typer: Any, bits: Any) -> Any:
    """Whether any bit is set, with a hint to the compiler that this is rare.

    As the whole condition of an `if`, it makes the compiler keep the registers for the usual path.
    """

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        is_set = builder.icmp_unsigned("!=", args[0], args[0].type(0))
        return call_llvm(builder, "llvm.expect.i1", is_set.type, is_set, cgutils.false_bit)

    return types.boolean(types.int64), emit


@intrinsic
def lowest_lane(_typer: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set, as in a result of `mask_bits`. One must be."""
    return types.int64(types.int64), lambda _context, b, _, args: b.cttz(args[0], cgutils.true_bit)


@intrinsic
def lane_of(_typer: Any, lanes: Any, lane: Any) -> Any:
    """The number in one lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.extract_element(*args) if lanes == REALS else args[0]

    return types.float64(lanes, types.intp), emit


@intrinsic
def with_lane(_typer: Any, lanes: Any, lane: Any, value: Any) -> Any:
    """These lanes, with `value` in place of the number in one of them."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if lanes != REALS:
            return args[2]
        places = ir.Constant(ir.VectorType(args[1].type, LANES), list(range(LANES)))
        chosen = builder.icmp_signed("==", places, spread(builder, args[1], LANES))
        return builder.select(chosen, spread(builder, args[2], LANES), args[0])

    return lanes(lanes, types.intp, types.float64), emit


@intrinsic
def like(_typer: Any, model: Any, value: Any) -> Any:
    """`value` in every lane if `model` has lanes, and else as a scalar."""
    return model(model, value), lambda context, b, _, args: convert(context, b, args[1], value, model)
