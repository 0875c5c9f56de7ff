"""The exact loss and gradient against 50-digit values, 60-digit arithmetic and Monte Carlo."""

import json
import math

import numpy as np
import pytest

from fastneuron import BadInput, Neuron, population_gradient
from fastneuron.engine.exact.sectors import SectorGradients
from fastneuron.kernels.maths.elementary import angle_of
from tests.references.exact_reference import HALF_PI, exact_loss, exact_slopes, turned
from tests.support.paths import DATA

CASES = json.loads((DATA / "population.json").read_text())


def slopes_of(gradient):
    return np.append(gradient.weights, gradient.phase or 0.0)


def random_phase(rng):
    return rng.choice([0.0, HALF_PI, HALF_PI - 10 ** rng.uniform(-9, -1), *rng.uniform(0, HALF_PI, 5)])


def assert_loss_is_exact(student, teacher):
    loss = population_gradient(student, teacher).loss
    scale = student.weights @ student.weights + teacher.weights @ teacher.weights
    assert loss >= 0
    assert abs(loss - exact_loss(student, teacher)) <= 1e-14 * scale, (student, teacher)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["note"])
def test_reference_values(case):
    student = Neuron(case["weights"], case["phase"])
    gradient = population_gradient(student, Neuron(case["teacher_weights"], case["teacher_phase"]))
    assert gradient.loss == pytest.approx(case["loss"], rel=1e-8, abs=0)
    np.testing.assert_allclose(slopes_of(gradient), [*case["d_weights"], case["d_phase"]], rtol=0, atol=1e-11)


def test_arctangent_is_good_to_a_few_roundings():
    rng = np.random.default_rng(0)
    y, x = np.abs(rng.normal(size=100_000)), rng.normal(size=100_000) * 10 ** rng.uniform(-3, 3, 100_000)
    y[:3], x[:3] = 0.0, (0.0, 1.0, -1.0)
    np.testing.assert_allclose(angle_of(y, x), np.arctan2(y, x), rtol=5e-16, atol=0)


@pytest.mark.parametrize("dim", [1, 2, 7])
def test_loss_on_random_and_edge_cases(dim):
    rng = np.random.default_rng(dim)
    for _ in range(60):
        v, noise = rng.normal(size=(2, 2 * dim)) * 10 ** rng.uniform(-3, 3)
        phase, other = random_phase(rng), random_phase(rng)
        on_kink = turned(v, rng.choice([phase - other, phase + other, 0, math.pi])) * rng.uniform(0.1, 2)
        near = noise * 10 ** rng.uniform(-17, -1)
        for w in (noise, on_kink, on_kink + near, v + near, near, 0 * v):
            assert_loss_is_exact(Neuron(w, phase), Neuron(v, other))
        assert_loss_is_exact(Neuron(noise, phase), Neuron(0 * v, other))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_gradient_at_random_and_1e_7_from_a_kink(dim):
    rng = np.random.default_rng(dim)
    for _ in range(15):
        v, noise, away = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(3, 2 * dim)))
        phase, other = rng.uniform(0.1, 1.5), rng.choice([HALF_PI, *rng.uniform(0.1, 1.5, 3)])
        beside = rng.choice([phase - other, other - phase, phase + other]) + rng.choice([-1e-7, 1e-7])
        teacher = Neuron(v, other)
        for w in (noise, 1e-7 * noise, turned(v, beside) + (dim > 1) * 3e-8 * away):
            student = Neuron(w, phase)
            slopes = slopes_of(population_gradient(student, teacher))
            np.testing.assert_allclose(slopes, exact_slopes(student, teacher), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("dim", "is_complex"), [(1, True), (1, False), (4, False)])
def test_tiny_losses_keep_their_digits(dim, is_complex):
    rng = np.random.default_rng(dim)
    smallest = 1.0
    for _ in range(150):
        v, noise = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 2 * dim)))
        size = 10 ** rng.uniform(-9.7, -1)
        phase = HALF_PI - size ** (2 / 3) * 10 ** rng.uniform(-3, 0) if is_complex else None
        student, teacher = Neuron(v + size * noise, phase), Neuron(v)
        expected = exact_loss(student, teacher)
        smallest = min(smallest, expected)
        assert population_gradient(student, teacher).loss == pytest.approx(expected, rel=1e-6, abs=0)
    assert smallest < 1e-19


