"""What an array library provides, and the ways in which the update can be written for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from bench.peers.case import Floats
from fastneuron.spec import Spec

Array = Any  # of whichever library
Arrays = tuple[Array, ...]

MOST_UNROLLED = 8  # at a larger d, sums written out over the coordinates lose to matmul


class State(NamedTuple):
    """Exact dynamics have these axes reversed. Groups of starts add a first axis."""

    point: Arrays  # weights (start, unit, 2d), phase (start, unit, 1) and output weights (likewise)
    moments: tuple[Arrays, ...]  # Adam's two, for each of those
    step: Array  # ()


class Constants(NamedTuple):
    """Arrays, so that cases which differ in these alone share their compiled code."""

    teacher_weights: Array  # (1, unit, 2d), with the axes of the state
    teacher_edge: Array  # (1, unit, 3): the phase, its sine and its cosine
    teacher_outputs: Array  # (1, unit, 1)
    step_size: Array
    decay: Array
    series: Arrays = ()  # the tables of an exact loss that needs some


Step = Callable[[State, Constants, Arrays, Arrays], State]  # with the stored samples, and the step's own


@dataclass(frozen=True)
class Problem:
    """All that the compiled code depends on, but for its form and the arrays' shapes."""

    mode: str
    count: int
    mini_batch: int
    activation: str  # empty for ReLU and zReLU
    is_complex: bool  # whether the units are zReLUs
    is_network: bool
    learns_outputs: bool
    teacher_is_complex: bool
    betas: tuple[float, float] | None  # with Adam

    @classmethod
    def of(cls, spec: Spec) -> Self:
        student, data, is_network = spec.student, spec.data, spec.student.kind == "network"
        assert spec.teacher
        return cls(
            data.mode,
            data.samples,
            spec.mini_batch,
            student.activation or "",
            student.activation_used.has_edges,
            is_network,
            is_network and student.learn_outputs,
            spec.teacher.is_complex and data.mode != "fixed",  # stored labels hide it
            spec.descent.betas if spec.descent.optimizer == "adam" else None,
        )


@dataclass(frozen=True)
class Form:
    by_row: bool = False  # samples stored (n, 2d), not (2d, n)
    dots: Literal["matmul", "unrolled", "broadcast"] = "matmul"
    sums: Literal["matmul", "unrolled", "broadcast", "stacked", "joint"] = "matmul"
    chunk: int = 0  # samples handled at a time; 0 is all
    group: int = 0  # starts handled at a time; 0 is all
    threads: bool = False  # the chunks or groups are shared out among the cores
    stride: int = 1  # steps in one call; fresh samples are drawn for all of them at once
    generator: str = ""  # of fresh samples

    def describe(self, mode: str) -> str:
        parts = [
            f"{self.dots} dots",
            mode != "population" and f"{self.sums} sums, by {'row' if self.by_row else 'coordinate'}",
            self.chunk and f"chunks of {self.chunk:,}",
            self.group and f"groups of {self.group:,} starts",
            self.threads and "threaded",
            self.stride > 1 and f"{self.stride} steps a call",
            self.generator and f"{self.generator} generator",
        ]
        return ", ".join(str(part) for part in parts if part)


def rows_of(spec: Spec) -> int:
    """Of the matrix product that gives every unit's pre-activation."""
    return spec.repeats * (spec.student.width or 1) * (1 + spec.student.is_complex)


def cached_chunk(spec: Spec, numbers: int) -> int:
    """So many samples that they and their pre-activations are about that many numbers."""
    return max(250, numbers // (rows_of(spec) + spec.data.dim // 2))


class Library(ABC):
    xp: Any  # the namespace of array functions
    erf: Callable[[Array], Array]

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

    def compiled(self, step: Step, form: Form) -> Step:
        """`form.stride` steps. The steps' own samples have a leading axis, with an entry for each."""

        def steps(state: State, constants: Constants, stored: Arrays, own: Arrays) -> State:
            for index in range(form.stride):
                state = step(state, constants, stored, tuple(part[index] for part in own))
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

    def taken(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def contracted(self, subscripts: str, left: Array, right: Array) -> Array:
        return self.xp.einsum(subscripts, left, right)

    def is_out_of_memory(self, error: Exception) -> bool:
        return "out of memory" in str(error).lower()
