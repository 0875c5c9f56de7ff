"""What an array library provides, and the ways in which the update can be written for it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from bench.peers.case import Floats
from bench.peers.draws import Draws, numpy_draws

if TYPE_CHECKING:
    from bench.peers.problem import Problem

Array = Any  # of whichever library
Arrays = tuple[Array, ...]

MOST_UNROLLED = 8  # at a larger d, sums written out over the coordinates lose to matmul


@dataclass(frozen=True)
class Form:
    by_row: bool = False  # samples stored (n, 2d), not (2d, n)
    dots: Literal["matmul", "unrolled", "broadcast"] = "matmul"
    sums: Literal["matmul", "in place", "unrolled", "broadcast", "stacked", "joint"] = "matmul"
    by_unit: bool = False  # written out over a network's units
    autodiff: bool = False  # the library differentiates the exact loss
    chunk: int = 0  # samples handled at a time; 0 is all
    group: int = 0  # starts that make a call's steps together; 0 is all
    cores: int = 1  # among which the chunks or groups are shared out
    stride: int = 1  # steps in one call, a power of two; fresh samples are drawn for all of them at once
    option: str = ""  # one that only this library knows
    generator: str = ""  # of fresh samples

    def describe(self, problem: "Problem") -> str:
        parts = [
            f"{self.dots} dots",
            problem.mode != "population" and f"{self.sums} sums, by {'row' if self.by_row else 'coordinate'}",
            problem.terms and f"{problem.terms} terms, {self.sums}",
            self.by_unit and "unit by unit",
            self.autodiff and "autodiff",
            self.chunk and f"chunks of {self.chunk:,}",
            self.group and f"groups of {self.group:,} starts",
            self.cores > 1 and "threaded",
            self.stride > 1 and f"{self.stride} steps a call",
            self.option,
            self.generator and f"generator {self.generator}",
        ]
        return ", ".join(str(part) for part in parts if part)


def completed(problem: "Problem", forms: list[Form], stride: int, generators: list[str]) -> list[Form]:
    """With at least this stride, and the first generator. The first form also tries the other generators."""
    forms = [replace(form, stride=max(form.stride, stride)) for form in forms]
    if problem.mode != "fresh":
        return forms
    others = [replace(forms[0], generator=name) for name in generators[1:]]
    return [replace(form, generator=generators[0]) for form in forms] + others


class Product(NamedTuple):
    """The weights' slope as left @ right, not yet multiplied out, so that BLAS can subtract it in place."""

    left: Array  # (start, unit, n)
    right: Array  # (start or 1, n, 2d)


class Library(ABC):
    xp: Any  # the namespace of array functions
    erf: Callable[[Array], Array]

    def __init__(self, device: str) -> None:
        self.on_cpu = device == "cpu"
        named = ("abs", "where", "sqrt", "exp", "log", "log1p", "sin", "cos", "tanh")
        self.operations = {name: getattr(self.xp, name) for name in named} | {
            "add": operator.add,
            "subtract": operator.sub,
            "multiply": operator.mul,
            "negate": operator.neg,
            "power": operator.pow,
            "reciprocal": lambda x: 1 / x,
            "above": operator.gt,
            "not_above": operator.le,
            "masked": self.masked,
            "larger": self.larger,
            "smaller": self.smaller,
            "erf": self.erf,
        }

    @abstractmethod
    def forms(self, problem: "Problem") -> Sequence[Form]:
        """Those that have done best at such a size."""

    @abstractmethod
    def other_forms(self, problem: "Problem") -> Sequence[Form]:
        """Those that have seldom won, or take long to compile."""

    @abstractmethod
    def placed(self, array: Floats, form: Form, axis: int | None = None) -> Array:
        """A contiguous copy on the device. `axis` is that of its chunks or groups, if it has any."""

    @abstractmethod
    def to_host(self, array: Array) -> Floats:
        """It waits for the array to be computed."""

    def wait(self, array: Array) -> None:
        self.to_host(array)

    def adopted(self, array: Floats, form: Form, axis: int | None) -> Array:
        """Like `placed`, for a new and contiguous array that need not be copied."""
        return self.placed(array, form, axis)

    def draws(self, form: Form, shape: tuple[int, ...], uniform: bool, axis: int | None) -> Draws:
        """Arrays of independent numbers with the variance 1. Any library may take them from NumPy."""
        drawn = numpy_draws(form.generator, shape, uniform)
        return lambda count: (self.adopted(block, form, axis) for block in drawn(count))

    def compiled(self, steps: Callable[..., Arrays], form: Form) -> Callable[..., Arrays]:
        """The result may use up its first argument."""
        return steps

    def scanned(
        self, step: Callable[[Arrays, Arrays], Arrays], state: Arrays, own: Arrays, form: Form
    ) -> Arrays:
        """The state after a step for each entry along the first axis of `own`."""
        for index in range(form.stride):
            state = step(state, tuple([part[index] for part in own]))
        return state

    @abstractmethod
    def mapped(self, function: Callable[..., Arrays], arrays: Arrays, form: Form) -> Arrays:
        """The stacked results of `function` along the arrays' first axis."""

    def gradient_of(self, function: Callable[[Arrays], Array]) -> Callable[[Arrays], Arrays]:
        raise NotImplementedError

    def masked(self, mask: Array, values: Array) -> Array:
        return self.xp.where(mask, values, 0.0)

    def larger(self, array: Array, other: Array) -> Array:
        return self.xp.maximum(array, other)

    def smaller(self, array: Array, other: Array) -> Array:
        return self.xp.minimum(array, other)

    def as_type(self, array: Array, dtype: str) -> Array:
        return array.astype(dtype)

    def inner(self, left: Array, right: Array) -> Array:
        """Σ left·right over the last axis, which stays."""
        return (left * right).sum(-1)[..., None]

    def over_units(self, outputs: Array, values: Array) -> Array:
        """Σ outputs·values over the last axis but one, which stays."""
        return (outputs * values).sum(-2)[..., None, :]

    def joint_sums(self, terms: Sequence[Array]) -> Sequence[Array]:
        """Each term's sum over its last axis; in one loop, where the library can be told so."""
        return [term.sum(-1) for term in terms]

    def less(self, value: Array, rate: Array, direction: Array | Product) -> Array:
        """value − rate·direction. It may overwrite the value."""
        return value - rate * direction

    def blended(self, value: Array, share: float, addend: Array) -> Array:
        """share·value + addend. It may overwrite the value."""
        return share * value + addend

    def taken(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def contracted(self, subscripts: str, left: Array, right: Array) -> Array:
        return self.xp.einsum(subscripts, left, right)

    def is_out_of_memory(self, error: Exception) -> bool:
        return "out of memory" in str(error).lower()
