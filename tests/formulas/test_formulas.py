"""The language of formulas: what a text means, what is refused, and the operations in their compiled form."""

import itertools
import math
import random
import re

import mpmath as mp
import numpy as np
import pytest

from fastneuron.activations import activation_of, checked_text
from fastneuron.activations.inputs import INPUTS, VARIABLES
from fastneuron.formulas import FormulaError, read_formula, read_number
from fastneuron.formulas.operations import OPERATIONS
from fastneuron.formulas.programs import evaluated, program_of
from fastneuron.formulas.reading import DEEPEST, LONGEST
from fastneuron.kernels.maths import operations as compiled
from fastneuron.kernels.program import Program
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import load, store
from fastneuron.kernels.simd.structs import Code
from tests.support.random_formulas import random_formula

IN_MPMATH = {
    name: getattr(mp, name)
    for name in ["sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "re", "im", "conj", "pi"]
}


def meaning(text, **variables):
    """Python's own reading of one of the tests' formulas, in many digits."""
    return eval(text, {"__builtins__": {"abs": abs, "min": min, "max": max}} | IN_MPMATH, variables)


@pytest.mark.parametrize(
    "text",
    [
        "3*pi/8",
        "-2**2",
        "2**-1",
        "2**3**2",
        "1-2-3",
        "8/4/2",
        "--1",
        "+.5e1",
        "(1+2j)*conj(3-1j)",
        "1/(1+1j)",
    ],
)
def test_operators_bind_as_in_python(text):
    assert read_number(text) == pytest.approx(complex(meaning(text)), rel=1e-15)


@pytest.mark.parametrize("text", ["3pi/8", "3 PI / 8", "3/8*π", " 0.375*pi\n"])
def test_angles_may_be_written_as_people_write_them(text):
    assert read_number(text) == 3 * math.pi / 8


@pytest.mark.parametrize("is_complex", [False, True])
def test_random_formulas_and_their_slopes_have_their_true_values(is_complex):
    rng = np.random.default_rng(0)
    for seed in range(60):
        text = random_formula(seed, is_complex)
        activation = activation_of(checked_text(text), False)
        activation.check([0.7], is_learned=True)
        programs, (a, c, p, re, im) = activation.programs(complex_labels=True), rng.normal(size=5)
        inner = evaluated(programs.inner, a, c, p)

        def value(a, c, p, text=text):
            return meaning(text, a=a, z=mp.mpc(a, -c), p=p)

        def loss(*point, residual=complex(re, im)):
            return mp.re(mp.conj(residual) * value(*point))

        with mp.workdps(30):
            at = [mp.mpf(each) for each in (a, c, p)]
            expected = [float(mp.diff(loss, at, order)) for order in ((1, 0, 0), (0, 1, 0), (0, 0, 1))]
            assert complex(*evaluated(programs.output, *inner)) == pytest.approx(
                complex(value(*at)), 1e-12
            ), text
        assert evaluated(programs.slopes, *inner, re, im) == pytest.approx(expected, rel=1e-11, abs=1e-13), (
            text
        )


@pytest.mark.parametrize(
    ("text", "marked", "advice"),
    [
        ("2*tahn(a)", "2*»tahn(a)", "did you mean tanh?"),
        ("np.tanh(a)", "»np.tanh(a)", "did you mean tanh?"),
        ("x**2", "»x**2", "the names are a, z, p, pi"),
        ("a^2", "a»^2", "with **"),
        ("2a", "2»a", "with *"),
        ("a/2pi", "a/2»pi", "with *"),
        ("a*(a>0)", "a*(a»>0)", "no comparisons"),
        ("a if a else 0", "a »if a else 0", "operator is missing"),
        ("0,5*a", "0»,5*a", "as 0.5"),
        ("a − 1", "a »− 1", "plain -"),
        ("max(a)", "max(a»)", "max(x, y)"),
        ("tanh(a, 1)", "tanh(a», 1)", "tanh(x)"),
        ("tanh(a", "tanh(a»", "closing bracket"),
        ("a)", "a»)", "not opened"),
        ("a*", "a*»", "must come here"),
        ("a/(1 - 1)", "a»/(1 - 1)", "divides by 0"),
        ("a*log(-1)", "a*»log(-1)", "no finite value"),
        ("a*9**9**9", "a*9»**9**9", "no finite"),
        ("max(z, 0)", "»max(z, 0)", "real numbers only"),
        ("z**0.5", "z»**0.5", "whole powers"),
        ("a + z", "a + »z", "in a or in z"),
        ("a\n+\x1b", "a +»?", "must come here"),
        ("__import__('os')", "»__import__('os')", "unknown"),
        ("a.__class__ + a", "»a.__class__ + a", "unknown"),
    ],
)
def test_a_wrong_formula_gets_a_line_that_points_at_the_place(text, marked, advice):
    with pytest.raises(FormulaError) as refusal:
        checked_text(text)
    assert f'character {marked.index("»") + 1}, "{marked}": ' in str(refusal.value)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("-", ""), ("sin(", ")"), ("2**", "")])
