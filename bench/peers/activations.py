"""An activation's values and slopes on whole arrays, for any array library.

zReLU is written by hand. Every other activation runs fastneuron's own programs of its formula, less their
guards against overflow and division by 0, which a loop for one experiment would not have.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

from bench.peers.library import Array, Arrays, Library
from fastneuron.activations import Activation, Formula
from fastneuron.activations.inputs import INPUTS
from fastneuron.formulas import graph
from fastneuron.formulas.graph import Node, Term, inputs_of, nodes_under
from fastneuron.formulas.operations import OPERATIONS
from fastneuron.formulas.programs import program_of
from fastneuron.kernels.program import Operations, Program

HALF_PI = math.pi / 2

# A term that is summed over the samples, as one array or as the two whose product it is.
Factors = Arrays

_RESIDUAL = Node("residual_re"), Node("residual_im")


def sin_cos(library: Library, phase: Array) -> Arrays:
    return library.xp.sin(phase), library.xp.where(phase == HALF_PI, 0.0, library.xp.cos(phase))


@dataclass(frozen=True)
class Sectored:
    """zReLU. In place of its phase it takes a `sector`."""

    parts: int  # of a label
    learns_parameter: bool
    has_window: bool
    lines = 2

    def sector(self, library: Library, phase: Array, window: Array | None = None) -> Array:
        """sin ψ, cos ψ, h² and the edge's unit. It is one array, or torch computes them for each sample."""
        xp, numbers = library.xp, list(sin_cos(library, phase))
        if window is not None:
            jump = numbers[1] if self.parts == 1 else 1.0
            numbers += [window * window, jump / (2 * xp.where(window > 0, window, 1.0))]
        return xp.concatenate(numbers, -1)

    def forward(self, library: Library, sector: Array, a: Array, c: Array) -> tuple[Arrays, Arrays]:
        """The output's parts, and what `backward` needs."""
        height = library.xp.abs(c)
        margin = a * sector[..., :1] - height * sector[..., 1:2]
        gate = margin > 0  # one comparison: fastneuron's two differ from it only exactly on an edge
        values = [library.masked(gate, a)] + ([library.masked(gate, -c)] if self.parts == 2 else [])
        return tuple(values), (sector, a, c, height, margin, gate)

    def backward(self, library: Library, kept: Arrays, residual: Arrays) -> tuple[list[Array], list[Factors]]:
        """Each sample's slopes in a and perhaps c; and in the parameter, if it is learned."""
        xp, (sector, a, c, height, margin, gate) = library.xp, kept
        lines = [library.masked(gate, residual[0])]
        if self.parts == 2:
            lines.append(library.masked(gate, -residual[1]))
        if not self.has_window:
            return lines, []
        sine, cosine, window_squared, unit = (sector[..., k : k + 1] for k in range(4))
        facing, depth, reach = a * cosine + height * sine, margin * margin, window_squared * (a * a + c * c)
        level = library.masked(4 * depth < reach, 4 * unit) - library.masked(depth < reach, unit)
        jump = residual[0] if self.parts == 1 else residual[0] * cosine - residual[1] * xp.copysign(sine, c)
        edge = library.masked(facing > 0, jump * level)
        across = xp.copysign(cosine, -c) * edge
        lines = [lines[0] + edge * sine, across if self.parts == 1 else lines[1] + across]
        return lines, [(edge, facing)] * self.learns_parameter


@dataclass(frozen=True)
class Programmed:
    """An activation that a formula gives. Its methods are those of `Sectored`."""

    parts: int
    learns_parameter: bool
    lines: int  # 2 if it reads c, and 1 if it reads a alone
    values: Program  # from a, c and p: the output's parts, and then the values that `slopes` takes
    slopes: Program  # from those and the residual's parts

    @classmethod
    def of(cls, formula: Formula, parts: int, learns_parameter: bool) -> Self:
        programs = formula.programs(complex_labels=parts == 2)
        inner, lines = programs.inner.run(_PLAIN, INPUTS), 1 + programs.reads_c
        values = programs.output.run(_PLAIN, inner)[:parts]
        slopes = programs.slopes.run(_PLAIN, inner + _RESIDUAL)
        slopes = slopes[:lines] + slopes[2:] * learns_parameter
        known = list(nodes_under([*INPUTS, *values]))
        needed = {
            INPUTS[0],
            *slopes,
            *(each for node in nodes_under(slopes, known) for each in node.arguments),
        }
        kept = [node for node in known if node in needed]
        forward, backward = (
            program_of(INPUTS, [*values, *kept]),
            program_of([*kept, *_RESIDUAL[:parts]], slopes),
        )
        return cls(parts, learns_parameter, lines, forward, backward)

    def forward(self, library: Library, parameter: Array, a: Array, c: Array = None) -> tuple[Arrays, Arrays]:
        results = self.values.run(library.operations, (a, c, parameter))
        return tuple([_like(library, a, each) for each in results[: self.parts]]), results[self.parts :]

    def backward(self, library: Library, kept: Arrays, residual: Arrays) -> tuple[list[Array], list[Factors]]:
        slopes = [
            _like(library, kept[0], each) for each in self.slopes.run(library.operations, kept + residual)
        ]
        return slopes[: self.lines], [(each,) for each in slopes[self.lines :]]


def sigma_of(
    activation: Activation, parts: int, learns: bool = False, has_window: bool = False
) -> Sectored | Programmed:
    if isinstance(activation, Formula):
        return Programmed.of(activation, parts, learns)
    return Sectored(parts, learns, has_window)


def _like(library: Library, a: Array, value: Array) -> Array:
    """A program's result need not depend on a, as the slope of a linear unit does not."""
    if isinstance(value, float):
        return library.xp.full_like(a, value)
    return value if value.shape == a.shape else library.xp.broadcast_to(value, a.shape)


def _is(term: Term, operation: str) -> bool:
    return isinstance(term, Node) and term.operation == operation


def _add(left: Term, right: Term) -> Term:
    for one, other in ((left, right), (right, left)):
        if _is(one, "add") and isinstance(other, float) and isinstance(one.arguments[1], float):
            return graph.add(one.arguments[0], one.arguments[1] + other)
        if _is(one, "negate"):
            return Node("subtract", other, one.arguments[0])
    return graph.add(left, right)


def _pick(left: Term, right: Term, if_above: Term, if_not: Term) -> Term:
    if any(node.operation in inputs_of(left) for node in _RESIDUAL):  # Only a guard asks about a slope.
        return if_above
    if (if_above, if_not) in ((left, right), (right, left)):
        return Node("larger" if if_above == left else "smaller", left, right)
    if if_above == 0:
        return Node("masked", Node("not_above", left, right), if_not)
    gate = Node("above", left, right)
    return Node("masked", gate, if_above) if if_not == 0 else Node("where", gate, if_above, if_not)


# These turn a program's steps into the terms of the same steps with a library's quickest functions.
_PLAIN: Operations = {name: partial(Node, name) for name in OPERATIONS} | {
    "add": _add,
    "multiply": graph.multiply,
    "negate": graph.negate,
    "pick": _pick,
    "erf": lambda x, _decay: Node("erf", x),
    "expm1": lambda x: graph.add(Node("exp", x), -1.0),
    "softplus": lambda x: Node("log1p", Node("exp", x)),
}
