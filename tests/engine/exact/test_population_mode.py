"""A neuron's descent on the exact loss: its steps, its laws, and that only the spec decides its bits."""

import math

import numpy as np
import pytest

from fastneuron import Neuron, population_gradient
from fastneuron.engine import Simulation
from fastneuron.kernels.descent.starts import AT_REST, BLOWN_UP
from fastneuron.spec import load_spec
from tests.references.exact_reference import HALF_PI
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops

EXACT = {"data.mode": "population"}
COMPLEX = EXACT | {"teacher.kind": "complex", "descent.decay": 20}


def recorded_steps(keys):
    recording = load_spec({}, keys).recording
    return recording.steps(np.arange(recording.rows))


def converged(columns):
    """The starts that reached the teacher; there must be some."""
    starts = columns["population_loss"][:, -1] < 1e-5
    assert starts.sum() >= 2
    return {name: values[starts] for name, values in columns.items()}


@pytest.mark.parametrize("dim", [1, 4])
@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"student.kind": "real"},
        {"student.kind": "real", "teacher.kind": "complex"},
        {"teacher.kind": "complex", "descent.decay": 1.0},
        {"descent.phase_map": "power"},
    ],
    ids=str,
)
def test_each_step_is_a_projected_gradient_step(dim, choice):
    weights = np.linspace(-1, 2, 2 * dim).tolist()
    keys = {"data.dim": dim, "teacher.weights": weights, "descent.steps": 30, "record.every": 1, "repeats": 5}
    spec = load_spec({}, EXACT | keys | choice)
    columns = simulate(EXACT | keys | choice)
    teacher, phases = Neuron(weights, spec.teacher.phase), columns.get("phase", np.full((5, 31), HALF_PI))
    np.testing.assert_allclose(columns["mean_population_loss"], columns["population_loss"], rtol=1e-12)
    for start, step in np.ndindex(5, 30):
        w, phase = columns["weights"][start, step], phases[start, step]
        gradient = population_gradient(Neuron(w, phase), teacher)
        size = min(0.1, choice.get("descent.decay", math.inf) / (step + 1))
        if spec.descent.phase_map == "power" and phase < HALF_PI:
            u = (HALF_PI - phase) ** 1.5
            phase = HALF_PI - max(0, u + size * 2 / 3 * u ** (-1 / 3) * gradient.phase) ** (2 / 3)
        else:
            phase -= size * gradient.phase
        np.testing.assert_allclose(
            columns["weights"][start, step + 1], w - size * gradient.weights, rtol=0, atol=1e-13
        )
        assert phases[start, step + 1] == pytest.approx(np.clip(phase, 0, HALF_PI), abs=1e-13)


@pytest.mark.parametrize("kind", ["real", "complex"])
def test_the_mean_covers_the_steps_since_the_previous_row(kind):
    keys = EXACT | {"student.kind": kind, "descent.steps": 5555, "descent.step_size": 0.4, "repeats": 20}
    every_step = simulate(keys | {"record.every": 1})["mean_population_loss"]
    columns = simulate(keys | {"record.per_decade": 3})
    steps = recorded_steps(keys | {"record.per_decade": 3})
    means = [part.mean(axis=1) for part in np.split(every_step, steps[:-1] + 1, axis=1)]
    np.testing.assert_allclose(columns["mean_population_loss"], np.transpose(means), rtol=1e-12)
    assert (columns.state["status"] == AT_REST).any()


@pytest.mark.parametrize("dim", [1, 5])
def test_real_from_real_shrinks_by_a_fixed_factor(dim):
    keys = EXACT | {"student.kind": "real", "data.dim": dim, "descent.steps": 350, "record.every": 1}
    losses = converged(simulate(keys))["population_loss"]
    np.testing.assert_allclose(losses[:, -1] / losses[:, -2], (1 - 0.1 / 2) ** 2, rtol=1e-4)


