"""Runs with other activations and complex labels: each kind of samples, screening, resting and resuming."""

import itertools
import random

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose
from fastneuron.kernels.descent.starts import AT_REST
from fastneuron.spec import load_spec
from tests.references import naive
from tests.references import naive_activations as reference
from tests.support.in_memory import assert_same_bits, orders_of, samples_of, simulate, simulate_with_stops

# Each is an activation, the labels and the student's kind. They are few, since each must be compiled.
MODELS = [
    ("leaky_relu", "real", "network"),
    ("modrelu", "complex", "network"),
    ("zrelu", "complex", "complex"),
]
STEPS = 20


def keys_of(name, labels, kind):
    keys = {
        "student.activation": name,
        "teacher.activation": name,
        "student.kind": kind,
        "data.labels": labels,
    }
    return keys | {"data.dim": 2, "repeats": 2} | ({"student.width": 3} if kind == "network" else {})


def random_keys(model, mode):
    draw, (name, labels, _) = random.Random(f"{model} {mode}"), model
    keys = keys_of(*model) | {"seed": draw.getrandbits(20), "descent.steps": STEPS, "record.every": 1}
    keys |= {
        "teacher.kind": "network",
        "teacher.output_weights": [1, "0.5j" if labels == "complex" else -0.5],
    }
    keys |= {"data.samples": draw.choice([33, 300, 2100]), "data.test_samples": 70, "descent.step_size": 0.03}
    keys |= {"fresh": {"data.mode": "fresh"}, "mini-batch": {"data.batch": 20}}.get(mode, {})
    optional = {
        "data.noise": 0.1,
        "data.inputs": "uniform",
        "descent.weight_decay": 0.05,
        "descent.decay": 0.1,
    }
    optional |= {"teacher.bias": True, "student.bias": 0.25, "descent.optimizer": "adam"}
    optional |= {"student.learn_parameter": True, "teacher.parameter": [-0.2, 0.3]} if name != "zrelu" else {}
    return keys | {key: value for key, value in optional.items() if draw.random() < 0.6}


def windows_of(spec, units, t):
    """With complex labels, the jump at an edge does not shrink with cos ψ."""
    lengths = np.linalg.norm(units["output_weights"], axis=1)
    return naive.windows(spec, units | {"phase": 0 * units["phase"], "output_weights": lengths}, t)


@pytest.mark.parametrize(
    ("model", "mode"), list(itertools.product(MODELS, ["fixed", "fresh", "mini-batch"])), ids=str
)
def test_a_descent_follows_the_reference(model, mode, tmp_path):
    keys, name = random_keys(model, mode), model[0]
    spec, run = load_spec({}, keys), simulate(keys)
    is_complex, test = spec.data.has_complex_labels, samples_of(keys, purpose=Purpose.TESTING)
    teacher = reference.as_units(
        {key: each[1] for key, each in Simulation(spec).constants.items()}, "teacher_"
    )
    x, y = samples_of(keys | {"data.noise": 0})
    np.testing.assert_allclose(y, reference.output(name, teacher, x, is_complex), atol=1e-14)
    if spec.mini_batch:
        cuts = range(spec.mini_batch, spec.data.samples, spec.mini_batch)
        orders = orders_of(tmp_path, spec.data.samples, 1 + STEPS // (1 + len(cuts)), spec.repeats, spec.seed)
        batches = [batch for epoch in orders[1] for batch in np.split(epoch, cuts)]

    def gradient_at(units, t):
        x, y = samples_of(keys, t - 1)
        taken = batches[t - 1] if spec.mini_batch else slice(None)
        loss, slopes = reference.gradient(name, units, x[taken], y[taken], windows_of(spec, units, t))
        return loss, {
            key: slope * len(y[taken]) / (spec.mini_batch or len(y)) for key, slope in slopes.items()
        }

    rows = [{key: values[1, step] for key, values in run.items()} for step in range(STEPS + 1)]
    for row, (units, loss) in zip(
        rows, naive.descend(spec, reference.as_units(rows[0]), gradient_at), strict=True
    ):
        test_loss = np.mean(np.abs(reference.output(name, units, test[0], is_complex) - test[1]) ** 2) / 2
        found = row | reference.as_units(row)
        for key, expected in (units | {"train_loss": loss, "test_loss": test_loss}).items():
            np.testing.assert_allclose(
                found[key], expected, rtol=1e-10, atol=1e-10, err_msg=f"{key} of {keys}"
            )


def test_each_part_of_a_complex_label_gets_noise_of_its_own():
    keys = keys_of(*MODELS[1]) | {"data.samples": 40_000}
    noise = samples_of(keys | {"data.noise": 0.5})[1] - samples_of(keys)[1]
    np.testing.assert_allclose(np.cov(noise.real, noise.imag), 0.25 * np.eye(2), atol=0.01)


def test_the_edge_term_with_complex_labels_is_the_slope_of_the_true_loss():
    # The inputs are a fine ring with E|x|² = 2. For homogeneous units it stands for the Gaussian.
    x = np.sqrt(2) * np.exp(2j * np.pi * (np.arange(400_000) + 0.3) / 400_000)
    y = fn.Neuron([1, 0], 1.15, labels="complex")(x)

    def gradient(w=0.8 + 0.5j, o=0.9 + 0.3j, phase=0.9):
        return fn.sampled_gradient(fn.Network([[w]], o, phase), x, y, edge_window=0.02)

    def by_differences(name, at, change):
        return (gradient(**{name: at + change}).loss - gradient(**{name: at - change}).loss) / (
            2 * abs(change)
        )

    found = gradient()
    by_weights = complex(by_differences("w", 0.8 + 0.5j, 0.01), by_differences("w", 0.8 + 0.5j, 0.01j))
    by_output = complex(by_differences("o", 0.9 + 0.3j, 0.01), by_differences("o", 0.9 + 0.3j, 0.01j))
    slopes = [found.weights.item(), found.phase.item(), found.output_weights.item()]
    assert slopes == pytest.approx([by_weights, by_differences("phase", 0.9, 0.01), by_output], abs=1e-3)
    assert [found.loss, *slopes] == pytest.approx(
        [0.18251, -0.1704 + 0.3642j, -0.022, 0.0792 - 0.0844j], abs=1e-3
    )


def test_rows_of_zeros_in_a_file_change_only_the_mean():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 4)), rng.normal(size=(40, 2)) @ (1, 1j)
    student = fn.Network(rng.normal(size=(3, 4)), [1, 1j, -1], activation="modrelu", parameter=[-0.5, 0, 0.5])
    plain = fn.sampled_gradient(student, x, y)
    padded = fn.sampled_gradient(student, np.vstack([x, 0 * x]), np.hstack([y, 0 * y]))
    for name in ("loss", "weights", "parameter", "output_weights"):
        np.testing.assert_allclose(2 * getattr(padded, name), getattr(plain, name), rtol=1e-13)


