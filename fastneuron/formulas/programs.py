"""From nodes to programs, and a program's values on NumPy arrays or on other terms."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arrays import Floats
from fastneuron.formulas import graph
from fastneuron.formulas.graph import Node, Term, nodes_under
from fastneuron.formulas.operations import OPERATIONS
from fastneuron.kernels.program import Operations, Program

_ON_TERMS: Operations = {name: partial(graph.apply, name) for name in OPERATIONS} | {
    "add": graph.add,
    "multiply": graph.multiply,
    "negate": graph.negate,
    "pick": graph.pick,
}


def program_of(inputs: Sequence[Node], outputs: Sequence[Term]) -> Program:
    """The steps that make these outputs. Any node can be an input, whose value the caller then supplies."""
    steps = list(nodes_under(outputs, inputs))
    assert all(node.arguments for node in steps), "an input is missing"
    used = [*(argument for node in steps for argument in node.arguments), *outputs]
    constants = tuple(dict.fromkeys(term for term in used if not isinstance(term, Node)))
    numbers = {term: number for number, term in enumerate([*inputs, *constants, *steps])}
    return Program(
        constants,
        tuple((node.operation, tuple(numbers[each] for each in node.arguments)) for node in steps),
        tuple(numbers[output] for output in outputs),
    )


@np.errstate(all="ignore")
def evaluated(program: Program, *inputs: ArrayLike) -> list[Floats]:
    """A program's outputs on NumPy arrays, in their broadcast shape. What has no value is NaN."""
    arrays = [np.asarray(each, np.float64) for each in inputs]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return [np.broadcast_to(output, shape) for output in program.run(OPERATIONS, arrays)]


def substituted(program: Program, *inputs: Term) -> tuple[Term, ...]:
    """A program's outputs as simplified terms, with these terms for its inputs."""
    return program.run(_ON_TERMS, inputs)
