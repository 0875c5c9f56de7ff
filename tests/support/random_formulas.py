"""Formulas drawn at random. Each is finite and continuous, and is also a Python expression."""

import random

_OF_ANY = ["({} + {})", "({} - {})", "{}*{}", "-{}", "({})**2", "sin({})", "cos({})", "{}/(1 + abs({}))"]
_OF_REALS = [
    "max({}, {})",
    "min({}, {})",
    "abs({})",
    "tanh({})",
    "erf({})",
    "exp(-({})**2)",
    "log(1 + exp({}))",
    "log(2 + sin({}))",
    "sqrt(1 + ({})**2)",
    "(1 + abs({}))**0.7",
    "2**tanh({})",
    "{}/(2 + cos({}))",
]
_OF_COMPLEX = ["conj({})", "1j*{}", "exp(0.3*{})", "{}/(3 + 1j*re({}))", "({})**3/9"]


def _term(draw, depth, is_complex, in_z):
    if depth == 0:
        variables = ["z"] if is_complex else ["re(z)", "im(z)", "abs(z)"] if in_z else ["a"]
        return draw.choice([*variables * 4, "p", f"{draw.uniform(0.2, 1.5):.2f}"])
    shape = draw.choice(_OF_ANY + (_OF_COMPLEX if is_complex else _OF_REALS))
    parts = (
        _term(draw, draw.randrange(depth), is_complex and (place == 0 or draw.random() < 0.4), in_z)
        for place in range(2)
    )
    return shape.format(*parts)


def random_formula(seed, is_complex):
    """It always holds p and its variable."""
    draw, variable = random.Random(f"{seed} {is_complex}"), "z" if is_complex else "a"
    terms = (_term(draw, 3, is_complex and place == 0, is_complex) for place in range(2))
    return "0.3*{} + 0.3*p*{} + 0.2*{}".format(*terms, variable)
