"""The exact loss of smooth units and of ramps: its accuracy, its limits, and descent on it."""

import math
import random

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.activations import activation_of
from fastneuron.activations.exact import EVEN, NO_PARITY, ODD, Method, degree_of, erf_factors, parity_of
from fastneuron.engine import Simulation
from fastneuron.spec import load_spec
from fastneuron.spec.facts import rounding_of
from tests.references import naive
from tests.references import real_reference as reference
from tests.references.real_reference import SWISH, by_quadrature
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops

EXACT = {"data.mode": "population"}
HAS_PARAMETER = (SWISH, "leaky_relu", "sin(p*a)")


def random_network(rng, name, width, norm, has_bias=False):
    weights = rng.normal(size=(width, 2))
    weights *= norm * rng.uniform(0.5, 1, (width, 1)) / np.linalg.norm(weights, axis=1, keepdims=True)
    bias = rng.normal(0, 0.5, width) if has_bias else None
    parameter = rng.uniform(0.3, 1.2, width) if name in HAS_PARAMETER else None
    return fn.Network(weights, rng.normal(size=width), bias=bias, activation=name, parameter=parameter)


def assert_agrees(student, teacher, expected):
    """To the bounds in docs/exact.md."""
    x = np.random.default_rng(0).normal(size=(1000, 2))
    size = sum(
        o * o * np.mean(reference.unit_at(each.activation, x @ (w, v) + b, p, reference.Float64)[0] ** 2)
        for each in (student, teacher)
        for w, v, b, p, o in reference.rows_of(each)
    )
    found, (loss, slopes) = fn.population_gradient(student, teacher), expected
    assert abs(found.loss - loss) < 2e-13 * size
    for name, slope in slopes.items():
        if getattr(found, name) is not None:
            np.testing.assert_allclose(getattr(found, name), slope, rtol=0, atol=1e-10 * max(size, 1))


@pytest.mark.parametrize(
    ("names", "has_bias", "spacing"),
    [
        (("tanh", "tanh"), False, 0.375),
        ((SWISH, "tanh"), True, 0.375),
        (("erf", "erf"), False, 0.5),
        (("leaky_relu", "relu"), False, None),
    ],
    ids=str,
)
def test_it_agrees_with_quadrature_to_50_digits(names, has_bias, spacing):
    rng = np.random.default_rng(0)
    student, teacher = (
        random_network(rng, name, width, 0.6, has_bias) for name, width in zip(names, (2, 1), strict=True)
    )
    assert_agrees(student, teacher, by_quadrature(student, teacher, spacing, reference.FiftyDigits))


