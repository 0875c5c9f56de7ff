"""The network student against plain NumPy, and that nothing but the spec decides its bits."""

import math

import numpy as np
import pytest
from in_memory import assert_same_bits, simulate, simulate_with_stops

from fastneuron import BadInput, Neuron, population_gradient
from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose, normals
from fastneuron.kernels.descent.starts import AT_REST, BLOWN_UP
from fastneuron.spec import load_spec

NETWORK = {"student.kind": "network", "repeats": 2}
TAUGHT = NETWORK | {"teacher.kind": "complex"}
EXACT = TAUGHT | {"data.mode": "population"}


def parameters(columns, start, row):
    outputs = columns["output_weights"][start, row]
    bias = columns["bias"][start, row] if "bias" in columns else np.zeros_like(outputs)
    return columns["weights"][start, row], bias, outputs


def loss_and_slopes(x, y, weights, bias, outputs):
    hidden = np.maximum(x @ weights.T + bias, 0)
    residuals = hidden @ outputs - y
    back = residuals[:, None] * (hidden > 0) * outputs / len(x)
    return np.mean(residuals**2) / 2, (back.T @ x, back.sum(axis=0), hidden.T @ residuals / len(x))


def assert_follows(columns, batch_at, step_size_at):
    for start, step in np.ndindex(len(columns["weights"]), columns["weights"].shape[1] - 1):
        before, after = parameters(columns, start, step), parameters(columns, start, step + 1)
        loss, slopes = loss_and_slopes(*batch_at(step), *before)
        assert columns["train_loss"][start, step] == pytest.approx(loss, rel=1e-12)
        for name, old, new, slope in zip(
            ("weights", "bias", "output_weights"), before, after, slopes, strict=True
        ):
            if name in columns:
                np.testing.assert_allclose(new, old - step_size_at(step) * slope, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("samples", "dim", "width", "bias"),
    [(1, 1, 1, False), (37, 3, 5, True), (5001, 1, 40, 0.25), (999, 20, 3, False)],
)
def test_steps_on_a_file_match_numpy(tmp_path, samples, dim, width, bias):
    rng = np.random.default_rng(samples)
    x, y = rng.normal(size=(samples + 50, 2 * dim)), rng.normal(size=samples + 50)
    np.savez(tmp_path / "own.npz", x=x[50:], y=y[50:], x_test=x[:50], y_test=y[:50])
    keys = {"data.file": str(tmp_path / "own.npz"), "student.width": width, "student.bias": bias}
    columns = simulate(NETWORK | keys | {"descent.steps": 6, "descent.decay": 0.3, "record.every": 1})
    assert_follows(columns, lambda _: (x[50:], y[50:]), lambda step: min(0.1, 0.3 / (step + 1)))
    expected = loss_and_slopes(x[:50], y[:50], *parameters(columns, 1, -1))[0]
    assert columns["test_loss"][1, -1] == pytest.approx(expected, rel=1e-12)
    assert (parameters(columns, 1, 0)[1] == (0 if bias is True else bias)).all()


@pytest.mark.parametrize("mode", ["fixed", "fresh"])
def test_steps_on_seeded_samples_match_numpy(mode):
    teacher = Neuron([1, -0.5, 0.3, 0.2], 0.9)
    keys = {"data.mode": mode, "data.dim": 2, "data.samples": 100, "descent.steps": 5, "record.every": 1}
    columns = simulate(TAUGHT | keys | {"teacher.weights": teacher.weights.tolist(), "teacher.phase": 0.9})

    def batch_at(step):
        x = normals(0, Purpose.TRAINING, np.arange(100), 2, step if mode == "fresh" else 0)
        return x, teacher(x)

    assert_follows(columns, batch_at, lambda _: 0.1)


def exact_network_loss(weights, outputs, teacher):
    norms = np.linalg.norm(weights, axis=1)
    angles = np.arccos(np.clip(weights @ weights.T / np.outer(norms, norms), -1, 1))
    overlaps = np.outer(norms, norms) * (np.sin(angles) + (np.pi - angles) * np.cos(angles)) / (2 * np.pi)
    silent = population_gradient(Neuron(0 * weights[0]), teacher).loss
    taught = norms**2 / 4 + silent - [population_gradient(Neuron(w), teacher).loss for w in weights]
    return outputs @ overlaps @ outputs / 2 - outputs @ taught + silent


