"""The loss along lines of piecewise linear activations, against a fine grid in the plane."""

import numpy as np
import pytest

from fastneuron.activations import activation_of
from fastneuron.activations.hinges import hinges_of
from fastneuron.activations.inputs import A
from fastneuron.engine import Simulation
from fastneuron.engine.losses import population_loss_of
from fastneuron.engine.models import Model, start_points, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.spec import load_spec


def relu(a):
    return np.maximum(a, 0)


REFERENCES = {
    "relu": lambda z, p: relu(z.real),
    "leaky_relu": lambda z, p: np.where(z.real > 0, z.real, p * z.real),
    "min(max(a, -p), 1) + 0.5": lambda z, p: np.minimum(np.maximum(z.real, -p), 1) + 0.5,
    "abs(abs(a - p) - 1)": lambda z, p: np.abs(np.abs(z.real - p) - 1),
    "crelu": lambda z, p: relu(z.real) + 1j * relu(z.imag),
    "z": lambda z, p: z,
    "zrelu": lambda z, p: np.where(np.abs(np.angle(z)) <= p, z, 0),
}


@pytest.mark.parametrize("text", list(REFERENCES)[:4])
def test_the_hinges_add_up_to_the_function(text):
    rng = np.random.default_rng(0)
    parameters, a = np.append(rng.normal(size=30) * 2, [0, 1, -1]), rng.normal(size=(200, 1)) * 5
    gain, sign, offset = hinges_of(activation_of(text, False).value.re, A, parameters)
    found = np.sum(gain * relu(sign * a[..., None] + offset), axis=-1)
    np.testing.assert_allclose(found, REFERENCES[text](a, parameters) + 0 * parameters, atol=1e-13)


def on_a_grid(spec, teacher, student):
    axis = np.linspace(-6, 6, 601) + 0.003
    x = axis[:, None] + 1j * axis
    density = np.exp(-(np.abs(x) ** 2) / 2) / (2 * np.pi) * (axis[1] - axis[0]) ** 2

    def output(table, point):
        total = 0
        for w_re, w_im, b_re, b_im, p, *o in point:
            z = complex(w_re, -w_im) * x * spec.data.scales[0] + complex(b_re, -b_im)
            total = total + complex(*o) * REFERENCES[table.activation_used.text](z, p)
        return total if spec.data.has_complex_labels else total.real

    return np.sum(density * np.abs(output(spec.student, student) - output(spec.teacher, teacher)) ** 2) / 2


def spec_of(student, teacher, labels):
    keys = {
        "data.labels": labels,
        "data.scales": 1.3,
        "repeats": 3,
        "student.bias": 0.3,
        "teacher.bias": True,
    }
    for name, text in (("student", student), ("teacher", teacher)):
        keys |= {f"{name}.kind": "network", f"{name}.width": 2, f"{name}.activation": text}
        if activation_of(text, False).parameter_name == "parameter":
            keys[f"{name}.parameter"] = [0.4, -0.7]
    return load_spec(keys | {"teacher.output_weights": [1, "0.5 - 1j" if labels == "complex" else -0.5]})


@pytest.mark.parametrize(
    ("student", "teacher", "labels"),
    [
        ("leaky_relu", "relu", "real"),
        ("min(max(a, -p), 1) + 0.5", "zrelu", "real"),
        ("crelu", "abs(abs(a - p) - 1)", "real"),
        ("crelu", "z", "complex"),
        ("relu", "crelu", "complex"),
    ],
)
def test_the_loss_is_that_of_the_activation(student, teacher, labels):
    spec = spec_of(student, teacher, labels)
    model, points = Model.of(spec.student, spec.data), start_points(spec, np.arange(3))
    with Pool(1) as pool:
        loss_of = population_loss_of(spec, model)
        found, alone = loss_of(points, pool), loss_of(points[2:], pool)
    expected = [on_a_grid(spec, teacher_point(spec), point) for point in points]
    np.testing.assert_allclose(found, expected, rtol=0.02)
    assert found[2] == alone[0]
    silent = on_a_grid(spec, teacher_point(spec), points[0, :0])
    assert Simulation(spec).constants["loss_of_silence"][1] == pytest.approx(silent, rel=0.02)


def test_a_loss_does_not_depend_on_how_many_hinges_other_points_have():
    spec = spec_of("min(max(a, -p), 1) + 0.5", "relu", "real")
    model, points = Model.of(spec.student, spec.data), start_points(spec, np.arange(3))
    model.parts(points)["parameter"][0] = -2  # The function is then constant.
    with Pool(1) as pool:
        loss_of = population_loss_of(spec, model)
        assert loss_of(points, pool)[0] == loss_of(points[:1], pool)[0]


@pytest.mark.parametrize(
    ("student", "teacher", "labels"),
    [("max(re(z), im(z))", "relu", "real"), ("zrelu", "zrelu", "complex"), ("modrelu", "relu", "real")],
)
def test_other_cases_record_a_test_loss(student, teacher, labels):
    keys = {"student.activation": student, "teacher.activation": teacher, "data.labels": labels}
    assert {"test_loss", "population_loss"} & Simulation(load_spec(keys)).columns.keys() == {"test_loss"}
