"""An activation that a formula gives. What it is follows from the formula, so no one has to declare it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.activations import jumps
from fastneuron.activations.activation import Activation
from fastneuron.activations.inputs import INPUTS, VARIABLES, P
from fastneuron.arrays import Complexes
from fastneuron.formulas import read_formula
from fastneuron.formulas.derivatives import slopes_in
from fastneuron.formulas.graph import Node, Term, inputs_of, nodes_under, varies
from fastneuron.formulas.operations import CHEAP, PARTIAL
from fastneuron.formulas.pairs import ComplexTerm
from fastneuron.formulas.programs import evaluated, program_of, substituted
from fastneuron.kernels.program import Program

_RESIDUAL = Node("residual_re"), Node("residual_im")


class Programs(NamedTuple):
    """A unit on one sample, in three parts, so that a pass computes a costly function only once.

    The *inner* values are a, c and p, and then the costly ones that the other two parts need.
    """

    inner: Program  # from a, c and p
    output: Program  # from the inner values: the real and the imaginary part
    slopes: Program  # from those and the residual's two parts: the loss's slopes in a, c and p
    reads_c: bool


@dataclass(frozen=True)
class Formula(Activation):
    """An activation with a `formula` in a or z, and perhaps p. Its `text` is that formula or its name."""

    formula: str = ""

    @cached_property
    def value(self) -> ComplexTerm:
        """Its real and imaginary part, as terms in INPUTS."""
        return read_formula(self.formula, VARIABLES)

    @cached_property
    def _whole(self) -> Program:
        return program_of(INPUTS, self.value)

    def __call__(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        parts = evaluated(self._whole, np.real(z), -np.imag(z), parameter)
        return np.stack(parts, axis=-1).view(np.complex128)[..., 0]

    @cached_property
    def _slopes(self) -> Program:
        return program_of(INPUTS, [term for part in self.value for term in slopes_in(INPUTS, [(part, 1.0)])])

    def slopes(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        parts = np.split(np.array(evaluated(self._slopes, np.real(z), -np.imag(z), parameter)), 2)
        return np.stack(parts, axis=-1).view(np.complex128)[..., 0]

    def _outputs_and_slopes(self, complex_labels: bool) -> tuple[ComplexTerm, list[Term]]:
        """The output as these labels see it, and the loss's slopes in a, c and p, given the residual."""
        outputs = self.value if complex_labels else ComplexTerm(self.value.re)
        return outputs, slopes_in(INPUTS, list(zip(outputs, _RESIDUAL, strict=True)))

    def programs(self, complex_labels: bool) -> Programs:
        """The programs that the kernels run. Costly nodes that others read become inner values."""
        outputs, slopes = self._outputs_and_slopes(complex_labels)
        costly = [
            node for node in nodes_under(outputs, INPUTS) if node.operation not in CHEAP and varies(node)
        ]
        ends = [*outputs, *slopes]
        needed = {*ends, *(each for node in nodes_under(ends, costly) for each in node.arguments)}
        inner = [*INPUTS, *(node for node in costly if node in needed)]
        return Programs(
            program_of(INPUTS, inner),
            program_of(inner, outputs),
            program_of([*inner, *_RESIDUAL], slopes),
            any("c" in inputs_of(part) for part in outputs),
        )

    def check(self, parameters: ArrayLike, is_learned: bool) -> None:
        if not any(node.operation in PARTIAL for node in nodes_under(self.value)):
            return  # The other operations are continuous everywhere.
        given = np.unique(parameters)
        for parameter in np.unique(np.quantile(given, [0, 0.25, 0.5, 0.75, 1], method="nearest")):
            jumps.check(self.value, self.is_complex, float(parameter))
        if is_learned:
            jumps.check_while_learning(self.value, self.is_complex)

    def is_stuck_at_zero(self, complex_labels: bool) -> bool:
        outputs, slopes = self._outputs_and_slopes(complex_labels)
        program = program_of([*INPUTS, *_RESIDUAL], [*outputs, *slopes])
        return all(term == 0 for term in substituted(program, 0.0, 0.0, P, *_RESIDUAL))

    @cached_property
    def is_gated(self) -> bool:
        real = self.value.re
        return "c" not in inputs_of(real) and _is_piecewise_linear(real, lambda offset: offset == 0)

    def has_line_loss(self, complex_labels: bool) -> bool:
        return all(self._has_hinges) if complex_labels else self._has_hinges[0]

    @cached_property
    def _has_hinges(self) -> list[bool]:
        """Whether each part is piecewise linear in a alone or in c alone."""
        return [
            not {"a", "c"} <= inputs_of(part) and _is_piecewise_linear(part, lambda offset: True)
            for part in self.value
        ]

    @cached_property
    def is_smooth(self) -> bool:
        nodes = [node for node in nodes_under(self.value) if varies(node)]
        has_kinks = any(node.operation in ("abs", "pick") for node in nodes)
        return not (self.is_complex or has_kinks or jumps.nears_singularity(self.value))


def _is_piecewise_linear(term: Term, allows: Callable[[Term], bool]) -> bool:
    """Whether a and c are only added, scaled and compared in a term.

    `allows` is asked about each offset: a term without a and c that they are added to or compared with.
    """
    for node in nodes_under([term], INPUTS):
        held = [argument for argument in node.arguments if not varies(argument)]
        is_linear = bool(held) if node.operation == "multiply" else all(map(allows, held))
        if varies(node) and not (node.operation in CHEAP and is_linear):
            return False
    return True
