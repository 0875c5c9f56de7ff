"""The network student on the exact loss, its defaults, and that nothing but the spec decides its bits."""

import math

import numpy as np
import pytest

from fastneuron import BadInput, Neuron, population_gradient
from fastneuron.engine import Simulation, losses
from fastneuron.kernels.descent.starts import AT_REST, BLOWN_UP
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import load_spec
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops

NETWORK = {"student.kind": "network", "repeats": 2}
TAUGHT = NETWORK | {"teacher.kind": "complex"}
EXACT = TAUGHT | {"data.mode": "population"}


def parameters(columns, start, row):
    outputs = columns["output_weights"][start, row]
    bias = columns["bias"][start, row] if "bias" in columns else np.zeros_like(outputs)
    return columns["weights"][start, row], bias, outputs


def loss_from_neurons(weights, outputs, teacher):
    """The loss of a ReLU network, from the arc-cosine kernel and the losses of its single units."""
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
        assert columns[name][1, 0] == pytest.approx(loss_from_neurons(weights, outputs, teacher), abs=1e-13)

    rng = np.random.default_rng(dim)
    for _ in range(4):
        a, b = 1e-6 * rng.normal(size=weights.shape), 1e-6 * rng.normal(size=width)
        above, below = (loss_from_neurons(weights + s * a, outputs + s * b, teacher) for s in (1, -1))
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
    columns = simulate(mode | starts | {"descent.steps": 1000, "descent.step_size": 0.1})
    assert list(columns.state["status"]) == [BLOWN_UP, AT_REST]
    assert np.isnan(columns["population_loss"][0, -1]) and not columns["weights"][1].any()


def test_the_mean_covers_the_steps_since_the_previous_row():
    keys = EXACT | {"descent.steps": 250}
    each = simulate(keys | {"record.every": 1})["population_loss"]
    means = [part.mean(axis=1) for part in np.split(each, [1, 101, 201], axis=1)]
    recorded = simulate(keys | {"record.every": 100})["mean_population_loss"]
    np.testing.assert_allclose(recorded, np.transpose(means), rtol=1e-13)


@pytest.mark.parametrize(
    "choice",
    [
        EXACT | {"student.width": 200, "student.init_scale": 0.1},
        TAUGHT | {"data.samples": 20_001, "student.bias": True, "data.noise": 0.1},
        TAUGHT | {"data.samples": 9000, "data.mode": "fresh", "data.dim": 2},
        EXACT
        | {"student.units": "complex", "student.width": 3, "data.dim": 6, "descent.optimizer": "momentum"},
        EXACT | {"student.units": "complex", "student.width": 2, "data.dim": 5, "descent.optimizer": "adam"},
    ],
    ids=["exact", "fixed", "fresh", "momentum in the span", "adam"],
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


@pytest.mark.parametrize(
    "data",
    [{"samples": 9000}, {"samples": 100, "mode": "fresh"}, {"samples": 99, "batch": 10}],
    ids=str,
)
@pytest.mark.parametrize("dim", [1, 3])
def test_one_complex_unit_with_its_output_held_is_the_neuron(dim, data):
    """On samples. `test_exact_networks.py` has the same for the exact loss."""
    keys = {"data": data | {"dim": dim}, "descent.steps": 300, "repeats": 5}
    unit = {"kind": "network", "units": "complex", "width": 1, "output_weights": 1, "learn_outputs": False}
    network = simulate(keys | {"student": unit})
    for name, values in simulate(keys).items():
        np.testing.assert_allclose(
            network[name].reshape(values.shape), values, rtol=0, atol=1e-11, err_msg=name
        )


@pytest.mark.parametrize(("width", "outputs"), [(1000, 1), (3, [0.5, -2, 1])])
def test_a_network_teacher_has_its_norm_and_begins_with_the_neuron(width, outputs):
    keys = {"data.dim": 3, "teacher.norm": 2.5}
    network = {"kind": "network", "width": width, "output_weights": outputs}
    one, many = (Simulation(load_spec(keys, more)).constants for more in ({}, {"teacher": network}))
    dimensions, weights = many["teacher_weights"]
    assert dimensions == ("teacher_unit", "input") and len(np.unique(weights[:, 0])) == width
    np.testing.assert_allclose(np.linalg.norm(weights, axis=1), 2.5)
    np.testing.assert_array_equal(weights[0], one["teacher_weights"][1])
    np.testing.assert_array_equal(many["teacher_output_weights"][1], np.broadcast_to(outputs, width))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"student.output_weights": [1, 2]}, "student.output_weights has 2 numbers"),
        ({"student": {"units": "complex", "phase": [1, 1, 1]}}, "student.phase has 3 numbers"),
        ({"student.phase": 1}, "student.units"),
        ({"teacher": {"kind": "network", "width": 3, "weights": [1, 0, 0, 1]}}, "teacher.weights has 4"),
        ({"teacher": {"kind": "network", "weights": [[1, 0, 1], [1]]}}, "teacher.weights"),
        ({"teacher": {"kind": "network", "units": "complex", "phase": [1, 1, 1]}}, "teacher.phase has 3"),
        ({"teacher.phase": [1, 1]}, "teacher.phase has 2"),
        ({"teacher": {"weights": [1, 0], "norm": 2}}, "teacher.norm"),
        ({"data.scales": [1, 2]}, "data.scales has 2"),
        ({"data": {"mode": "population", "inputs": "uniform"}}, "data.inputs"),
        ({"data": {"mode": "fresh", "batch": 5}}, "data.batch"),
        ({"descent.momentum": 0.5}, "descent.momentum"),
        ({"student.width": 10_000, "data.dim": 100_000}, "memory"),
        ({"student.width": 10_000, "repeats": 10**7}, "memory"),
        (
            {"teacher": {"kind": "network", "width": 10_000}, "data": {"dim": 100_000, "memory": "1GB"}},
            "memory",
        ),
    ],
    ids=str,
)
def test_bad_shapes_and_sizes_get_one_line(keys, words):
    with pytest.raises(BadInput, match=words) as refusal:
        Simulation(load_spec(TAUGHT, keys))
    assert "\n" not in str(refusal.value)


