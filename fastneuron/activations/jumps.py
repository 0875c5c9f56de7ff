"""Finding where a formula jumps, has a pole or has no value. There its automatic derivative would be wrong.

That can happen only where the argument of a division, root, power or logarithm reaches 0, and so where some
part of that argument changes its sign. Those places are found along a few lines, and the formula is compared
on both sides of each.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastneuron.activations.inputs import INPUTS
from fastneuron.arrays import Complexes, Flags, Floats
from fastneuron.formulas.graph import Term, inputs_of, nodes_under, subtract, varies
from fastneuron.formulas.operations import PARTIAL
from fastneuron.formulas.pairs import ComplexTerm
from fastneuron.formulas.programs import evaluated, program_of

_ALONG = 0.01 * np.sinh(np.linspace(-14.5, 14.51, 1500))  # places on a line, out to about 1e4
_HALVINGS = 48
_FAR, _NEAR = 1e-4, 1e-7  # A jump is as high across the one distance as across the other.
_LEAST_JUMP = 1e-6  # as a share of the formula's size
_LEARNED = (-1.3, -0.1, 0.1, 1.3)  # values that a learned parameter may come to


class _Flaw(NamedTuple):
    """What is wrong with a formula, as a verb such as "jumps" or "has a pole", and where."""

    verb: str
    place: complex


def _lines(is_complex: bool) -> tuple[Complexes, Complexes]:
    """The lines along which to search: each one's point nearest to 0, and its direction. None is special."""
    if not is_complex:
        return np.zeros(1, complex), np.ones(1, complex)
    directions = np.exp(1j * (0.3 + 2.4 * np.arange(8)))
    return 1j * directions * [1e-3, 1e-3, 1e-3, 0.13, 0.37, 0.71, 1.3, 2.9], directions


def _values(terms: list[Term], places: Complexes, parameter: float) -> Floats:
    """The values of these terms at these places, as (term, *places)."""
    return np.array(evaluated(program_of(INPUTS, terms), places.real, -places.imag, parameter))


def _singular_arguments(value: ComplexTerm) -> list[Term]:
    """The varying terms that a formula divides by, or takes a root, power or logarithm of."""
    partial = (node.arguments[0] for node in nodes_under(value) if node.operation in PARTIAL)
    return [argument for argument in partial if varies(argument)]


def _sign_changes(arguments: list[Term], is_complex: bool, parameter: float) -> tuple[Complexes, Complexes]:
    """Where any part of these arguments changes its sign, by bisection; and the line's direction there."""
    nodes = list(nodes_under(arguments))
    parts = [*nodes, *(subtract(*node.arguments[:2]) for node in nodes if node.operation == "pick")]
    program = program_of(INPUTS, parts)
    origins, directions = _lines(is_complex)

    def are_positive(places: Complexes) -> Flags:
        return np.array(evaluated(program, places.real, -places.imag, parameter)) > 0

    grid = origins[:, None] + directions[:, None] * _ALONG
    signs = are_positive(grid)
    part, line, before = np.nonzero(np.diff(signs))
    low, high, low_sign = grid[line, before], grid[line, before + 1], signs[part, line, before]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = are_positive(middle)[part, np.arange(len(part))] == low_sign
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return low, directions[line]


def _flaws(value: ComplexTerm, is_complex: bool, parameter: float) -> Iterator[_Flaw]:
    """A formula's flaws at this parameter. Of each kind it gives the one nearest to the origin."""

    def nearest(verb: str, places: Complexes) -> list[_Flaw]:
        return [_Flaw(verb, complex(places[np.abs(places).argmin()]))] if len(places) else []

    origins, directions = _lines(is_complex)
    grid = np.append(origins[:, None] + directions[:, None] * _ALONG, 0)
    outputs, steps = np.split(_values([*value, *nodes_under(value)], grid, parameter), [2])
    # Far out, a formula such as exp(a) may overflow. A start that gets there has diverged.
    has_overflowed = np.isinf(steps).any(axis=0) & (np.abs(grid) > 1)
    yield from nearest("has no finite value", grid[~np.isfinite(outputs).all(axis=0) & ~has_overflowed])
    divisors = (node.arguments[0] for node in nodes_under(value) if node.operation == "reciprocal")
    if not _values([each for each in divisors if inputs_of(each) == {"p"}], grid[-1:], parameter).all():
        yield _Flaw("divides by 0", 0)
    if not (arguments := _singular_arguments(value)):
        return
    roots, directions = _sign_changes(arguments, is_complex, parameter)
    offsets = np.array([[-_FAR, _FAR], [-_NEAR, _NEAR]])[..., None]
    around = _values([*value], roots + offsets * directions, parameter)  # (part, distance, side, root)
    sizes, gaps = np.abs(around).max(axis=(0, 2)), np.abs(np.diff(around, axis=2)).max(axis=(0, 2))
    least = _LEAST_JUMP * (sizes[0] + np.nanmean(np.abs(outputs[:, np.abs(grid) <= 1])))
    yield from nearest("has a pole", roots[sizes[1] > 1.5 * sizes[0] + least])
    yield from nearest("jumps", roots[gaps[1] > 0.5 * gaps[0] + least])


@lru_cache(1024)
@np.errstate(all="ignore")
def _first_flaw(value: ComplexTerm, is_complex: bool, parameter: float) -> _Flaw | None:
    return next(_flaws(value, is_complex, parameter), None)


def _refusal(flaw: _Flaw, value: ComplexTerm, is_complex: bool, at_parameter: str) -> ValueError:
    """The error for a flaw. `at_parameter` says at which p, and is shown if the formula has one."""
    place = complex(round(flaw.place.real, 3) + 0.0, round(flaw.place.imag, 3) + 0.0)
    where = f"z = {place:.3g}" if is_complex else f"a = {place.real:.3g}"
    if any("p" in inputs_of(part) for part in value):
        where += f" {at_parameter}"
    reason = ", and the gradient would miss that jump" if flaw.verb == "jumps" else ""
    return ValueError(f"{flaw.verb} near {where}{reason}; it must be finite and continuous")


def check(value: ComplexTerm, is_complex: bool, parameter: float) -> None:
    """Raise ValueError unless the formula is finite and continuous. A complex one may jump at points."""
    if flaw := _first_flaw(value, is_complex, parameter):
        raise _refusal(flaw, value, is_complex, f"with p = {parameter:g}")


def check_while_learning(value: ComplexTerm, is_complex: bool) -> None:
    """Raise ValueError if the formula jumps at some values that a learned parameter may come to.

    Only a jump counts here, since any other flaw would show in the run as a divergence.
    """
    for parameter in _LEARNED:
        if (flaw := _first_flaw(value, is_complex, parameter)) and flaw.verb == "jumps":
            raise _refusal(flaw, value, is_complex, f"if the learned p comes to {parameter:g}")


def nears_singularity(value: ComplexTerm) -> bool:
    """Whether a real formula, at p = 1, takes the inverse, root or logarithm of a term that reaches 0."""
    if not (arguments := _singular_arguments(value)):
        return False
    places = np.append(_sign_changes(arguments, False, 1.0)[0], _ALONG).astype(complex)
    return bool((np.abs(_values(arguments, places[np.abs(places) < 20], 1.0)) < 1e-9).any())