@pytest.mark.parametrize("seed", range(24))
def test_the_series_is_as_long_as_the_norms_need(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    names, norm = draw.choices(["tanh", "erf", "square", SWISH], k=2), 10 ** draw.uniform(-2, 0.6)
    width = draw.choice([1, 3, 18 if norm < 2 else 9])
    student = random_network(rng, names[0], width, norm, draw.random() < 0.5)
    teacher = random_network(rng, names[1], draw.choice([1, 2]), draw.uniform(0.2, 2), draw.random() < 0.5)
    assert_agrees(student, teacher, by_quadrature(student, teacher, 0.22 / max(norm, 2)))
    assert fn.population_gradient(student, student).loss == 0


def test_a_fast_wave_is_not_taken_for_a_slow_one():
    """Two units sin(w·x) and sin(v·x) overlap by exp(−(|w|² + |v|²)/2)·sinh(w·v)."""
    teacher = fn.Neuron([1, 0], activation="sin(p*a)", parameter=2)
    for frequency in np.linspace(1, 55, 40):
        student = fn.Network(
            [[0.01, 0], [0, 0.01], [1, 0]], [0, 0, 1], activation="sin(p*a)", parameter=[1, 1, frequency]
        )
        own, taught, both = (
            (math.exp(-((w - v) ** 2) / 2) - math.exp(-((w + v) ** 2) / 2)) / 2
            for w, v in ((frequency,) * 2, (2, 2), (frequency, 2))
        )
        assert fn.population_gradient(student, teacher).loss == pytest.approx(
            (own + taught) / 2 - both, abs=2e-13
        )
    for frequency in np.geomspace(80, 1e6, 12):
        with pytest.raises(fn.BadInput, match="too large"):
            fn.population_gradient(fn.Neuron([1, 0], activation="sin(p*a)", parameter=frequency), teacher)


@pytest.mark.parametrize(("name", "spacing"), [("erf", 0.3), ("leaky_relu", None)])
def test_a_closed_form_holds_for_a_wide_network_and_at_the_teacher(name, spacing):
    rng = np.random.default_rng(1)
    student, teacher = random_network(rng, name, 19, 1.5), random_network(rng, name, 18, 1.5)
    assert_agrees(student, teacher, by_quadrature(student, teacher, spacing))
    assert fn.population_gradient(teacher, teacher).loss == 0


@pytest.mark.parametrize(
    ("student", "teacher", "keys", "method"),
    [
        ("max(0, a)", "zrelu", {}, Method.SECTORS),
        ("abs(a)", "linear", {}, Method.RAMPS),
        ("relu", "max(a, 0*p)", {"teacher.parameter": 0.3}, Method.RAMPS),
        ("leaky_relu", "relu", {"student.learn_parameter": True}, Method.RAMPS),
        ("-2*erf(a/3)", "erf", {}, Method.ARCSINES),
        ("erf", "erf", {"student.bias": True}, Method.SERIES),
        ("erf(a + 1)", "linear", {}, Method.SERIES),
        ("tanh", "tanh", {"teacher.norm": 3.5}, Method.SERIES),
        ("tanh", "tanh", {"teacher.norm": 6}, None),
        ("tanh", "tanh", {"teacher.weights": [0, 2], "data.scales": 3}, None),
        ("tanh", "sin(50*a)", {}, None),
        ("tanh", "sin(201*a)", {}, None),
        ("tanh", "exp(-a*a)", {"teacher.norm": 1e4}, None),
        ("tanh", "relu", {}, None),
        ("leaky_relu", "relu", {"student.bias": True}, None),
        ("tanh", "tanh", {"data.labels": "complex"}, None),
    ],
    ids=str,
)
def test_a_spec_has_an_exact_loss_or_else_test_samples(student, teacher, keys, method):
    keys = keys | {"student.activation": student, "teacher.activation": teacher}
    spec = load_spec({}, keys)
    assert spec.exact_method is method and (spec.data.test_samples == 0) == (method is not None)
    if method is None:
        with pytest.raises(fn.BadInput, match=r'use data\.mode = "fresh"|only smooth activations'):
            load_spec({}, keys | EXACT)
    else:
        assert load_spec({}, keys | EXACT).exact_method is method
        assert (rounding_of(spec, "population") >= 1e-12) == (method is Method.SERIES)


def test_the_structure_of_a_formula_is_read_rightly():
    parities = {
        "tanh": ODD,
        "erf": ODD,
        "a**3 - p*a": ODD,
        "a/(1 + a*a)": ODD,
        "square": EVEN,
        "cos(p*a)": EVEN,
    }
    parities |= {
        "exp(-a*a)": EVEN,
        "gelu": NO_PARITY,
        "tanh(a + p)": NO_PARITY,
        "a + 1": NO_PARITY,
        "exp(a)": NO_PARITY,
    }
    assert {text: parity_of(activation_of(text, False)) for text in parities} == parities
    degrees = {
        "linear": 1,
        "square": 2,
        "exp(p)*a**3 - a": 3,
        "(a*a + 1)**2": 4,
        "a*tanh(a)": np.inf,
        "1/(1 + a*a)": np.inf,
    }
    assert {text: degree_of(activation_of(text, False)) for text in degrees} == degrees
    assert erf_factors(activation_of("-erf(2*(a/8))*3", False)) == (-3, 0.25)
    assert not any(erf_factors(activation_of(text, False)) for text in ("erf(p*a)", "1 + erf(a)", "a*erf(a)"))


def test_a_scaled_erf_has_the_loss_that_its_series_gives():
    weights, teacher = [[0.3, -1.0], [2.0, 0.5]], fn.Neuron([1, 1], activation="erf")
    by_arcsines, by_series = (
        fn.population_gradient(fn.Network(weights, [1, -0.4], bias=bias, activation="-3*erf(-a/4)"), teacher)
        for bias in (None, 0)
    )
    for name in ("loss", "weights", "output_weights"):
        np.testing.assert_allclose(getattr(by_arcsines, name), getattr(by_series, name), atol=1e-12)


def networks_of(student, teacher, width, dim):
    keys = {"student.activation": student, "student.kind": "network", "student.width": width, "data.dim": dim}
    keys |= {"teacher.activation": teacher, "teacher.kind": "network"}
    return keys | ({"student.parameter": 0.8} if student in HAS_PARAMETER else {})


BIASED = {"student.bias": True, "teacher.bias": True}
DESCENTS = {
    "in the span": networks_of("tanh", "erf", 3, 7) | {"descent.optimizer": "momentum"},
    "wide": networks_of(SWISH, "tanh", 18, 12) | BIASED | {"student.learn_parameter": True},
    "with Adam": networks_of("erf", "erf", 2, 3) | {"descent.optimizer": "adam", "descent.weight_decay": 0.1},
    "with scales": networks_of("square", "tanh", 2, 2) | {"data.scales": [0.5, 1.3], "teacher.bias": True},
    "ramps": networks_of("leaky_relu", "relu", 3, 5) | {"student.learn_parameter": True},
    "neurons": {
        "student.activation": "tanh",
        "teacher.activation": SWISH,
        "teacher.parameter": 2,
        "data.dim": 4,
    }
    | BIASED,
}


@pytest.mark.parametrize("keys", DESCENTS.values(), ids=DESCENTS)
def test_a_descent_follows_the_gradient_in_all_coordinates(keys):
    keys = keys | EXACT | {"descent.steps": 20, "record.every": 1, "repeats": 2, "descent.step_size": 0.03}
    spec, run = load_spec({}, keys), simulate(keys)
    scales = np.tile(spec.data.scales or [1] * spec.data.dim, 2)
    constants = {name.removeprefix("teacher_"): each[1] for name, each in Simulation(spec).constants.items()}

    def units_of(arrays):
        units = naive.as_units(arrays)
        return units | {"parameter": 0 * units["phase"] + arrays.get("parameter", 0)}

    def network(table, units):
        parameter = units["parameter"] if table.activation_used.parameter_name else None
        bias = units["bias"][:, 0] if table.bias else None
        weights, outputs = scales * units["weights"], units["output_weights"]
        return fn.Network(weights, outputs, bias=bias, activation=table.activation, parameter=parameter)

    teacher = network(spec.teacher, units_of(constants))

    def gradient_at(units, t):
        found = fn.population_gradient(network(spec.student, units), teacher)
        bias = None if found.bias is None else np.outer(found.bias, [1, 0])
        return found.loss, vars(found) | {"weights": scales * found.weights, "bias": bias}

    rows = [{name: values[1, step] for name, values in run.items()} for step in range(21)]
    for row, (units, loss) in zip(rows, naive.descend(spec, units_of(rows[0]), gradient_at), strict=True):
        for name, expected in (units | {"population_loss": loss}).items():
            np.testing.assert_allclose((row | units_of(row))[name], expected, atol=1e-10, err_msg=name)
    silent = units_of(rows[0]) | {"output_weights": np.zeros(spec.student.width or 1)}
    assert constants["loss_of_silence"] == pytest.approx(gradient_at(silent, 0)[0], abs=1e-12)


@pytest.mark.parametrize(("name", "width"), [("tanh", 3), ("tanh", 40), ("erf", 3), ("leaky_relu", 3)])
def test_threads_other_starts_and_stops_change_no_bit(name, width, monkeypatch):
    """The starts' norms differ, and so do their series' lengths. A start alone has a unit in each lane."""
    keys = networks_of(name, name, width, 2) | EXACT | {"teacher.norm": 0.4, "student.bias": name == "tanh"}
    keys |= {
        "repeats": 35 if width == 3 else 3,
        "descent.steps": 300 if width == 3 else 60,
        "record.per_decade": 3,
    }
    whole, alone = simulate(keys), simulate(keys | {"repeats": 1}, threads=1)
    assert_same_bits(alone, {name: values[:1] for name, values in whole.items()})
    assert_same_bits(simulate(keys, threads=1), whole)
    assert_same_bits(simulate_with_stops(keys, monkeypatch, 2000), whole)


def test_past_the_reach_of_the_series_a_descent_ends_and_samples_give_the_recorded_loss(caplog):
    keys = {"student.activation": "tanh", "teacher.activation": "tanh", "teacher.weights": [0.6, 0.8, 0, 0]}
    keys |= {"student.weights": [[0.5, 0, 0, 0], [20, 0, 0, 0]], "descent.steps": 2, "data.dim": 2}
    exact, sampled = simulate(keys | EXACT), simulate(keys | {"data.noise": 1})
    assert exact.diverged.tolist() == [False, True] and "too large for the exact loss" in caplog.text
    teacher = fn.Network([[0.6, 0.8]], 1, activation="tanh")
    for start, (norm, tolerance) in enumerate([(0.5, 1e-12), (20, 0.02)]):
        expected = by_quadrature(fn.Network([[norm, 0]], 1, activation="tanh"), teacher, 0.04)[0]
        assert sampled["population_loss"][start, 0] == pytest.approx(expected, rel=tolerance)


def test_an_overflow_is_not_blamed_on_the_series(caplog):
    keys = networks_of("square", "square", 2, 1) | EXACT | {"descent.step_size": 5, "repeats": 20}
    assert simulate(keys | {"descent.steps": 50}).diverged.all() and not caplog.text.count("too large")


def orthonormal(name, width, taught):
    keys = networks_of(name, name, width, 2) | EXACT | {"teacher.weights": np.eye(taught, 4).tolist()}
    return keys | {"student.output_weights": 1, "student.learn_outputs": False}


@pytest.mark.parametrize("k", [2, 3, 4])
def test_equal_erf_units_stop_on_the_plateau_of_saad_and_solla(k):
    start = np.tile([0.1, 0.2, -0.1, 0.05], k).tolist()
    run = simulate(
        orthonormal("erf", k, k) | {"student.weights": start, "descent.steps": 400, "descent.step_size": 0.5}
    )
    weights = run["weights"][0, -1]
    np.testing.assert_allclose(weights @ weights.T, 1 / (2 * k - 1), atol=1e-10)
    np.testing.assert_allclose(weights[:, :k], 1 / math.sqrt(k * (2 * k - 1)), atol=1e-10)
    plateau = k / math.pi * (math.pi / 6 - k * math.asin(1 / (2 * k)))
    assert run["population_loss"][0, -1] == pytest.approx(plateau, abs=1e-13)


@pytest.mark.parametrize(("k", "m"), [(2, 2), (2, 1), (3, 2)])
def test_spare_squares_slow_the_loss_from_an_exponential_to_the_inverse_square(k, m):
    keys = orthonormal("square", k, m) | {
        "descent.steps": 10_000,
        "descent.step_size": 0.02,
        "record.every": 1000,
    }
    losses = simulate(keys | {"repeats": 4})["population_loss"]
    if k == m:
        assert (losses[:, 1] < 1e-12).all()
    else:
        np.testing.assert_allclose(np.log2(losses[:, 10] / losses[:, 5]), -2, atol=0.03)
