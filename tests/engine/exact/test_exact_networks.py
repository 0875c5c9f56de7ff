"""The exact loss between any two networks against 60-digit arithmetic and Monte Carlo, and descent on it."""

import math

import numpy as np
import pytest

from fastneuron import Network, population_gradient
from fastneuron.engine.exact.methods import gradients_of
from fastneuron.engine.exact.sectors import SectorGradients
from fastneuron.engine.models import Model, teacher_point
from fastneuron.spec import load_spec
from tests.references.exact_reference import HALF_PI, exact_network_loss, exact_unit_slope, turned
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops

KINDS = {"real-real": (False, False), "real-complex": (False, True), "complex-real": (True, False)}
KINDS["complex-complex"] = True, True
each_kind = pytest.mark.parametrize("kinds", KINDS.values(), ids=KINDS)


@pytest.fixture(params=["narrow", "wide"])
def layout(request, monkeypatch):
    """Small networks go through the code for wide ones too."""
    if request.param == "wide":
        monkeypatch.setattr("fastneuron.engine.exact.choice._WIDEST_NARROW", 0)


def random_network(rng, width, dim, is_complex):
    phases = rng.uniform(0.05, 1.5, width) if is_complex else None
    return Network(rng.normal(size=(width, 2 * dim)) / (2 * dim) ** 0.5, rng.normal(size=width), phases)


def with_unit(network, unit, weights, phase=None):
    all_weights, phases = network.weights.copy(), None if network.phases is None else network.phases.copy()
    all_weights[unit] = weights
    if phase is not None and phases is not None:
        phases[unit] = phase
    return Network(all_weights, network.output_weights, phases)


def assert_is_exact(rng, student, teacher, units=()):
    """The loss, and these units' slopes along random directions."""
    gradient = population_gradient(student, teacher)
    scale = sum(np.sum((each.output_weights[:, None] * each.weights) ** 2) for each in (student, teacher))
    assert gradient.loss >= 0
    assert abs(gradient.loss - exact_network_loss(student.point, teacher.point)) <= 1e-14 * scale
    for unit in units:
        direction = rng.uniform(-1, 1, student.weights.shape[1] + 2)
        direction[-2] *= student.phases is not None
        by_phase = 0 if student.phases is None else gradient.phases[unit]
        slope = direction @ [*gradient.weights[unit], by_phase, gradient.output_weights[unit]]
        expected = exact_unit_slope(student.point, teacher.point, unit, direction)
        assert slope == pytest.approx(expected, abs=1e-9)


@each_kind
@pytest.mark.parametrize("dim", [1, 3])
def test_random_networks(kinds, dim, layout):
    rng = np.random.default_rng(dim)
    for width, taught in ((1, 1), (1, 2), (3, 2)):
        student, teacher = (
            random_network(rng, width, dim, kinds[0]),
            random_network(rng, taught, dim, kinds[1]),
        )
        assert_is_exact(rng, student, teacher, range(width))


@each_kind
@pytest.mark.parametrize("dim", [1, 2])
def test_units_that_coincide_or_nearly_do(kinds, dim, layout):
    rng = np.random.default_rng(dim)
    student, teacher = random_network(rng, 2, dim, kinds[0]), random_network(rng, 1, dim, kinds[1])
    for unit, twin in ((0, student.point[1]), (1, student.point[0]), (0, teacher.point[0])):
        weights, phase, own = twin[:-4], twin[-2], student.point[unit, -2]
        away = rng.normal(size=2 * dim)
        for near in (0, 1e-15, 1e-11, 1e-7):
            checked = {1e-7: [0, 1], 0: [unit]}.get(near, [])  # In between, rounding turns the slope.
            assert_is_exact(rng, with_unit(student, unit, weights + near * away, phase), teacher, checked)
        for angle in (phase - own, phase + own, math.pi):  # edge on edge, or opposite
            assert_is_exact(rng, with_unit(student, unit, 3 * turned(weights, angle)), teacher)
        assert_is_exact(
            rng, with_unit(student, unit, turned(weights, phase - own) + 1e-7 * away), teacher, [unit]
        )


