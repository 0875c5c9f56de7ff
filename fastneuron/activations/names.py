"""The activations that have a name. Each but zReLU is a formula, and runs just as a user's own would."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from fastneuron.activations.activation import Activation, Zrelu
from fastneuron.activations.formula import Formula
from fastneuron.activations.inputs import VARIABLES
from fastneuron.formulas import FormulaError, read_formula
from fastneuron.formulas.graph import nodes_under, varies
from fastneuron.formulas.reading import names_in


class Named(NamedTuple):
    """The formulas behind a name. It has one for real units, one for complex units, or both."""

    real: str | None = None
    complex: str | None = None
    parameter: float | None = None  # the default p


NAMED = {
    "relu": Named("max(a, 0)"),
    "leaky_relu": Named("max(a, 0) + p*min(a, 0)", parameter=0.01),
    "erf": Named("erf(a/sqrt(2))"),
    "tanh": Named("tanh(a)"),
    "softplus": Named("log(1 + exp(a))"),
    "gelu": Named("a*(1 + erf(a/sqrt(2)))/2"),
    "square": Named("a**2"),
    "linear": Named("a", "z"),
    "crelu": Named(complex="max(re(z), 0) + 1j*max(im(z), 0)"),
    "modrelu": Named(complex="max(abs(z) + p, 0) * z/abs(z)", parameter=-0.5),
    "cardioid": Named(complex="(1 + re(z)/abs(z)) * z/2"),
    "intensity": Named(complex="abs(z)**2"),
}
ZRELU = Zrelu()


@lru_cache(256)
def activation_of(text: str, prefers_complex: bool) -> Activation:
    """The activation of a `checked_text`. `prefers_complex` counts only for a name that has both formulas."""
    if text == ZRELU.text:
        return ZRELU
    formula, usual = text, None
    if named := NAMED.get(text):
        formula = str((named.complex or named.real) if prefers_complex else (named.real or named.complex))
        usual = named.parameter
    names = names_in(formula)
    return Formula(
        text,
        is_complex="z" in names,
        parameter_name="parameter" if "p" in names else None,
        usual_parameter=usual,
        formula=formula,
    )


RELU = activation_of("relu", prefers_complex=False)


def checked_text(value: Any) -> str:
    """A user's name or formula of an activation, in small letters and with single spaces.

    If it is neither, the ValueError's message completes a sentence that begins with the spec's key.
    """
    names = [*NAMED, ZRELU.text]
    if not isinstance(value, str):
        raise ValueError('must be text: a name such as "tanh", or a formula such as "a/(1 + exp(-a))"')
    text = " ".join(value.lower().split())
    if text in names:
        return text
    if text not in VARIABLES and text[:1].isalpha() and text.replace("-", "").replace(" ", "").isidentifier():
        if near := get_close_matches(text, names, 1, 0.75):
            raise ValueError(f'is unknown; did you mean "{near[0]}"?')
        if not names_in(text) & VARIABLES.keys():
            raise ValueError(
                f'is unknown; write a formula, such as "a/(1 + exp(-a))", or one of {", ".join(names)}'
            )
    result = read_formula(value, VARIABLES)
    if {"a", "z"} <= names_in(text):
        raise FormulaError(value, value.lower().index("z"), "a formula is in a or in z; write re(z) for a")
    if not any(map(varies, result)):
        raise ValueError("must depend on a, for real units, or on z, for complex ones")
    if any(node.operation == "floor" for node in nodes_under(result)):
        raise ValueError("jumps where floor, ceil or round does, and an activation must be continuous")
    return text
