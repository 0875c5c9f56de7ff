"""What an array library provides, and the ways in which the update can be written for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bench.peers.case import Floats
from fastneuron.spec import Spec

Array = Any  # of whichever library
Arrays = tuple[Array, ...]

MOST_UNROLLED = 8  # at a larger d, sums written out over the coordinates lose to matmul


class State(NamedTuple):
    """Exact dynamics have these two axes swapped. Groups of starts add a first axis."""

    weights: Array  # (starts, 2d)
    phase: Array  # (starts, 1)
    step: Array  # ()


class Constants(NamedTuple):
    """Arrays, so that cases which differ in these alone share their compiled code."""

    teacher_weights: Array  # (1, 2d)
    teacher_edge: Array  # (1, 3): the phase, its sine and its cosine
    step_size: Array
    decay: Array


Step = Callable[[State, Constants, Arrays], State]


@dataclass(frozen=True)
class Form:
    by_row: bool = False  # samples stored (n, 2d), not (2d, n)
    dots: Literal["matmul", "unrolled", "broadcast"] = "matmul"
    sums: Literal["matmul", "unrolled", "broadcast", "stacked", "joint"] = "matmul"
    chunk: int = 0  # samples handled at a time; 0 is all
    group: int = 0  # starts handled at a time; 0 is all
    threads: bool = False  # the chunks or groups are shared out among the cores
    stride: int = 1  # steps in one call; fresh samples are drawn for all of them at once
    cpp_wrapper: bool = False  # torch calls its kernels from C++, not Python
    generator: str = ""  # of fresh samples
    autodiff: bool = False  # of the exact loss

    def describe(self, mode: str) -> str:
        on_samples = f"by {'row' if self.by_row else 'coordinate'}, {self.dots} dots, {self.sums} sums"
        parts = [
            f"{'autodiff' if self.autodiff else 'analytic'}, {self.dots} dots"
            if mode == "population"
            else on_samples,
            self.chunk and f"chunks of {self.chunk:,}",
            self.group and f"groups of {self.group:,} starts",
            self.threads and "threaded",
            self.stride > 1 and f"{self.stride} steps a call",
            self.cpp_wrapper and "C++ wrapper",
            self.generator and f"{self.generator} generator",
        ]
        return ", ".join(str(part) for part in parts if part)


class Library(ABC):
    xp: Any  # the namespace of array functions

    @abstractmethod
    def __init__(self, device: str) -> None: ...

    @abstractmethod
    def forms(self, spec: Spec) -> Sequence[Form]:
        """Those worth trying on this spec."""

    @abstractmethod
    def to_device(self, array: Floats) -> Array:
        """A contiguous array with these values."""

    def placed(self, samples: Floats, form: Form) -> Array:
        """Samples on the device. If they are in chunks, those are on the third axis from the last."""
        return self.to_device(samples)

    @abstractmethod
    def to_host(self, array: Array) -> Floats:
        """It waits for the array to be computed."""

    @abstractmethod
    def normals(self, form: Form, shape: tuple[int, ...]) -> Callable[[], Array]:
        """A source of standard normal arrays."""

    def compiled(self, step: Step, form: Form, fresh: bool) -> Step:
        """`form.stride` steps. If `fresh`, the samples have a leading axis with a batch for each."""

        def steps(state: State, constants: Constants, samples: Arrays) -> State:
            for index in range(form.stride):
                state = step(state, constants, tuple(part[index] for part in samples) if fresh else samples)
            return state

        return steps

    @abstractmethod
    def mapped(self, function: Callable[..., Array], arrays: Arrays, form: Form) -> Array:
        """The stacked results of `function` along the arrays' first axis."""

    def masked(self, mask: Array, values: Array) -> Array:
        return self.xp.where(mask, values, 0.0)

    def joint_sums(self, terms: Sequence[Array]) -> Sequence[Array]:
        """Each term's sum over its last axis; in one loop, where the library can be told so."""
        return [term.sum(-1) for term in terms]

    def gradient_of(self, function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Arrays]:
        raise TypeError(f"{type(self).__name__} has no autodiff")

    def is_out_of_memory(self, error: Exception) -> bool:
        return "out of memory" in str(error).lower()
