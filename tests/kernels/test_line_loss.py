"""The loss along lines, against the closed form, a quadrature in the plane and Monte Carlo."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special

from fastneuron.engine.line_loss import LineLoss
from fastneuron.kernels.lines import gaussian
from tests.references.exact_reference import HALF_PI, exact_network_loss
from tests.references.line_reference import closed_form_of_real_units, monte_carlo, quadrature_in_the_plane

NEURON, NETWORK = 0.005, 0.02
WEIGHTS, B_RE, B_IM, PHASE, OUTPUT = slice(-4), -4, -3, -2, -1


def loss_of(student, teacher):
    return LineLoss(teacher, len(student))(np.array([student]))[0]


def within(share, expected):
    return pytest.approx(expected, rel=share, abs=0)


def model(rng, width, dim, complex_share, bias=0.0):
    units, is_complex = np.zeros((width, 2 * dim + 4)), rng.random(width) < complex_share
    units[:, WEIGHTS] = rng.normal(size=(width, 2 * dim)) / math.sqrt(2 * dim)
    units[:, B_RE], units[:, B_IM] = bias * rng.normal(size=width), bias * rng.normal(size=width) * is_complex
    units[:, PHASE] = np.where(is_complex, rng.uniform(0.05, 1.5, width), HALF_PI)
    units[:, OUTPUT] = rng.normal(size=width) if width > 1 else 1
    return units


def nudged(rng, units, size):
    """Zero biases stay zero, and real units real."""
    moved = units * (1 + size * rng.normal(size=units.shape))
    moved[:, PHASE] = np.where(units[:, PHASE] == HALF_PI, HALF_PI, moved[:, PHASE].clip(0, HALF_PI))
    return moved


def embedded(rng, dim, *models):
    """Models of d = 1, put along one direction in C^dim. That keeps the loss."""
    axis = rng.normal(size=dim) + 1j * rng.normal(size=dim)
    for units in models:
        weights = np.outer(units[:, 0] + 1j * units[:, 1], axis / np.linalg.norm(axis))
        yield np.hstack([weights.real, weights.imag, units[:, 2:]])


def test_the_gaussian_functions():
    places = np.linspace(-gaussian.CUTOFF, gaussian.CUTOFF, 1001)
    tails = np.where(places > 0, -1, 1) * special.ndtr(-abs(places))
    np.testing.assert_allclose(gaussian.cut_at(places).tail, tails, rtol=1e-10)
    np.testing.assert_allclose(gaussian.exp(places * 43), np.exp(places * 43), rtol=1e-12)
    shares = np.geomspace(2.0**-33, 0.499, 500)
    for side in (shares, 1 - shares):
        np.testing.assert_allclose(gaussian.quantile(side), special.ndtri(side), rtol=2e-5)


@pytest.mark.parametrize("dim", [1, 5])
@pytest.mark.parametrize(
    ("teacher_phase", "is_complex", "digits"),
    [(HALF_PI, False, 9), (HALF_PI, True, 7), (1.18, True, 15), (0.7, True, 15), (0.02, True, 15)],
)
def test_neurons_match_the_closed_form_down_to_tiny_losses(dim, teacher_phase, is_complex, digits):
    rng, teacher = np.random.default_rng(0), model(np.random.default_rng(dim), 1, dim, 0)
    teacher[0, PHASE] = teacher_phase
    for size in 0.3 * 10.0 ** -np.arange(digits + 1):
        student = nudged(rng, teacher, size)
        student[0, OUTPUT], student[0, PHASE] = 1, teacher_phase * (1 - size * is_complex)
        assert loss_of(student, teacher) == within(NEURON, exact := exact_network_loss(student, teacher))
    assert exact < 2e-16


@pytest.mark.parametrize("dim", [1, 4])
@pytest.mark.parametrize("complex_share", [0, 0.5, 1])
def test_networks_match_the_closed_form(dim, complex_share):
    rng = np.random.default_rng(1)
    teacher = model(rng, 3, dim, complex_share)
    for size in (1, 1e-3, 1e-7, 1e-15 if complex_share == 1 else 1e-9):
        # Out of order, rescaled, and with one unit split in two.
        student = teacher[[2, 0, 1, 0]]
        student[:, WEIGHTS] *= 3
        student[:, OUTPUT] *= np.array([1, 0.25, 1, 0.75]) / 3
        student = nudged(rng, student, size)
        assert loss_of(student, teacher) == within(NETWORK, exact_network_loss(student, teacher))


@pytest.mark.parametrize(("width", "dim"), [(300, 1), (100, 3), (30, 20)])
def test_wide_students_match_the_closed_form(width, dim):
    rng = np.random.default_rng(2)
    student, teacher = model(rng, width, dim, 0), model(rng, 3, dim, 0)
    assert loss_of(student, teacher) == within(NETWORK, closed_form_of_real_units(student, teacher))


@pytest.mark.parametrize("dim", [1, 20])
@pytest.mark.parametrize("bias", [0, 5])
def test_one_thin_wedge_is_found_at_any_unit_of_a_wide_teacher(dim, bias):
    rng = np.random.default_rng(3)
    teacher = model(rng, 12, dim, 1)
    teacher[:, B_RE] = bias * np.linalg.norm(teacher[:, WEIGHTS], axis=1)
    for unit in range(0, 12, 3):
        student = teacher.copy()
        student[unit, PHASE] += 1e-9
        alone = [
            [[np.linalg.norm(units[unit, WEIGHTS]), 0, *units[unit, B_RE:]]] for units in (student, teacher)
        ]
        assert loss_of(student, teacher) == within(NETWORK, quadrature_in_the_plane(*alone))


@pytest.mark.parametrize("bias", [0.5, 3])
@pytest.mark.parametrize(("width", "share"), [(1, NEURON), (2, NETWORK)])
def test_biases_match_a_quadrature(bias, width, share):
    rng = np.random.default_rng(4)
    for size in (1, 1e-2, 1e-5, 1e-8):
        teacher = model(rng, width, 1, 0.7, bias)
        student = nudged(rng, teacher, size)
        expected = within(share, quadrature_in_the_plane(student, teacher))
        assert loss_of(student, teacher) == expected
        assert loss_of(*embedded(rng, 7, student, teacher)) == expected


def test_a_wedge_as_thin_as_rounding_keeps_its_size_with_a_bias():
    teacher, step = np.array([[0.6, -0.8, 0.3, 0.2, 1.1, 1]]), np.array([[3, -2, 1, 4, -2, 0]]) * 2.0**-52
    wider = quadrature_in_the_plane(teacher + 2**25 * step, teacher)  # the loss is linear in the step here
    assert loss_of(teacher + step, teacher) == within(NEURON, wider / 2**25)


@pytest.mark.parametrize(
    ("student", "teacher"),
    [
        ([0.6, 0.8, 5, 0, 0.8, 1], [0.6, 0.8, 5, 0, HALF_PI, 1]),  # they differ in the far tails alone
        ([0.6, 0.8, 9, 0, 0.9, 1], [0.6, 0.8, 9, 0, 1.0, 1]),
        ([0.8, -0.6, -5, 0, HALF_PI, 1], [0.6, 0.8, -5, 1, 1.0, 1]),
        ([0.6, 0.8 + 1e-7, 1e3, 0, 1.2, 1], [0.6, 0.8, 1e3, 0, HALF_PI, 1]),
        ([0, 0, 0.7, 0.2, 1.0, 1], [0.6, 0.8, 0.3, 0, HALF_PI, 1]),  # a constant
        ([0, 0, 0.7, 2.0, 1.0, 1], [0.6, 0.8, 0.3, 0, HALF_PI, 1]),  # shut
        ([1e-200, 0, 0.7, 0.2, 1.0, 1], [0.6, 0.8, 0.3, 0, HALF_PI, 1]),
        ([1e-100, 0, 0.7, 0.2, 1.0, 1], [0.6, 0.8, 0.3, 0, HALF_PI, 1]),
        ([0.5, 0.1, 0.7, 0, 0.0, 1], [0.6, 0.8, 0.3, 0.1, 1.0, 1]),  # dead
        ([0.5, 0.1, 0.7, 0.3, 1e-6, 1], [0, 0, 0, 0, HALF_PI, 1]),
        ([0.5, 0.1, 0.7, 0.3, 0.9, 1], [0, 0, 0.4, 0, HALF_PI, 1]),
        ([0, 0, 0.7, 0, 0.0, 1], [0, 0, 0.4, 0, HALF_PI, 1]),
        ([0.5, 0.1, 0.7, 0.3, 0.9, 0], [0.6, 0.8, 0.3, 0.1, 1.0, 1]),
        ([-0.6, -0.8, -0.3, 0, HALF_PI, -1], [0.6, 0.8, 0.3, 0, HALF_PI, 1]),
    ],
)
def test_odd_neurons(student, teacher):
    student, teacher = np.array([student], float), np.array([teacher], float)
    expected = within(NEURON, quadrature_in_the_plane(student, teacher))
    assert loss_of(student, teacher) == expected
    assert loss_of(*embedded(np.random.default_rng(5), 3, student, teacher)) == expected


@pytest.mark.parametrize(("width", "dim", "share"), [(1, 3, NEURON), (4, 3, NETWORK)])
def test_biases_match_monte_carlo(width, dim, share):
    rng = np.random.default_rng(6)
    student, teacher = model(rng, width, dim, 0.7, 0.5), model(rng, width, dim, 0.7, 0.5)
    mean, error = monte_carlo(student, teacher, 500_000, rng)
    assert error < 0.01 * mean
    assert abs(loss_of(student, teacher) - mean) < 4 * error + share * mean


def test_the_largest_dimension():
    rng = np.random.default_rng(7)
    teacher = model(rng, 1, 1, 1, 0.5)
    student = nudged(rng, teacher, 1e-8)
    expected = within(NEURON, quadrature_in_the_plane(student, teacher))
    assert loss_of(*embedded(rng, 100_000, student, teacher)) == expected


def test_the_teacher_itself_has_no_loss():
    rng = np.random.default_rng(8)
    for width, rounding in ((1, 0), (1, 0), (1, 0), (5, 1e-28)):
        teacher = model(rng, width, 3, 0.5, 1)
        assert 0 <= loss_of(teacher, teacher) <= rounding


def test_a_loss_depends_on_its_student_alone():
    rng = np.random.default_rng(9)
    teacher = model(rng, 2, 3, 0.5, 2)
    students = np.array(
        [model(rng, 2, 3, 0.5, 2) if k % 2 else nudged(rng, teacher, 1e-9) for k in range(24)]
    )
    students[2, 0, 0], students[5, 1, B_RE], students[8, 0, PHASE] = np.nan, np.inf, np.nan
    students[11, 0, WEIGHTS], students[13, :, OUTPUT], students[15, 0, WEIGHTS] = 0, 0, 1e150
    losses = LineLoss(teacher, 2)
    alone = np.concatenate([losses(student[None]) for student in students])
    assert list(np.flatnonzero(np.isnan(alone))) == [2, 5, 8]
    np.testing.assert_array_equal(losses(students), alone)
    np.testing.assert_array_equal(losses(students[::-1]), alone[::-1])
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            np.concatenate(list(pool.map(losses, np.array_split(students, 7)))), alone
        )


def test_a_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 6\), not \(3, 6\)"):
        LineLoss(np.ones((1, 6)), 2)(np.ones((1, 3, 6)))