def test_a_stop_does_not_wait_for_a_wide_networks_test_loss(monkeypatch):
    calls, add = [], losses.add_squared_errors
    monkeypatch.setattr(losses, "add_squared_errors", lambda *job: (calls.append(len(job[3])), add(*job)))
    monkeypatch.setattr("fastneuron.engine.pool._POLL_SECONDS", 0.001)
    keys = NETWORK | {"student.width": 10_000, "descent.steps": 1}
    keys["data"] = {"samples": 16, "test_samples": 10**6, "inputs": "uniform"}
    run = simulate(keys, stop=lambda: len(calls) > 1)
    assert len(calls) > 1 and sum(calls) * LANES < 10**6 / 2  # of the test samples, for one row
    assert not run.state["step"].any()  # no row is complete, so no step counts


STARTS = {
    "learned": {},
    "random and held": {"student.learn_outputs": False},
    "given": {"student.output_weights": 1, "student.bias": True},
    "given and held": {"student.output_weights": 1, "student.learn_outputs": False},
    "wide teacher": {"teacher": {"kind": "network", "width": 1000}},
    "large inputs": {"data.scales": 5},
    "nesterov": {"descent.optimizer": "nesterov"},
    "adam": {"descent.optimizer": "adam"},
}


@pytest.mark.parametrize("units", ["real", "complex"])
@pytest.mark.parametrize("choice", STARTS.values(), ids=STARTS)
def test_the_default_start_and_step_are_stable_at_every_width(choice, units):
    data = {"samples": 64, "inputs": "uniform", "test_samples": 0}  # the exact loss would cost width²
    keys = NETWORK | {"student.units": units, "data": data, "descent.steps": 40, "record.every": 5} | choice
    for width in (8, 32, 300, 10_000):
        losses = simulate(keys | {"student.width": width, "repeats": 1 if width > 300 else 3})["train_loss"]
        assert (losses <= 2 * losses[:, :1]).all() and (losses[:, -1] < losses[:, 0]).all(), width


def test_the_loss_with_biases_and_scales_is_the_mean_over_many_samples():
    units = {"kind": "network", "units": "complex", "width": 2, "bias": True}
    data = {"dim": 2, "scales": [1.5, 0.4], "samples": 400_000, "test_samples": 0}
    run = simulate({"teacher": units, "student": units | {"bias": 0.3}, "data": data, "descent.steps": 1})
    np.testing.assert_allclose(run["train_loss"], run["population_loss"], rtol=0.02)
