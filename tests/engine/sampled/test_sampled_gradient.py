"""A model's outputs and gradient on a user's own arrays, against reference values and plain NumPy."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import fastneuron as fn
from tests.references import naive
from tests.support.paths import DATA, ROOT

CASES = json.loads((DATA / "sampled.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_reference_values(case):
    student = fn.Neuron(case["weights"], case["phase"], case["bias"])
    gradient = fn.sampled_gradient(student, case["x"], case["y"], case["edge_window"])
    assert gradient.loss == pytest.approx(case["loss"], abs=1e-14)
    assert gradient.phase == pytest.approx(case["d_phase"], abs=1e-14)
    assert gradient.weights == pytest.approx(case["d_weights"], abs=1e-14)
    assert gradient.bias == pytest.approx(case["d_bias"], abs=1e-14)


@pytest.mark.parametrize("seed", range(60))
def test_random_cases_match_numpy(seed):
    rng = np.random.default_rng(seed)
    dim, n = rng.choice([1, 2, 3, 17, 200]), rng.choice([1, 7, 16, 17, 100, 1031, 5000])
    weights = rng.normal(size=2 * dim) * (seed % 10 > 0)
    phase = [0.0, np.pi / 2, 1e-3, np.pi / 2 - 1e-3, *rng.uniform(0, np.pi / 2, 3)][seed % 7]
    bias = rng.normal(size=2) if seed % 3 == 1 else None
    window = ["auto", 0.0, 0.05, 1.0][seed % 4]
    x, y = rng.normal(size=(n, 2 * dim)), rng.normal(size=n)

    student = fn.Neuron(weights, phase, bias)
    model = weights, phase, (0, 0) if bias is None else bias, x
    np.testing.assert_allclose(student(x), naive.output(*model), rtol=0, atol=1e-12)
    found = fn.sampled_gradient(student, x, y, window)
    expected = naive.gradient(*model, y, 12 / np.sqrt(n) if window == "auto" else window)
    for value, reference in zip((found.loss, found.weights, found.phase, found.bias), expected, strict=True):
        if value is not None:
            np.testing.assert_allclose(value, reference, rtol=1e-11, atol=1e-12)
    assert (found.bias is None) == (bias is None)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_match_numpy(seed):
    rng = np.random.default_rng(seed)
    dim, width, n = rng.choice([1, 3, 17]), rng.choice([1, 2, 5, 40]), rng.choice([1, 17, 3000])
    parts = {"weights": rng.normal(size=(width, 2 * dim)), "output_weights": rng.normal(size=width)}
    if seed % 3:
        parts["phase"] = rng.choice([0, np.pi / 2, *rng.uniform(0, np.pi / 2, 6)], width)
    if seed % 2:
        parts["bias"] = rng.normal(size=(width, 2) if "phase" in parts else width)
    network, units = (
        fn.Network(*map(parts.get, ["weights", "output_weights", "phase", "bias"])),
        naive.as_units(parts),
    )
    x, y = rng.normal(size=(n, 2 * dim)), rng.normal(size=n)
    np.testing.assert_allclose(network(x), naive.network_output(units, x), rtol=0, atol=1e-12)
    found = vars(fn.sampled_gradient(network, x, y)).copy()
    loss, slopes = naive.network_gradient(units, x, y, 12 / np.sqrt(n))
    assert found.pop("loss") == pytest.approx(loss, rel=1e-12)
    assert {name: np.shape(part) for name, part in found.items() if part is not None} == {
        name: part.shape for name, part in parts.items()
    }
    for name, values in naive.as_units({name: found[name] for name in parts}).items():
        if name in parts:
            np.testing.assert_allclose(values, slopes[name], rtol=1e-11, atol=1e-11, err_msg=name)


def test_the_edge_term_is_silent_opposite_the_sector():
    angles = np.pi + np.linspace(-0.6, 0.6, 101)  # the edges' lines pass here too
    x = np.column_stack([np.cos(angles), np.sin(angles)])
    for student in (fn.Neuron([1, 0], 0.3), fn.Network([[1, 0]], 1, 0.3)):
        behind, ahead = (fn.sampled_gradient(student, side * x, np.full(101, 9), 0.3) for side in (1, -1))
        assert not behind.weights.any() and behind.phase == 0 != ahead.phase


def test_a_real_neuron_is_relu():
    x = np.random.default_rng(0).normal(size=(50, 4))
    student = fn.Neuron([1, -2, 0.5, 3], bias=0.25)
    np.testing.assert_allclose(student(x), np.maximum(x @ student.weights + 0.25, 0), atol=1e-14)
    assert fn.sampled_gradient(student, x, x[:, 0]).phase is None


def test_a_noise_free_teacher_is_an_exact_fixed_point():
    x = np.random.default_rng(0).normal(size=(999, 6))
    teacher = fn.Neuron([0.3, -1, 0.2, 0.7, 0.1, 0.4], "3*pi/8", (0.1, -0.2))
    gradient = fn.sampled_gradient(teacher, x, teacher(x))
    assert [gradient.loss, gradient.phase, *gradient.weights, *gradient.bias] == [0] * 10


@pytest.mark.parametrize(
    ("student", "teacher", "missed"),
    [
        (fn.Neuron([0.8, 0.5], 0.9), fn.Neuron([1, 0], 1.15), 0.1),
        (
            fn.Network([[0.8, 0.5], [-0.2, -0.6]], [1, -0.5], [0.9, 0.6]),
            fn.Network([[1, 0], [0, 1]], [1, 0.3], 1.15),
            0.05,
        ),
    ],
    ids=["neuron", "network"],
)
def test_the_estimate_approaches_the_exact_gradient_and_autodiff_does_not(student, teacher, missed):
    exact = fn.population_gradient(student, teacher)
    rng = np.random.default_rng(0)

    def error(n, window="auto"):
        inputs = (rng.normal(size=(n, 2)) for _ in range(6))
        found = [fn.sampled_gradient(student, x, teacher(x), window) for x in inputs]
        names = [name for name in ("weights", "phase", "output_weights") if getattr(exact, name) is not None]
        errors = [np.ravel(getattr(each, name) - getattr(exact, name)) for each in found for name in names]
        return np.sqrt(np.mean(np.concatenate(errors) ** 2))

    # The window holds about √n samples, so the error falls as n^(−1/4): fourfold here.
    small, large = error(4000), error(1_024_000)
    assert large < small / 2
    assert large < 0.01
    assert error(1_024_000, 0) > missed


def test_arrays_of_any_type_or_order_give_the_same_gradient():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (300, 4)), rng.integers(0, 5, 300)
    student = fn.Neuron([0.31 + 0.2j, -0.57 + 1j], 0.8)
    expected = naive.fold(naive.gradient([0.31, -0.57, 0.2, 1], 0.8, (0, 0), x, y, 0.1)[1])
    frozen = x.astype(float)
    frozen.flags.writeable = False
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for given in (x, x.tolist(), np.asfortranarray(x, ">f4"), frozen, strided, naive.fold(x)):
        np.testing.assert_allclose(fn.sampled_gradient(student, given, y[:, None], 0.1).weights, expected)


ONES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        *((lambda w=w: fn.Neuron(w), "weights") for w in ([1], [], [[1, 2]], [1, np.nan], "ab", None, 1.0)),
        *((lambda p=p: fn.Neuron([1, 0], p), "phase") for p in (-0.1, 2, np.nan, "wide", [1], True)),
        *((lambda b=b: fn.Neuron([1, 0], 1, b), "bias") for b in ([1, 2, 3], np.inf, True, "x", [[1], 2])),
        (lambda: fn.Neuron([1, 0], bias=(0, 1)), "imaginary"),
        *((lambda w=w: fn.Network(w, 1), "weights") for w in ([1, 0], [[1]], [[1, 0], [1]], [], None)),
        *(
            (lambda o=o: fn.Network(ONES, o), "output_weights")
            for o in ([1, 2], np.nan, None, ONES, "a", "1j*1e13")
        ),
        *((lambda p=p: fn.Network(ONES, 1, p), "phases") for p in ([1, 1], 2, ONES, [1, None, 1], iter([1]))),
        *((lambda b=b: fn.Network(ONES, 1, 1, b), "bias") for b in ([1, 2], np.inf, True, np.ones((3, 3)))),
        (lambda: fn.Network(ONES, 1, bias=ONES), "imaginary"),
        (lambda: fn.Network(ONES, 1)(np.ones((3, 4))), "each unit has 2"),
        (lambda: fn.Neuron([1, 0])(np.ones((3, 4))), "4 real coordinates"),
        (lambda: fn.Neuron([1, 0])(np.ones((0, 2))), "empty"),
        (lambda: fn.sampled_gradient([1, 0], ONES, ONES[:, 0]), "student"),
        (lambda: fn.sampled_gradient(fn.Neuron([1, 0]), ONES, ONES[0]), "y has shape"),
        (lambda: fn.sampled_gradient(fn.Neuron([1, 0]), ONES, [1, np.nan, 1]), "row 1"),
        (lambda: fn.sampled_gradient(fn.Neuron([1, 0]), ONES, ONES[:, 0], -1), "edge_window"),
        (lambda: fn.sampled_gradient(fn.Neuron([1e200, 0]), ONES, ONES[:, 0]), "overflows"),
    ],
)
def test_bad_arguments_are_named(call, named):
    with pytest.raises(fn.BadInput, match=named):
        call()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 CPU")
@pytest.mark.slow
def test_narrower_vectors_give_the_reference_values_too():
    check = (
        "from fastneuron.kernels.simd.lanes import LANES; assert LANES == 8\n"
        "from tests.engine.sampled import test_sampled_gradient as tests\n"
        "for case in tests.CASES: tests.test_reference_values(case)"
    )
    older_cpu = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, env=older_cpu, check=True)