@each_kind
@pytest.mark.parametrize("dim", [1, 2])
def test_tiny_silent_and_shut_units(kinds, dim, layout):
    rng = np.random.default_rng(dim)
    student, teacher = random_network(rng, 2, dim, kinds[0]), random_network(rng, 2, dim, kinds[1])
    for unit in range(2):
        small, tiny = (with_unit(student, unit, size * student.weights[unit]) for size in (1e-8, 1e-120))
        assert_is_exact(rng, small, teacher, [unit])
        slopes = [population_gradient(each, teacher).weights[unit] for each in (small, tiny)]
        np.testing.assert_allclose(*slopes, atol=1e-7)

        silent = with_unit(student, unit, 0.0)
        assert_is_exact(rng, silent, with_unit(teacher, unit, 0.0), [1 - unit])
        gradient = population_gradient(silent, teacher)
        assert not gradient.weights[unit].any() and gradient.output_weights[unit] == 0
        if kinds[0]:
            shut = population_gradient(with_unit(student, unit, student.weights[unit], 0.0), teacher)
            assert not shut.weights[unit].any() and shut.output_weights[unit] == 0
            real = population_gradient(with_unit(student, unit, student.weights[unit], HALF_PI), teacher)
            assert real.phases[unit] == gradient.phases[unit] == 0


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("width", "dim"), [(3, 1), (3, 4), (37, 1), (37, 4)])
def test_a_copy_of_the_teacher_has_no_loss_and_no_slope(is_complex, width, dim):
    teacher = random_network(np.random.default_rng(width), width, dim, is_complex)
    gradient = population_gradient(teacher, teacher)
    assert gradient.loss < 1e-14 * width
    for slopes in (gradient.weights, gradient.output_weights, gradient.phases if is_complex else 0):
        np.testing.assert_allclose(slopes, 0, atol=1e-14 * width)


