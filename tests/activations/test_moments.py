"""A unit's moments agree with closed forms, and with the means of samples."""

import math

import numpy as np
import pytest

from fastneuron.activations import NAMED, ZRELU, activation_of
from fastneuron.activations.moments import moments


@pytest.mark.parametrize("size", [1e-6, 0.3, 1, 100])
def test_closed_forms(size):
    def of(name, **more):
        return moments(activation_of(name, True), size, **more)

    assert of("relu") == pytest.approx((size / math.sqrt(2 * math.pi), size**2 / 2), rel=1e-4)
    assert of("intensity") == pytest.approx((2 * size**2, 8 * size**4), rel=1e-4)
    assert of("erf").mean_square == pytest.approx(2 / math.pi * math.asin(size**2 / (1 + size**2)), rel=1e-4)
    assert of("linear", bias=2j, complex_labels=True) == pytest.approx((2j, 4 + 2 * size**2), rel=1e-4)


@pytest.mark.parametrize("name", [*NAMED, ZRELU.text])
def test_slopes_are_those_of_differences(name):
    activation, h = activation_of(name, True), 1e-6
    z, p = np.random.default_rng(0).normal(size=(50, 2)) @ [1, 1j], 0.7
    moves = [(h, 0), (-1j * h, 0), (0, h)]
    differences = [(activation(z + dz, p + dp) - activation(z - dz, p - dp)) / (2 * h) for dz, dp in moves]
    np.testing.assert_allclose(activation.slopes(z, p), differences, atol=1e-8)


@pytest.mark.parametrize("complex_labels", [False, True])
@pytest.mark.parametrize("name", [*NAMED, ZRELU.text])
def test_each_unit_s_mean_square_is_that_of_samples(name, complex_labels):
    activation, rng = activation_of(name, True), np.random.default_rng(0)
    sizes, biases = np.array([[0.5, 2], [0.4, -0.3]])
    parameter = math.pi / 2 if activation.has_edges else activation.usual_parameter or 0
    outputs = activation(biases + sizes * (rng.normal(size=(100_000, 1, 2)) @ [1, 1j]), parameter)
    sampled = np.mean(np.abs(outputs if complex_labels else outputs.real) ** 2, axis=0)
    found = moments(activation, sizes, parameter, biases, complex_labels)
    assert found.mean_square == pytest.approx(sampled, rel=0.04)