def test_the_depth_has_the_limit_that_is_stated(opening, closing):
    read_formula(opening * DEEPEST + "a" + closing * DEEPEST, VARIABLES)
    with pytest.raises(FormulaError, match=f"nested {DEEPEST} deep"):
        read_formula(opening * (DEEPEST + 1) + "a" + closing * (DEEPEST + 1), VARIABLES)


def test_the_longest_formula_is_read_and_a_longer_one_refused():
    longest = "+a" * (LONGEST // 2)
    assert evaluated(program_of(INPUTS, read_formula(longest, VARIABLES)), 1, 0, 0)[0] == LONGEST // 2
    with pytest.raises(FormulaError, match=f"{LONGEST} characters"):
        read_formula(longest + " ", VARIABLES)


def test_any_text_is_an_activation_or_gets_one_line():
    draw, accepted = random.Random(0), 0
    pieces = [
        *"azp()()+-*/,. 019",
        *[
            "**",
            "1j",
            "1e308",
            "1e-320",
            "pi",
            "max(",
            "sqrt(",
            "log(",
            "exp(",
            "abs(",
            "erf(",
            "tanh(",
            "re(",
        ],
    ]
    pieces += [*"\n\0'\"[]{}%;=\\#é１ⅷ\ud800", "lambda", "a.b"]
    for seed in range(3000):
        tokens = re.findall(r"[\w.]+|\*\*|.", random_formula(seed % 50, seed % 2))
        tokens = tokens if seed % 3 else draw.choices(pieces[:30], k=draw.randrange(7))
        for _ in range(draw.randrange(3)):
            place = draw.randrange(len(tokens) + 1)
            tokens[place : place + draw.randrange(2)] = draw.choices(pieces, k=draw.randrange(2))
        try:
            activation = activation_of(checked_text("".join(tokens)), False)
            if seed % 5 == 0:
                activation.check([0.5], is_learned=False)
                activation.programs(complex_labels=True)
        except ValueError as error:
            assert re.match(
                r"is (wrong|unknown)|must depend|jumps|has (a pole|no finite)|divides", str(error)
            )
            assert str(error).isprintable() and len(str(error)) < 250
        else:
            accepted += 1
    assert 500 < accepted < 2000


@kernel
def on_lanes(code, x, y, out):
    for tile in range(len(x)):
        values = compiled.evaluate(code, (load(x, tile), load(y, tile)))
        for k in range(len(values)):
            store(out, (k, tile), values[k])


FUNCTIONS = ["reciprocal", "sqrt", "exp", "expm1", "log", "softplus", "sin", "cos", "tanh", "erf", "power"]
EVERY_FUNCTION = Program(
    (),
    tuple((name, (0, 1) if name in ("erf", "power") else (0,)) for name in FUNCTIONS),
    tuple(range(2, 2 + len(FUNCTIONS))),
)


@np.errstate(all="ignore")
def compiled_and_numpy(x):
    """The second input is what erf needs, and serves as a power's exponent too."""
    x = np.resize(x, (-(-len(x) // LANES), LANES))
    y, out = np.expm1(-x * x), np.empty((len(FUNCTIONS), *x.shape))
    on_lanes(Code(EVERY_FUNCTION), x, y, out)
    return zip(FUNCTIONS, out, evaluated(EVERY_FUNCTION, x, y), strict=True)


def test_the_compiled_functions_keep_their_digits():
    assert compiled.OPERATIONS.keys() == OPERATIONS.keys()
    sizes = np.concatenate([np.geomspace(1e-100, 1, 500), np.linspace(0, 30, 20_001)])
    for name, found, expected in compiled_and_numpy(np.concatenate([sizes, -sizes])):
        np.testing.assert_allclose(found, expected, rtol=2e-15, err_msg=name)


def test_the_compiled_functions_are_right_far_out():
    far = [700.0, 720.0, 1e3, 1e9, 1e100, 1e300, np.inf, np.nan]
    x = np.array([sign * size for sign, size in itertools.product((1, -1), far)])
    for name, found, expected in compiled_and_numpy(x):
        if name in ("sin", "cos"):  # An angle this large has no digits left.
            is_coarse = np.resize((np.abs(x) > 1e15) & np.isfinite(x), found.shape)
            assert np.all(np.abs(found[is_coarse]) <= 1)
            found, expected = found[~is_coarse], expected[~is_coarse]
        np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-305, err_msg=name)