@each_kind
def test_both_layouts_agree_over_several_tiles(kinds, monkeypatch):
    rng = np.random.default_rng(0)
    student, teacher = random_network(rng, 37, 5, kinds[0]), random_network(rng, 19, 5, kinds[1])
    wide = SectorGradients(teacher.point, 37, all_real=not kinds[0])
    monkeypatch.setattr("fastneuron.engine.exact.choice._WIDEST_NARROW", 40)
    narrow = SectorGradients(teacher.point, 37, all_real=not kinds[0])
    assert narrow.is_narrow and not wide.is_narrow
    for found, expected in zip(narrow(student.point[None]), wide(student.point[None]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13)


@each_kind
@pytest.mark.parametrize(("width", "taught", "dim"), [(1, 1, 2), (3, 2, 1), (10, 2, 3)])
def test_with_scales_it_is_the_mean_over_gaussian_inputs(kinds, width, taught, dim):
    rng = np.random.default_rng(dim)
    student, teacher = random_network(rng, width, dim, kinds[0]), random_network(rng, taught, dim, kinds[1])
    scales = np.tile(np.geomspace(2, 0.5, dim), 2)
    (loss,), (slopes,) = SectorGradients(teacher.point, width, not kinds[0], scales)(student.point[None])
    x = rng.normal(size=(50_000, 2 * dim)) * scales
    losses = (student(x) - teacher(x)) ** 2 / 2
    assert abs(losses.mean() - loss) < 4 * losses.std() / math.sqrt(len(x))
    scaled = (Network(each.weights * scales, each.output_weights, each.phases) for each in (student, teacher))
    np.testing.assert_allclose(
        slopes[:, : 2 * dim], population_gradient(*scaled).weights * scales, atol=1e-14
    )


def keys_for(student, teacher):
    keys = {"data.mode": "population", "data.dim": student.weights.shape[1] // 2}
    for table, network in {"student": student, "teacher": teacher}.items():
        keys |= {
            f"{table}.kind": "network",
            f"{table}.width": len(network.weights),
            f"{table}.units": "real" if network.phases is None else "complex",
            f"{table}.weights": network.weights.ravel().tolist(),
            f"{table}.output_weights": network.output_weights.tolist(),
        }
        if network.phases is not None:
            keys[f"{table}.phase"] = network.phases.tolist()
    return keys


@each_kind
@pytest.mark.parametrize("odd", ["none", "dependent", "zero", "copied", "wide"])
def test_steps_in_the_span_are_those_in_all_coordinates(kinds, odd):
    rng = np.random.default_rng(0)
    student = random_network(rng, 18 if odd == "wide" else 3, 25, kinds[0])
    teacher = random_network(rng, 2, 25, kinds[1])
    if odd == "dependent":
        student = with_unit(student, 1, turned(teacher.weights[1], 0.3 * kinds[0]) - student.weights[0])
        teacher = with_unit(teacher, 0, -2 * teacher.weights[1])
    elif odd == "zero":
        student, teacher = with_unit(student, 0, 0.0), with_unit(teacher, 0, 0.0)
    elif odd == "copied":  # a kink, where a rounding error in the span would choose another slope
        student = with_unit(student, 2, teacher.weights[1], teacher.point[1, -2])
    run = simulate(
        keys_for(student, teacher) | {"descent.steps": 4, "record.every": 1, "descent.step_size": 0.05}
    )
    assert run.state["span_point"].shape[-1] < 50
    for step in range(5):
        gradient = population_gradient(student, teacher)
        assert run["population_loss"][0, step] == pytest.approx(gradient.loss, abs=1e-13)
        np.testing.assert_allclose(run["weights"][0, step], student.weights, atol=1e-13, rtol=0)
        student = Network(
            student.weights - 0.05 * gradient.weights,
            student.output_weights - 0.05 * gradient.output_weights,
            np.clip(student.phases - 0.05 * gradient.phases, 0, HALF_PI) if kinds[0] else None,
        )


@pytest.mark.parametrize("dim", [1, 3])
def test_one_complex_unit_with_a_held_output_is_the_neuron(dim):
    keys = {"data.mode": "population", "data.dim": dim, "descent.steps": 300, "repeats": 20}
    unit = {"student.kind": "network", "student.units": "complex", "student.width": 1}
    network = simulate(keys | unit | {"student.output_weights": 1, "student.learn_outputs": False})
    for name, values in simulate(keys).items():
        np.testing.assert_allclose(network[name].reshape(values.shape), values, rtol=0, atol=1e-12)


@pytest.mark.parametrize("units", ["real", "complex"])
def test_threads_stops_neighbours_and_extending_change_no_bit(units, monkeypatch):
    keys = {
        "data.mode": "population",
        "data.dim": 7,
        "descent.steps": 600,
        "record.per_decade": 3,
        "repeats": 37,
    }
    keys |= {"student.kind": "network", "student.units": units, "student.width": 3}
    keys |= {"teacher.kind": "network", "teacher.units": units, "descent.optimizer": "momentum"}
    keys["descent.step_size"] = 0.01
    unbroken = simulate(keys, 1)
    assert_same_bits(simulate(keys, 3, simulate(keys | {"descent.steps": 123, "repeats": 5})), unbroken)
    assert_same_bits(simulate_with_stops(keys, monkeypatch, buffer_values=4000), unbroken)


@each_kind
@pytest.mark.parametrize(("width", "taught"), [(1, 1), (3, 2)])
def test_long_weights_are_exact(kinds, width, taught):
    rng = np.random.default_rng(0)
    student, teacher = random_network(rng, width, 37, kinds[0]), random_network(rng, taught, 37, kinds[1])
    assert_is_exact(rng, student, teacher, [0])


@pytest.mark.parametrize("units", ["real", "complex"])
@pytest.mark.parametrize(("width", "taught"), [(1, 1), (3, 2)])
def test_a_long_start_has_the_same_bits_spread_and_in_a_lane(units, width, taught):
    keys = {"data.mode": "population", "data.dim": 37, "data.scales": np.linspace(0.5, 2, 37).tolist()}
    keys |= {"student.kind": "network", "student.units": units, "student.width": width, "descent.steps": 200}
    keys |= {"teacher.kind": "network", "teacher.units": units, "teacher.width": taught, "repeats": 9}
    spec = load_spec({}, keys)
    model, teacher = Model.of(spec.student, spec.data), teacher_point(spec)
    assert [gradients_of(spec, model, teacher, None, starts).is_narrow for starts in (9, 2)] == [True, False]
    assert_same_bits(simulate(keys, 1), simulate(keys, 5))