@pytest.mark.parametrize(("dim", "width", "phase"), [(1, 3, 0.9), (3, 19, 0.9), (2, 4, math.pi / 2)])
def test_exact_steps_follow_the_slope_of_the_exact_loss(dim, width, phase):
    teacher = Neuron(np.linspace(-1, 0.5, 2 * dim), phase)
    keys = {"teacher.weights": teacher.weights.tolist(), "teacher.phase": phase, "student.width": width}
    columns = simulate(EXACT | keys | {"data.dim": dim, "descent.steps": 1})
    (weights, _, outputs), (next_weights, _, next_outputs) = (parameters(columns, 1, row) for row in (0, 1))
    for name in ("population_loss", "mean_population_loss"):
        assert columns[name][1, 0] == pytest.approx(exact_network_loss(weights, outputs, teacher), abs=1e-13)

    rng = np.random.default_rng(dim)
    for _ in range(4):
        a, b = 1e-6 * rng.normal(size=weights.shape), 1e-6 * rng.normal(size=width)
        above, below = (exact_network_loss(weights + s * a, outputs + s * b, teacher) for s in (1, -1))
        change = (np.sum(a * (weights - next_weights)) + b @ (outputs - next_outputs)) / 0.1
        assert change == pytest.approx((above - below) / 2, abs=1e-13)


def test_the_exact_loss_is_the_mean_over_many_samples():
    columns = simulate(TAUGHT | {"data.dim": 3, "data.samples": 400_000, "descent.steps": 3})
    np.testing.assert_allclose(columns["train_loss"], columns["population_loss"], rtol=0.02)


def test_the_loss_falls_with_width_but_never_under_the_floor():
    keys = EXACT | {"student.init_scale": 0.1, "teacher.phase": "pi/4", "repeats": 4}
    keys |= {"descent.steps": 3000, "descent.step_size": 0.3}
    narrow, wide = (simulate(keys | {"student.width": width})["population_loss"].min() for width in (2, 32))
    share = (math.pi / 2 + 1) / math.pi
    assert share * (1 - share) / 8 <= wide < narrow


def test_random_starts_nest_and_pair_with_a_neurons():
    keys = {"data.mode": "population", "data.dim": 2, "descent.steps": 1, "repeats": 3}
    narrow, wide = (simulate(EXACT | keys | {"student.width": width}) for width in (4, 400))
    np.testing.assert_array_equal(narrow["weights"][:, 0, 0], simulate(keys)["weights"][:, 0])
    np.testing.assert_allclose(
        narrow["weights"][:, 0] * (32 / 400) ** 0.5, wide["weights"][:, 0, :4], rtol=1e-15
    )
    np.testing.assert_allclose(narrow["output_weights"][:, 0], 10 * wide["output_weights"][:, 0, :4])
    assert wide["output_weights"][:, 0].var() == pytest.approx(1 / 400, rel=0.15)
    assert wide["weights"][:, 0].var() == pytest.approx(32 / 400 / 4, rel=0.1)


@pytest.mark.parametrize("mode", [EXACT, TAUGHT | {"data.samples": 100}], ids=["exact", "samples"])
def test_one_start_diverges_and_a_silent_one_rests(mode):
    starts = {"student.width": 2, "student.weights": [[30, 1, 2, -40], [0, 0, 0, 0]]}
    columns = simulate(mode | starts | {"descent.steps": 1000})
    assert list(columns.state["status"]) == [BLOWN_UP, AT_REST]
    assert np.isnan(columns["population_loss"][0, -1]) and not columns["weights"][1].any()


def test_the_mean_covers_the_steps_since_the_previous_row():
    keys = EXACT | {"descent.steps": 250}
    losses = simulate(keys | {"record.every": 1})["population_loss"]
    means = [part.mean(axis=1) for part in np.split(losses, [1, 101, 201], axis=1)]
    recorded = simulate(keys | {"record.every": 100})["mean_population_loss"]
    np.testing.assert_allclose(recorded, np.transpose(means), rtol=1e-13)


@pytest.mark.parametrize(
    "choice",
    [
        EXACT | {"student.width": 200, "student.init_scale": 0.1},
        TAUGHT | {"data.samples": 20_001, "student.bias": True, "data.noise": 0.1},
        TAUGHT | {"data.samples": 9000, "data.mode": "fresh", "data.dim": 2},
    ],
    ids=["exact", "fixed", "fresh"],
)
def test_threads_stops_and_extending_change_no_bit(choice, monkeypatch):
    keys = choice | {"descent.steps": 150, "record.per_decade": 3}
    unbroken = simulate(keys)
    for threads in (2, 5):
        assert_same_bits(simulate(keys, threads), unbroken)

    columns = simulate(keys | {"descent.steps": 57, "repeats": 1}, threads=2)
    assert_same_bits(simulate(keys, 1, columns), unbroken)

    assert_same_bits(simulate_with_stops(keys, monkeypatch, buffer_values=1), unbroken)


def test_samples_that_do_not_fit_are_made_again():
    keys = TAUGHT | {"data.samples": 200_000, "descent.steps": 3}
    tight = keys | {"data.memory": "2MB"}
    assert [Simulation(load_spec({}, each), 1)._source.workspace.stored for each in (keys, tight)] == [
        True,
        False,
    ]
    assert_same_bits(simulate(tight), simulate(keys))
    with pytest.raises(BadInput, match="memory"):
        Simulation(load_spec({}, tight | {"student.width": 10_000}))