@pytest.mark.parametrize("parameter", [0.2, [-1, 0.5, 3]], ids=str)
def test_screening_leaves_a_leaky_descent_as_it_is(parameter):
    keys = keys_of(*MODELS[0]) | {
        "student.parameter": parameter,
        "data.samples": 40_000,
        "student.bias": True,
    }
    keys |= {
        "descent.steps": 1500,
        "descent.step_size": 0.05,
        "record.per_decade": 2,
        "data.inputs": "uniform",
    }
    screened, plain = simulate(keys), simulate(keys | {"descent.screening": False})
    for name in plain:
        np.testing.assert_allclose(screened[name], plain[name], rtol=0, atol=1e-10)
    # The lists were used, and they round differently.
    assert not np.array_equal(screened["weights"], plain["weights"])


@pytest.mark.parametrize(
    "keys",
    [
        {"student.activation": "tanh"},
        {"student.activation": "leaky_relu", "student.learn_parameter": True},
        {"student.activation": "max(a - 1, 0)"},
        {"data.labels": "complex"},
    ],
    ids=str,
)
def test_a_residual_that_is_not_linear_between_gates_gets_full_passes(keys):
    def has_plans(keys):
        return any(name.startswith("plan") for name in Simulation(load_spec(keys)).state_type.names)

    assert has_plans({"student.activation": "leaky_relu"}) and not has_plans(keys)


def test_a_start_at_zero_rests_only_if_no_batch_can_move_it(tmp_path):
    x = np.ones((50, 4)) * (np.arange(50) == 7)[:, None]  # All batches but one are rows of zeros.
    for name, labels, rests in (("leaky_relu", "real", False), ("modrelu", "complex", True)):
        np.savez(tmp_path / "own.npz", x=x, y=np.ones(50, complex if labels == "complex" else float))
        keys = {"student.kind": "network", "student.width": 1, "student.activation": name, "repeats": 4}
        keys |= {"student.weights": [0] * 4, "data.file": str(tmp_path / "own.npz"), "data.batch": 1}
        run = simulate(keys | {"descent.steps": 60})
        assert (run.state["status"] == AT_REST).tolist() == [rests] * 4
        assert run["weights"][:, -1].any(axis=(1, 2)).tolist() == [not rests] * 4


@pytest.mark.parametrize("model", MODELS[:2], ids=str)
def test_threads_other_starts_and_stops_change_no_bit(model, monkeypatch):
    keys = keys_of(*model) | {"data.samples": 20_000, "descent.steps": 400, "record.per_decade": 3}
    whole, alone = simulate(keys), simulate(keys | {"repeats": 1}, threads=1)
    assert_same_bits(alone, {name: values[:1] for name, values in whole.items()})
    assert_same_bits(simulate_with_stops(keys, monkeypatch, 300), whole)


def test_a_file_with_complex_labels_is_extended_to_an_unbroken_run(tmp_path):
    keys = keys_of(*MODELS[1]) | {
        "data.samples": 500,
        "student.learn_parameter": True,
        "teacher.kind": "network",
    }
    whole = fn.load(fn.run(keys | {"descent.steps": 100}, out=tmp_path / "whole.h5"))
    fn.run(keys | {"descent.steps": 37, "repeats": 1}, out=tmp_path / "parts.h5")
    assert fn.load(fn.run(keys | {"descent.steps": 100}, out=tmp_path / "parts.h5")).equals(whole)
    assert whole.output_weights.dims == ("repeat", "step", "unit", "part")
    assert (whole.parameter.dims, whole.teacher_parameter.dims) == (
        ("repeat", "step", "unit"),
        ("teacher_unit",),
    )
    with pytest.raises(fn.BadInput, match=r"student\.activation"):
        changed = {
            "student.activation": "max(abs(z) + p, 0)*z",
            "student.parameter": -0.5,
            "descent.steps": 100,
        }
        fn.run(keys | changed, out=tmp_path / "parts.h5")


def test_a_changed_formula_never_meets_the_compiled_code_of_another():
    # Each is compiled or read from the cache on disk, where the other may lie already.
    x = np.array([[1.0, 0.0]])
    for factor in (0.25, 0.25000000000000006):
        assert fn.Neuron([1, 0], activation=f"{factor}*a")(x) == factor
