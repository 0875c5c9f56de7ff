"""A formula after it has been read: a straight list of operations on real numbers.

A program holds no text of the user's, only numbers and the names of our own operations. Whoever runs it
supplies those operations, so one program serves NumPy arrays, symbols and compiled code. This module loads no
Numba.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Operations = Mapping[str, Callable[..., Any]]

# `floor` rounds up a number that is under a whole one by at most this share of itself, such as 49·(1/49).
SHORT_OF_WHOLE = 2.0**-50


@dataclass(frozen=True)
class Program:
    """Steps on numbered values. The inputs come first, then the constants, then each step's result."""

    constants: tuple[float, ...]
    steps: tuple[tuple[str, tuple[int, ...]], ...]  # Each is an operation and the values that it takes.
    outputs: tuple[int, ...]

    def run(
        self, operations: Operations, inputs: Iterable[Any], constant: Callable[[float], Any] = float
    ) -> tuple[Any, ...]:
        """The outputs for these inputs. `constant` turns a number into a value that the operations take."""
        values = [*inputs, *map(constant, self.constants)]
        for name, arguments in self.steps:
            values.append(operations[name](*(values[number] for number in arguments)))
        return tuple(values[number] for number in self.outputs)