@pytest.mark.parametrize(("dim", "steps"), [(1, 10**6), (2, 10**4), (5, 10**4), (32, 10**4)])
def test_complex_from_real_falls_as_the_cube(dim, steps):
    columns = converged(simulate(EXACT | {"data.dim": dim, "descent.steps": steps, "repeats": 16}))
    time = 0.1 * steps
    assert np.median(columns["population_loss"][:, -1]) * time**3 == pytest.approx(math.pi**2 / 3, rel=0.03)
    assert np.median(HALF_PI - columns["phase"][:, -1]) * time == pytest.approx(math.pi, rel=0.01)


def test_the_power_map_converges_linearly():
    keys = EXACT | {"descent.phase_map": "power", "descent.steps": 800, "record.every": 100, "repeats": 16}
    losses = converged(simulate(keys))["population_loss"]
    rate = np.median(np.log(losses[:, -1] / losses[:, -2])) / 100
    assert rate == pytest.approx(-4 * 0.1 / (3 * math.pi), rel=0.02)


@pytest.mark.parametrize("dim", [1, 5])
def test_complex_from_complex_falls_as_one_over_t_and_stalls_under_a_constant_step(dim):
    keys = COMPLEX | {"data.dim": dim, "descent.steps": 10**6, "record.per_decade": 1, "repeats": 16}
    means = converged(simulate(keys))["mean_population_loss"]
    np.testing.assert_allclose(np.log10(means[:, -1] / means[:, -2]), -1, atol=0.01)

    constant = keys | {"descent.decay": "none", "descent.steps": 10**5}
    stalls = [
        simulate(constant | {"descent.step_size": size})["mean_population_loss"][:, -1].min()
        for size in (0.1, 0.01)
    ]
    assert stalls[0] / stalls[1] == pytest.approx(10, rel=0.1)


def test_failed_starts_end_where_they_must():
    starts = {
        "student.weights": [[-1, 0.1], [-0.3, 0.9], [0, 0], [1, 0], [0.2, 0.5]],
        "student.phase": [1.0, 0.0, 0.5, 1.0, HALF_PI],
    }
    teacher = {"teacher.kind": "complex", "teacher.weights": [1, 0], "teacher.phase": 1.0}
    columns = simulate(EXACT | teacher | starts | {"descent.steps": 10**5})
    collapsed, dead, zero, at_teacher, real = range(5)
    assert not columns["weights"][collapsed, -1].any() and columns["phase"][collapsed, -1] > 0
    for start in (dead, zero, at_teacher):
        assert (columns["weights"][start] == starts["student.weights"][start]).all()
        assert (columns["phase"][start] == starts["student.phase"][start]).all()
    assert not columns["mean_population_loss"][at_teacher].any()
    assert (columns["phase"][real] == HALF_PI).all()
    assert (columns.state["status"] == AT_REST).all()


def test_a_diverging_start_does_not_stop_the_others():
    keys = EXACT | {"student.kind": "real", "student.weights": [[0.3, 1], [0, 0]], "descent.step_size": 10}
    columns = simulate(keys)
    assert list(columns.state["status"]) == [BLOWN_UP, AT_REST]
    losses = columns["mean_population_loss"]
    done = load_spec({}, keys).recording.rows_before(
        Simulation(load_spec({}, keys)).steps_done(columns.state)
    )[0]
    assert np.isfinite(losses[0, :done]).all() and np.isnan(losses[0, done:]).all() and done > 10
    np.testing.assert_allclose(losses[1], 0.25, rtol=1e-15)


@pytest.mark.parametrize(
    "choice",
    [COMPLEX, COMPLEX | {"data.dim": 3}, EXACT | {"data.dim": 2, "descent.step_size": 1.0}],
    ids=["d=1", "d=3", "mixed forms"],
)
def test_threads_stops_neighbours_and_extending_change_no_bit(choice, monkeypatch):
    keys = choice | {"descent.steps": 30_000, "repeats": 70, "record.per_decade": 7}
    unbroken = simulate(keys)
    assert_same_bits(simulate(keys, threads=3), unbroken)

    for last_step in (1000, 1234):  # on the grid and off it
        columns = simulate(keys | {"descent.steps": last_step, "repeats": 21})
        assert_same_bits(simulate(keys, 2, columns), unbroken)

    assert_same_bits(simulate_with_stops(keys, monkeypatch, buffer_values=2000), unbroken)