@pytest.mark.parametrize("norm", [1.01, 1000.0])
def test_a_tiny_error_along_the_teacher_is_not_rounded_away(norm):
    rng = np.random.default_rng(0)
    for v in rng.normal(size=(50, 4)):
        teacher = Neuron(v * norm / np.linalg.norm(v))
        student = Neuron(teacher.weights * (1 + 2e-10 / norm))
        expected = np.sum((student.weights - teacher.weights) ** 2) / 4
        assert population_gradient(student, teacher).loss == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("dim", [1, 3])
def test_loss_is_the_mean_over_gaussian_inputs(dim):
    rng = np.random.default_rng(dim)
    x = rng.normal(size=(400_000, dim)) + 1j * rng.normal(size=(400_000, dim))

    def output(weights, phase):
        z = x.conj() @ (weights[:dim] + 1j * weights[dim:])
        return np.where(np.abs(np.angle(z)) <= phase, z.real, 0)

    for phase, other in ((0.9, 1.15), (HALF_PI, 0.6), (0.4, HALF_PI)):
        v = rng.normal(size=2 * dim)
        w = v + 0.7 * rng.normal(size=2 * dim)
        losses = (output(w, phase) - output(v, other)) ** 2 / 2
        exact = population_gradient(Neuron(w, phase), Neuron(v, other)).loss
        assert abs(losses.mean() - exact) < 4 * losses.std() / math.sqrt(len(x))


@pytest.mark.parametrize("dim", [1, 5])
@pytest.mark.parametrize("phase", [0.0, 0.7, HALF_PI, None])
def test_exact_zeros(dim, phase):
    v, w = np.random.default_rng(dim).normal(size=(2, 2 * dim))
    teacher = Neuron(v, phase)
    assert population_gradient(teacher, teacher).loss == 0
    assert not slopes_of(population_gradient(teacher, teacher)).any()
    assert not slopes_of(population_gradient(Neuron(0 * w, 0.5), teacher)).any()
    assert population_gradient(Neuron(w, HALF_PI), teacher).phase == 0
    assert not population_gradient(Neuron(w, 0.0), teacher).weights.any()


def test_a_teacher_of_zero_leaves_the_students_own_power():
    for w in (np.array([0.3, -2.0]), np.array([0.3, -2.0, 1.0, 0.5])):
        gradient = population_gradient(Neuron(w, 0.7), Neuron(0 * w, 1.0))
        np.testing.assert_allclose(gradient.weights, w * (1.4 + math.sin(1.4)) / (2 * math.pi), rtol=1e-14)
        assert gradient.phase == pytest.approx(w @ w * math.cos(0.7) ** 2 / math.pi, rel=1e-14)


def test_a_points_bits_do_not_depend_on_its_neighbours():
    rng = np.random.default_rng(0)
    teacher = np.array([[1.0, 0, 0, 0, 0, 0, HALF_PI, 1]])
    points = np.column_stack([rng.normal(size=(53, 4)), np.zeros((53, 2)), rng.uniform(0, HALF_PI, 53)])
    points[::3, -1], points[::4, 1:4:2] = HALF_PI, 0  # all three forms within one tile
    points, exact = np.column_stack([points, np.ones(53)])[:, None], SectorGradients(teacher, 1, False)
    for together, *alone in zip(exact(points), *(exact(point[None]) for point in points), strict=True):
        np.testing.assert_array_equal(together, np.concatenate(alone))


def test_what_has_no_exact_loss_is_refused():
    plain = Neuron([1, 0], 0.5)
    for student, teacher, words in (
        (Neuron([1, 0], bias=0.1), plain, "student has a bias"),
        (plain, Neuron([1, 0], 0.5, bias=(0, 1)), "teacher has a bias"),
        (plain, Neuron([1, 0, 0, 0]), "same number"),
        (plain, [1, 0], "teacher must be"),
        (Neuron([1e200, 0]), plain, "overflows"),
    ):
        with pytest.raises(BadInput, match=words):
            population_gradient(student, teacher)
